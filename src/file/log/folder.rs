//! The files of an append folder, and a view of them that holds while a writer seals and compacts.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::frame::random;
use super::{Head, Settings};
use crate::file::{Archive, Caches, EXTENSION};
use crate::series::{Kinds, MetricMetadata, Selection, SeriesCursor, Source, SourceInfo, Tally};
use crate::storage::{Blob, Entry, Resident, Storage};
use crate::{Codec, Error, Result, WriteOptions};

pub(crate) const LOCK_NAME: &str = ".silverpack-lock";
const LOG_EXTENSION: &str = "svplog";
/// Each look follows a seal or a compaction, which take far longer than it does.
const MAX_LOOKS: usize = 1000;

/// `00000007-x3fa9c2d1.svp`. The number orders files, and the random tag lets two folders be copied into one.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct FileName {
    pub(crate) number: u64,
    tag: u32,
    pub(crate) is_log: bool,
}

impl FileName {
    pub(crate) fn new(number: u64, is_log: bool) -> Self {
        Self { number, tag: random() as u32, is_log }
    }

    /// Returns `None` for any file that a writer did not name.
    pub(crate) fn of(path: &Path) -> Option<Self> {
        let (number, tag) = path.file_stem()?.to_str()?.split_once("-x")?;
        let is_log = path.extension()? == LOG_EXTENSION;
        let name = Self { number: number.parse().ok()?, tag: u32::from_str_radix(tag, 16).ok()?, is_log };
        (*name.to_string() == *path.file_name()?).then_some(name)
    }

    /// The archive that a log becomes.
    pub(crate) fn sealed(self) -> Self {
        Self { is_log: false, ..self }
    }
}

impl std::fmt::Display for FileName {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "{:08}-x{:08x}.{}", self.number, self.tag, if self.is_log { LOG_EXTENSION } else { EXTENSION })
    }
}

pub(crate) fn is_append_folder(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.name() == LOCK_NAME || FileName::of(&entry.path).is_some())
}

enum Opened {
    Archive(Arc<dyn Blob>),
    Log(Bytes),
}

/// Opens the archives and logs that a writer made in `folder`, with at least every sample committed before the call.
///
/// A writer removes a file only once another holds its samples. So a listing is complete if all of it could be opened
/// and the next listing is the same.
pub(crate) fn open_folder(
    storage: &dyn Storage,
    folder: &Path,
    caches: &Arc<Caches>,
    tally: &Tally,
) -> Result<Vec<Arc<dyn Source>>> {
    let mut opened = BTreeMap::new();
    for look in 0..MAX_LOOKS {
        let entries = storage.list(folder)?.unwrap_or_default();
        let mut names: Vec<_> = entries.iter().filter_map(|entry| FileName::of(&entry.path)).collect();
        names.sort();
        // A sealed log is left over from a crash, or about to go.
        names.dedup_by_key(|name| name.sealed());
        if look > 0 && opened.keys().eq(&names) {
            let source = |(name, file): (FileName, _)| match file {
                Opened::Archive(blob) => open_archive(blob, caches).map(|archive| vec![archive]),
                Opened::Log(bytes) => open_log(folder.join(name.to_string()), &bytes, caches, tally),
            };
            return Ok(opened.into_iter().map(source).collect::<Result<Vec<_>>>()?.concat());
        }
        opened.retain(|name, _| names.binary_search(name).is_ok());
        for name in names.into_iter().rev().filter(|name| !opened.contains_key(name)).collect::<Vec<_>>() {
            let path = folder.join(name.to_string());
            match if name.is_log {
                storage.read(&path).map(Opened::Log)
            } else {
                storage.open(&path).map(Opened::Archive)
            } {
                Err(Error::Io { source, .. }) if source.kind() == ErrorKind::NotFound && look + 1 < MAX_LOOKS => break,
                file => opened.insert(name, file?),
            };
        }
    }
    Err(Error::io(folder)(std::io::Error::other("its files change faster than they can be opened; try again")))
}

/// Opens any archive. Those that one writer made share their folder as origin, so that they read as one.
pub(crate) fn open_archive(blob: Arc<dyn Blob>, caches: &Arc<Caches>) -> Result<Arc<dyn Source>> {
    let archive = Arc::new(Archive::open(blob, caches.clone())?);
    Ok(if FileName::of(&archive.info().path).is_some() { Part::of_folder(archive, None) } else { archive })
}

fn open_log(path: PathBuf, log: &[u8], caches: &Arc<Caches>, tally: &Tally) -> Result<Vec<Arc<dyn Source>>> {
    let (options, mut sources) = (WriteOptions { codec: Codec::Gorilla, ..WriteOptions::default() }, Vec::new());
    let open = |sealed: Vec<u8>| {
        let archive = Archive::open(Arc::new(Resident::new(&path, sealed)), caches.clone())?;
        sources.push(Part::of_folder(Arc::new(archive), Some(if sources.is_empty() { log.len() as u64 } else { 0 })));
        Ok(())
    };
    let settings = Settings { options, temp_dir: &std::env::temp_dir(), tally };
    Head::replay(&path, log)?.write(settings, |_| Ok(Vec::new()), open)?;
    Ok(sources)
}

/// A source that belongs to an append folder: an archive, or a log that was made into one in memory.
pub(super) struct Part {
    pub(super) inner: Arc<dyn Source>,
    pub(super) info: SourceInfo,
    pub(super) log_bytes: Option<u64>,
}

impl Part {
    fn of_folder(inner: Arc<Archive>, log_bytes: Option<u64>) -> Arc<dyn Source> {
        let folder = inner.info().path.parent().filter(|folder| !folder.as_os_str().is_empty());
        let info = SourceInfo { origin: folder.unwrap_or(Path::new(".")).to_owned(), ..inner.info().clone() };
        Arc::new(Self { inner, info, log_bytes })
    }
}

impl Source for Part {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn kinds(&self) -> Result<Kinds> {
        self.inner.kinds()
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        self.inner.label_names()
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        self.inner.metadata()
    }

    fn stale_markers(&self) -> Option<u64> {
        self.inner.stale_markers()
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        self.log_bytes.map_or_else(|| self.inner.parts(), |bytes| Ok(vec![("append log", bytes)]))
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        self.inner.clone().verify()
    }

    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>> {
        self.inner.clone().cursor(selection)
    }
}

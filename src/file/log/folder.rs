//! The files of an append folder, and a view of them that holds while a writer seals and compacts.

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;

use super::frame::random;
use super::{Head, Settings};
use crate::file::{Archive, Caches, EXTENSION};
use crate::series::Tally;
use crate::source::Source;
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
) -> Result<Vec<Source>> {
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
pub(crate) fn open_archive(blob: Arc<dyn Blob>, caches: &Arc<Caches>) -> Result<Source> {
    let archive = Archive::open(blob, caches.clone())?;
    Ok(if FileName::of(&archive.info().path).is_some() { in_folder(archive) } else { archive })
}

fn open_log(path: PathBuf, log: &[u8], caches: &Arc<Caches>, tally: &Tally) -> Result<Vec<Source>> {
    let (options, mut sources) = (WriteOptions { codec: Codec::Gorilla, ..WriteOptions::default() }, Vec::new());
    let open = |sealed: Vec<u8>| {
        let mut archive = Archive::open(Arc::new(Resident::new(&path, sealed)), caches.clone())?;
        archive.info.log_bytes = Some(if sources.is_empty() { log.len() as u64 } else { 0 });
        sources.push(in_folder(archive));
        Ok(())
    };
    let settings = Settings { options, temp_dir: &std::env::temp_dir(), tally };
    Head::replay(&path, log)?.write(settings, |_| Ok(Vec::new()), open)?;
    Ok(sources)
}

/// Gives an archive, or a log that was made into one in memory, its folder as origin.
fn in_folder(mut source: Source) -> Source {
    let folder = source.info.path.parent().filter(|folder| !folder.as_os_str().is_empty());
    source.info.origin = folder.unwrap_or(Path::new(".")).to_owned();
    source
}

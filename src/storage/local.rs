//! The local file system, with sealed files mapped in place or read by range.

use std::fs::{self, File};
use std::io::{self, Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use bytes::Bytes;
use memmap2::Mmap;

use super::{Blob, Entry, Fetch, RangeCache, Ranged, Resident, Storage};
use crate::{Error, Result};

/// Local files, memory-mapped. A mapping holds no file descriptor, so any number can be open.
#[derive(Debug, Clone, Copy, Default)]
pub struct MappedFiles;

impl Storage for MappedFiles {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        super::require_local(path)?;
        if !fs::metadata(path).map_err(Error::io(path))?.is_dir() {
            return Ok(None);
        }
        let mut entries = Vec::new();
        for entry in fs::read_dir(path).map_err(Error::io(path))? {
            let entry = entry.map_err(Error::io(path))?;
            let is_plain_file = entry.file_type().is_ok_and(|kind| kind.is_file());
            let path = entry.path();
            entries.push(Entry { is_folder: !is_plain_file && path.is_dir(), path });
        }
        entries.sort();
        Ok(Some(entries))
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        let file = File::open(path).map_err(Error::io(path))?;
        // SAFETY: a mapping is sound while nobody writes to the file. Only sealed files are opened
        // this way: Prometheus and this crate replace them by rename and never modify them in place.
        let map = unsafe { Mmap::map(&file) }.map_err(Error::io(path))?;
        Ok(Arc::new(Resident::new(path, Bytes::from_owner(map))))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        Ok(fs::read(path).map_err(Error::io(path))?.into())
    }
}

/// Local files, read by range. On a network file system, a mapped file that fails would end the process.
#[derive(Clone, Default)]
pub struct UnmappedFiles(Arc<RangeCache>);

impl Storage for UnmappedFiles {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        MappedFiles.list(path)
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        let version = File::open(path).and_then(|file| version_of(&file)).map_err(Error::io(path))?;
        let file = LocalFile { path: std::path::absolute(path).map_err(Error::io(path))?, version };
        Ok(Arc::new(Ranged::new(path, version.0, file, self.0.clone())))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        MappedFiles.read(path)
    }
}

/// Opened afresh for each request, so that any number can be in use within the limit on descriptors.
struct LocalFile {
    path: PathBuf,
    version: (u64, SystemTime),
}

fn version_of(file: &File) -> io::Result<(u64, SystemTime)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

impl Fetch for LocalFile {
    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        let (mut file, len) = (File::open(&self.path)?, range.end - range.start);
        let mut bytes = Vec::with_capacity(len as usize);
        file.seek(SeekFrom::Start(range.start))?;
        (&file).take(len).read_to_end(&mut bytes)?;
        if version_of(&file)? == self.version { Ok(bytes.into()) } else { Err(super::replaced()) }
    }

    fn gap(&self) -> u64 {
        64 << 10
    }
}

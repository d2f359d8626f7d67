//! The local file system, with sealed files mapped in place or read by range.

use std::fs::{self, File};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::SystemTime;

use bytes::Bytes;

use super::mapped::MappedFile;
use super::{Blob, Entry, Fetch, RangeCache, Ranged, Storage};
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
        Ok(Arc::new(MappedFile::open(path).map_err(Error::io(path))?))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        Ok(fs::read(path).map_err(Error::io(path))?.into())
    }
}

/// Local files, read by range: in few large requests, which suits a network file system.
#[derive(Clone, Default)]
pub struct UnmappedFiles(Arc<RangeCache>);

impl UnmappedFiles {
    /// Reads a file that is open already and may have no name, to be called `path` in errors.
    pub fn adopt(&self, path: &Path, file: File) -> Result<Arc<dyn Blob>> {
        let version = version_of(&file).map_err(Error::io(path))?;
        KEPT_FILES.fetch_add(1, Ordering::Relaxed);
        let file = LocalFile { path: path.to_owned(), kept: Some(file), version };
        Ok(Arc::new(Ranged::new(path, version.0, file, self.0.clone())))
    }
}

impl Storage for UnmappedFiles {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        MappedFiles.list(path)
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        let file = LocalFile::open(path).map_err(Error::io(path))?;
        Ok(Arc::new(Ranged::new(path, file.version.0, file, self.0.clone())))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        MappedFiles.read(path)
    }
}

/// A kept file can be read after it is deleted. Any more are opened for each request, to spare descriptors.
const MAX_KEPT_FILES: usize = 200;
static KEPT_FILES: AtomicUsize = AtomicUsize::new(0);

struct LocalFile {
    path: PathBuf,
    kept: Option<File>,
    version: (u64, SystemTime),
}

impl LocalFile {
    fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let (path, version) = (std::path::absolute(path)?, version_of(&file)?);
        let count = |kept| (kept < MAX_KEPT_FILES).then_some(kept + 1);
        let kept = KEPT_FILES.fetch_update(Ordering::Relaxed, Ordering::Relaxed, count).is_ok().then_some(file);
        Ok(Self { path, kept, version })
    }

    fn read(&self, file: &File, range: Range<u64>) -> io::Result<Bytes> {
        let (mut bytes, mut len) = (vec![0; (range.end - range.start) as usize], 0);
        while len < bytes.len() {
            match read_at(file, &mut bytes[len..], range.start + len as u64) {
                Ok(0) => bytes.truncate(len),
                Ok(more) => len += more,
                Err(error) if error.kind() == io::ErrorKind::Interrupted => {}
                Err(error) => return Err(error),
            }
        }
        if version_of(file)? == self.version { Ok(bytes.into()) } else { Err(super::replaced()) }
    }
}

impl Drop for LocalFile {
    fn drop(&mut self) {
        KEPT_FILES.fetch_sub(usize::from(self.kept.is_some()), Ordering::Relaxed);
    }
}

fn version_of(file: &File) -> io::Result<(u64, SystemTime)> {
    let metadata = file.metadata()?;
    Ok((metadata.len(), metadata.modified()?))
}

fn read_at(file: &File, bytes: &mut [u8], offset: u64) -> io::Result<usize> {
    #[cfg(unix)]
    return std::os::unix::fs::FileExt::read_at(file, bytes, offset);
    #[cfg(windows)]
    return std::os::windows::fs::FileExt::seek_read(file, bytes, offset);
}

impl Fetch for LocalFile {
    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        match &self.kept {
            Some(file) => self.read(file, range),
            None => self.read(&File::open(&self.path)?, range),
        }
    }

    fn gap(&self) -> u64 {
        64 << 10
    }
}

//! The local file system, with sealed files mapped in place.

use std::fs::{self, File};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

use super::{Blob, Entry, Resident, Storage};
use crate::{Error, Result};

/// Local files, memory-mapped. A mapping holds no file descriptor, so any number can be open.
#[derive(Debug, Clone, Copy, Default)]
pub struct MappedFiles;

impl Storage for MappedFiles {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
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

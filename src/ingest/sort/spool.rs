//! One temporary file for all of a sorter's archives. It stays in memory while small, has no name, and is
//! read rather than mapped, so that it adds nothing to the process's size.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use crate::storage::{Blob, TempFile};
use crate::{Error, Result};

#[derive(Clone)]
pub(super) struct Spool {
    file: Arc<Mutex<TempFile>>,
    pub(super) folder: Arc<Path>,
}

impl Spool {
    pub(super) fn new(memory: usize, folder: &Path) -> Self {
        Self { file: Arc::new(Mutex::new(TempFile::new(memory, folder))), folder: folder.into() }
    }

    fn lock(&self) -> MutexGuard<'_, TempFile> {
        self.file.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// An empty region at the end. Only the latest may be written to.
    pub(super) fn start_region(&self) -> Result<Region> {
        let end = self.lock().seek(SeekFrom::End(0)).map_err(Error::io(&self.folder))?;
        Ok(Region { spool: self.clone(), range: end..end, name: self.folder.to_path_buf() })
    }
}

/// The bytes of one archive.
pub(super) struct Region {
    spool: Spool,
    range: Range<u64>,
    pub(super) name: PathBuf,
}

impl Write for Region {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut file = self.spool.lock();
        let written = file.seek(SeekFrom::Start(self.range.end)).and_then(|_| file.write(bytes))?;
        self.range.end += written as u64;
        Ok(written)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Blob for Region {
    fn path(&self) -> &Path {
        &self.name
    }

    fn size(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn read_within(&self, range: Range<u64>) -> Result<Bytes> {
        let mut bytes = vec![0; (range.end - range.start) as usize];
        let mut file = self.spool.lock();
        let start = SeekFrom::Start(self.range.start + range.start);
        file.seek(start).and_then(|_| file.read_exact(&mut bytes)).map_err(Error::io(&self.spool.folder))?;
        Ok(bytes.into())
    }
}

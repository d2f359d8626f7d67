//! Bytes by range, from local files or from anything else that implements [`Storage`].

mod local;
mod output;

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
pub use local::MappedFiles;
pub use output::OutputFile;

use crate::{Fault, Result};

/// A tree of files and folders that can be read but never changed.
pub trait Storage: Send + Sync {
    /// The entries directly inside `path`, sorted by name, or `None` if `path` is a file.
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>>;

    /// Opens a sealed file: one whose bytes no longer change.
    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>>;

    /// Copies a whole file, which may still be growing.
    fn read(&self, path: &Path) -> Result<Bytes>;
}

/// One name in a folder.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Entry {
    /// The folder's path joined with the name.
    pub path: PathBuf,
    /// Whether it is itself a folder.
    pub is_folder: bool,
}

impl Entry {
    /// The last component of the path, or "" if that is not UTF-8.
    pub fn name(&self) -> &str {
        self.path.file_name().and_then(|name| name.to_str()).unwrap_or_default()
    }
}

/// An open, sealed file.
pub trait Blob: Send + Sync {
    /// The name that errors give.
    fn path(&self) -> &Path;

    /// Length in bytes.
    fn size(&self) -> u64;

    /// Reads a range that the caller has checked against [`Blob::size`].
    fn read_within(&self, range: Range<u64>) -> Result<Bytes>;

    /// The whole file, if it is in the address space already, so that small reads cost nothing.
    fn resident(&self) -> Option<&Bytes> {
        None
    }

    /// Announces reads to come, so that they can be fetched together.
    fn prefetch(&self, _ranges: &[Range<u64>]) {}

    /// Reads `len` bytes at `offset`. A range past the end means that the file was cut short.
    fn read(&self, offset: u64, len: u64) -> Result<Bytes> {
        match offset.checked_add(len) {
            Some(end) if end <= self.size() => self.read_within(offset..end),
            _ => Err(Fault::Truncated.in_file(self.path(), self.size())),
        }
    }
}

/// A file's bytes in the address space: mapped, or already in memory.
pub struct Resident {
    path: PathBuf,
    bytes: Bytes,
}

impl Resident {
    /// Wraps `bytes`, to be called `path` in errors.
    pub fn new(path: impl Into<PathBuf>, bytes: impl Into<Bytes>) -> Self {
        Self { path: path.into(), bytes: bytes.into() }
    }
}

impl Blob for Resident {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn resident(&self) -> Option<&Bytes> {
        Some(&self.bytes)
    }

    fn read_within(&self, range: Range<u64>) -> Result<Bytes> {
        Ok(self.bytes.slice(range.start as usize..range.end as usize))
    }
}

//! Bytes by range, from local files or from anything else that implements [`Storage`].

mod cleanup;
mod copies;
mod local;
mod mapped;
mod off_heap;
mod output;
mod pieces;
mod ranged;
#[cfg(unix)]
mod shield;
mod temp_file;
#[cfg(test)]
mod tests;

use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
pub use cleanup::Cleanup;
pub use local::{MappedFiles, UnmappedFiles};
pub use mapped::Watch;
pub(crate) use off_heap::off_heap;
pub use output::OutputFile;
pub(crate) use output::hidden_folder;
pub use pieces::RangeCache;
pub use ranged::{Fetch, Ranged, replaced};
pub(crate) use temp_file::TempFile;

use crate::{Error, Fault, Result};

/// Windows truncates no file while it is mapped.
#[cfg(not(unix))]
mod shield {
    pub(super) struct Shield;

    impl Shield {
        pub(super) fn over(_: &memmap2::Mmap) -> std::io::Result<Self> {
            Ok(Self)
        }

        pub(super) fn was_hit(&self) -> bool {
            false
        }
    }
}

/// A tree of files and folders that can be read but never changed.
pub trait Storage: Send + Sync {
    /// The entries directly inside `path`, sorted by name, or `None` if `path` is a file.
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>>;

    /// Opens a sealed file: one whose bytes no longer change.
    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>>;

    /// Copies a whole file, which may still be growing.
    fn read(&self, path: &Path) -> Result<Bytes>;
}

/// Whether `path` starts with a scheme, as `s3://bucket/key` does.
pub fn is_url(path: &Path) -> bool {
    let bytes = path.as_os_str().as_encoded_bytes();
    let scheme = bytes.iter().take_while(|byte| byte.is_ascii_alphanumeric()).count();
    scheme > 1 && bytes[scheme..].starts_with(b"://")
}

/// `path` as a message may show it: a URL loses its user, password and query.
pub fn shown(path: &Path) -> PathBuf {
    match path.to_string_lossy().split_once("://").filter(|_| is_url(path)) {
        Some((scheme, rest)) => {
            let rest = rest.split('?').next().unwrap_or_default();
            let has_login = rest.split('/').next().is_some_and(|host| host.contains([':', '@']));
            format!("{scheme}://{}", rest.rsplit_once('@').filter(|_| has_login).map_or(rest, |parts| parts.1)).into()
        }
        None => path.to_owned(),
    }
}

/// Whether `path` is `other`, or lies inside it, however the two are spelled. Local paths must exist.
pub fn is_within(path: &Path, other: &Path) -> bool {
    let resolve = |path: &Path| match shown(path).to_string_lossy().split_once("://").filter(|_| is_url(path)) {
        // One store goes by several schemes, such as `s3` and `s3a`.
        Some((_, bucket_and_key)) => Some(Path::new("url:").join(bucket_and_key)),
        None => path.canonicalize().ok(),
    };
    resolve(path).is_some_and(|path| resolve(other).is_some_and(|other| path.starts_with(other)))
}

/// Refuses a URL where only a local path will do, without repeating its secrets.
fn require_local(path: &Path) -> Result<()> {
    if is_url(path) {
        let why = "only a local path works here; reading and packing to URLs take the `remote` feature";
        return Err(Error::io(&shown(path))(io::Error::new(io::ErrorKind::Unsupported, why)));
    }
    Ok(())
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

    /// Set if another program can change the [`resident`](Self::resident) bytes.
    fn watch(&self) -> Option<&Watch> {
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

/// A file's bytes, in memory.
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

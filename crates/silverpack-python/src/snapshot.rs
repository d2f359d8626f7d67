//! What one process saw when it opened a source, so that others see the same or fail.
//!
//! Later files are not listed, files that have grown are cut back, and any other change is an error.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::io;
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;
use pyo3::prelude::*;
use silverpack::storage::{Blob, Entry, Storage, shown};
use silverpack::{EXTENSION, Error, Result};
use twox_hash::XxHash3_64;

/// The end of an archive holds the checksum of its footer, which depends on every other byte.
const TRAILER_BYTES: u64 = 16;

#[derive(Clone, Default, FromPyObject, IntoPyObject)]
#[pyo3(from_item_all)]
pub(crate) struct Snapshot {
    /// Each folder's paths, and whether they are folders. `None` for a file.
    listings: BTreeMap<OsString, Option<Vec<(OsString, bool)>>>,
    /// Each sealed file's size and, for an archive, the hash of its trailer.
    sealed: BTreeMap<OsString, (u64, u64)>,
    /// The size and hash of each file that was read whole, without the zeros at its end, and how many those were.
    /// A server fills some files with zeros first, and then writes over them.
    copied: BTreeMap<OsString, (u64, u64)>,
    zeros: BTreeMap<OsString, usize>,
}

/// A storage that takes a snapshot, or holds to one.
pub(crate) struct Pinned {
    inner: Arc<dyn Storage>,
    snapshot: Mutex<Snapshot>,
    /// While it is being taken the latest answer counts, since opening starts again if a folder is compacted.
    is_fixed: bool,
}

impl Pinned {
    pub(crate) fn new(inner: Arc<dyn Storage>, snapshot: Option<Snapshot>) -> Self {
        Self { inner, is_fixed: snapshot.is_some(), snapshot: snapshot.unwrap_or_default().into() }
    }

    pub(crate) fn snapshot(&self) -> MutexGuard<'_, Snapshot> {
        self.snapshot.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The snapshot, with room for an answer about `path` unless it is fixed.
    fn snapshot_for(&self, path: &Path) -> MutexGuard<'_, Snapshot> {
        let mut snapshot = self.snapshot();
        if !self.is_fixed {
            snapshot.listings.remove(path.as_os_str());
            snapshot.sealed.remove(path.as_os_str());
            snapshot.copied.remove(path.as_os_str());
            snapshot.zeros.remove(path.as_os_str());
        }
        snapshot
    }
}

fn check(seen: &mut BTreeMap<OsString, (u64, u64)>, path: &Path, size: u64, bytes: &[u8]) -> Result<()> {
    let mark = (size, XxHash3_64::oneshot(bytes));
    if *seen.entry(path.into()).or_insert(mark) == mark {
        return Ok(());
    }
    Err(Error::io(&shown(path))(io::Error::other("it has changed since the source was opened; open it again")))
}

impl Storage for Pinned {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        // Even where the answer is known: an object store opens what it has listed far faster.
        let found = self.inner.list(path)?;
        let to_pairs = |entries: Vec<Entry>| entries.into_iter().map(|it| (it.path.into(), it.is_folder)).collect();
        let pairs = self.snapshot_for(path).listings.entry(path.into()).or_insert(found.map(to_pairs)).clone();
        Ok(pairs
            .map(|pairs| pairs.into_iter().map(|(path, is_folder)| Entry { path: path.into(), is_folder }).collect()))
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        let blob = self.inner.open(path)?;
        let is_archive = blob.path().extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION));
        let len = if is_archive { TRAILER_BYTES.min(blob.size()) } else { 0 };
        let trailer = blob.read(blob.size() - len, len)?;
        check(&mut self.snapshot_for(path).sealed, path, blob.size(), &trailer)?;
        Ok(blob)
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        let mut bytes = self.inner.read(path)?;
        let Snapshot { copied, zeros, .. } = &mut *self.snapshot_for(path);
        let written = bytes.iter().rposition(|&byte| byte != 0).map_or(0, |last| last + 1);
        let len = copied.get(path.as_os_str()).map_or(written, |&(size, _)| bytes.len().min(size as usize));
        check(copied, path, len as u64, &bytes[..len])?;
        let end = len + *zeros.entry(path.into()).or_insert(bytes.len() - len);
        if written > len || bytes.len() < end {
            bytes = bytes[..len].iter().copied().chain(std::iter::repeat(0)).take(end).collect();
        }
        Ok(bytes.slice(..end))
    }
}

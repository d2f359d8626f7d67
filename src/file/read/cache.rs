//! Decoded parts that many chunks or scans share, in memory that stays bounded however many files are open.

use std::sync::{Arc, OnceLock};

use quick_cache::sync::Cache;

use super::timelines::TimelinePage;
use crate::Result;
use crate::file::label_block::LabelBlock;

/// The caches of the archives in one dataset.
#[derive(Default)]
pub(crate) struct Caches {
    pub(super) label_blocks: Bounded<LabelBlock, 16>,
    pub(super) timeline_pages: Bounded<TimelinePage, 16>,
    pub(super) timelines: Bounded<[i64], 48>,
}

/// A file's offset for a part, or a timeline's id, and the file's serial number.
type Key = (u64, u64);

#[derive(Clone)]
struct BySize;

impl<T: ?Sized> quick_cache::Weighter<Key, (Arc<T>, usize)> for BySize {
    fn weight(&self, _: &Key, (_, size): &(Arc<T>, usize)) -> u64 {
        *size as u64 + 128
    }
}

type Weighed<T> = Cache<Key, (Arc<T>, usize), BySize, foldhash::fast::RandomState>;

/// Holds up to `MIB` mebibytes. It is built on first use, so opening a dataset costs nothing.
pub(super) struct Bounded<T: ?Sized, const MIB: u64>(OnceLock<Weighed<T>>);

impl<T: ?Sized, const MIB: u64> Default for Bounded<T, MIB> {
    fn default() -> Self {
        Self(OnceLock::new())
    }
}

impl<T: ?Sized, const MIB: u64> Bounded<T, MIB> {
    pub(super) fn get(&self, key: Key) -> Option<Arc<T>> {
        Some(self.0.get()?.get(&key)?.0)
    }

    /// Returns the cached value, or loads one with its size.
    pub(super) fn get_or_load(&self, key: Key, load: impl FnOnce() -> Result<(Arc<T>, usize)>) -> Result<Arc<T>> {
        let cache = self.0.get_or_init(|| Cache::with(256, MIB << 20, BySize, Default::default(), Default::default()));
        Ok(cache.get_or_insert_with(&key, load)?.0)
    }
}

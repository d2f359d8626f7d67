//! Decoded parts that many chunks or scans share, in bounded memory.

use std::any::Any;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, OnceLock};

use quick_cache::sync::Cache;

use crate::Result;

const BASE_BYTES: u64 = 96 << 20;
/// A scan that merges archives is at one place in each, and needs the labels and timelines around that place.
const BYTES_AN_ARCHIVE: u64 = 2 << 20;

/// Which part of a file, and in what form.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) enum Part {
    /// A group's series table or label block.
    GroupLabels {
        group: usize,
    },
    SetRows {
        block: usize,
    },
    SetColumn {
        block: usize,
        label: u32,
    },
    PrintedSets {
        first: u64,
    },
    Values {
        block: u32,
    },
    TimelinePage {
        page: usize,
    },
    Timelines {
        first: u64,
    },
}

/// The file's serial number, and the part.
type Key = (u64, Part);
/// With its size.
type Loaded = (Arc<dyn Any + Send + Sync>, usize);

#[derive(Clone)]
struct BySize;

impl quick_cache::Weighter<Key, Loaded> for BySize {
    fn weight(&self, _: &Key, (_, size): &Loaded) -> u64 {
        *size as u64 + 128
    }
}

/// The cache of the archives that were opened together. It is built on first use, so opening costs nothing.
#[derive(Default)]
pub(crate) struct Caches {
    archives: AtomicU64,
    cache: OnceLock<Cache<Key, Loaded, BySize, foldhash::fast::RandomState>>,
}

impl Caches {
    /// Returns a serial number that no other archive has.
    pub(super) fn add_archive(&self) -> u64 {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        self.archives.fetch_add(1, Ordering::Relaxed);
        SERIAL.fetch_add(1, Ordering::Relaxed)
    }

    pub(super) fn get<T: Any + Send + Sync>(&self, key: Key) -> Option<Arc<T>> {
        self.cache.get()?.get(&key)?.0.downcast().ok()
    }

    /// Returns the cached value, or loads one with its size.
    pub(super) fn get_or_load<T: Any + Send + Sync>(
        &self,
        key: Key,
        load: impl FnOnce() -> Result<(T, usize)>,
    ) -> Result<Arc<T>> {
        let cache = self.cache.get_or_init(|| {
            let bytes = BASE_BYTES + BYTES_AN_ARCHIVE * self.archives.load(Ordering::Relaxed);
            Cache::with(256, bytes, BySize, Default::default(), Default::default())
        });
        let (value, _) = cache.get_or_insert_with(&key, || load().map(|(value, size)| (Arc::new(value) as _, size)))?;
        Ok(value.downcast().expect("each kind of part has one type"))
    }
}

//! Counts of whatever is left out or collapsed by rule, so that nothing is lost in silence.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

/// Why something was left out, as a phrase that follows a count.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Omission(pub &'static str);

impl Omission {
    /// Stale markers that the scan hid.
    pub const STALE: Self = Self("stale markers left out (--keep-stale keeps them)");
    /// Further copies of a sample.
    pub const DUPLICATE: Self = Self("duplicate samples collapsed");
    /// Samples that were kept although their series has another at the same time.
    pub const REPEATED: Self = Self("samples repeat a timestamp of their series, and were kept; is a label missing?");
    /// Samples of a Prometheus series that lost to another value at the same time.
    pub const OUTRANKED: Self = Self("samples dropped for another value at the same time");
}

/// Counts that grow as a scan runs. Clones share them.
#[derive(Debug, Clone, Default)]
pub struct Tally(Arc<Mutex<BTreeMap<Omission, u64>>>);

impl Tally {
    /// Counts more.
    pub fn add(&self, omission: Omission, count: u64) {
        if count > 0 {
            *self.0.lock().unwrap_or_else(PoisonError::into_inner).entry(omission).or_default() += count;
        }
    }

    /// Adds another tally's counts.
    pub fn add_all(&self, other: &Self) {
        other.counts().into_iter().for_each(|(omission, count)| self.add(omission, count));
    }

    /// Returns the counts so far, and starts again from none.
    pub fn take(&self) -> BTreeMap<Omission, u64> {
        std::mem::take(&mut self.0.lock().unwrap_or_else(PoisonError::into_inner))
    }

    /// The counts so far, without the zeros.
    pub fn counts(&self) -> BTreeMap<Omission, u64> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }
}

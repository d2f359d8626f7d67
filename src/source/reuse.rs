//! Lets the ranges of a scan share what lies across their bounds, without keeping all that the scan has read.

use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use foldhash::HashMap;

use crate::Result;

/// Finds a part again for as long as some task holds it, or it is among those kept for the next range.
pub(crate) struct Reuse<T>(Mutex<Parts<T>>);

struct Parts<T> {
    known: HashMap<u64, Weak<T>>,
    kept: Vec<Arc<T>>,
}

impl<T> Default for Reuse<T> {
    fn default() -> Self {
        Self(Mutex::new(Parts { known: HashMap::default(), kept: Vec::new() }))
    }
}

impl<T> Reuse<T> {
    fn parts(&self) -> MutexGuard<'_, Parts<T>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Two threads may load the same part at once, which costs less than waiting for each other.
    pub(crate) fn get_or_load(&self, key: u64, load: impl FnOnce() -> Result<T>) -> Result<Arc<T>> {
        if let Some(part) = self.parts().known.get(&key).and_then(Weak::upgrade) {
            return Ok(part);
        }
        let (part, mut parts) = (Arc::new(load()?), self.parts());
        if parts.known.len() == parts.known.capacity() {
            parts.known.retain(|_, part| part.strong_count() > 0);
        }
        parts.known.insert(key, Arc::downgrade(&part));
        Ok(part)
    }

    /// Keeps these in place of those kept before.
    pub(crate) fn keep(&self, parts: Vec<Arc<T>>) {
        let _freed_outside_the_lock = std::mem::replace(&mut self.parts().kept, parts);
    }
}

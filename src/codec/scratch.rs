//! Working memory that the codecs reuse from call to call.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

thread_local! {
    static SPARE: RefCell<Vec<Vec<u64>>> = const { RefCell::new(Vec::new()) };
}

/// Words with arbitrary contents, returned to the thread's pool on drop.
pub(crate) struct Scratch {
    words: Vec<u64>,
    len: usize,
}

impl Scratch {
    #[inline]
    pub(crate) fn new(len: usize) -> Self {
        let mut words = SPARE.with_borrow_mut(Vec::pop).unwrap_or_default();
        if words.len() < len {
            words.resize(len, 0);
        }
        Self { words, len }
    }

    /// Takes the first `len` items.
    #[inline(always)]
    pub(crate) fn collect(len: usize, items: impl IntoIterator<Item = u64>) -> Self {
        let mut scratch = Self::new(len);
        for (slot, item) in scratch.iter_mut().zip(items) {
            *slot = item;
        }
        scratch
    }
}

impl Deref for Scratch {
    type Target = [u64];

    #[inline(always)]
    fn deref(&self) -> &[u64] {
        &self.words[..self.len]
    }
}

impl DerefMut for Scratch {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [u64] {
        &mut self.words[..self.len]
    }
}

impl Drop for Scratch {
    fn drop(&mut self) {
        // While the thread exits the pool may be gone, and the words are simply freed.
        let _ = SPARE.try_with(|spare| spare.borrow_mut().push(std::mem::take(&mut self.words)));
    }
}

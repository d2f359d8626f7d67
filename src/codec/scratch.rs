//! Working memory that the codecs reuse from call to call.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};

/// Buffers come in powers of two, up to twice the longest sequence.
const SIZES: usize = 18;
const LEAST_WORDS: usize = 64;
/// The most words that a thread keeps of any one size.
const SPARE_WORDS: usize = 1 << 19;

thread_local! {
    static SPARE: RefCell<[Vec<Box<[u64]>>; SIZES]> = const { RefCell::new([const { Vec::new() }; SIZES]) };
}

/// Enough for any sequence that is being decoded: at each depth its runs and their lengths, and then its tiers.
const DECODING_WORDS: usize = 7 * super::MAX_VALUES;

thread_local! {
    static DECODING: RefCell<Box<[u64]>> = RefCell::new(vec![0; DECODING_WORDS].into());
}

/// Gives a decoder all its working memory at once. Only the part that it uses is ever touched.
#[inline(always)]
pub(super) fn for_decoding<T>(decode: impl FnOnce(&mut [u64]) -> T) -> T {
    DECODING.with_borrow_mut(|words| decode(words))
}

/// Words with arbitrary contents, returned to the thread's pool on drop.
pub(crate) struct Scratch {
    words: Box<[u64]>,
    len: usize,
}

impl Scratch {
    #[inline]
    pub(crate) fn new(len: usize) -> Self {
        let capacity = len.max(LEAST_WORDS).next_power_of_two();
        let spare = SPARE.with_borrow_mut(|spare| spare.get_mut(capacity.ilog2() as usize)?.pop());
        Self { words: spare.unwrap_or_else(|| vec![0; capacity].into()), len }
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

    pub(crate) fn capacity(&self) -> usize {
        self.words.len()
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
        let capacity = self.capacity();
        // While the thread exits the pool may be gone, and the words are simply freed.
        let _ = SPARE.try_with(|spare| {
            if let Some(spare) = spare
                .borrow_mut()
                .get_mut(capacity.ilog2() as usize)
                .filter(|spare| spare.len() * capacity < SPARE_WORDS)
            {
                spare.push(std::mem::take(&mut self.words));
            }
        });
    }
}

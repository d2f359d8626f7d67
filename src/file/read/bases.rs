//! The words of chunks that later ones still refer to, so that a scan decodes each once.

use std::cell::RefCell;

use foldhash::HashMap;

use crate::codec::Scratch;

/// A scan that skips a chunk's last user leaves the chunk here, so there has to be a bound.
const MAX_WORDS: usize = 1 << 19;

/// The file's serial number, the offset and length of the page's directory, and the chunk's position.
pub(super) type Key = (u64, u64, u32, u32);

thread_local! {
    /// With the words that they take in all.
    static BASES: RefCell<(HashMap<Key, Scratch>, usize)> = RefCell::default();
}

pub(super) fn take(key: Key) -> Option<Scratch> {
    BASES.with_borrow_mut(|(bases, total)| bases.remove(&key).inspect(|words| *total -= words.capacity()))
}

pub(super) fn keep(key: Key, words: Scratch) {
    take(key);
    BASES.with_borrow_mut(|(bases, total)| {
        if *total > MAX_WORDS {
            bases.clear();
            *total = 0;
        }
        *total += words.capacity();
        bases.insert(key, words);
    });
}

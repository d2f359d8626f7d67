//! Numbers byte strings in the order first seen.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::RandomState;

/// Rows repeat a series or cycle through many, so each key remembers which came after it, and most
/// look-ups are one comparison with no hashing.
#[derive(Default)]
pub(super) struct Keys {
    bytes: Vec<u8>,
    entries: Vec<Entry>,
    /// Of two keys with one hash the later wins, and the earlier gets a second number if it comes again.
    by_hash: HashMap<u64, u32>,
    hasher: RandomState,
    latest: usize,
}

struct Entry {
    start: usize,
    len: usize,
    successor: u32,
}

impl Keys {
    pub(super) fn size(&self) -> usize {
        self.bytes.len() + self.entries.len() * (size_of::<Entry>() + 64)
    }

    #[inline]
    fn get(&self, number: u32) -> &[u8] {
        let entry = &self.entries[number as usize];
        &self.bytes[entry.start..][..entry.len]
    }

    #[inline]
    pub(super) fn find(&mut self, key: &[u8]) -> Option<u32> {
        let mut number = self.entries.get(self.latest)?.successor;
        if self.get(number) != key {
            number = *self.by_hash.get(&self.hasher.hash_one(key)).filter(|&&found| self.get(found) == key)?;
            self.entries[self.latest].successor = number;
        }
        self.latest = number as usize;
        Some(number)
    }

    pub(super) fn insert(&mut self, key: &[u8]) -> u32 {
        let number = self.entries.len() as u32;
        self.entries.push(Entry { start: self.bytes.len(), len: key.len(), successor: number });
        self.bytes.extend_from_slice(key);
        self.by_hash.insert(self.hasher.hash_one(key), number);
        self.entries[self.latest].successor = number;
        self.latest = number as usize;
        number
    }
}

//! Numbers byte strings in the order first seen, without an allocation for each.

use std::hash::BuildHasher;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

#[derive(Debug, Clone, Default)]
pub(crate) struct Interner {
    bytes: Vec<u8>,
    ends: Vec<usize>,
    /// Each string's hash and number.
    table: HashTable<(u32, u32)>,
    hasher: RandomState,
}

impl Interner {
    pub(crate) fn len(&self) -> usize {
        self.ends.len()
    }

    /// The size of all strings together.
    pub(crate) fn text_bytes(&self) -> usize {
        self.bytes.len()
    }

    #[inline]
    pub(crate) fn get(&self, number: u32) -> &[u8] {
        let start = (number as usize).checked_sub(1).map_or(0, |before| self.ends[before]);
        &self.bytes[start..self.ends[number as usize]]
    }

    pub(crate) fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        (0..self.len() as u32).map(|number| self.get(number))
    }

    /// The number of `text`, which is the count so far if it is new.
    #[inline]
    pub(crate) fn number(&mut self, text: &[u8]) -> u32 {
        // The table takes its tags from the top bits, and its places from the bottom.
        let spread = |hash: u32| u64::from(hash) << 32 | u64::from(hash);
        let hash = self.hasher.hash_one(text) as u32;
        if let Some(&(_, number)) =
            self.table.find(spread(hash), |&(its, number)| its == hash && self.get(number) == text)
        {
            return number;
        }
        let number = self.len() as u32;
        self.table.insert_unique(spread(hash), (hash, number), |&(hash, _)| spread(hash));
        self.bytes.extend_from_slice(text);
        self.ends.push(self.bytes.len());
        number
    }

    /// The strings back to back, and where each ends.
    pub(super) fn into_parts(self) -> (Vec<u8>, Vec<usize>) {
        (self.bytes, self.ends)
    }

    /// The numbers, in the order of their strings.
    pub(crate) fn sorted(&self) -> Vec<u32> {
        let mut numbers: Vec<_> = (0..self.len() as u32).collect();
        numbers.sort_by_key(|&number| self.get(number));
        numbers
    }
}

/// The position in `order` of each of the numbers from 0.
pub(crate) fn ranks(order: Vec<u32>) -> Vec<u32> {
    let mut ranks = vec![0; order.len()];
    order.into_iter().zip(0..).for_each(|(number, rank)| ranks[number as usize] = rank);
    ranks
}

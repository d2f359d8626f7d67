//! Finds a series by the number that the log has for it.
//!
//! A server numbers its series in order, and a scrape logs them in much the same order. So neighbours share a page,
//! which spares most samples a hash lookup and its cache misses.

use foldhash::HashMap;

const PAGE_LEN: u64 = 32;

/// A series' shard, and its position in that.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Place {
    pub(super) shard: u16,
    pub(super) position: u32,
}

#[derive(Default)]
pub(super) struct References {
    pages: Vec<[Option<Place>; PAGE_LEN as usize]>,
    by_number: HashMap<u64, usize>,
    /// The number and position of the page that was last read.
    recent: Option<(u64, usize)>,
}

impl References {
    pub(super) fn insert(&mut self, reference: u64, place: Place) {
        let page = *self.by_number.entry(reference / PAGE_LEN).or_insert_with(|| {
            self.pages.push([None; _]);
            self.pages.len() - 1
        });
        self.pages[page][(reference % PAGE_LEN) as usize] = Some(place);
    }

    #[inline]
    pub(super) fn get(&mut self, reference: u64) -> Option<Place> {
        let number = reference / PAGE_LEN;
        let page = match self.recent {
            Some((recent, page)) if recent == number => page,
            _ => self.recent.insert((number, *self.by_number.get(&number)?)).1,
        };
        self.pages[page][(reference % PAGE_LEN) as usize]
    }
}

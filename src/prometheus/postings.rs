//! Answers a selector from a block's postings lists, without reading a series.

use super::index::{Index, Posting};
use crate::series::{Matcher, Selector};
use crate::{Fault, Result};

const PAGE_WORDS: usize = 512;
const PAGE_IDS: usize = 64 * PAGE_WORDS;

/// Series ids, a bit for each. Pages without any are left out, so a few ids cost little in a large index.
pub(super) struct IdSet(Vec<Option<Box<[u64; PAGE_WORDS]>>>);

impl IdSet {
    /// The ids in any of these lists.
    pub(super) fn of(index: &Index, postings: &[Posting<'_>]) -> Result<Self> {
        index.announce_lists(postings);
        let mut pages = vec![None; index.id_limit().div_ceil(PAGE_IDS)];
        for &Posting { list, .. } in postings {
            for id in index.list(list)?.ids().map(|id| id as usize) {
                let invalid = || Fault::Invalid("series id").in_file(index.file.blob.path(), list);
                let page = pages.get_mut(id / PAGE_IDS).ok_or_else(invalid)?;
                page.get_or_insert_with(|| Box::new([0; PAGE_WORDS]))[id / 64 % PAGE_WORDS] |= 1 << (id % 64);
            }
        }
        Ok(Self(pages))
    }

    fn intersect(mut self, other: &Self) -> Self {
        for (page, other) in self.0.iter_mut().zip(&other.0) {
            match (page.as_mut(), other) {
                (Some(page), Some(other)) => page.iter_mut().zip(**other).for_each(|(word, other)| *word &= other),
                _ => *page = None,
            }
        }
        self
    }

    fn len(&self) -> usize {
        self.0.iter().flatten().flat_map(|page| **page).filter(|&it| it != 0).map(|it| it.count_ones() as usize).sum()
    }

    #[inline]
    pub(super) fn contains(&self, id: u32) -> bool {
        let page = self.0.get(id as usize / PAGE_IDS).and_then(Option::as_ref);
        page.is_some_and(|page| page[id as usize / 64 % PAGE_WORDS] >> (id % 64) & 1 == 1)
    }
}

/// The series that meet a selector's conditions on labels other than the metric name.
pub(super) struct Candidates {
    /// They must be among these, if some label is needed, and not among those.
    among: Option<IdSet>,
    not_among: Option<IdSet>,
}

impl Candidates {
    pub(super) fn of(index: &Index, selector: &Selector) -> Result<Self> {
        let (mut among, mut rejected) = (None::<IdSet>, Vec::new());
        for matcher in selector.matchers.iter().filter(|matcher| !matcher.is_on_metric()) {
            if matcher.accepts(b"") {
                rejected.extend(lists_where(index, matcher, false)?);
                continue;
            }
            let ids = IdSet::of(index, &lists_where(index, matcher, true)?)?;
            among = Some(among.iter().fold(ids, IdSet::intersect));
        }
        let not_among = (!rejected.is_empty()).then(|| IdSet::of(index, &rejected)).transpose()?;
        Ok(Self { among, not_among })
    }

    /// At most how many there are, if some label is needed.
    pub(super) fn count(&self) -> Option<usize> {
        self.among.as_ref().map(IdSet::len)
    }

    #[inline]
    pub(super) fn contains(&self, id: u32) -> bool {
        self.among.as_ref().is_none_or(|ids| ids.contains(id))
            && !self.not_among.as_ref().is_some_and(|ids| ids.contains(id))
    }
}

/// The lists of the values that the matcher accepts, or of those that it does not.
fn lists_where<'a>(index: &'a Index, matcher: &Matcher, accepts: bool) -> Result<Vec<Posting<'a>>> {
    let mut postings = if matcher.label().is_empty() { Vec::new() } else { index.postings(matcher.label())? };
    postings.retain(|posting| matcher.accepts(posting.value) == accepts);
    Ok(postings)
}

//! Answers a selector from a block's postings lists, without reading a series.

use super::index::Index;
use crate::series::{Matcher, Selector};
use crate::{Damage, Fault};

/// Series ids, a bit for each.
pub(super) struct IdSet(Vec<u64>);

impl IdSet {
    /// The ids in any of the lists at these offsets.
    pub(super) fn of(index: &Index, lists: impl Iterator<Item = u64>) -> Result<Self, Damage> {
        let mut set = Self(vec![0; index.id_limit().div_ceil(64)]);
        for list in lists {
            for id in index.list(list)?.ids() {
                let word = set.0.get_mut(id as usize / 64).ok_or(Fault::Invalid("series id").at(list as usize))?;
                *word |= 1 << (id % 64);
            }
        }
        Ok(set)
    }

    #[inline]
    pub(super) fn contains(&self, id: u32) -> bool {
        self.0.get(id as usize / 64).is_some_and(|word| word >> (id % 64) & 1 == 1)
    }
}

/// The series that meet a selector's conditions on labels other than the metric name.
pub(super) struct Candidates {
    /// They must be among these, if some label is needed, and not among those.
    among: Option<IdSet>,
    not_among: Option<IdSet>,
}

impl Candidates {
    pub(super) fn of(index: &Index, selector: &Selector) -> Result<Self, Damage> {
        let (mut among, mut rejected) = (None::<IdSet>, Vec::new());
        for matcher in selector.matchers.iter().filter(|matcher| !matcher.is_on_metric()) {
            if matcher.accepts(b"") {
                rejected.extend(lists_where(index, matcher, false)?);
                continue;
            }
            let mut ids = IdSet::of(index, lists_where(index, matcher, true)?.into_iter())?;
            among.iter().for_each(|so_far| ids.0.iter_mut().zip(&so_far.0).for_each(|(word, so_far)| *word &= so_far));
            among = Some(ids);
        }
        let not_among = (!rejected.is_empty()).then(|| IdSet::of(index, rejected.into_iter())).transpose()?;
        Ok(Self { among, not_among })
    }

    /// At most how many there are, if some label is needed.
    pub(super) fn count(&self) -> Option<usize> {
        self.among
            .as_ref()
            .map(|ids| ids.0.iter().filter(|&&word| word != 0).map(|word| word.count_ones() as usize).sum())
    }

    #[inline]
    pub(super) fn contains(&self, id: u32) -> bool {
        self.among.as_ref().is_none_or(|ids| ids.contains(id))
            && !self.not_among.as_ref().is_some_and(|ids| ids.contains(id))
    }
}

/// The lists of the values that the matcher accepts, or of those that it does not.
fn lists_where(index: &Index, matcher: &Matcher, accepts: bool) -> Result<Vec<u64>, Damage> {
    let postings = if matcher.label().is_empty() { Vec::new() } else { index.postings(matcher.label())? };
    Ok(postings
        .iter()
        .filter(|posting| matcher.accepts(posting.value) == accepts)
        .map(|posting| posting.list)
        .collect())
}

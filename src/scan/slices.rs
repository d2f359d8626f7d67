//! Finds the series of each source that lie between two label sets, reading the labels of as few as it can.

use std::ops::Range;

use super::Split;
use super::pass::Pass;
use crate::series::METRIC_NAME;
use crate::source::{Ids, LabelReader, Listing, SeriesKeys, Size};
use crate::{Labels, LabelsRef, Result};

/// Bounds the keys that are spelled out at once.
pub(super) const KEYS_AT_A_TIME: usize = 128;

/// Some series of one group.
#[derive(Clone)]
pub(super) struct Slice {
    pub(super) input: usize,
    pub(super) group: usize,
    pub(super) ids: Ids,
    pub(super) size: Size,
}

fn is_metric_alone(labels: &Labels) -> bool {
    *labels == Labels::of_metric(&labels.as_ref().metric())
}

/// How many of the first `len` numbers come before the first that fails `test`, which then fails all the rest.
fn count_while(len: usize, mut test: impl FnMut(usize) -> Result<bool>) -> Result<usize> {
    let (mut low, mut high) = (0, len);
    while low < high {
        let middle = low.midpoint(high);
        if test(middle)? { low = middle + 1 } else { high = middle }
    }
    Ok(low)
}

/// The groups that may have series in `split`, going by their metric names.
pub(super) fn groups_in(listing: &dyn Listing, split: &Split) -> Range<usize> {
    let count = |test: &dyn Fn(usize) -> bool| count_while(listing.group_count(), |group| Ok(test(group))).unwrap_or(0);
    let start = split.start.as_ref().map_or(0, |start| {
        let metric = start.as_ref().metric();
        count(&|group| *listing.outline(group).last_metric < *metric)
    });
    let end = split.end.as_ref().map_or(listing.group_count(), |end| {
        let (metric, has_some_of_it) = (end.as_ref().metric(), !is_metric_alone(end));
        let is_before = |first: &[u8]| *first < *metric || has_some_of_it && *first == *metric;
        count(&|group| is_before(listing.outline(group).first_metric))
    });
    start..end.max(start)
}

/// The selected series of every input that lie in `split`.
pub(super) fn between(pass: &Pass, split: &Split) -> Result<Vec<Slice>> {
    let mut slices = Vec::new();
    for (input, listing) in pass.inputs.iter().map(|input| &*input.listing).enumerate() {
        let (groups, allowed) = (groups_in(listing, split), groups_in(listing, &pass.plan.split));
        slices.extend(of_groups(pass, input, groups.start.max(allowed.start)..groups.end.min(allowed.end), split)?);
    }
    Ok(slices)
}

/// The selected series of some groups that lie in `split`, and in the plan's own.
pub(super) fn of_groups(pass: &Pass, input: usize, groups: Range<usize>, split: &Split) -> Result<Vec<Slice>> {
    let (listing, mut slices) = (&pass.inputs[input].listing, Vec::new());
    for group in groups {
        let (ids, outline) = (listing.series(group)?, listing.outline(group));
        let mut slice = Some(Slice { input, group, size: outline.size.of(ids.len() as u64), ids });
        for Split { start, end } in [split, &pass.plan.split] {
            let start = start.as_ref().filter(|&start| Labels::of_metric(outline.first_metric) < *start);
            let end = end.as_ref().filter(|end| *end.as_ref().metric() <= *outline.last_metric);
            for (bound, side) in [(start, 1), (end, 0)] {
                if let Some((whole, bound)) = slice.as_ref().zip(bound) {
                    let parts = whole.partition(pass, std::slice::from_ref(bound))?;
                    slice = parts.into_iter().find_map(|(range, part)| (range == side).then_some(part));
                }
            }
        }
        slices.extend(slice.filter(|slice| !slice.ids.is_empty()));
    }
    Ok(slices)
}

/// Up to `count - 1` rising label sets that cut `slices` into even ranges, going by `picks` series for each.
pub(super) fn bounds(pass: &Pass, slices: &[Slice], count: usize, picks: usize) -> Result<Vec<Labels>> {
    let total: usize = slices.iter().map(|slice| slice.ids.len()).sum();
    let (stride, mut skipped, mut keys) = ((total / count.saturating_mul(picks)).max(1), 0, SeriesKeys::default());
    for slice in slices {
        let picked: Vec<_> = slice.ids.iter().copied().skip(skipped).step_by(stride).collect();
        skipped = skipped + picked.len() * stride - slice.ids.len();
        if !picked.is_empty() {
            slice.labels(pass)?.keys(&picked, &mut keys)?;
        }
    }
    let mut sorted: Vec<_> = keys.labels.iter().collect();
    sorted.sort();
    let count = count.min(sorted.len());
    let mut bounds: Vec<_> = (0..count).map(|cut| sorted[cut * sorted.len() / count]).collect();
    bounds.dedup();
    Ok(bounds.into_iter().skip(1).map(LabelsRef::to_owned).collect())
}

impl Slice {
    /// Some of its series.
    pub(super) fn with(&self, ids: Ids) -> Self {
        Self { size: self.size.of(ids.len() as u64), ids, ..*self }
    }

    pub(super) fn labels(&self, pass: &Pass) -> Result<std::sync::Arc<dyn LabelReader>> {
        pass.inputs[self.input].listing.clone().labels(self.group)
    }

    /// Whether its series can be given in the order that they are in.
    pub(super) fn is_sorted(&self, pass: &Pass) -> Result<bool> {
        Ok(pass.is_unordered || pass.inputs[self.input].listing.is_sorted(self.group, &self.ids)?)
    }

    /// Its parts between the rising `bounds`, each with the count of bounds at or before it.
    pub(super) fn partition(&self, pass: &Pass, bounds: &[Labels]) -> Result<Vec<(usize, Self)>> {
        let (reader, by_metric) = (self.labels(pass)?, bounds.iter().all(is_metric_alone));
        let range_of = |labels: LabelsRef<'_>| bounds.partition_point(|bound| bound.as_ref() <= labels);
        let (mut keys, mut parts) = (SeriesKeys::default(), Vec::new());
        if by_metric || pass.inputs[self.input].listing.is_sorted(self.group, &self.ids)? {
            let mut range_at = |position: usize| {
                let (ids, mut range) = (&self.ids[position..=position], 0);
                if by_metric {
                    let mut place = |metric: &[u8]| range = range_of(Labels::of_metric(metric).as_ref());
                    return reader.values(ids, METRIC_NAME.as_bytes(), &mut place).map(|()| range);
                }
                keys.clear();
                reader.keys(ids, &mut keys).map(|()| range_of(keys.labels.get(0)))
            };
            let mut start = 0;
            while start < self.ids.len() {
                let range = range_at(start)?;
                let len = 1 + count_while(self.ids.len() - start - 1, |more| Ok(range_at(start + 1 + more)? == range))?;
                parts.push((range, self.with(self.ids.slice(start, len))));
                start += len;
            }
            return Ok(parts);
        }
        let (mut ids_by_range, mut range) = (vec![Vec::new(); bounds.len() + 1], 0usize);
        for ids in self.ids.chunks(KEYS_AT_A_TIME) {
            keys.clear();
            reader.keys(ids, &mut keys)?;
            for (&id, labels) in ids.iter().zip(keys.labels.iter()) {
                // Neighbours mostly stay neighbours.
                let is_after_start = range.checked_sub(1).is_none_or(|before| bounds[before].as_ref() <= labels);
                if !is_after_start || bounds.get(range).is_some_and(|end| end.as_ref() <= labels) {
                    range = range_of(labels);
                }
                ids_by_range[range].push(id);
            }
        }
        let parts = ids_by_range.into_iter().enumerate().filter(|(_, ids)| !ids.is_empty());
        Ok(parts.map(|(range, ids)| (range, self.with(ids.into()))).collect())
    }
}

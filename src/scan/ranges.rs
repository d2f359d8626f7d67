//! Cuts a pass into ranges of series that workers can plan apart.
//!
//! The first cut takes only the outlines of groups: whole groups where one source is read, and whole metrics where
//! several are. A range that turns out large is cut again by the worker that takes it.

use foldhash::HashMap;

use super::lineup::Lineup;
use super::pass::Pass;
use super::slices::{self, Slice};
use super::{Split, Task, planner};
use crate::source::Size;
use crate::{Labels, Result};

/// Planning this much takes a fraction of a millisecond, and leaves what it touched in the CPU's cache.
const RANGE: Size = Size { series: 4096, samples: 2 << 20, label_bytes: 4 << 20 };
/// Each source costs a range some work, so ranges grow with this many sources.
const SOURCES_A_RANGE: usize = 32;
/// How many series are looked at to place each cut.
const PICKS_A_CUT: usize = 8;

pub(super) enum Range {
    /// Consecutive groups of one input.
    Groups { input: usize, groups: std::ops::Range<usize> },
    /// The metrics between two names, in every input.
    Metrics(Split),
    /// Series that are few enough.
    Slices(Vec<Slice>),
    /// What is left of a range whose series are long.
    Rest(Box<Lineup>),
}

/// What planning a range gives: its first tasks, and the ranges that come after those.
#[derive(Default)]
pub(super) struct Step {
    pub(super) tasks: Vec<Task>,
    pub(super) rest: Vec<Range>,
}

/// How many ranges `size` would fill, where each draws on this many `inputs`.
fn ranges_in(size: Size, inputs: usize) -> usize {
    let most = (size.series / RANGE.series).max(size.samples / RANGE.samples).max(size.label_bytes / RANGE.label_bytes);
    most as usize / inputs.div_ceil(SOURCES_A_RANGE)
}

/// Ends a range before each item that fills one alone, and after each that fills it up. Returns the ranges of items.
fn gather(sizes: impl Iterator<Item = Size>, inputs: usize) -> Vec<std::ops::Range<usize>> {
    let (mut ranges, mut total) = (Vec::<std::ops::Range<usize>>::new(), Size::default());
    for (position, size) in sizes.enumerate() {
        match ranges.last_mut().filter(|_| ranges_in(total, inputs) + ranges_in(size, inputs) == 0) {
            Some(last) => last.end += 1,
            None => {
                ranges.push(position..position + 1);
                total = Size::default();
            }
        }
        total += size;
    }
    ranges
}

impl Range {
    /// The first cut, in order.
    pub(super) fn all(pass: &Pass) -> Vec<Self> {
        if pass.is_unordered || pass.inputs.len() == 1 && pass.has_ordered_groups(0) {
            return (0..pass.inputs.len()).flat_map(|input| Self::by_groups(pass, input)).collect();
        }
        let mut sizes = HashMap::<_, Size>::default();
        for input in &pass.inputs {
            for outline in slices::groups_in(&*input.listing, &pass.plan.split).map(|it| input.listing.outline(it)) {
                *sizes.entry(outline.first_metric).or_default() += outline.size;
            }
        }
        let mut metrics: Vec<_> = sizes.into_iter().collect();
        metrics.sort_unstable_by_key(|&(name, _)| name);
        let bound =
            |position: usize| metrics.get(position).filter(|_| position > 0).map(|(name, _)| Labels::of_metric(name));
        let ranges = gather(metrics.iter().map(|&(_, size)| size), pass.inputs.len());
        ranges
            .into_iter()
            .map(|range| Self::Metrics(Split { start: bound(range.start), end: bound(range.end) }))
            .collect()
    }

    fn by_groups(pass: &Pass, input: usize) -> impl Iterator<Item = Self> {
        let listing = &*pass.inputs[input].listing;
        let groups = slices::groups_in(listing, &pass.plan.split);
        let ranges = gather(groups.clone().map(|group| listing.outline(group).size), 1);
        ranges
            .into_iter()
            .map(move |range| Self::Groups { input, groups: groups.start + range.start..groups.start + range.end })
    }

    pub(super) fn plan(self, pass: &std::sync::Arc<Pass>) -> Result<Step> {
        let slices = match self {
            Self::Groups { input, groups } => slices::of_groups(pass, input, groups, &Split::default())?,
            Self::Metrics(metrics) => slices::between(pass, &metrics)?,
            Self::Slices(slices) => return planner::plan(pass, Lineup::of(pass, &slices)?),
            Self::Rest(lineup) => return planner::plan(pass, *lineup),
        };
        let mut size = Size::default();
        slices.iter().for_each(|slice| size += slice.size);
        let inputs = slices.chunk_by(|a, b| a.input == b.input).count().max(1);
        match ranges_in(size, inputs).min(size.series as usize) {
            ..=1 => Self::Slices(slices).plan(pass),
            count => {
                Ok(Step { rest: cut(pass, slices, count)?.into_iter().map(Self::Slices).collect(), ..Step::default() })
            }
        }
    }
}

/// Cuts `slices` into about `count` ranges.
fn cut(pass: &Pass, slices: Vec<Slice>, count: usize) -> Result<Vec<Vec<Slice>>> {
    let mut is_in_order = slices.iter().all(|slice| slice.input == slices[0].input);
    for slice in &slices {
        is_in_order = is_in_order && slice.is_sorted(pass)?;
    }
    if is_in_order {
        let (len, mut done) = (slices.iter().map(|slice| slice.ids.len()).sum::<usize>().div_ceil(count), 0);
        let mut ranges = vec![Vec::new(); count];
        for slice in &slices {
            let mut start = 0;
            while start < slice.ids.len() {
                let taken = (len - done % len).min(slice.ids.len() - start);
                ranges[done / len].push(slice.with(slice.ids.slice(start, taken)));
                (start, done) = (start + taken, done + taken);
            }
        }
        return Ok(ranges);
    }
    let bounds = slices::bounds(pass, &slices, count, PICKS_A_CUT)?;
    let mut ranges = vec![Vec::new(); bounds.len() + 1];
    for slice in &slices {
        slice.partition(pass, &bounds)?.into_iter().for_each(|(range, part)| ranges[range].push(part));
    }
    Ok(ranges)
}

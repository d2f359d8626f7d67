//! Merges the sources' series into one list in label order, a few at a time.

use std::sync::Arc;

use super::dataset::Member;
use super::{Plan, SeriesFilter, Split};
use crate::Result;
use crate::series::{Chunk, Found, LabelsRef, Provenance, Selection, Selector, SeriesCursor, SeriesList, Span};
use crate::storage::Watch;

/// Few, so that labels are mostly built by the thread whose task takes them. A filter wants more for each call.
const SERIES_AT_A_TIME: usize = 16;
const FILTERED_AT_A_TIME: usize = 512;
const HOLDERS_AT_A_TIME: usize = 8192;

/// One source's cursor, and the series that it has listed but the merge has not yet taken.
struct Input {
    member: usize,
    cursor: Box<dyn SeriesCursor>,
    found: Found,
    next: usize,
}

impl Input {
    fn head(&self) -> LabelsRef<'_> {
        self.found.labels.get(self.next)
    }

    /// Returns whether there is a head.
    fn fill(&mut self) -> Result<bool> {
        if self.next == self.found.ids.len() {
            self.found.truncate(0);
            self.next = 0;
            self.cursor.next_series(&mut self.found)?;
        }
        Ok(self.next < self.found.ids.len())
    }
}

pub(super) struct SeriesMerge {
    inputs: Vec<Input>,
    /// The inputs that have a head, by falling head. Most share the least, so that end is cheap to change.
    order: Vec<usize>,
    filter: Option<SeriesFilter>,
    split: Split,
    /// Merged series. For each, whether it is kept and where its holders end.
    series: SeriesList,
    kept: Vec<bool>,
    holder_ends: Vec<usize>,
    /// An input and its id for the series.
    holders: Vec<(usize, u64)>,
    /// One past the current series.
    next: usize,
}

impl SeriesMerge {
    pub(super) fn new(plan: &Plan) -> Result<Self> {
        let everything = [Selector::default()];
        let selectors: Arc<[_]> = if plan.selectors.is_empty() { &everything[..] } else { &plan.selectors }.into();
        // A skipped sample could have outranked another source's, and files leave stale markers out of their ranges.
        let values = plan.value_hint.clone().filter(|_| !plan.keeps_stale && !plan.dataset.has_overlaps());
        let time_range = plan.dataset.with_context(&plan.time_range);
        let open = |member: &Member| {
            let info = member.source.info();
            let span = Span::of(&time_range, info.unit);
            // A source that only stands for missing time fails when opened, so it must not be opened as mere context.
            let needed = if info.is_placeholder { Span::of(&plan.time_range, info.unit) } else { span };
            if !needed.overlaps(info.span) {
                return Ok(None);
            }
            let selection = Selection {
                selectors: selectors.clone(),
                span,
                start: plan.split.start.clone(),
                end: plan.split.end.clone(),
                values: values.clone(),
            };
            let mut input = Input {
                member: 0,
                cursor: member.source.clone().cursor(&selection)?,
                found: Found::default(),
                next: 0,
            };
            Ok(input.fill()?.then_some(input))
        };
        let opened = plan.dataset.each(open)?.into_iter().enumerate();
        let inputs: Vec<_> = opened.filter_map(|(member, input)| Some(Input { member, ..input? })).collect();
        let mut order: Vec<_> = (0..inputs.len()).collect();
        order.sort_by_key(|&input| std::cmp::Reverse(inputs[input].head()));
        let (series, kept, holder_ends, holders) = Default::default();
        Ok(Self {
            inputs,
            order,
            filter: plan.filter.clone(),
            split: plan.split.clone(),
            series,
            kept,
            holder_ends,
            holders,
            next: 0,
        })
    }

    /// Moves to the next series.
    pub(super) fn next_series(&mut self) -> Result<Option<LabelsRef<'_>>> {
        loop {
            if self.next == self.kept.len() {
                self.merge_more()?;
                if self.kept.is_empty() {
                    return Ok(None);
                }
            }
            self.next += 1;
            if self.kept[self.next - 1] {
                return Ok(Some(self.current()));
            }
        }
    }

    pub(super) fn current(&self) -> LabelsRef<'_> {
        self.series.get(self.next - 1)
    }

    /// The files that it reads in place.
    pub(super) fn watches(&self, plan: &Plan) -> Vec<Watch> {
        let of = |input: &Input| plan.dataset.members()[input.member].source.info().watches.iter().cloned();
        self.inputs.iter().flat_map(of).collect()
    }

    /// Adds the current series' chunks from each source that holds it, calling `listed` with the source's
    /// position, who recorded them, and the chunks.
    pub(super) fn chunks(
        &mut self,
        chunks: &mut Vec<Chunk>,
        mut listed: impl FnMut(usize, Provenance, &mut [Chunk]),
    ) -> Result<()> {
        let start = self.next.checked_sub(2).map_or(0, |before| self.holder_ends[before]);
        for &(input, id) in &self.holders[start..self.holder_ends[self.next - 1]] {
            let input = &mut self.inputs[input];
            let first = chunks.len();
            let provenance = input.cursor.chunks(id, chunks)?;
            listed(input.member, provenance, &mut chunks[first..]);
        }
        Ok(())
    }

    fn merge_more(&mut self) -> Result<()> {
        self.series.truncate(0);
        self.holder_ends.clear();
        self.holders.clear();
        self.next = 0;
        while let Some(&least) = self.order.last()
            && self.series.len() < if self.filter.is_some() { FILTERED_AT_A_TIME } else { SERIES_AT_A_TIME }
            && self.holders.len() < HOLDERS_AT_A_TIME
        {
            let (count, first_holder) = (self.series.len(), self.holders.len());
            self.series.push(self.inputs[least].head());
            self.take_holders(count)?;
            let labels = self.series.get(count);
            let is_past_end = self.split.end.as_ref().is_some_and(|end| labels >= end.as_ref());
            if is_past_end {
                self.order.clear();
            }
            if is_past_end || self.split.start.as_ref().is_some_and(|start| labels < start.as_ref()) {
                self.series.truncate(count);
                self.holders.truncate(first_holder);
            } else {
                self.holders[first_holder..].sort_by_key(|&(input, _)| input);
                self.holder_ends.push(self.holders.len());
            }
        }
        self.kept = match &self.filter {
            Some(filter) if !self.series.is_empty() => filter(&self.series)?,
            _ => Vec::new(),
        };
        self.kept.resize(self.series.len(), true);
        Ok(())
    }

    /// Takes the series at `position` from every input whose head it is.
    fn take_holders(&mut self, position: usize) -> Result<()> {
        let (labels, inputs) = (self.series.get(position), &mut self.inputs);
        // A source may list a series more than once, so look again after moving on.
        let all = self.holders.len();
        while self.holders.len() == all || self.order.last().is_some_and(|&input| inputs[input].head() == labels) {
            let first = self.holders.len();
            while let Some(input) =
                self.order.pop_if(|input| first == self.holders.len() || inputs[*input].head() == labels)
            {
                self.holders.push((input, inputs[input].found.ids[inputs[input].next]));
            }
            for &(input, _) in self.holders[first..].iter().rev() {
                inputs[input].next += 1;
                if inputs[input].fill()? {
                    let is_behind = |other: &usize| inputs[*other].head() >= inputs[input].head();
                    let place = if self.order.last().is_none_or(is_behind) {
                        self.order.len()
                    } else {
                        self.order.partition_point(is_behind)
                    };
                    self.order.insert(place, input);
                }
            }
        }
        Ok(())
    }
}

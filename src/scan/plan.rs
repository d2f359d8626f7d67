//! What a scan is to read, before anything is read.

use std::ops::Range;
use std::sync::Arc;

use super::dataset::Member;
use super::pass::Pass;
use super::vigil::watched;
use super::{Dataset, InOrder, SeriesBatch, Task, Tasks, slices};
use crate::series::{Interner, Kinds, Labels, Selector, Span, ValueRanges};
use crate::source::Selection;
use crate::{Result, SimdLevel, Time};

/// How many series are looked at to place each bound of a [`Split`].
const PICKS_A_SPLIT: usize = 32;

/// Says of each series in a batch whether to keep it.
pub type SeriesFilter = Arc<dyn Fn(&SeriesBatch) -> Result<Vec<bool>> + Send + Sync>;

/// A range of series, in label order. The text of its bounds parses back, so it can run anywhere.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Split {
    /// The first series, if there is a lower bound.
    pub start: Option<Labels>,
    /// The first series left out, if there is an upper bound.
    pub end: Option<Labels>,
}

/// A dataset and the part of it to read.
#[derive(Clone)]
#[non_exhaustive]
pub struct Plan {
    /// The sources.
    pub dataset: Dataset,
    /// A series is read if it matches any of these, or if there are none.
    pub selectors: Vec<Selector>,
    /// A further condition on series, for what selectors cannot say.
    pub filter: Option<SeriesFilter>,
    /// Only series in this range are read.
    pub split: Split,
    /// Only samples in this range are read.
    pub time_range: Range<Time>,
    /// Says that the caller will drop every sample with another `value`, so the scan may skip some of those.
    pub value_hint: Option<ValueRanges>,
    /// Whether stale markers come out like other samples.
    pub keeps_stale: bool,
    /// Says that the caller does not mind the order of series, nor that one may come again for each of its sources.
    pub in_any_order: bool,
    /// Says that the caller will only ask for [`Task::series_with_samples`], so that tasks need no samples where an
    /// index can answer.
    pub lists_series_only: bool,
    /// The instructions to decode with.
    pub level: SimdLevel,
    /// Other scans of this dataset for the same query. What they leave out is not counted again.
    pub counted_by: Vec<Plan>,
}

impl Plan {
    /// Reads everything but stale markers.
    pub fn new(dataset: Dataset) -> Self {
        let (selectors, filter, split, value_hint, keeps_stale, level, counted_by) = Default::default();
        Self {
            dataset,
            selectors,
            filter,
            split,
            time_range: Time::MIN..Time::MAX,
            value_hint,
            keeps_stale,
            in_any_order: false,
            lists_series_only: false,
            level,
            counted_by,
        }
    }

    /// The time range, in the dataset's unit.
    pub fn span(&self) -> Span {
        Span::of(&self.time_range, self.dataset.unit())
    }

    /// Whether it reads every series at every time.
    pub fn is_whole(&self) -> bool {
        let has_every_series = self.selectors.is_empty() && self.filter.is_none() && self.split == Split::default();
        has_every_series && self.span() == Span::ALL && self.value_hint.is_none()
    }

    /// What it wants of one source.
    pub(super) fn selection(&self, member: &Member) -> Selection {
        let everything = Selection::everything();
        Selection {
            selectors: if self.selectors.is_empty() { everything.selectors } else { self.selectors[..].into() },
            span: Span::of(&self.dataset.with_context(&self.time_range), member.source.info().unit),
            // A skipped sample could have outranked another source's, and files leave stale markers out of their ranges.
            values: self.value_hint.clone().filter(|_| !self.keeps_stale && !self.dataset.has_overlaps()),
            wants_order: !self.in_any_order || self.dataset.has_overlaps(),
        }
    }

    /// Includes the kind of every sample that it reads. In blocks, that takes a look at each selected chunk's header.
    pub fn kinds(&self) -> Result<Kinds> {
        let each = self.dataset.each(|member| member.source.kinds(&self.selection(member)))?;
        Ok(each.into_iter().fold(Kinds::default(), |all, kinds| all | kinds))
    }

    /// Every value that `label` has among its series, sorted, and perhaps others. Only indexes are read.
    pub fn label_values(&self, label: &[u8]) -> Result<Vec<Box<[u8]>>> {
        let (pass, mut values) = (Pass::new(self.clone())?, Interner::default());
        for (position, input) in pass.inputs.iter().enumerate() {
            let watches = &pass.member(position).source.info().watches;
            watched(watches, || input.listing.label_values(label, &mut |value| _ = values.number(value)))?;
        }
        Ok(values.sorted().into_iter().map(|number| values.get(number).into()).collect())
    }

    /// Whether it reads each of `series`.
    pub(super) fn reads(&self, series: &SeriesBatch) -> Result<Vec<bool>> {
        let mut reads = self.filter.as_ref().map_or(Ok(Vec::new()), |filter| filter(series))?;
        reads.resize(series.len(), true);
        for (reads, labels) in reads.iter_mut().zip(series.labels()?.iter()) {
            *reads &= (self.selectors.is_empty() || self.selectors.iter().any(|selector| selector.matches(labels)))
                && self.split.start.as_ref().is_none_or(|start| start.as_ref() <= labels)
                && self.split.end.as_ref().is_none_or(|end| labels < end.as_ref());
        }
        Ok(reads)
    }

    /// The rows that it gives, where the indexes alone tell: for all of some archives that do not overlap in time.
    pub fn exact_samples(&self) -> Option<u64> {
        if !self.is_whole() || self.dataset.has_overlaps() {
            return None;
        }
        self.dataset.sources().try_fold(0u64, |total, source| {
            let hidden = source.info().stale_markers? * u64::from(!self.keeps_stale);
            total.checked_add(source.info().samples.checked_sub(hidden)?)
        })
    }

    /// The work, in series order, to be run on any threads.
    pub fn tasks(&self) -> Result<Tasks> {
        Tasks::new(self.clone())
    }

    /// Runs `work` on each task on the current rayon pool, and yields the results in order.
    /// Only a few tasks run ahead of the consumer.
    pub fn map_tasks<T: Send + 'static>(&self, work: impl Fn(Task) -> Result<T> + Send + Sync + 'static) -> InOrder<T> {
        InOrder::new(self.tasks(), work)
    }

    /// Cuts the plan into at most `count` ranges that hold about as many series each, before any filter.
    pub fn splits(&self, count: usize) -> Result<Vec<Split>> {
        let pass = Pass::new(self.clone())?;
        let find = || slices::bounds(&pass, &slices::between(&pass, &Split::default())?, count, PICKS_A_SPLIT);
        let bounds = if count > 1 { pass.vigil.over(find)? } else { Vec::new() };
        let cuts = || bounds.iter().cloned().map(Some);
        let starts = [self.split.start.clone()].into_iter().chain(cuts());
        Ok(starts.zip(cuts().chain([self.split.end.clone()])).map(|(start, end)| Split { start, end }).collect())
    }
}

impl std::fmt::Debug for Plan {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let mut fields = f.debug_struct("Plan");
        fields
            .field("dataset", &self.dataset)
            .field("selectors", &self.selectors)
            .field("span", &self.span())
            .finish_non_exhaustive()
    }
}

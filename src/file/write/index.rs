//! Gathers series into groups, and writes each group's series table and page table.

use std::cmp::Ordering;

use std::io::Write;

use zerocopy::IntoBytes;

use super::dictionary::Dictionary;
use super::sink::{Sink, Spool};
use crate::file::footer::{Footer, Tables};
use crate::file::labels::series_table::{Flags, SeriesTable};
use crate::file::layout::{GroupCounts, GroupRecord, PageRecord};
use crate::file::limits;
use crate::file::packed::{Effort, pack};
use crate::series::{LabelsRef, SeriesList, Span};
use crate::{Result, SimdLevel};

/// A group ends once its series, its labels or its page table would take long to read for one series.
const GROUP_LABEL_BYTES: usize = limits::USUAL_GROUP_LABEL_BYTES;
const GROUP_PAGES: usize = 4096;

pub(super) struct Index {
    /// The open group.
    series: SeriesList,
    /// Each series' latest timestamp.
    pub(super) latest: Vec<i64>,
    pub(super) flags: Vec<Flags>,
    /// For each series, the chunks and slices in its pages.
    held: Vec<usize>,
    pub(super) pages: Vec<PageRecord>,
    pub(super) samples: u64,
    groups: Vec<GroupRecord>,
    group_metrics: Vec<Box<[u8]>>,
    group_counts: Vec<GroupCounts>,
    dictionary: Dictionary,
    spool: Spool,
}

impl Index {
    pub(super) fn new(dictionary: Dictionary, spool: Spool) -> Self {
        let (series, latest, flags, held, pages, samples) = Default::default();
        let (groups, group_metrics, group_counts) = Default::default();
        Self { series, latest, flags, held, pages, samples, groups, group_metrics, group_counts, dictionary, spool }
    }

    pub(super) fn group_is_full(&self) -> bool {
        self.series.len() == limits::GROUP_SERIES.most
            || self.series.key_bytes() >= GROUP_LABEL_BYTES
            || self.pages.len() >= GROUP_PAGES
    }

    /// Whether samples from `first` on come after everything so far.
    pub(super) fn is_next(&self, labels: LabelsRef<'_>, first: i64) -> bool {
        self.series.last().zip(self.latest.last().copied()) <= Some((labels, first))
    }

    /// Whether they come after those of a series in the open group.
    pub(super) fn continues(&self, labels: LabelsRef<'_>, first: i64) -> bool {
        self.position(labels).is_some_and(|position| self.latest[position] <= first)
    }

    /// Where a series is in the open group.
    pub(super) fn position(&self, labels: LabelsRef<'_>) -> Option<usize> {
        let (mut low, mut high) = (0, self.series.len());
        // Nearly always it is the last, or a new one.
        let mut probe = high.checked_sub(1)?;
        while low < high {
            match self.series.get(probe).cmp(&labels) {
                Ordering::Equal => return Some(probe),
                Ordering::Less => low = probe + 1,
                Ordering::Greater => high = probe,
            }
            probe = low.midpoint(high);
        }
        None
    }

    /// Returns its position.
    pub(super) fn push_series(&mut self, labels: LabelsRef<'_>, from_prometheus: bool) -> usize {
        self.series.push(labels);
        self.flags.push(Flags { from_prometheus, is_live: false });
        self.held.push(0);
        self.latest.push(i64::MIN);
        self.series.len() - 1
    }

    /// Charges the chunks and slices of a page to each series that a reader will open it for.
    pub(super) fn charge(&mut self, page: &PageRecord, size: usize) -> Result<()> {
        page.series().try_for_each(|series| {
            self.held[series] += size;
            limits::SERIES_CHUNKS.check_series(self.series.get(series), self.held[series])
        })
    }

    /// Whether the open group holds every series so far, and could take as much again.
    pub(super) fn is_roomy_and_alone(&self) -> bool {
        self.groups.is_empty()
            && self.pages.len() < limits::GROUP_PAGES.most / 16
            && self.held.iter().all(|&held| held < limits::SERIES_CHUNKS.most / 16)
    }

    pub(super) fn close_group(&mut self) -> Result<()> {
        let Some(last) = self.series.last() else { return Ok(()) };
        let mut table = SeriesTable::default();
        for (labels, &flags) in self.series.iter().zip(&self.flags) {
            self.dictionary.add(labels, flags, &mut table)?;
        }
        limits::GROUPS.check_archive(self.groups.len() + 1)?;

        limits::GROUP_PAGES.check_series(last, self.pages.len())?;
        let effort = if self.groups.is_empty() { Effort::Utmost } else { Effort::Thorough };
        self.groups.push(GroupRecord {
            labels: self.spool.put(&pack(&table.to_bytes(), effort)?)?,
            page_table: self.spool.put(&pack(self.pages.as_bytes(), Effort::Quick)?)?,
            span: self.pages.iter().map(|page| page.span.get()).fold(Span::EMPTY, Span::union).into(),
        });
        self.group_counts.push(GroupCounts {
            series: (table.len() as u32).into(),
            label_bytes: (self.series.iter().map(limits::label_bytes).sum::<usize>() as u32).into(),
            samples: std::mem::take(&mut self.samples).into(),
            least_set: table.sets.iter().copied().min().unwrap_or(0).into(),
            greatest_set: table.sets.iter().copied().max().unwrap_or(0).into(),
        });
        self.group_metrics.extend([self.series.get(0), last].map(|labels| labels.metric().into()));
        self.series.truncate(0);
        self.flags.clear();
        self.held.clear();
        self.latest.clear();
        self.pages.clear();
        Ok(())
    }

    /// Writes what it has gathered, and fills in the footer's references to it.
    pub(super) fn finish(
        mut self,
        level: SimdLevel,
        sink: &mut Sink<impl Write>,
        footer: &mut Footer,
        tables: &mut Tables,
    ) -> Result<()> {
        self.close_group()?;
        sink.append(self.spool, self.groups.iter_mut().flat_map(|group| [&mut group.labels, &mut group.page_table]))?;
        footer.summary.span = self.groups.iter().map(|group| group.span.get()).fold(Span::EMPTY, Span::union).into();
        (tables.groups, tables.group_counts) = (self.groups.into(), self.group_counts.into());
        tables.group_metrics = self.group_metrics;
        self.dictionary.finish(level, sink, footer, tables)
    }
}

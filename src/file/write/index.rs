//! Gathers series into groups, and writes each group's labels and page table and the label index.

use std::collections::BTreeSet;
use std::io::Write;

use zerocopy::IntoBytes;

use super::sink::{Sink, Spool};
use crate::file::footer::Footer;
use crate::file::layout::{GroupRecord, MAX_GROUP_SERIES, PageRecord};
use crate::file::packed::{Effort, pack};
use crate::file::{label_block, label_index};
use crate::series::{LabelsRef, METRIC_NAME, SeriesList, Span};
use crate::{Result, SimdLevel};

/// A group ends once its series, its labels or its page table would take long to read for one series.
const GROUP_LABEL_BYTES: usize = 8 << 20;
const GROUP_PAGES: usize = 4096;
/// With fewer groups, reading their dictionaries is as quick as reading an index of them.
const LEAST_INDEXED_GROUPS: usize = 4;

pub(super) struct Index {
    /// The open group.
    pub(super) series: SeriesList,
    pub(super) from_prometheus: Vec<bool>,
    pub(super) pages: Vec<PageRecord>,
    groups: Vec<GroupRecord>,
    group_metrics: Vec<Box<[u8]>>,
    label_names: BTreeSet<Box<[u8]>>,
    /// The hash of each label and value, with each group that has it.
    postings: Vec<(u32, u32)>,
    spool: Spool,
}

impl Index {
    pub(super) fn new() -> Self {
        let (series, from_prometheus, pages, groups, group_metrics, label_names, postings) = Default::default();
        Self { series, from_prometheus, pages, groups, group_metrics, label_names, postings, spool: Sink::spool() }
    }

    pub(super) fn group_is_full(&self) -> bool {
        self.series.len() == MAX_GROUP_SERIES
            || self.series.key_bytes() >= GROUP_LABEL_BYTES
            || self.pages.len() >= GROUP_PAGES
    }

    pub(super) fn push_series(&mut self, labels: LabelsRef<'_>, from_prometheus: bool) {
        self.series.push(labels);
        self.from_prometheus.push(from_prometheus);
    }

    pub(super) fn close_group(&mut self) -> Result<()> {
        let Some(last) = self.series.last() else { return Ok(()) };
        let group = self.groups.len() as u32;
        let labels = label_block::encode(&self.series, &self.from_prometheus, |name, value| {
            if !self.label_names.contains(name) {
                self.label_names.insert(name.into());
            }
            if name != METRIC_NAME.as_bytes() {
                self.postings.push((label_index::hash(name, value), group));
            }
        });
        self.groups.push(GroupRecord {
            labels: self.spool.put(&labels)?,
            page_table: self.spool.put(&pack(self.pages.as_bytes(), Effort::Quick))?,
            span: self.pages.iter().map(|page| page.span.get()).fold(Span::EMPTY, Span::union).into(),
        });
        self.group_metrics.extend([self.series.get(0), last].map(|labels| labels.metric().into()));
        self.series.truncate(0);
        self.from_prometheus.clear();
        self.pages.clear();
        Ok(())
    }

    /// Writes what it has gathered, and fills in the footer's references to it.
    pub(super) fn finish(mut self, level: SimdLevel, sink: &mut Sink<impl Write>, footer: &mut Footer) -> Result<()> {
        self.close_group()?;
        sink.append(self.spool, self.groups.iter_mut().flat_map(|group| [&mut group.labels, &mut group.page_table]))?;
        if self.groups.len() >= LEAST_INDEXED_GROUPS {
            let buckets = label_index::encode(level, self.postings, self.groups.len());
            footer.label_index =
                buckets.map(|bucket| sink.put(&pack(&bucket, Effort::None))).collect::<Result<Vec<_>>>()?.into();
        }
        footer.summary.span = self.groups.iter().map(|group| group.span.get()).fold(Span::EMPTY, Span::union).into();
        footer.groups = self.groups.into();
        footer.group_metrics = self.group_metrics;
        footer.label_names = self.label_names.into_iter().collect();
        Ok(())
    }
}

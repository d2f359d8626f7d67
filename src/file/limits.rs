//! What a reader refuses, so that a few bytes cannot ask for much memory. Archives and logs refuse to take it.

use crate::series::{Kind, LabelsRef, MAX_LABEL_BYTES, MetricMetadata, Run, Value};
use crate::{Damage, Error, Fault, Result};

/// Something that is counted, and the most there may be.
#[derive(Clone, Copy)]
pub(super) struct Limit {
    what: &'static str,
    pub(super) most: usize,
}

const fn limit(what: &'static str, most: usize) -> Limit {
    Limit { what, most }
}

pub(super) const PART_BYTES: Limit = limit("the size of one part of the file", 1 << 27);
pub(super) const GROUPS: Limit = limit("the count of groups of series", 1 << 20);
pub(super) const LABEL_NAMES: Limit = limit("the count of label names", 1 << 20);
pub(super) const FAMILIES: Limit = limit("the count of described metric families", 1 << 20);
pub(super) const GROUP_SERIES: Limit = limit("the count of series in a group", 1 << 14);
/// The writer's groups end long before this, at a size of labels.
pub(super) const GROUP_LABELS: Limit = limit("the count of labels in a group", 1 << 22);
/// The writer ends a group at this size of labels.
pub(super) const USUAL_GROUP_LABEL_BYTES: usize = 8 << 20;
/// Enough for any group that the writer makes.
pub(super) const GROUP_LABEL_BYTES: Limit = limit("the size of a group's labels", 1 << 26);
pub(super) const SETS: Limit = limit("the count of sets of labels", u32::MAX as usize);
pub(super) const BLOCK_SETS: Limit = limit("the count of sets of labels in a block", 1 << 14);
pub(super) const LABEL_VALUES: Limit = limit("the count of a label's values", u32::MAX as usize - 1);
pub(super) const BLOCK_VALUES: Limit = limit("the count of label values in a block", 1 << 17);
pub(super) const VALUE_BLOCK_BYTES: Limit = limit("the size of a block of label values", 1 << 22);
pub(super) const GROUP_PAGES: Limit = limit("the count of pages in a group", 1 << 20);
pub(super) const SERIES_LABELS: Limit = limit("the size of a series' labels", MAX_LABEL_BYTES);
/// A scan holds all of these at once.
pub(super) const SERIES_CHUNKS: Limit = limit("the count of chunks and slices in one series' pages", 1 << 22);
pub(super) const PAGE_CHUNKS: Limit = limit("the count of chunks or timelines in a page", 1 << 16);
/// The writer's stripes hold less than this.
pub(super) const PAGE_EXPANSION: Limit = limit("the decoded size of a page's texts and histograms", 1 << 27);
const VALUE_BYTES: Limit = limit("the size of a value", 1 << 24);
/// How many references may lie between a chunk and one that stands alone.
pub(super) const MAX_REFERENCE_DEPTH: u8 = 32;

impl Limit {
    /// For a reader.
    #[inline]
    pub(super) fn check(self, found: impl TryInto<u64>) -> Result<usize, Damage> {
        match found.try_into().unwrap_or(u64::MAX) {
            found if found <= self.most as u64 => Ok(found as usize),
            found => Err(Fault::Limit { what: self.what, found, limit: self.most as u64 }.at(0)),
        }
    }

    /// For a writer, which names the series at fault.
    pub(super) fn check_series(self, labels: LabelsRef<'_>, found: usize) -> Result<()> {
        self.refuse(found, || format!("{labels:.200}"))
    }

    /// For a writer, where no one series is at fault.
    pub(super) fn check_archive(self, found: usize) -> Result<()> {
        self.refuse(found, || "the archive".into())
    }

    fn refuse(self, found: usize, subject: impl FnOnce() -> String) -> Result<()> {
        let Self { what, most: limit } = self;
        if found > limit { Err(Error::Limit { series: subject(), what, found, limit }) } else { Ok(()) }
    }
}

/// What a sample adds to its chunk's expansion, as the format counts it.
#[inline]
pub(super) fn expansion(value: Value<'_>) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Histogram(it) => 16 * (it.sides().map(Iterator::count).iter().sum::<usize>() + it.custom_bounds.len()),
        _ => 0,
    }
}

/// The memory that a text or histogram takes beside its word.
pub(super) fn table_bytes(value: Value<'_>) -> usize {
    match value {
        Value::Text(text) => 16 + text.len(),
        Value::Histogram(it) => {
            size_of_val(it) + size_of_val(&*it.positive) + size_of_val(&*it.negative) + 16 * it.custom_bounds.len()
        }
        _ => 0,
    }
}

/// One family's description must leave room for others in the part that holds them all.
pub(super) fn check_description(family: &str, metadata: &MetricMetadata) -> Result<()> {
    let bytes = family.len() + metadata.unit.len() + metadata.help.len();
    limit("the size of a metric's description", PART_BYTES.most / 2).refuse(bytes, || format!("{family:.200}"))
}

/// At least the size of a series' names and values. The key leaves out two names, which a reader counts.
pub(super) fn label_bytes(labels: LabelsRef<'_>) -> usize {
    labels.key().len() + 10
}

pub(super) fn check_limits(labels: LabelsRef<'_>, run: &Run<'_>) -> Result<()> {
    SERIES_LABELS.check_series(labels, label_bytes(labels))?;
    if run.kind == Kind::Histogram {
        let check = |&word: &u64| run.tables.histograms[word as usize].check();
        run.words
            .iter()
            .try_for_each(check)
            .map_err(|source| Error::Histogram { series: labels.to_string(), source })?;
    }
    if run.kind.has_table() {
        (0..run.len()).try_for_each(|index| VALUE_BYTES.check_series(labels, table_bytes(run.value(index))))?;
    }
    Ok(())
}

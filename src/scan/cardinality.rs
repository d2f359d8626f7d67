//! Which series have samples, and how many of them have each label and value.

use std::collections::BTreeMap;

use super::{Grouping, Needs, SeriesBatch, Task};
use crate::series::{Interner, label_text, unescape};
use crate::{LabelsRef, Result};

/// For more labels than this it is quicker to spell out each series once than to read a column of codes for each.
const MOST_COLUMNS: usize = 6;

impl Task {
    /// Of consecutive `tasks`, the series that have a sample to give, each once. It decodes as little as it can.
    pub fn series_with_samples<'a>(tasks: impl IntoIterator<Item = &'a Self>) -> Result<SeriesBatch> {
        let (mut found, mut has_last) = (SeriesBatch::default(), false);
        for task in tasks {
            let have_samples = task.have_samples()?;
            let is_repeat = task.continues && has_last;
            let positions = (0..).zip(&have_samples).skip(is_repeat.into()).filter_map(|(at, has)| has.then_some(at));
            found.extend(&task.series, &positions.collect::<Vec<_>>());
            has_last = have_samples.last() == Some(&true) || is_repeat && have_samples.len() == 1;
        }
        Ok(found)
    }

    fn have_samples(&self) -> Result<Vec<bool>> {
        let mut have = vec![false; self.series.len()];
        self.pass.vigil.over(|| {
            for (index, part) in self.parts.iter().enumerate() {
                let chunks = &self.list.chunks[self.chunk_range(index..index + 1)];
                let mut whole =
                    chunks.iter().filter(|chunk| !chunk.is_clipped && !chunk.is_merged && chunk.samples > 0);
                have[part.series as usize] |= chunks.is_empty()
                    || whole.any(|it| {
                        !it.may_be_stale || self.pass.plan.keeps_stale || self.list.store_of(it).starts_live(it)
                    });
            }
            Ok(())
        })?;
        if have.contains(&false) {
            self.for_each_run(Needs::NONE, |series, _| have[series] = true)?;
        }
        Ok(have)
    }
}

/// A label, its values, and how many series have each.
type Chosen = (Box<[u8]>, Grouping, Vec<u64>);

/// How many series have each label and value.
pub struct LabelCounts {
    /// If only a few labels are counted, those.
    chosen: Option<Vec<Chosen>>,
    /// Otherwise every name and value, escaped and with a zero byte between, and the series that have each.
    pairs: Interner,
    counts: Vec<u64>,
    /// The pairs of the latest series, most of which the next has too.
    latest: Vec<u32>,
    pair: Vec<u8>,
}

/// What one label takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct LabelUsage {
    /// Its distinct values.
    pub values: u64,
    /// The size of their text.
    pub bytes: u64,
    /// The series that have it.
    pub series: u64,
}

impl LabelCounts {
    /// Counts at least the labels with these `names`, or all.
    pub fn new(names: Option<&[Box<[u8]>]>) -> Self {
        let column = |name: &[u8]| (name.into(), Grouping::by([name]), Vec::new());
        let chosen = names
            .filter(|names| names.len() <= MOST_COLUMNS)
            .map(|names| names.iter().map(|name| column(name)).collect());
        Self { chosen, pairs: Interner::default(), counts: Vec::new(), latest: Vec::new(), pair: Vec::new() }
    }

    /// Counts more series.
    pub fn add(&mut self, series: &SeriesBatch) -> Result<()> {
        let Some(chosen) = &mut self.chosen else {
            series.labels()?.iter().for_each(|labels| self.add_labels(labels));
            return Ok(());
        };
        for (_, grouping, counts) in chosen {
            let groups = grouping.groups_of(series)?;
            counts.resize(grouping.group_count(), 0);
            groups.into_iter().for_each(|group| counts[group as usize] += 1);
        }
        Ok(())
    }

    /// Counts one more series, if it counts all labels.
    pub(super) fn add_labels(&mut self, labels: LabelsRef<'_>) {
        for (position, (name, value)) in labels.fields().enumerate() {
            self.pair.clear();
            [name, &[0], value].into_iter().for_each(|part| self.pair.extend_from_slice(part));
            let same = self.latest.get(position).copied().filter(|&latest| self.pairs.get(latest) == self.pair);
            let number = same.unwrap_or_else(|| self.pairs.number(&self.pair));
            self.latest.resize(self.latest.len().max(position + 1), number);
            self.latest[position] = number;
            self.counts.resize(self.pairs.len(), 0);
            self.counts[number as usize] += 1;
        }
    }

    /// Roughly the memory that it takes.
    pub fn size(&self) -> usize {
        let of_chosen =
            self.chosen.iter().flatten().map(|(_, grouping, counts)| grouping.text_bytes() + 32 * counts.len());
        self.pairs.text_bytes() + 32 * self.counts.len() + of_chosen.sum::<usize>()
    }

    /// Visits each name and value, with its count of series.
    pub fn for_each(&self, mut visit: impl FnMut(&[u8], &[u8], u64)) {
        for (name, grouping, counts) in self.chosen.iter().flatten() {
            // The first group is of the series without the label.
            (1..).zip(counts.iter().skip(1)).for_each(|(group, &count)| visit(name, grouping.value(group, 0), count));
        }
        for (pair, &count) in self.pairs.iter().zip(&self.counts) {
            let (name, value) = pair.split_at(memchr::memchr(0, pair).unwrap_or_default());
            visit(&unescape(name), &unescape(&value[1..]), count);
        }
    }

    pub(super) fn by_label(&self) -> BTreeMap<String, LabelUsage> {
        let mut labels = BTreeMap::<_, LabelUsage>::new();
        self.for_each(|name, value, series| {
            let usage = labels.entry(label_text(name).into_owned()).or_default();
            *usage = LabelUsage {
                values: usage.values + 1,
                bytes: usage.bytes + value.len() as u64,
                series: usage.series + series,
            };
        });
        labels
    }
}

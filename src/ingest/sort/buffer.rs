//! The samples in memory, by series, in the order added.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use foldhash::HashMap;
use rayon::prelude::*;

use super::Batch;
use super::batch::rescale;
use crate::series::{Histogram, Samples};
use crate::{Labels, LabelsRef, Result, SimdLevel, TimeUnit, bulk};

const UNKNOWN: u32 = u32::MAX;
/// A series' share of the tables, with their spare room, and of the allocator's headers.
const SERIES_BYTES: usize = 2 * size_of::<(Labels, Samples)>() + 192;
/// What sorting a series takes for each of its samples.
const SORT_BYTES: usize = 32;

pub(super) struct Buffer {
    /// Tells a batch whether the slots that it remembers are this buffer's.
    serial: u64,
    slots: HashMap<Box<[u8]>, u32>,
    series: Vec<(Labels, Samples)>,
    pub(super) unit: TimeUnit,
    bytes: usize,
    rows: usize,
    longest: usize,
    latest_slot: u32,
    /// Whether it ever went back to an earlier series.
    has_returned: bool,
}

impl Buffer {
    pub(super) fn new(unit: TimeUnit) -> Self {
        static SERIAL: AtomicU64 = AtomicU64::new(1);
        let (serial, slots, series) = (SERIAL.fetch_add(1, Ordering::Relaxed), HashMap::default(), Vec::new());
        Self { serial, slots, series, unit, bytes: 0, rows: 0, longest: 0, latest_slot: 0, has_returned: false }
    }

    /// The memory held.
    pub(super) fn bytes(&self) -> usize {
        self.bytes
    }

    pub(super) fn rows(&self) -> usize {
        self.rows
    }

    pub(super) fn series(&self) -> usize {
        self.series.len()
    }

    pub(super) fn has_returned(&self) -> bool {
        self.has_returned
    }

    /// Expects these series again, if their memory is within `limit`: fresh pages cost more than filling them.
    pub(super) fn reuse(&mut self, series: Vec<(Labels, Samples)>, limit: usize) {
        for (labels, Samples { mut times, mut words, .. }) in series {
            if self.bytes + times.capacity() * 16 <= limit {
                times.clear();
                words.clear();
                self.bytes += times.capacity() * 16;
                let slot = self.slot(labels.as_ref());
                self.series[slot as usize].1 = Samples { times, words, ..Samples::default() };
            }
        }
    }

    /// The further memory that sorting may take.
    pub(super) fn sort_bytes(&self) -> usize {
        self.rows.min(self.longest * rayon::current_num_threads()) * SORT_BYTES
    }

    /// Whether everything was added in the order of an archive.
    pub(super) fn is_in_order(&self) -> bool {
        !self.has_returned
            && self.series.is_sorted_by(|a, b| a.0 < b.0)
            && self.series.iter().all(|(_, samples)| is_sorted(samples))
    }

    pub(super) fn add(&mut self, batch: &mut Batch) -> Result<()> {
        let unit = self.unit.max(batch.unit);
        rescale(&mut batch.samples, std::mem::replace(&mut batch.unit, unit), unit)?;
        if unit != self.unit {
            self.series.iter_mut().try_for_each(|(_, samples)| rescale(samples, self.unit, unit))?;
            self.unit = unit;
        }
        let (serial, mut slots) = std::mem::take(&mut batch.slots);
        if serial != self.serial {
            slots.clear();
        }
        slots.resize(batch.series.len(), UNKNOWN);
        let from = &batch.samples;
        let is_plain = from.extras.kinds.is_empty() && from.extras.starts.is_empty();
        for (series, rows) in batch.stretches() {
            let slot = &mut slots[series.0 as usize];
            if *slot == UNKNOWN {
                *slot = self.slot(batch.series.get(series.0 as usize));
            }
            self.has_returned |= *slot < std::mem::replace(&mut self.latest_slot, *slot);
            let to = &mut self.series[*slot as usize].1;
            let capacity = to.times.capacity();
            if is_plain && rows.len() == 1 {
                to.times.push(from.times[rows.start]);
                to.words.push(from.words[rows.start]);
            } else {
                let (before, texts, histograms) = (extra_bytes(to), to.extras.texts.len(), to.extras.histograms.len());
                from.runs(rows).for_each(|run| to.extend(run));
                self.bytes += extra_bytes(to) - before;
                self.bytes += table_bytes(&to.extras.texts[texts..], &to.extras.histograms[histograms..]);
            }
            self.bytes += (to.times.capacity() - capacity) * 16;
            self.longest = self.longest.max(to.len());
        }
        self.rows += from.len();
        batch.slots = (self.serial, slots);
        Ok(())
    }

    fn slot(&mut self, labels: LabelsRef<'_>) -> u32 {
        self.slots.get(labels.key()).copied().unwrap_or_else(|| {
            let slot = self.series.len() as u32;
            self.slots.insert(labels.key().into(), slot);
            self.series.push((labels.to_owned(), Samples::default()));
            self.bytes += SERIES_BYTES + 2 * labels.key().len();
            slot
        })
    }

    /// Empties it into series in label order, each in time order.
    pub(super) fn take_sorted(&mut self) -> Vec<(Labels, Samples)> {
        let mut series = std::mem::replace(self, Self::new(self.unit)).series;
        series.retain(|(_, samples)| !samples.is_empty());
        series.sort_unstable_by(|a, b| a.0.cmp(&b.0));
        if !series.iter().all(|(_, samples)| is_sorted(samples)) {
            series.par_iter_mut().for_each(|(_, samples)| sort_by_time(samples));
        }
        series
    }
}

fn is_sorted(samples: &Samples) -> bool {
    bulk::is_sorted(SimdLevel::default(), &samples.times)
}

fn extra_bytes(samples: &Samples) -> usize {
    samples.extras.kinds.capacity() + 8 * samples.extras.starts.capacity()
}

fn table_bytes(texts: &[Arc<str>], histograms: &[Histogram]) -> usize {
    let size = |it: &Histogram| 2 * size_of_val(it) + size_of_val(&*it.positive) + size_of_val(&*it.negative);
    texts.iter().map(|text| 64 + text.len()).chain(histograms.iter().map(size)).sum()
}

/// Sorts by time alone, so that repeated timestamps stay in order.
pub(super) fn sort_by_time(samples: &mut Samples) {
    fn arrange<T: Copy + Default>(column: &mut Vec<T>, order: &[(i64, usize)]) {
        if !column.is_empty() {
            *column = order.iter().map(|&(_, row)| column.get(row).copied().unwrap_or_default()).collect();
        }
    }
    if is_sorted(samples) {
        return;
    }
    let mut order: Vec<_> = samples.times.iter().copied().zip(0..).collect();
    order.sort_by_key(|&(time, _)| time);
    samples.times.iter_mut().zip(&order).for_each(|(time, sorted)| *time = sorted.0);
    arrange(&mut samples.words, &order);
    arrange(&mut samples.extras.kinds, &order);
    arrange(&mut samples.extras.starts, &order);
}

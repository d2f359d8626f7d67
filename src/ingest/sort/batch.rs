//! Samples gathered on one thread, on their way to a sorter.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::HashMap;

use super::Error::TimeOverflow;
use super::keys::Keys;
use crate::series::{Kind, Run, Samples, SeriesList, Value};
use crate::{Labels, LabelsRef, Result, Time, TimeUnit};

const RECENT_TEXTS: usize = 4096;

/// A series of one [`Batch`], valid until that is cleared or added to a sorter.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub struct SeriesId(pub(super) u32);

/// A key of one [`Batch`], valid as long as a [`SeriesId`].
#[derive(Debug, Clone, Copy)]
pub struct KeyId(u32);

/// Samples of any series in any order, counted in the coarsest unit that holds their times.
///
/// Fill one on each thread and hand them to [`Sorter::add`](super::Sorter::add) in input order. Reuse them:
/// a batch remembers its series, so that their labels are built once.
#[derive(Default)]
pub struct Batch {
    keys: Keys,
    /// For each key, the series that it stands for in each column.
    columns: Vec<Vec<Option<SeriesId>>>,
    column_bytes: usize,
    pub(super) series: SeriesList,
    /// Two keys can spell one series, whose samples must still keep their order.
    by_hash: HashMap<u64, SeriesId>,
    /// Where each series is in the buffer with this serial number.
    pub(super) slots: (u64, Vec<u32>),
    /// Consecutive rows of one series, and where they end.
    stretches: Vec<(SeriesId, usize)>,
    pub(super) samples: Samples,
    pub(super) unit: TimeUnit,
    /// By hash, where a text may be in the table.
    recent_texts: Vec<usize>,
    /// The columns that grouping writes to.
    spare: (Vec<i64>, Vec<u64>),
}

impl Batch {
    /// How many samples it holds.
    pub fn len(&self) -> usize {
        self.samples.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.samples.is_empty()
    }

    /// The unit of the times in [`runs`](Self::runs).
    pub fn unit(&self) -> TimeUnit {
        self.unit
    }

    /// The series that `key` stands for, such as its spelling in a file. `labels` is called if the key is new.
    #[inline]
    pub fn series<E>(&mut self, key: &[u8], labels: impl FnOnce() -> Result<Labels, E>) -> Result<SeriesId, E> {
        let key = self.key(key);
        self.series_in_column(key, 0, labels)
    }

    /// Looks up a key that stands for several series, such as the labels of a row with many values.
    #[inline]
    pub fn key(&mut self, key: &[u8]) -> KeyId {
        KeyId(self.keys.find(key).unwrap_or_else(|| {
            self.columns.push(Vec::new());
            self.keys.insert(key)
        }))
    }

    /// The series that `key` stands for in one column. `labels` is called the first time.
    #[inline]
    pub fn series_in_column<E>(
        &mut self,
        key: KeyId,
        column: usize,
        labels: impl FnOnce() -> Result<Labels, E>,
    ) -> Result<SeriesId, E> {
        match self.columns[key.0 as usize].get(column) {
            Some(&Some(series)) => Ok(series),
            _ => Ok(self.define(key, column, labels()?.as_ref())),
        }
    }

    fn define(&mut self, key: KeyId, column: usize, labels: LabelsRef<'_>) -> SeriesId {
        let (fresh, hash) = (SeriesId(self.series.len() as u32), self.by_hash.hasher().hash_one(labels));
        let known = *self.by_hash.entry(hash).or_insert(fresh);
        let series = if known != fresh && self.series.get(known.0 as usize) == labels { known } else { fresh };
        let columns = &mut self.columns[key.0 as usize];
        self.column_bytes += 16 * (column + 1).saturating_sub(columns.len()) + 64;
        columns.resize(columns.len().max(column + 1), None);
        columns[column] = Some(series);
        if series == fresh {
            self.series.push(labels);
        }
        series
    }

    /// Adds a sample.
    #[inline(always)]
    pub fn push(&mut self, series: SeriesId, time: Time, value: Value<'_>) -> Result<()> {
        let time = self.count(time)?;
        match value {
            Value::Float(value) => {
                self.samples.times.push(time);
                self.samples.words.push(value.to_bits());
            }
            Value::Text(text) => self.push_text(time, text),
            _ => self.samples.push(time, value, 0),
        }
        self.close_stretch(series);
        Ok(())
    }

    /// Most texts are one of a few states, so a recent copy is shared where there is one.
    fn push_text(&mut self, time: i64, text: &str) {
        self.recent_texts.resize(RECENT_TEXTS, 0);
        let recent = &mut self.recent_texts[self.by_hash.hasher().hash_one(text) as usize % RECENT_TEXTS];
        let Samples { times, words, extras } = &mut self.samples;
        if extras.texts.get(*recent).is_none_or(|known| **known != *text) {
            *recent = extras.texts.len();
            extras.texts.push(text.into());
        }
        extras.set_kind(times.len()..times.len() + 1, Kind::Text);
        times.push(time);
        words.push(*recent as u64);
    }

    /// Adds a sample that has a start timestamp.
    pub fn push_with_start(&mut self, series: SeriesId, time: Time, value: Value<'_>, start: Time) -> Result<()> {
        // Either may make the unit finer, so the first is counted again.
        self.count(start)?;
        let (time, start) = (self.count(time)?, self.count(start)?);
        self.samples.push(time, value, start);
        self.close_stretch(series);
        Ok(())
    }

    /// Adds samples whose times, in any order, count in `unit`.
    pub fn extend(&mut self, series: SeriesId, unit: TimeUnit, mut run: Run<'_>) -> Result<()> {
        // The first samples may make the batch's unit that of the run, so that the rest can be copied.
        while unit != self.unit && !run.is_empty() {
            let (time, value) = (Time::new(run.times[0], unit), run.value(0));
            match run.start(0) {
                0 => self.push(series, time, value)?,
                start => self.push_with_start(series, time, value, Time::new(start, unit))?,
            }
            run = run.slice(1..run.len());
        }
        if !run.is_empty() {
            self.samples.extend(run);
            self.close_stretch(series);
        }
        Ok(())
    }

    /// Its samples, each series' in the order added. The times of a run may be out of order.
    pub fn runs(&self) -> impl Iterator<Item = (LabelsRef<'_>, Run<'_>)> {
        self.stretches().flat_map(move |(series, rows)| {
            self.samples.runs(rows).map(move |run| (self.series.get(series.0 as usize), run))
        })
    }

    /// Brings each series' samples together, in the order added, where that will save the sorter work.
    /// Call it on the thread that filled the batch, since a sorter takes batches one at a time.
    pub fn group(&mut self) {
        if !self.samples.extras.starts.is_empty() || self.stretches.len() < 4 * self.series.len().max(self.len() / 32) {
            return;
        }
        let mut places = vec![0; self.series.len()];
        self.stretches().for_each(|(series, rows)| places[series.0 as usize] += rows.len());
        let (mut grouped, mut end) = (Vec::new(), 0);
        for (series, place) in (0..).zip(&mut places).filter(|(_, len)| **len > 0) {
            end += std::mem::replace(place, end);
            grouped.push((SeriesId(series), end));
        }
        let (mut times, mut words) = std::mem::take(&mut self.spare);
        times.resize(end, 0);
        words.resize(end, 0);
        let mut kinds = vec![Kind::default(); if self.samples.extras.kinds.is_empty() { 0 } else { end }];
        for (series, rows) in self.stretches() {
            let place = &mut places[series.0 as usize];
            for row in rows {
                (times[*place], words[*place]) = (self.samples.times[row], self.samples.words[row]);
                if let Some(kind) = kinds.get_mut(*place) {
                    *kind = self.samples.extras.kind(row);
                }
                *place += 1;
            }
        }
        self.spare =
            (std::mem::replace(&mut self.samples.times, times), std::mem::replace(&mut self.samples.words, words));
        self.samples.extras.kinds = kinds;
        self.stretches.clear();
        self.stretches.extend(grouped);
    }

    /// Keeps the first `len` samples.
    pub fn truncate(&mut self, len: usize) {
        let kept = self.stretches.partition_point(|&(_, end)| end < len) + usize::from(len > 0);
        self.stretches.truncate(kept);
        self.stretches.last_mut().into_iter().for_each(|(_, end)| *end = len.min(*end));
        self.samples.times.truncate(len);
        self.samples.words.truncate(len);
        self.samples.extras.truncate(len);
    }

    /// Removes the samples, and forgets the series too if they take over `limit` bytes.
    pub fn clear(&mut self, limit: usize) {
        self.stretches.clear();
        self.samples.clear();
        self.unit = TimeUnit::default();
        if self.keys.size() + self.column_bytes + self.series.key_bytes() > limit {
            (self.keys, self.columns, self.column_bytes, self.series, self.by_hash, self.slots) = Default::default();
        }
    }

    pub(super) fn stretches(&self) -> impl Iterator<Item = (SeriesId, Range<usize>)> {
        let mut start = 0;
        self.stretches.iter().map(move |&(series, end)| (series, std::mem::replace(&mut start, end)..end))
    }

    #[inline]
    fn close_stretch(&mut self, series: SeriesId) {
        match self.stretches.last_mut() {
            Some((last, end)) if *last == series => *end = self.samples.len(),
            _ => self.stretches.push((series, self.samples.len())),
        }
    }

    #[inline(always)]
    fn count(&mut self, time: Time) -> Result<i64> {
        // Divisions of 64 bits by a constant cost next to nothing.
        match (i64::try_from(time.as_nanos()), self.unit) {
            (Ok(nanos), TimeUnit::Millisecond) if nanos % 1_000_000 == 0 => Ok(nanos / 1_000_000),
            (Ok(nanos), TimeUnit::Microsecond) if nanos % 1_000 == 0 => Ok(nanos / 1_000),
            (Ok(nanos), TimeUnit::Nanosecond) => Ok(nanos),
            _ => self.refine_for(time),
        }
    }

    #[cold]
    fn refine_for(&mut self, time: Time) -> Result<i64> {
        let is_exact = |unit: &TimeUnit| time.as_nanos() % i128::from(unit.nanos()) == 0;
        let needed = [TimeUnit::Millisecond, TimeUnit::Microsecond].into_iter().find(is_exact);
        let unit = needed.unwrap_or(TimeUnit::Nanosecond).max(self.unit);
        let count = i64::try_from(time.as_nanos() / i128::from(unit.nanos())).map_err(|_| TimeOverflow(unit))?;
        rescale(&mut self.samples, self.unit, unit)?;
        self.unit = unit;
        Ok(count)
    }
}

/// Counts times in a finer unit, or leaves them as they are and fails.
pub(super) fn rescale(samples: &mut Samples, from: TimeUnit, to: TimeUnit) -> Result<()> {
    let scale = from.nanos() / to.nanos();
    if scale > 1 {
        if samples.times.iter().chain(&samples.extras.starts).any(|time| time.checked_mul(scale).is_none()) {
            return Err(TimeOverflow(to).into());
        }
        samples.times.iter_mut().chain(&mut samples.extras.starts).for_each(|time| *time *= scale);
    }
    Ok(())
}

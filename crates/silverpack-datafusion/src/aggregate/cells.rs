//! One partition's running totals, by group of labels and bucket of time.

use std::sync::Arc;

use foldhash::HashMap;
use silverpack::scan::{Column, Needs, Stretch};
use silverpack::series::{Kind, Run, SeriesList};
use silverpack::{LabelsRef, SimdLevel};

use super::buckets::Buckets;
use super::totals::{Totals, Values, Wanted};

/// Past either limit the totals are handed on, which bounds memory however many groups there are.
const MAX_CELLS: usize = 1 << 16;
const MAX_LABEL_BYTES: usize = 1 << 20;
const NO_CELL: u32 = u32::MAX;

/// How samples are grouped, and what is wanted of each group.
#[derive(Debug, Clone)]
pub(super) struct Shape {
    /// `series` and labels.
    pub keys: Vec<Column>,
    /// Whether `value_text` is a key too.
    pub by_text: bool,
    pub buckets: Option<Buckets>,
    pub wanted: Wanted,
}

impl Shape {
    pub(super) fn needs(&self) -> Needs {
        Needs {
            times: self.buckets.is_some() || self.wanted.span,
            values: self.by_text || self.wanted.needs_values(),
            tables: self.by_text,
        }
    }
}

pub(super) struct Cell {
    pub group: u32,
    /// The cell that came after this one last time. Series of one group mostly walk the same buckets.
    next: u32,
    /// The bucket's first and last timestamps.
    pub start: i64,
    end: i64,
    pub totals: Totals,
}

pub(super) struct Cells {
    shape: Shape,
    level: SimdLevel,
    /// The first series of each group, and the cell in which its latest stretch began.
    groups: SeriesList,
    entries: Vec<u32>,
    /// Each group's text, if that is a key.
    texts: Vec<Option<Arc<str>>>,
    text_bytes: usize,
    /// The times of each text in a run.
    sorted: Vec<Vec<i64>>,
    group_places: HashMap<Box<[u8]>, u32>,
    cells: Vec<Cell>,
    cell_places: HashMap<(u32, i64), u32>,
    key: Vec<u8>,
    converted: Vec<u64>,
}

impl Cells {
    pub(super) fn new(shape: Shape, level: SimdLevel) -> Self {
        let (groups, entries, group_places, cells, cell_places, key, converted) = Default::default();
        let (texts, text_bytes, sorted) = Default::default();
        Self {
            shape,
            level,
            groups,
            entries,
            texts,
            text_bytes,
            sorted,
            group_places,
            cells,
            cell_places,
            key,
            converted,
        }
    }

    pub(super) fn is_full(&self) -> bool {
        self.cells.len() >= MAX_CELLS || self.groups.key_bytes() + self.text_bytes >= MAX_LABEL_BYTES
    }

    /// Takes out a series and the text of each group, and the cells that have rows, by group.
    pub(super) fn take(&mut self) -> (SeriesList, Vec<Option<Arc<str>>>, Vec<Cell>) {
        let Self { groups, texts, mut cells, .. } = std::mem::replace(self, Self::new(self.shape.clone(), self.level));
        cells.retain(|cell| cell.totals.rows > 0);
        cells.sort_by_key(|cell| cell.group);
        (groups, texts, cells)
    }

    /// The group of a series' samples that have this text, or none. It holds until [`take`](Self::take).
    pub(super) fn group(&mut self, labels: LabelsRef<'_>, text: Option<&Arc<str>>) -> u32 {
        let fresh = self.groups.len() as u32;
        if self.shape.keys.contains(&Column::Series) && !self.shape.by_text {
            // A partition never returns to a series.
            if self.groups.last() == Some(labels) {
                return fresh - 1;
            }
        } else {
            self.write_key(labels, text);
            if let Some(&group) = self.group_places.get(&*self.key) {
                return group;
            }
            self.group_places.insert(self.key.as_slice().into(), fresh);
        }
        self.groups.push(labels);
        self.entries.push(NO_CELL);
        self.texts.extend(self.shape.by_text.then(|| text.cloned()));
        self.text_bytes += text.map_or(0, |text| text.len());
        fresh
    }

    fn write_key(&mut self, labels: LabelsRef<'_>, text: Option<&Arc<str>>) {
        self.key.clear();
        for column in &self.shape.keys {
            let value = match column {
                Column::Label(name) => labels.get(name),
                _ => labels.key().into(),
            };
            self.key.extend(value.len().to_le_bytes());
            self.key.extend_from_slice(&value);
        }
        self.key.extend(text.into_iter().flat_map(|text| [1].into_iter().chain(text.bytes())));
    }

    /// Adds a run of texts, each sample to the group of its own.
    pub(super) fn add_texts(&mut self, labels: LabelsRef<'_>, run: Run<'_>) {
        // A run uses one stretch of the table.
        let (first, last) = run.words.iter().fold((u64::MAX, 0), |(min, max), &word| (min.min(word), max.max(word)));
        let (texts, mut sorted) = (&run.tables.texts[first as usize..=last as usize], std::mem::take(&mut self.sorted));
        sorted.resize_with(sorted.len().max(texts.len()), Vec::new);
        run.words.iter().zip(run.times).for_each(|(word, &time)| sorted[(word - first) as usize].push(time));
        for (text, times) in texts.iter().zip(&mut sorted).filter(|(_, times)| !times.is_empty()) {
            let group = self.group(labels, Some(text));
            self.add_by_bucket(group, times, Values::Null);
            times.clear();
        }
        self.sorted = sorted;
    }

    pub(super) fn add(&mut self, group: u32, stretch: Stretch<'_>) {
        let mut converted = std::mem::take(&mut self.converted);
        let (times, values) = match stretch {
            Stretch::Constant { value, times } => (times, Values::Constant(value)),
            Stretch::Run(run) if !self.shape.wanted.needs_values() || run.kind.to_f64(0).is_none() => {
                (run.times, Values::Null)
            }
            Stretch::Run(run) if run.kind == Kind::Float => (run.times, Values::Each(run.words)),
            Stretch::Run(run) => {
                converted.clear();
                converted.extend(run.words.iter().filter_map(|&word| run.kind.to_f64(word)).map(f64::to_bits));
                (run.times, Values::Each(&converted))
            }
        };
        self.level.vectorize(
            #[inline(always)]
            || self.add_by_bucket(group, times, values),
        );
        self.converted = converted;
    }

    #[inline(always)]
    fn add_by_bucket(&mut self, group: u32, times: &[i64], values: Values<'_>) {
        let (mut done, mut len, mut previous) = (0, 1, None);
        while let Some(&time) = times.get(done) {
            let guess = previous.map_or(self.entries[group as usize], |previous: usize| self.cells[previous].next);
            let place = match self.cells.get(guess as usize) {
                Some(cell) if cell.start <= time && time <= cell.end => guess as usize,
                _ => self.find(group, time, previous),
            };
            let (cell, rest) = (&mut self.cells[place], &times[done..]);
            len = if self.shape.buckets.is_some() { count_until(rest, cell.end, len) } else { rest.len() };
            let values = if let Values::Each(words) = values { Values::Each(&words[done..done + len]) } else { values };
            cell.totals.add(&self.shape.wanted, &rest[..len], values);
            (done, previous) = (done + len, Some(place));
        }
    }

    /// Finds or makes the cell for `time`, and notes it as the one that follows `previous`.
    #[inline(never)]
    fn find(&mut self, group: u32, time: i64, previous: Option<usize>) -> usize {
        let fresh = self.cells.len() as u32;
        let (start, end) = self.shape.buckets.map_or((i64::MIN, i64::MAX), |buckets| buckets.around(time));
        // Without buckets a group has one cell, which its entry already leads to.
        let place = self.shape.buckets.map_or(fresh, |_| *self.cell_places.entry((group, start)).or_insert(fresh));
        if place == fresh {
            self.cells.push(Cell { group, next: NO_CELL, start, end, totals: Totals::NONE });
        }
        *previous.map_or(&mut self.entries[group as usize], |previous| &mut self.cells[previous].next) = place;
        place as usize
    }
}

/// How many of the rising `times` are at most `end`, as the first is. Steady series have `guess` in every bucket.
#[inline(always)]
fn count_until(times: &[i64], end: i64, guess: usize) -> usize {
    let guess = guess.min(times.len());
    if times[guess - 1] <= end && times.get(guess).is_none_or(|&after| after > end) {
        return guess;
    }
    times.partition_point(|&time| time <= end).max(1)
}

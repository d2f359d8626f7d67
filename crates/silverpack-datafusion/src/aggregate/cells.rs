//! One partition's running totals, by group of labels and bucket of time.

use std::sync::Arc;

use foldhash::HashMap;
use silverpack::SimdLevel;
use silverpack::scan::{Column, Needs, Stretch};
use silverpack::series::{Kind, Run};

use super::buckets::Buckets;
use super::groups::Groups;
use super::totals::{Totals, Values, Wanted};

/// Past either limit the totals are handed on, which bounds memory however many groups there are.
const MAX_CELLS: usize = 1 << 16;
const MAX_LABEL_BYTES: usize = 4 << 20;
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
    /// A position among the texts, from 1. It is 0 for samples that are none, or if `value_text` is no key.
    pub text: u32,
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
    pub groups: Groups,
    /// For each group, the cell in which its latest stretch began.
    entries: Vec<u32>,
    texts: Vec<Arc<str>>,
    text_numbers: HashMap<Arc<str>, u32>,
    text_bytes: usize,
    /// The times of each text in a run.
    sorted: Vec<Vec<i64>>,
    cells: Vec<Cell>,
    /// By group, text and start of the bucket.
    cell_places: HashMap<(u32, u32, i64), u32>,
    converted: Vec<u64>,
}

impl Cells {
    pub(super) fn new(shape: Shape, level: SimdLevel) -> Self {
        let (entries, texts, text_numbers, text_bytes, sorted, cells, cell_places, converted) = Default::default();
        let groups = Groups::new(&shape.keys);
        Self { shape, level, groups, entries, texts, text_numbers, text_bytes, sorted, cells, cell_places, converted }
    }

    pub(super) fn is_full(&self) -> bool {
        self.cells.len() >= MAX_CELLS || self.groups.size() + self.text_bytes >= MAX_LABEL_BYTES
    }

    /// Takes out the groups, the texts, and the cells that have rows, by group.
    pub(super) fn take(&mut self) -> (Groups, Vec<Arc<str>>, Vec<Cell>) {
        let Self { groups, texts, mut cells, .. } = std::mem::replace(self, Self::new(self.shape.clone(), self.level));
        cells.retain(|cell| cell.totals.rows > 0);
        cells.sort_by_key(|cell| cell.group);
        (groups, texts, cells)
    }

    /// Adds a run of texts, each sample to the cell of its own.
    fn add_texts(&mut self, group: u32, run: Run<'_>) {
        // A run uses one stretch of the table.
        let (first, last) = run.words.iter().fold((u64::MAX, 0), |(min, max), &word| (min.min(word), max.max(word)));
        let (texts, mut sorted) = (&run.tables.texts[first as usize..=last as usize], std::mem::take(&mut self.sorted));
        sorted.resize_with(sorted.len().max(texts.len()), Vec::new);
        run.words.iter().zip(run.times).for_each(|(word, &time)| sorted[(word - first) as usize].push(time));
        for (text, times) in texts.iter().zip(&mut sorted).filter(|(_, times)| !times.is_empty()) {
            let number = *self.text_numbers.entry(text.clone()).or_insert_with(|| {
                self.texts.push(text.clone());
                self.text_bytes += text.len();
                self.texts.len() as u32
            });
            self.add_by_bucket(group, number, times, Values::Null);
            times.clear();
        }
        self.sorted = sorted;
    }

    #[inline(always)]
    pub(super) fn add(&mut self, group: u32, stretch: Stretch<'_>) {
        match stretch {
            Stretch::Constant { value, times } => self.add_by_bucket(group, 0, times, Values::Constant(value)),
            Stretch::Run(run) if self.shape.by_text && run.kind == Kind::Text => self.add_texts(group, run),
            Stretch::Run(run) => self.add_run(group, run),
        }
    }

    fn add_run(&mut self, group: u32, run: Run<'_>) {
        let mut converted = std::mem::take(&mut self.converted);
        let values = match run.kind {
            kind if !self.shape.wanted.needs_values() || kind.to_f64(0).is_none() => Values::Null,
            Kind::Float => Values::Each(run.words),
            kind => {
                converted.clear();
                converted.extend(run.words.iter().filter_map(|&word| kind.to_f64(word)).map(f64::to_bits));
                Values::Each(&converted)
            }
        };
        self.level.vectorize(
            #[inline(always)]
            || self.add_by_bucket(group, 0, run.times, values),
        );
        self.converted = converted;
    }

    #[inline(always)]
    fn add_by_bucket(&mut self, group: u32, text: u32, times: &[i64], values: Values<'_>) {
        let (mut done, mut len, mut previous) = (0, 1, None);
        while let Some(&time) = times.get(done) {
            let entry = || self.entries.get(group as usize).copied().unwrap_or(NO_CELL);
            let guess = previous.map_or_else(entry, |previous: usize| self.cells[previous].next);
            let place = match self.cells.get(guess as usize) {
                Some(cell) if cell.text == text && cell.start <= time && time <= cell.end => guess as usize,
                _ => self.find(group, text, time, previous),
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
    fn find(&mut self, group: u32, text: u32, time: i64, previous: Option<usize>) -> usize {
        let fresh = self.cells.len() as u32;
        let (start, end) = self.shape.buckets.map_or((i64::MIN, i64::MAX), |buckets| buckets.around(time));
        // Without buckets or texts a group has one cell, which its entry already leads to.
        let has_one_cell = self.shape.buckets.is_none() && !self.shape.by_text;
        let place = if has_one_cell { fresh } else { *self.cell_places.entry((group, text, start)).or_insert(fresh) };
        self.entries.resize(self.entries.len().max(group as usize + 1), NO_CELL);
        if place == fresh {
            self.cells.push(Cell { group, text, next: NO_CELL, start, end, totals: Totals::NONE });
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

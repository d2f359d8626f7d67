//! Samples in columns. Every value is a 64-bit *word*: the bits of a number, 0 or 1 for a boolean, or
//! an index into a side table of texts or histograms. So sorting, merging and filtering exist once.

use std::cmp::Ordering;
use std::ops::{BitOr, Range};
use std::sync::Arc;

use super::Histogram;
use crate::bulk;

/// The NaN with which Prometheus says "this series ended here".
pub const STALE_BITS: u64 = 0x7ff0_0000_0000_0002;

/// The type of a sample's value.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum Kind {
    #[default]
    Float,
    Int,
    Uint,
    Bool,
    Text,
    Histogram,
}

impl Kind {
    /// Every kind, in the order of their ids in a file.
    pub const ALL: [Self; 6] = [Self::Float, Self::Int, Self::Uint, Self::Bool, Self::Text, Self::Histogram];

    /// Whether its words are indexes into a side table, and not the values themselves.
    #[inline]
    pub(crate) fn has_table(self) -> bool {
        matches!(self, Self::Text | Self::Histogram)
    }

    /// What the `value` column shows for a word of this kind.
    #[inline]
    pub fn to_f64(self, word: u64) -> Option<f64> {
        match self {
            Self::Float => Some(f64::from_bits(word)),
            Self::Int => Some(word as i64 as f64),
            Self::Uint | Self::Bool => Some(word as f64),
            Self::Text | Self::Histogram => None,
        }
    }
}

/// Which kinds of value a source holds, and whether it has start timestamps.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Kinds(pub(crate) u8);

impl Kinds {
    /// Some sample has a start timestamp.
    pub const STARTS: Self = Self(1 << 7);
    /// Anything may be there.
    pub const ALL: Self = Self(0b1011_1111);

    /// Whether it includes all of `other`.
    pub fn has(self, other: impl Into<Self>) -> bool {
        self | other.into() == self
    }
}

impl From<Kind> for Kinds {
    fn from(kind: Kind) -> Self {
        Self(1 << kind as u8)
    }
}

impl BitOr for Kinds {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(self.0 | other.0)
    }
}

/// One sample's value.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum Value<'a> {
    Float(f64),
    Int(i64),
    Uint(u64),
    Bool(bool),
    Text(&'a str),
    Histogram(&'a Histogram),
}

impl Value<'_> {
    /// What the `value` column shows for it.
    #[inline]
    pub fn to_f64(self) -> Option<f64> {
        match self {
            Self::Float(value) => Some(value),
            Self::Int(value) => Some(value as f64),
            Self::Uint(value) => Some(value as f64),
            Self::Bool(value) => Some(value.into()),
            Self::Text(_) | Self::Histogram(_) => None,
        }
    }

    /// Its type.
    pub fn kind(self) -> Kind {
        match self {
            Self::Float(_) => Kind::Float,
            Self::Int(_) => Kind::Int,
            Self::Uint(_) => Kind::Uint,
            Self::Bool(_) => Kind::Bool,
            Self::Text(_) => Kind::Text,
            Self::Histogram(_) => Kind::Histogram,
        }
    }
}

/// What rows need beyond a time and a word. Plain floats need none of it.
#[derive(Debug, Clone, Default)]
pub struct Extras {
    /// Each row's kind. Rows past the end are floats.
    pub kinds: Vec<Kind>,
    /// Each row's start timestamp, 0 for none. Rows past the end have none.
    pub starts: Vec<i64>,
    /// What the words of text rows refer to.
    pub texts: Vec<Arc<str>>,
    /// What the words of histogram rows refer to.
    pub histograms: Vec<Histogram>,
}

impl Extras {
    /// The kind of `row`.
    #[inline]
    pub fn kind(&self, row: usize) -> Kind {
        self.kinds.get(row).copied().unwrap_or_default()
    }

    /// The start timestamp of `row`, or 0.
    #[inline]
    pub fn start(&self, row: usize) -> i64 {
        self.starts.get(row).copied().unwrap_or_default()
    }

    /// Sets the kind of `rows`.
    #[inline]
    pub(crate) fn set_kind(&mut self, rows: Range<usize>, kind: Kind) {
        fill_sparse(&mut self.kinds, rows, kind);
    }

    /// Sets the start timestamp of `row`.
    #[inline]
    pub(crate) fn set_start(&mut self, row: usize, start: i64) {
        fill_sparse(&mut self.starts, row..row + 1, start);
    }

    /// The start timestamps of `rows`, to be filled in.
    pub(crate) fn starts_mut(&mut self, rows: Range<usize>) -> &mut [i64] {
        self.starts.resize(self.starts.len().max(rows.end), 0);
        &mut self.starts[rows]
    }

    /// The value that `word` stands for.
    pub fn value(&self, kind: Kind, word: u64) -> Value<'_> {
        match kind {
            Kind::Float => Value::Float(f64::from_bits(word)),
            Kind::Int => Value::Int(word as i64),
            Kind::Uint => Value::Uint(word),
            Kind::Bool => Value::Bool(word != 0),
            Kind::Text => Value::Text(&self.texts[word as usize]),
            Kind::Histogram => Value::Histogram(&self.histograms[word as usize]),
        }
    }

    /// Whether `word` stands for a stale marker.
    #[inline]
    pub fn is_stale(&self, kind: Kind, word: u64) -> bool {
        match kind {
            Kind::Float => word == STALE_BITS,
            Kind::Histogram => self.histograms[word as usize].is_stale(),
            _ => false,
        }
    }

    /// Orders two values by kind, then by bits.
    pub(crate) fn cmp_values(&self, (kind, word): (Kind, u64), (other_kind, other): (Kind, u64)) -> Ordering {
        kind.cmp(&other_kind).then_with(|| match kind {
            Kind::Text => self.texts[word as usize].cmp(&self.texts[other as usize]),
            Kind::Histogram => self.histograms[word as usize].cmp_bits(&self.histograms[other as usize]),
            _ => word.cmp(&other),
        })
    }

    /// Forgets the kinds and start timestamps from row `len` on.
    pub fn truncate(&mut self, len: usize) {
        self.kinds.truncate(len);
        self.starts.truncate(len);
    }

    /// Splits `rows` into stretches of one kind each.
    pub(crate) fn stretches(&self, mut rows: Range<usize>) -> impl Iterator<Item = (Kind, Range<usize>)> {
        std::iter::from_fn(move || {
            let kind = self.kind(rows.clone().next()?);
            let listed = self.kinds.get(rows.start..rows.end.min(self.kinds.len())).unwrap_or_default();
            let blocks = listed.as_chunks::<32>().0.iter();
            let skipped =
                32 * blocks.take_while(|block| block.iter().fold(true, |all, &it| all & (it == kind))).count();
            let same = listed[skipped..].iter().position(|&other| other != kind).map(|more| skipped + more);
            let len = same.unwrap_or(if kind == Kind::Float { rows.len() } else { listed.len() });
            rows.start += len;
            Some((kind, rows.start - len..rows.start))
        })
    }

    /// Splits `rows` of the columns into runs of one kind each.
    pub fn runs<'a>(&'a self, times: &'a [i64], words: &'a [u64], rows: Range<usize>) -> impl Iterator<Item = Run<'a>> {
        self.stretches(rows).map(move |(kind, run)| {
            let starts = self.starts.get(run.start..run.end.min(self.starts.len())).unwrap_or_default();
            Run { kind, times: &times[run.clone()], words: &words[run], starts, tables: self }
        })
    }
    /// As [`runs`](Self::runs), but quicker where there are only plain floats.
    #[inline(always)]
    pub(crate) fn for_each_run(
        &self,
        times: &[i64],
        words: &[u64],
        rows: Range<usize>,
        mut visit: impl FnMut(Run<'_>),
    ) {
        if self.kinds.len().max(self.starts.len()) <= rows.start {
            visit(Run {
                kind: Kind::Float,
                times: &times[rows.clone()],
                words: &words[rows],
                starts: &[],
                tables: self,
            });
        } else {
            self.runs(times, words, rows).for_each(visit);
        }
    }
}

/// Fills `rows` of a column that ends where only defaults would follow.
#[inline]
fn fill_sparse<T: Copy + Default + PartialEq>(column: &mut Vec<T>, rows: Range<usize>, value: T) {
    if value != T::default() || rows.start < column.len() {
        column.resize(column.len().max(rows.end), T::default());
        column[rows].fill(value);
    }
}

/// Columns being decoded into.
#[derive(Debug)]
#[allow(missing_docs)]
pub struct RowsMut<'a> {
    pub times: &'a mut [i64],
    pub words: &'a mut [u64],
    pub extras: &'a mut Extras,
}

impl RowsMut<'_> {
    /// Moves `rows` down so that they start at `to`.
    #[inline]
    pub(crate) fn move_down(&mut self, rows: Range<usize>, to: usize) {
        fn move_sparse<T: Copy + Default>(column: &mut Vec<T>, rows: Range<usize>, to: usize) {
            if to < column.len() {
                column.resize(column.len().max(rows.end), T::default());
                column.copy_within(rows, to);
            }
        }
        if rows.start != to {
            bulk::move_down(bytemuck::cast_slice_mut(self.times), rows.clone(), to);
            bulk::move_down(self.words, rows.clone(), to);
            move_sparse(&mut self.extras.kinds, rows.clone(), to);
            move_sparse(&mut self.extras.starts, rows, to);
        }
    }
}

static NO_TABLES: Extras = Extras { kinds: Vec::new(), starts: Vec::new(), texts: Vec::new(), histograms: Vec::new() };

/// Consecutive samples of one series, all of one kind.
#[derive(Debug, Clone, Copy)]
pub struct Run<'a> {
    /// The kind of every value.
    pub kind: Kind,
    /// Timestamps, in order.
    pub times: &'a [i64],
    /// One word for each timestamp.
    pub words: &'a [u64],
    /// Start timestamps, 0 for none. Samples past the end of this slice have none.
    pub starts: &'a [i64],
    /// The texts and histograms that words refer to.
    pub tables: &'a Extras,
}

impl<'a> Run<'a> {
    /// Numbers or booleans, given as words. Panics if the slices differ in length.
    pub fn of_words(kind: Kind, times: &'a [i64], words: &'a [u64]) -> Self {
        assert_eq!(times.len(), words.len(), "one value for each timestamp");
        Self { kind, times, words, starts: &[], tables: &NO_TABLES }
    }

    /// Floats. Panics if the slices differ in length.
    pub fn of_floats(times: &'a [i64], values: &'a [f64]) -> Self {
        Self::of_words(Kind::Float, times, bytemuck::cast_slice(values))
    }

    /// How many samples it holds.
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// The values, if they are floats.
    pub fn floats(&self) -> Option<&'a [f64]> {
        (self.kind == Kind::Float).then(|| bytemuck::cast_slice(self.words))
    }

    /// The value at `index`.
    pub fn value(&self, index: usize) -> Value<'a> {
        self.tables.value(self.kind, self.words[index])
    }

    /// The start timestamp at `index`, or 0.
    pub fn start(&self, index: usize) -> i64 {
        self.starts.get(index).copied().unwrap_or_default()
    }

    /// A part of the run.
    #[must_use]
    pub fn slice(&self, rows: Range<usize>) -> Self {
        let starts = self.starts.get(rows.start..rows.end.min(self.starts.len())).unwrap_or_default();
        Self { times: &self.times[rows.clone()], words: &self.words[rows], starts, ..*self }
    }
}

/// Owned samples of any kinds.
#[derive(Debug, Clone, Default)]
#[allow(missing_docs)]
pub struct Samples {
    pub times: Vec<i64>,
    pub words: Vec<u64>,
    pub extras: Extras,
}

impl Samples {
    /// How many samples it holds.
    pub fn len(&self) -> usize {
        self.times.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.times.is_empty()
    }

    /// Empties it, keeping the memory.
    pub fn clear(&mut self) {
        self.times.clear();
        self.words.clear();
        self.extras.truncate(0);
        self.extras.texts.clear();
        self.extras.histograms.clear();
    }

    /// Adds one sample. A `start` of 0 means that it has no start timestamp.
    #[inline]
    pub fn push(&mut self, time: i64, value: Value<'_>, start: i64) {
        let Extras { texts, histograms, .. } = &mut self.extras;
        let (kind, word) = match value {
            Value::Float(value) => (Kind::Float, value.to_bits()),
            Value::Int(value) => (Kind::Int, value as u64),
            Value::Uint(value) => (Kind::Uint, value),
            Value::Bool(value) => (Kind::Bool, value.into()),
            Value::Text(text) => {
                if texts.last().is_none_or(|last| **last != *text) {
                    texts.push(text.into());
                }
                (Kind::Text, texts.len() as u64 - 1)
            }
            Value::Histogram(histogram) => {
                histograms.push(histogram.clone());
                (Kind::Histogram, histograms.len() as u64 - 1)
            }
        };
        let row = self.len();
        self.extras.set_kind(row..row + 1, kind);
        self.extras.set_start(row, start);
        self.times.push(time);
        self.words.push(word);
    }

    /// Adds a run.
    pub fn extend(&mut self, run: Run<'_>) {
        let first = self.len();
        bulk::extend(&mut self.times, run.times);
        match run.kind {
            Kind::Text => copy_entries(run.words, &run.tables.texts, &mut self.words, &mut self.extras.texts),
            Kind::Histogram => {
                copy_entries(run.words, &run.tables.histograms, &mut self.words, &mut self.extras.histograms);
            }
            _ => bulk::extend(&mut self.words, run.words),
        }
        self.extras.set_kind(first..first + run.len(), run.kind);
        if run.starts.iter().any(|&start| start != 0) {
            self.extras.starts_mut(first..first + run.starts.len()).copy_from_slice(run.starts);
        }
    }

    /// Splits `rows` into runs of one kind each.
    pub fn runs(&self, rows: Range<usize>) -> impl Iterator<Item = Run<'_>> {
        self.extras.runs(&self.times, &self.words, rows)
    }
}

/// Adds the entries of `from` that `indexes` name to `to`, and their new indexes to `words`. Most repeats stay shared.
fn copy_entries<T: Clone>(indexes: &[u64], from: &[T], words: &mut Vec<u64>, to: &mut Vec<T>) {
    let mut copied = vec![(u64::MAX, 0); indexes.len().next_power_of_two().min(1024)];
    let mask = copied.len() - 1;
    words.extend(indexes.iter().map(|&index| {
        let slot = &mut copied[index as usize & mask];
        if slot.0 != index {
            *slot = (index, to.len() as u64);
            to.push(from[index as usize].clone());
        }
        slot.1
    }));
}

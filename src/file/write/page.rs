//! Encodes one page, choosing each chunk's coding.

use foldhash::HashMap;
use twox_hash::XxHash3_64;

use super::Codec;
use super::directory::{self, Row};
use crate::codec::words::{self, Meaning};
use crate::codec::{Scratch, histogram, text};
use crate::file::directory::{Coding, Slice, Tag};
use crate::file::limits::expansion;
use crate::file::packed::{Effort, pack};
use crate::file::statistics::Statistics;
use crate::gorilla::{Appender, Dialect};
use crate::series::{Kind, Run, STALE_BITS, Span};
use crate::{Result, SimdLevel};

/// Long enough to hide a chunk's header, short enough that a batch fills the decoder's lanes.
const GORILLA_SAMPLES: usize = 362;

/// Whether `codec` stores this run as Gorilla chunks, which hold only plain floats.
pub(super) fn is_gorilla(codec: Codec, run: &Run<'_>) -> bool {
    codec == Codec::Gorilla && run.kind == Kind::Float && !has_starts(run)
}

pub(super) fn has_starts(run: &Run<'_>) -> bool {
    run.starts.iter().any(|&start| start != 0)
}

/// A finished page.
pub(super) struct EncodedPage {
    pub(super) directory: Vec<u8>,
    pub(super) payload: Vec<u8>,
    pub(super) span: Span,
    pub(super) series: (u16, u16),
    pub(super) statistics: Statistics,
    /// Its chunks and their slices.
    pub(super) size: usize,
}

pub(super) struct PageBuilder<'a> {
    level: SimdLevel,
    rows: Vec<Row>,
    slices: Vec<Slice>,
    payload: Vec<u8>,
    span: Span,
    /// Those of each chunk so far.
    statistics: Vec<Statistics>,
    /// The words of each chunk so far.
    words: Vec<&'a [u64]>,
    /// A chunk for each hash of words.
    originals: HashMap<u64, usize>,
}

impl<'a> PageBuilder<'a> {
    pub(super) fn new(level: SimdLevel) -> Self {
        let (rows, slices, originals) = Default::default();
        Self {
            level,
            rows,
            slices,
            payload: Vec::new(),
            span: Span::EMPTY,
            statistics: Vec::new(),
            words: Vec::new(),
            originals,
        }
    }

    pub(super) fn push_gorilla(&mut self, series: u32, run: Run<'a>) {
        let len = run.len().div_ceil(run.len().div_ceil(GORILLA_SAMPLES));
        for start in (0..run.len()).step_by(len) {
            let part = run.slice(start..run.len().min(start + len));
            let mut appender = Appender::new(Dialect::Prometheus);
            appender
                .extend(part.times, bytemuck::cast_slice(part.words))
                .expect("a short Prometheus chunk takes any sample");
            self.payload.extend(appender.finish());
            self.push_row(series, part, (Coding::Gorilla, 0), []);
        }
    }

    /// Adds a chunk whose timestamps are `slices`, and in which `changes` words differ from the one before.
    pub(super) fn push(&mut self, series: u32, run: Run<'a>, changes: usize, slices: impl IntoIterator<Item = Slice>) {
        let expanded = || (0..run.len()).map(|index| expansion(run.value(index))).sum::<usize>() as u64;
        let coding = match run.kind {
            Kind::Text => {
                text::encode(self.level, &run.tables.texts, run.words, &mut self.payload);
                (Coding::Values, expanded())
            }
            Kind::Histogram => {
                histogram::encode(self.level, &run.tables.histograms, run.words, &mut self.payload);
                (Coding::Values, expanded())
            }
            _ => self.encode_numbers(run, changes),
        };
        if has_starts(&run) {
            let starts = Scratch::collect(run.len(), (0..run.len()).map(|index| run.start(index) as u64));
            words::encode(self.level, Meaning::Integers, &starts, &mut self.payload);
        }
        self.push_row(series, run, coding, slices);
    }

    fn push_row(
        &mut self,
        series: u32,
        run: Run<'a>,
        (coding, word): (Coding, u64),
        slices: impl IntoIterator<Item = Slice>,
    ) {
        let first_slice = self.slices.len();
        self.slices.extend(slices);
        let statistics = match coding {
            Coding::Copy if self.rows[word as usize].tag.kind() == run.kind => self.statistics[word as usize],
            Coding::Constant if word != STALE_BITS => Statistics::of(self.level, run.slice(0..1)),
            _ => Statistics::of(self.level, run),
        };
        self.statistics.push(statistics);
        let tag = Tag::new(coding, run.kind, has_starts(&run), statistics.stale_markers > 0);
        self.rows.push(Row {
            series,
            tag,
            word,
            samples: run.len() as u32,
            slices: first_slice..self.slices.len(),
            payload: self.rows.last().map_or(0, |last| last.payload.end)..self.payload.len(),
            depth: if tag.has_base() { self.rows[word as usize].depth + 1 } else { 0 },
        });
        self.words.push(run.words);
        self.span = self.span.union(Span::of_sorted(run.times));
    }

    /// Returns the coding, with its constant or base.
    fn encode_numbers(&mut self, run: Run<'a>, changes: usize) -> (Coding, u64) {
        let level = self.level;
        if changes == 0 {
            return (Coding::Constant, run.words[0]);
        }
        let position = self.words.len();
        let original = *self.originals.entry(XxHash3_64::oneshot(bytemuck::cast_slice(run.words))).or_insert(position);
        if self.words.get(original) == Some(&run.words) && self.can_be_base(original) {
            return (Coding::Copy, original as u64);
        }
        let start = self.payload.len();
        let meaning = if run.kind == Kind::Float { Meaning::Floats } else { Meaning::Integers };
        words::encode_counted(level, meaning, run.words, changes, &mut self.payload);
        let middle = self.payload.len();

        let mut differences = Scratch::new(run.len());
        if meaning == Meaning::Floats
            && let Some(base) = self.neighbour(run)
            && words::difference::subtract(level, run.words, self.words[base], &mut differences)
            && words::difference::look_smaller(level, &differences, run.words)
        {
            words::encode(level, meaning, &differences, &mut self.payload);
            if self.payload.len() - middle + 1 < middle - start {
                self.payload.drain(start..middle);
                return (Coding::Difference, base as u64);
            }
            self.payload.truncate(middle);
        }
        (Coding::Values, 0)
    }

    fn can_be_base(&self, position: usize) -> bool {
        self.rows[position].tag.can_be_base(self.rows[position].depth)
    }

    /// The chunk to try subtracting from `run`.
    fn neighbour(&self, run: Run<'a>) -> Option<usize> {
        let previous = self.rows.last().filter(|row| !row.tag.is(Coding::Constant))?;
        let base = if previous.tag.is(Coding::Copy) { previous.word as usize } else { self.rows.len() - 1 };
        (self.can_be_base(base) && self.rows[base].samples as usize == run.len()).then_some(base)
    }

    pub(super) fn finish(self) -> Result<EncodedPage> {
        let (rows, series) = (&self.rows, |row: Option<&Row>| row.map_or(0, |row| row.series as u16));
        // Numbers are left to be decoded in place: zstd would save a few percent, and cost a tenth of each scan.
        let effort = if rows.iter().all(|row| row.tag.holds_numbers()) { Effort::None } else { Effort::Quick };
        Ok(EncodedPage {
            directory: pack(&directory::encode(rows, &self.slices), Effort::Thorough)?,
            payload: pack(&self.payload, effort)?,
            span: self.span,
            series: (series(rows.first()), series(rows.last())),
            statistics: self.statistics.into_iter().sum(),
            size: rows.len() + self.slices.len(),
        })
    }
}

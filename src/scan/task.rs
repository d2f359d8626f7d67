//! A unit of work: the chunks of some consecutive series, about a batch's worth.

use std::ops::Range;
use std::sync::Arc;

use super::Plan;
use super::buffers::RowBuffer;
use super::counted::Counted;
use super::decode::{Segment, decode_step};
use super::vigil::Vigil;
use crate::Result;
use crate::series::{Chunk, Extras, LabelsRef, RowsMut, Run, SeriesList, Span};

/// The rows of a batch: at 20 bytes each, they fill one huge page.
pub(super) const TASK_ROWS: usize = (2 << 20) / 20 - 64;
/// Rows decoded at a time, so that trimming and merging find them still in the CPU's cache.
pub(super) const STEP_ROWS: usize = 48 << 10;

/// Where a chunk came from.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    /// The source's position in the dataset.
    pub(super) member: u32,
    /// Tells apart the listings that were joined into one series.
    pub(super) holder: u32,
    /// Its replica's place in the order of preference. 0 is for a series without a replica label.
    pub(super) replica: u32,
    pub(super) from_prometheus: bool,
}

/// Consecutive chunks of one series.
#[derive(Debug, Clone, Copy)]
pub(super) struct Part {
    pub(super) series: usize,
    /// Where its chunks end among the task's.
    pub(super) end: usize,
    /// Whether the chunks overlap in time.
    pub(super) merges: bool,
    /// The samples in its chunks.
    pub(super) rows: usize,
    /// If the chunks are of several replicas: the times to give. They also hold the samples around those.
    pub(super) chosen_span: Option<Span>,
}

/// Which columns a caller will look at. The others may hold anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Needs {
    pub times: bool,
    pub values: bool,
    /// Whether `values` takes in texts and histograms, or only that a row is one.
    pub tables: bool,
}

impl Needs {
    /// Everything.
    pub const ALL: Self = Self { times: true, values: true, tables: true };
    /// Only how many rows each series has.
    pub const NONE: Self = Self { times: false, values: false, tables: false };
}

/// Consecutive samples of one series, as an aggregate wants them.
#[derive(Debug, Clone, Copy)]
pub enum Stretch<'a> {
    /// Decoded samples.
    Run(Run<'a>),
    /// Samples that all have one `value`, which was never written out.
    #[allow(missing_docs)]
    Constant { value: f64, times: &'a [i64] },
}

/// Some consecutive series, or a stretch of a long one, ready to decode on any thread.
pub struct Task {
    pub(super) plan: Arc<Plan>,
    vigil: Arc<Vigil>,
    pub(super) counted: Counted,
    pub(super) series: SeriesList,
    pub(super) from_prometheus: Vec<bool>,
    pub(super) continues: bool,
    pub(super) parts: Vec<Part>,
    pub(super) chunks: Vec<Chunk>,
    /// One for each chunk.
    pub(super) places: Vec<Placed>,
    /// The sum of its chunks' loads.
    load: usize,
    pub(super) rows: usize,
}

impl Task {
    pub(super) fn new(plan: Arc<Plan>, vigil: Arc<Vigil>) -> Self {
        let (counted, series, chunks, places) = Default::default();
        let (from_prometheus, parts) = (Vec::with_capacity(128), Vec::with_capacity(128));
        Self {
            plan,
            vigil,
            counted,
            series,
            from_prometheus,
            continues: false,
            parts,
            chunks,
            places,
            rows: 0,
            load: 0,
        }
    }

    pub(super) fn has_room(&self, load: usize) -> bool {
        self.parts.is_empty() || self.load + load <= TASK_ROWS
    }

    /// Makes the chunks from `first` on, which are the last series', a part.
    pub(super) fn push_part(&mut self, first: usize, merges: bool, chosen_span: Option<Span>) {
        let mut rows = 0;
        for chunk in &self.chunks[first..] {
            rows += chunk.samples as usize;
            self.load += chunk.load as usize;
        }
        self.parts.push(Part { series: self.series.len() - 1, end: self.chunks.len(), merges, rows, chosen_span });
        self.rows += rows;
    }

    /// The series, in order. Some may turn out to have no samples in the time range.
    pub fn series(&self) -> &SeriesList {
        &self.series
    }

    /// Whether the series at this position came from Prometheus.
    pub fn is_from_prometheus(&self, series: usize) -> bool {
        self.from_prometheus[series]
    }

    /// Whether its first series began in the task before.
    pub fn continues_previous(&self) -> bool {
        self.continues
    }

    /// The samples in its chunks, before any are merged or left out.
    pub fn stored_samples(&self) -> usize {
        self.rows
    }

    /// Each chunk, with the position of its series.
    pub fn chunks(&self) -> impl Iterator<Item = (usize, &Chunk)> {
        (0..self.parts.len()).flat_map(move |part| {
            self.chunks[self.chunk_range(part..part + 1)].iter().map(move |chunk| (self.parts[part].series, chunk))
        })
    }

    pub(super) fn chunk_range(&self, parts: Range<usize>) -> Range<usize> {
        let end_of = |parts: usize| parts.checked_sub(1).map_or(0, |last| self.parts[last].end);
        end_of(parts.start)..end_of(parts.end)
    }

    /// Ranges of parts to decode together.
    fn steps(&self) -> impl Iterator<Item = Range<usize>> {
        let (mut next, mut left) = (0, self.rows);
        std::iter::from_fn(move || {
            let (first, mut rows) = (next, 0);
            // A small remainder would leave the decoder's lanes idle, so it joins the last step.
            while next < self.parts.len() && (rows < STEP_ROWS || left - rows < STEP_ROWS / 2) {
                rows += self.parts[next].rows;
                next += 1;
            }
            left -= rows;
            (next > first).then_some(first..next)
        })
    }

    /// Decodes the samples, calling `visit` with the position of a series and each run of it, in order.
    ///
    /// The runs are still in the CPU's cache, so this is the fastest way to aggregate. After an error, discard them all.
    pub fn for_each_run(&self, needs: Needs, mut visit: impl FnMut(usize, Run<'_>)) -> Result<()> {
        self.decode_groups(self.steps().map(|parts| (parts, None)), needs, |series, _, run| visit(series, run))
    }

    /// As [`for_each_run`](Self::for_each_run), but chunks known to be constant are not expanded.
    pub fn for_each_stretch(&self, needs: Needs, mut visit: impl FnMut(usize, Stretch<'_>)) -> Result<()> {
        let groups = self.steps().flat_map(|mut step| {
            std::iter::from_fn(move || {
                let first = step.next()?;
                let value = self.constant(first);
                while value.is_none() && !step.is_empty() && self.constant(step.start).is_none() {
                    step.start += 1;
                }
                Some((first..step.start, value))
            })
        });
        self.decode_groups(groups, needs, |series, value, run| {
            visit(series, value.map_or(Stretch::Run(run), |value| Stretch::Constant { value, times: run.times }));
        })
    }

    /// The value of all samples in a part, if its chunks say that there is only one.
    fn constant(&self, part: usize) -> Option<f64> {
        let chunks = &self.chunks[self.chunk_range(part..part + 1)];
        let value = chunks.first()?.constant.filter(|_| !self.parts[part].merges)?;
        chunks.iter().all(|chunk| chunk.constant.map(f64::to_bits) == Some(value.to_bits())).then_some(value)
    }

    /// Decodes each range of parts over the one before. Where it comes with a constant, its words are left undecoded.
    fn decode_groups(
        &self,
        groups: impl Iterator<Item = (Range<usize>, Option<f64>)>,
        needs: Needs,
        mut visit: impl FnMut(usize, Option<f64>, Run<'_>),
    ) -> Result<()> {
        let mut buffer = RowBuffer::for_steps(self.rows)?;
        let (times, words, _) = buffer.columns_mut();
        let mut segments = Vec::new();
        self.vigil.over(|| {
            for (parts, constant) in groups {
                let (mut extras, needs) =
                    (Extras::default(), Needs { values: needs.values && constant.is_none(), ..needs });
                decode_step(self, parts, needs, &mut RowsMut { times, words, extras: &mut extras }, &mut segments)?;
                for Segment { series, rows } in segments.drain(..) {
                    extras.runs(times, words, rows).for_each(|run| visit(series, constant, run));
                }
            }
            Ok(())
        })
    }

    /// Decodes the samples into columns.
    pub fn decode(self, needs: Needs) -> Result<Decoded> {
        let (mut buffer, mut extras, mut segments) = (RowBuffer::new(self.rows)?, Extras::default(), Vec::new());
        let (times, words, _) = buffer.columns_mut();
        let rows = &mut RowsMut { times, words, extras: &mut extras };
        self.vigil.over(|| self.steps().try_for_each(|parts| decode_step(&self, parts, needs, rows, &mut segments)))?;
        Ok(Decoded { series: self.series, from_prometheus: self.from_prometheus, segments, buffer, extras })
    }
}

/// A task's samples.
pub struct Decoded {
    pub(super) series: SeriesList,
    from_prometheus: Vec<bool>,
    /// One for each series that has rows.
    pub(super) segments: Vec<Segment>,
    pub(super) buffer: RowBuffer,
    pub(super) extras: Extras,
}

impl Decoded {
    /// How many samples there are.
    pub fn len(&self) -> usize {
        self.segments.last().map_or(0, |last| last.rows.end)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.segments.is_empty()
    }

    /// Each run in order, with its series and whether that came from Prometheus.
    pub fn runs(&self) -> impl Iterator<Item = (LabelsRef<'_>, bool, Run<'_>)> {
        let (times, words) = self.buffer.columns();
        self.segments.iter().flat_map(move |Segment { series, rows }| {
            self.extras
                .runs(times, words, rows.clone())
                .map(|run| (self.series.get(*series), self.from_prometheus[*series], run))
        })
    }
}

//! A unit of work: the chunks of some consecutive series, about a batch's worth.

use std::ops::Range;
use std::sync::Arc;

use super::SeriesBatch;
use super::buffers::RowBuffer;
use super::counted::Counted;
use super::decode::{Segment, decode_step};
use super::pass::Pass;
use crate::Result;
use crate::series::{Extras, LabelsRef, RowsMut, Run, Span};
use crate::source::{Chunk, ChunkList, Decoding, Needs, SeriesKeys, Store};

/// The rows of a batch: at 20 bytes each, they fill one huge page.
pub(super) const TASK_ROWS: usize = (2 << 20) / 20 - 64;
/// Rows decoded at a time, so that trimming and merging find them still in the CPU's cache.
pub(super) const STEP_ROWS: usize = 48 << 10;

/// Where a chunk came from.
#[derive(Clone, Copy)]
pub(super) struct Placed {
    /// The source's position in the dataset.
    pub(super) member: u32,
    /// Tells apart the stored series that were joined into one.
    pub(super) holder: u32,
    /// Its replica's place in the order of preference. 0 is for a series without a replica label.
    pub(super) replica: u32,
    pub(super) from_prometheus: bool,
}

/// Consecutive chunks of one series. A part without any stands for a series that an index has vouched for.
pub(super) struct Part {
    pub(super) series: u32,
    /// Where its chunks end among the task's.
    pub(super) end: u32,
    /// The samples in its chunks.
    pub(super) rows: usize,
    /// If they overlap in time: where theirs start among the task's places.
    pub(super) first_place: Option<u32>,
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
    pub(super) pass: Arc<Pass>,
    pub(super) counted: Counted,
    pub(super) series: SeriesBatch,
    pub(super) continues: bool,
    pub(super) parts: Vec<Part>,
    pub(super) list: ChunkList,
    /// For each store, its source's position in the dataset.
    pub(super) members: Vec<u32>,
    /// One for each chunk that is merged.
    pub(super) places: Vec<Placed>,
    /// The parts that are of several replicas, each with the times to give. It also holds the samples around those.
    pub(super) chosen: Vec<(usize, Span)>,
    /// Whether some chunk is clipped or merged.
    pub(super) is_trimmed_or_merged: bool,
    pub(super) rows: usize,
}

impl Task {
    /// The series, in order. Some may turn out to have no samples in the time range.
    pub fn series(&self) -> &SeriesBatch {
        &self.series
    }

    /// Whether its first series began in the task before.
    pub fn continues_previous(&self) -> bool {
        self.continues
    }

    /// The samples in its chunks, before any are merged or left out.
    pub fn stored_samples(&self) -> usize {
        self.rows
    }

    /// Each chunk that no earlier task reads too, with the position of its series and its store.
    pub(super) fn chunks(&self) -> impl Iterator<Item = (usize, &Chunk, &dyn Store)> {
        (0..self.parts.len()).flat_map(move |part| {
            let chunks = self.list.chunks[self.chunk_range(part..part + 1)].iter().filter(|chunk| !chunk.is_read_again);
            chunks.map(move |chunk| (self.parts[part].series as usize, chunk, self.list.store_of(chunk)))
        })
    }

    #[inline]
    pub(super) fn chunk_range(&self, parts: Range<usize>) -> Range<usize> {
        let end_of = |parts: usize| parts.checked_sub(1).map_or(0, |last| self.parts[last].end as usize);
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
        self.visit(needs, false, |segment, run| visit(segment.series, run))
    }

    /// As [`for_each_run`](Self::for_each_run), but chunks known to be constant are not expanded.
    pub fn for_each_stretch(&self, needs: Needs, mut visit: impl FnMut(usize, Stretch<'_>)) -> Result<()> {
        self.visit(needs, true, |segment, run| {
            let constant = segment.constant.map(|value| Stretch::Constant { value, times: run.times });
            visit(segment.series, constant.unwrap_or(Stretch::Run(run)));
        })
    }

    /// Decodes each step over the one before.
    fn visit(&self, needs: Needs, skips_constants: bool, mut visit: impl FnMut(&Segment, Run<'_>)) -> Result<()> {
        let mut buffer = RowBuffer::for_steps(self.rows)?;
        let (times, words, _) = buffer.columns_mut();
        let mut segments = Vec::with_capacity(self.parts.len());
        self.pass.vigil.over(|| {
            for parts in self.steps() {
                let mut extras = Extras::default();
                let rows = &mut RowsMut { times, words, extras: &mut extras };
                decode_step(self, parts, (needs, skips_constants), rows, &mut segments)?;
                for segment in &segments {
                    extras.for_each_run(times, words, segment.rows.clone(), |run| visit(segment, run));
                }
                segments.clear();
            }
            Ok(())
        })
    }

    /// Decodes the samples into columns, without their labels.
    pub(super) fn decode_rows(&self, needs: Needs) -> Result<DecodedRows> {
        let (mut buffer, mut extras) = (RowBuffer::new(self.rows)?, Extras::default());
        let ((times, words, _), mut segments) = (buffer.columns_mut(), Vec::with_capacity(self.series.len()));
        let rows = &mut RowsMut { times, words, extras: &mut extras };
        let step = |parts| decode_step(self, parts, (needs, false), rows, &mut segments);
        self.pass.vigil.over(|| self.steps().try_for_each(step))?;
        Ok(DecodedRows { segments, buffer, extras })
    }

    /// Those of its chunks that are stored as Prometheus XOR chunks, as they are, for comparing decoders.
    pub fn xor_chunks(&self) -> Result<Vec<Vec<u8>>> {
        let (mut buffer, extras) = (RowBuffer::new(self.rows)?, &mut Extras::default());
        let (times, words, _) = buffer.columns_mut();
        let decoding = Decoding::new(RowsMut { times, words, extras }, 0, Needs::NONE, self.pass.plan.level);
        let read = || decoding.xor_chunks(&self.list.chunks, |chunk| self.list.store_of(chunk));
        self.pass.vigil.over(|| Ok(read()?.into_iter().map(Vec::from).collect()))
    }

    /// Decodes the samples into columns, and spells out their labels.
    pub fn decode(self, needs: Needs) -> Result<Decoded> {
        Ok(Decoded { rows: self.decode_rows(needs)?, series: self.series.into_keys()? })
    }
}

pub(super) struct DecodedRows {
    /// One for each series that has rows.
    pub(super) segments: Vec<Segment>,
    pub(super) buffer: RowBuffer,
    pub(super) extras: Extras,
}

/// A task's samples.
pub struct Decoded {
    series: SeriesKeys,
    rows: DecodedRows,
}

impl Decoded {
    /// How many samples there are.
    pub fn len(&self) -> usize {
        self.rows.segments.last().map_or(0, |last| last.rows.end)
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.rows.segments.is_empty()
    }

    /// Each run in order, with its series and whether that came from Prometheus.
    pub fn runs(&self) -> impl Iterator<Item = (LabelsRef<'_>, bool, Run<'_>)> {
        let (DecodedRows { segments, buffer, extras }, keys) = (&self.rows, &self.series);
        let (times, words) = buffer.columns();
        segments.iter().flat_map(move |Segment { series, rows, .. }| {
            let runs = extras.runs(times, words, rows.clone());
            runs.map(|run| (keys.labels.get(*series), keys.from_prometheus[*series], run))
        })
    }
}

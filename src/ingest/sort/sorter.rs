//! Decides when to spill and how to merge.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::buffer::Buffer;
use super::merge::{Stream, merge};
use super::spool::{Region, Spool};
use super::{Batch, SeriesId, Sorted};
use crate::file::{Archive, Caches};
use crate::series::{MetricMetadata, Run, Samples, Value};
use crate::source::Source;
use crate::{Codec, Labels, LabelsRef, Result, Time, TimeUnit, WriteOptions, Writer, bulk};

/// Input in order is encoded in steps of this size, while it is still in the CPU's cache.
const ORDERED_STEP_BYTES: usize = 4 << 20;
/// Input in time order is encoded a stretch of time at once, of this many samples a series and in all.
const SLAB_SERIES_SAMPLES: usize = 8192;
const SLAB_SAMPLES: usize = 1 << 20;
/// With fewer samples a series in each stretch, merging gives a smaller archive.
const LEAST_SERIES_SAMPLES: usize = 1024;
/// A run that will be merged is worth encoding only quickly.
const SPILL_CODEC: Codec = Codec::Gorilla;
const PENDING_SAMPLES: usize = 1 << 14;
/// What reading one run takes during a merge, generously.
const STREAM_BYTES: usize = 16 << 20;

/// Settings for a [`Sorter`].
#[derive(Debug, Clone)]
pub struct Options {
    /// The codec and the memory to work in. The unit is the coarsest to use; the input may need a finer one.
    pub write: WriteOptions,
    /// Where to spill. The system's folder for temporary files by default.
    pub temp_dir: PathBuf,
}

impl Default for Options {
    fn default() -> Self {
        Self { write: WriteOptions::default(), temp_dir: std::env::temp_dir() }
    }
}

/// Writes an archive from samples in any order. After an error it is of no further use.
///
/// ```
/// use silverpack::ingest::sort::{Options, Sorter};
/// use silverpack::series::Value;
/// use silverpack::{Labels, ReaderBuilder, Time};
///
/// let mut sorter = Sorter::new(Options::default());
/// let labels: Labels = r#"temperature{room="lab"}"#.parse()?;
/// sorter.push(labels.as_ref(), Time::millis(60_000), Value::Float(21.6))?;
/// sorter.push(labels.as_ref(), Time::millis(0), Value::Float(21.5))?;
/// for batch in ReaderBuilder::open("examples/blocks")?.build() {
///     sorter.write_arrow(&batch?)?;
/// }
/// assert!(sorter.finish(Vec::new())?.ends_with(b"SVPK"));
/// # Ok::<(), silverpack::Error>(())
/// ```
pub struct Sorter {
    options: WriteOptions,
    spool: Spool,
    caches: Arc<Caches>,
    /// What was given directly and is not yet in the buffer.
    pending: Batch,
    buffer: Buffer,
    /// The latest run, while later samples may still continue it.
    open: Option<OpenRun>,
    runs: Vec<Source>,
    order: Order,
    metadata: BTreeMap<String, MetricMetadata>,
}

struct OpenRun {
    writer: Writer<Region>,
    unit: TimeUnit,
}

/// The order that the input has had so far. While it has one, the open run may become the archive.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Order {
    BySeries,
    /// The same series come again and again, each time with later samples.
    ByTime,
    None,
}

impl Sorter {
    /// Starts with no samples.
    pub fn new(options: Options) -> Self {
        Self {
            options: options.write,
            spool: Spool::new(options.write.memory / 32, &options.temp_dir),
            caches: Arc::default(),
            pending: Batch::default(),
            buffer: Buffer::new(options.write.unit),
            open: None,
            runs: Vec::new(),
            order: Order::BySeries,
            metadata: BTreeMap::new(),
        }
    }

    /// Adds a sample.
    pub fn push(&mut self, labels: LabelsRef<'_>, time: Time, value: Value<'_>) -> Result<()> {
        let series = self.series(labels)?;
        self.pending.push(series, time, value)?;
        self.drain_pending(if matches!(value, Value::Text(_) | Value::Histogram(_)) { 64 } else { PENDING_SAMPLES })
    }

    /// Adds samples whose times, in any order, count in `unit`.
    pub fn write(&mut self, labels: LabelsRef<'_>, unit: TimeUnit, run: Run<'_>) -> Result<()> {
        (0..run.len()).step_by(PENDING_SAMPLES).try_for_each(|start| {
            let series = self.series(labels)?;
            self.pending.extend(series, unit, run.slice(start..run.len().min(start + PENDING_SAMPLES)))?;
            self.drain_pending(PENDING_SAMPLES)
        })
    }

    /// Adds rows in the schema of a scan, as [`Batch::extend_from_arrow`] reads them.
    pub fn write_arrow(&mut self, rows: &RecordBatch) -> Result<()> {
        const STEP: usize = 8 * PENDING_SAMPLES;
        (0..rows.num_rows()).step_by(STEP).try_for_each(|start| {
            self.pending.extend_from_arrow(&rows.slice(start, STEP.min(rows.num_rows() - start)))?;
            self.drain_pending(PENDING_SAMPLES)
        })
    }

    /// Takes the samples of a batch, and clears it for reuse.
    pub fn add(&mut self, batch: &mut Batch) -> Result<()> {
        self.drain_pending(1)?;
        if !self.write_through(batch)? {
            self.buffer.add(batch)?;
        }
        batch.clear(self.options.memory / 6 / (rayon::current_num_threads() + 1));
        let (buffer, memory) = (&self.buffer, self.options.memory);
        if self.order == Order::BySeries && buffer.bytes() >= ORDERED_STEP_BYTES.min(memory / 5) {
            if buffer.is_in_order() {
                return self.spill().map(drop);
            }
            self.order = Order::ByTime;
        }
        // Where these cuts fall must not depend on the threads, for they stay in the archive.
        let is_slab = buffer.has_returned() && buffer.rows() >= SLAB_SAMPLES.max(buffer.series() * SLAB_SERIES_SAMPLES);
        if self.order == Order::ByTime && (is_slab || buffer.bytes() >= memory / 5) {
            if buffer.has_returned() && buffer.rows() >= buffer.series() * LEAST_SERIES_SAMPLES {
                let emptied = self.spill()?;
                self.buffer.reuse(emptied, memory / 6);
                return Ok(());
            }
            self.order = Order::None;
        }
        if buffer.bytes() + buffer.sort_bytes() >= memory / 8 * 5 {
            self.spill()?;
        }
        Ok(())
    }

    /// Gives a batch straight to the writer if it comes next, and returns whether it did.
    fn write_through(&mut self, batch: &Batch) -> Result<bool> {
        let is_idle = self.order == Order::BySeries && self.buffer.rows() == 0;
        let Some(open) = self.open.as_mut().filter(|open| is_idle && open.unit == batch.unit()) else {
            return Ok(false);
        };
        let mut last = None;
        let is_next = |(labels, run): (_, Run<'_>)| {
            let follows = match last.replace((labels, run.times[run.len() - 1])) {
                Some(before) => before <= (labels, run.times[0]),
                None => open.writer.takes_next(labels, run.times[0]),
            };
            follows && bulk::is_sorted(self.options.level, run.times)
        };
        if !batch.runs().all(is_next) {
            return Ok(false);
        }
        batch.runs().try_for_each(|(labels, run)| open.writer.write(labels, run)).map(|()| true)
    }

    /// Records the type, unit and help of a metric family.
    pub fn describe(&mut self, family: String, metadata: MetricMetadata) {
        self.metadata.insert(family, metadata);
    }

    /// Writes the archive.
    pub fn finish<W: Write>(mut self, out: W) -> Result<W> {
        self.seal("")?.write_to(out)
    }

    /// Ends one input, known as `origin` in errors and to `source_label`. The sorter can then take another.
    pub fn seal(&mut self, origin: impl Into<PathBuf>) -> Result<Sorted> {
        self.drain_pending(1)?;
        let (rest, unit) = (self.buffer.take_sorted(), self.buffer.unit);
        let mut writer =
            if self.runs.is_empty() && (self.order != Order::None || self.open.is_none()) && self.continues(&rest) {
                self.extend_run(&rest, self.options.codec)?.writer
            } else {
                self.close_run()?;
                self.reduce_runs()?;
                let runs = std::mem::take(&mut self.runs).into_iter().map(|run| Stream::spilled(run, unit));
                let mut writer = self.start_run(self.options.codec)?;
                merge(runs.chain([Ok(Stream::in_memory(rest))]).collect::<Result<_>>()?, &mut writer)?;
                writer
            };
        std::mem::take(&mut self.metadata).into_iter().for_each(|(family, about)| writer.describe(family, about));
        let repeats = writer.repeats();
        let mut region = writer.finish()?;
        region.name = origin.into();
        (self.buffer, self.order) = (Buffer::new(self.options.unit), Order::BySeries);
        let bytes = Arc::new(region);
        Ok(Sorted { source: Archive::open(bytes.clone(), self.caches.clone())?, bytes, repeats })
    }

    fn series(&mut self, labels: LabelsRef<'_>) -> Result<SeriesId> {
        // Keys made from Arrow rows start with a byte that no label set does.
        self.pending.series(labels.key(), || Ok(labels.to_owned()))
    }

    fn drain_pending(&mut self, least: usize) -> Result<()> {
        if self.pending.len() >= least {
            let mut pending = std::mem::take(&mut self.pending);
            self.add(&mut pending)?;
            self.pending = pending;
        }
        Ok(())
    }

    fn start_run(&self, codec: Codec) -> Result<Writer<Region>> {
        let options = WriteOptions { codec, unit: self.buffer.unit, memory: self.options.memory / 2, ..self.options };
        Writer::new_in(self.spool.start_region()?, options, &self.spool.folder)
    }

    /// Whether sorted series can be added to the open run.
    fn continues(&self, series: &[(Labels, Samples)]) -> bool {
        let Some(OpenRun { writer, unit }) = &self.open else { return true };
        let mut firsts = series.iter().map(|(labels, samples)| (labels.as_ref(), samples.times[0]));
        let is_next = firsts.clone().next().is_none_or(|(labels, first)| writer.takes_next(labels, first));
        *unit == self.buffer.unit
            && (is_next || writer.allows_another_pass() && firsts.all(|(labels, first)| writer.takes(labels, first)))
    }

    /// Writes the buffer's samples, and returns them for their memory.
    fn spill(&mut self) -> Result<Vec<(Labels, Samples)>> {
        let series = self.buffer.take_sorted();
        if !self.continues(&series) {
            self.close_run()?;
            self.order = Order::None;
        }
        let codec = if self.order == Order::None { SPILL_CODEC } else { self.options.codec };
        self.open = Some(self.extend_run(&series, codec)?);
        Ok(series)
    }

    fn extend_run(&mut self, series: &[(Labels, Samples)], codec: Codec) -> Result<OpenRun> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => OpenRun { writer: self.start_run(codec)?, unit: self.buffer.unit },
        };
        for (labels, samples) in series {
            samples
                .runs(0..samples.len())
                .try_for_each(|run| open.writer.write_anywhere(labels.as_ref(), false, run))?;
        }
        Ok(open)
    }

    fn close_run(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |open| self.push_run(open.writer))
    }

    fn push_run(&mut self, writer: Writer<Region>) -> Result<()> {
        self.runs.push(Archive::open(Arc::new(writer.finish()?), self.caches.clone())?);
        Ok(())
    }

    /// Merges neighbours until there is memory to read all runs at once.
    fn reduce_runs(&mut self) -> Result<()> {
        let most = (self.options.memory / STREAM_BYTES).max(4);
        while self.runs.len() > most {
            for group in std::mem::take(&mut self.runs).chunks(most) {
                let streams = group.iter().map(|run| Stream::spilled(run.clone(), self.buffer.unit));
                // These runs can have series too long for the short chunks of a spill.
                let mut writer = self.start_run(self.options.codec)?;
                merge(streams.collect::<Result<_>>()?, &mut writer)?;
                self.push_run(writer)?;
            }
        }
        Ok(())
    }
}

//! Decides when to spill and how to merge.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::PathBuf;
use std::sync::Arc;

use arrow_array::RecordBatch;

use super::buffer::Buffer;
use super::merge::{Stream, merge};
use super::spool::{Region, Spool};
use super::{Batch, SeriesId};
use crate::file::{Archive, Caches};
use crate::series::{MetricMetadata, Run, Samples, Source, Value};
use crate::storage::Blob;
use crate::{Codec, Error, Labels, LabelsRef, Result, Time, TimeUnit, WriteOptions, Writer};

/// Input in order is encoded in steps of this size, while it is still in the CPU's cache.
const ORDERED_STEP_BYTES: usize = 4 << 20;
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
    runs: Vec<Arc<dyn Source>>,
    /// Whether the input has been in order so far, and so the open run may become the archive.
    is_in_order: bool,
    metadata: BTreeMap<String, MetricMetadata>,
}

struct OpenRun {
    writer: Writer<Region>,
    unit: TimeUnit,
    last: Option<(Labels, i64)>,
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
            is_in_order: true,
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
        self.buffer.add(batch)?;
        batch.clear(self.options.memory / 6 / (rayon::current_num_threads() + 1));
        let is_full = self.buffer.bytes() + self.buffer.sort_bytes() >= self.options.memory / 8 * 5;
        let is_step = self.is_in_order && (is_full || self.buffer.bytes() >= ORDERED_STEP_BYTES);
        if is_step {
            self.is_in_order = self.buffer.is_in_order();
        }
        if is_full || is_step && self.is_in_order {
            let series = self.buffer.take_sorted();
            self.spill(series)?;
        }
        Ok(())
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
        let mut writer = if self.runs.is_empty() && (self.is_in_order || self.open.is_none()) && self.continues(&rest) {
            self.extend_run(rest, self.options.codec)?.writer
        } else {
            self.close_run()?;
            self.reduce_runs()?;
            let runs = std::mem::take(&mut self.runs).into_iter().map(|run| Stream::spilled(run, unit));
            let mut writer = self.start_run(self.options.codec)?;
            merge(runs.chain([Ok(Stream::in_memory(rest))]).collect::<Result<_>>()?, &mut writer)?;
            writer
        };
        std::mem::take(&mut self.metadata).into_iter().for_each(|(family, about)| writer.describe(family, about));
        let mut region = writer.finish()?;
        region.name = origin.into();
        (self.buffer, self.is_in_order) = (Buffer::new(self.options.unit), true);
        let bytes = Arc::new(region);
        Ok(Sorted { source: Arc::new(Archive::open(bytes.clone(), self.caches.clone())?), bytes })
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
        Writer::new(self.spool.start_region()?, options)
    }

    /// Whether sorted series can go at the end of the open run.
    fn continues(&self, series: &[(Labels, Samples)]) -> bool {
        let first = series.first().map(|(labels, samples)| (labels, samples.times[0]));
        self.open.as_ref().is_none_or(|open| {
            let last = open.last.as_ref().map(|(labels, time)| (labels, *time));
            open.unit == self.buffer.unit && (first.is_none() || last <= first)
        })
    }

    fn spill(&mut self, series: Vec<(Labels, Samples)>) -> Result<()> {
        if !self.continues(&series) {
            self.close_run()?;
            self.is_in_order = false;
        }
        self.open = Some(self.extend_run(series, if self.is_in_order { self.options.codec } else { SPILL_CODEC })?);
        Ok(())
    }

    fn extend_run(&mut self, series: Vec<(Labels, Samples)>, codec: Codec) -> Result<OpenRun> {
        let mut open = match self.open.take() {
            Some(open) => open,
            None => OpenRun { writer: self.start_run(codec)?, unit: self.buffer.unit, last: None },
        };
        for (labels, samples) in series {
            samples.runs(0..samples.len()).try_for_each(|run| open.writer.write(labels.as_ref(), run))?;
            open.last = Some((labels, samples.times[samples.len() - 1]));
        }
        Ok(open)
    }

    fn close_run(&mut self) -> Result<()> {
        self.open.take().map_or(Ok(()), |open| self.push_run(open.writer))
    }

    fn push_run(&mut self, writer: Writer<Region>) -> Result<()> {
        self.runs.push(Arc::new(Archive::open(Arc::new(writer.finish()?), self.caches.clone())?));
        Ok(())
    }

    /// Merges neighbours until there is memory to read all runs at once.
    fn reduce_runs(&mut self) -> Result<()> {
        let most = (self.options.memory / STREAM_BYTES).max(4);
        while self.runs.len() > most {
            for group in std::mem::take(&mut self.runs).chunks(most) {
                let streams = group.iter().map(|run| Stream::spilled(run.clone(), self.buffer.unit));
                let mut writer = self.start_run(SPILL_CODEC)?;
                merge(streams.collect::<Result<_>>()?, &mut writer)?;
                self.push_run(writer)?;
            }
        }
        Ok(())
    }
}

/// One input, as a finished archive in temporary storage.
#[derive(Clone)]
pub struct Sorted {
    source: Arc<dyn Source>,
    bytes: Arc<Region>,
}

impl Sorted {
    /// It as a source, to filter or to combine with others in a [`Dataset`](crate::Dataset).
    pub fn source(&self) -> Arc<dyn Source> {
        self.source.clone()
    }

    /// Copies the archive, which is much faster than packing its source.
    pub fn write_to<W: Write>(&self, mut out: W) -> Result<W> {
        const STEP: u64 = 1 << 20;
        let size = self.bytes.size();
        for start in (0..size).step_by(STEP as usize) {
            out.write_all(&self.bytes.read(start, STEP.min(size - start))?).map_err(Error::Write)?;
        }
        out.flush().map_err(Error::Write)?;
        Ok(out)
    }
}

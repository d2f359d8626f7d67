//! People's own files, as samples: tables (CSV, JSON Lines, Parquet, Arrow) and text protocols.
//!
//! ```text
//! bytes -> blocks of whole records -> parsed on rayon -> batches, in input order -> the sorter
//! ```
//! Each input becomes a source of its own, so the scan filters and combines them like any others.

mod arrow;
mod blocks;
mod bytes;
mod csv;
mod discover;
mod error;
mod format;
mod job;
mod jsonl;
mod number;
mod options;
mod rejects;
mod table;
mod text;
mod time;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

pub use arrow::hide_decoder_panics;
use arrow_array::RecordBatchReader;
pub use error::{Error, Place, Problem, Result};
pub use format::Format;
pub use options::{ClockChange, DecimalMark, EpochUnit, Options};
use silverpack::ingest::sort::{Batch, Sorted, Sorter};
use silverpack::series::{MetricMetadata, Omission, Tally};
use silverpack::{Dataset, OpenOptions, Plan, WriteOptions};

use self::bytes::Origin;
use self::job::{Job, Parsed};
use self::rejects::Rejects;

const NO_SAMPLES: Omission = Omission("inputs held no samples");

/// Sources and files, read as one.
pub struct Input {
    dataset: Dataset,
    /// The archive that is the whole dataset, if there is one.
    only: Option<Sorted>,
    write: WriteOptions,
    layouts: Vec<String>,
}

impl Input {
    /// Everything that was read.
    pub fn dataset(&self) -> &Dataset {
        &self.dataset
    }

    /// Which columns of the tables were taken as what, in words, once for each different layout.
    pub fn layouts(&self) -> &[String] {
        &self.layouts
    }

    /// As [`silverpack::pack`], for a plan of this input's dataset. The whole of one file is not encoded again.
    pub fn pack<W: Write>(&self, plan: &Plan, out: W, mut progress: impl FnMut(u64)) -> silverpack::Result<W> {
        match &self.only {
            Some(sorted) if plan.is_whole() => {
                sorted.write_to(out).inspect(|_| progress(self.dataset.stored_samples()))
            }
            _ => silverpack::pack(plan, out, self.write, progress),
        }
    }
}

/// Reads any mix of sources, files and folders of both. `-` is standard input.
///
/// ```
/// use silverpack_formats::input;
///
/// let folder = tempfile::tempdir()?;
/// let path = folder.path().join("weather.csv");
/// std::fs::write(&path, "time;site;temperature\n31.01.2025 12:00;007;21,5\n")?;
/// let input = input::open(&[path], &Default::default(), &Default::default())?;
/// assert_eq!(input.dataset().stored_samples(), 1);
/// assert_eq!(input.layouts(), ["time from `time`; labels `site`; metrics `temperature`"]);
/// # Ok::<(), Box<dyn std::error::Error>>(())
/// ```
pub fn open(paths: &[PathBuf], options: &Options, opening: &OpenOptions) -> Result<Input> {
    open_with_progress(paths, options, opening, |_| ())
}

/// As [`open`], calling `progress` with each further count of samples parsed.
pub fn open_with_progress(
    paths: &[PathBuf],
    options: &Options,
    opening: &OpenOptions,
    mut progress: impl FnMut(u64),
) -> Result<Input> {
    let found = discover::find(paths, options, opening)?;
    let mut intake = Intake::new(options, opening)?;
    for path in &found.files {
        let origin = Origin::at(path, &*opening.storage)?;
        // A URL may hold a secret, which must reach no message and no name.
        let path = &silverpack::storage::shown(path);
        let (path, name) =
            if path == Path::new("-") { (Path::new("stdin"), "value".into()) } else { (&**path, format::stem(path)) };
        intake.read(path, &name, &mut progress, |job| format::read(job, origin))?;
    }
    intake.finish(found.sources)
}

/// Reads one file from `reader`. Its format and the name of a `value` column follow from `path`.
pub fn read(reader: impl Read, path: &Path, options: &Options, opening: &OpenOptions) -> Result<Input> {
    let mut intake = Intake::new(options, opening)?;
    intake.read(path, &format::stem(path), &mut |_| (), |job| format::read(job, Origin::Stream(Box::new(reader))))?;
    intake.finish(Vec::new())
}

/// Reads Arrow batches by the rules for tables. `name` stands for the file's stem.
pub fn read_arrow(
    reader: impl RecordBatchReader,
    name: &str,
    options: &Options,
    opening: &OpenOptions,
) -> Result<Input> {
    let mut intake = Intake::new(options, opening)?;
    intake.read(Path::new(name), name, &mut |_| (), |job| arrow::read_batches(job, reader))?;
    intake.finish(Vec::new())
}

/// Hands samples to `sink` as soon as their records have arrived, in input order, up to the first bad record.
///
/// It also gets the metric families whose type, unit or help is new. A table's layout follows from
/// the rows that arrive first.
pub fn stream(
    reader: impl Read,
    options: &Options,
    tally: &Tally,
    mut sink: impl FnMut(&Batch, &[(String, MetricMetadata)]) -> silverpack::Result<()>,
) -> Result<()> {
    let path = Path::new("stdin");
    let mut rejects = Rejects::appending(options)?;
    let mut is_first = true;
    let mut deliver = |parsed: &mut Parsed, ids: &[String]| {
        if !ids.is_empty() && std::mem::take(&mut is_first) {
            let mut sorter = Sorter::new(options.sort.clone());
            parsed.batch.runs().try_for_each(|(labels, run)| sorter.write(labels, parsed.batch.unit(), run))?;
            table::check_repeats(&sorter.seal(path)?, ids)?;
        }
        if !parsed.batch.is_empty() || !parsed.metadata.is_empty() {
            sink(&parsed.batch, &parsed.metadata)?;
        }
        parsed.batch.clear(options.sort.write.memory / 16);
        Ok(())
    };
    let mut job = Job::new(path, "value", options, tally, &mut rejects, &mut deliver);
    job.is_live = true;
    format::read(&mut job, Origin::Stream(Box::new(reader)))
}

/// The inputs read so far.
struct Intake<'a> {
    options: &'a Options,
    opening: &'a OpenOptions,
    sorter: Sorter,
    sorted: Vec<Sorted>,
    rejects: Rejects,
    layouts: Vec<String>,
}

impl<'a> Intake<'a> {
    fn new(options: &'a Options, opening: &'a OpenOptions) -> Result<Self> {
        let (sorter, rejects) = (Sorter::new(options.sort.clone()), Rejects::whole(options)?);
        Ok(Self { options, opening, sorter, sorted: Vec::new(), rejects, layouts: Vec::new() })
    }

    fn read(
        &mut self,
        path: &Path,
        name: &str,
        progress: &mut dyn FnMut(u64),
        read: impl FnOnce(&mut Job<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut deliver = |parsed: &mut Parsed, _: &[String]| {
            progress(parsed.batch.len() as u64);
            Ok(self.sorter.add(&mut parsed.batch)?)
        };
        let mut job = Job::new(path, name, self.options, &self.opening.tally, &mut self.rejects, &mut deliver);
        read(&mut job)?;
        let Job { metadata, layout, possible_ids, .. } = job;
        metadata.into_iter().for_each(|(family, about)| self.sorter.describe(family, about));
        let sorted = self.sorter.seal(path).map_err(|error| Error::from(error).in_file(path))?;
        table::check_repeats(&sorted, &possible_ids).map_err(|error| error.in_file(path))?;
        self.opening.tally.add(NO_SAMPLES, u64::from(sorted.source().info().samples == 0));
        self.layouts.extend(layout.filter(|layout| !self.layouts.contains(layout)));
        self.sorted.push(sorted);
        Ok(())
    }

    fn finish(mut self, mut sources: Vec<std::sync::Arc<dyn silverpack::series::Source>>) -> Result<Input> {
        sources.extend(self.sorted.iter().map(Sorted::source));
        let first = sources.first().cloned();
        let dataset = Dataset::from_sources(sources, self.opening)?;
        // A source that the dataset has wrapped, to change its labels, is no longer what the archive holds.
        let is_as_read = dataset.sources().len() == 1
            && dataset.sources().zip(&first).all(|(kept, read)| std::sync::Arc::ptr_eq(kept, read));
        self.rejects.commit()?;
        let only = self.sorted.pop().filter(|_| is_as_read);
        Ok(Input { dataset, only, write: self.options.sort.write, layouts: self.layouts })
    }
}

//! People's own files, as samples: tables (CSV, JSON Lines, Parquet, Arrow) and text protocols.
//!
//! ```text
//! bytes -> blocks of whole records -> parsed on rayon -> batches, in input order -> the sorter
//! ```
//! Each input becomes a source of its own, so the scan filters and combines them like any others.

mod applied;
mod arrow;
mod blocks;
mod bytes;
mod csv;
mod discover;
mod error;
mod format;
mod growing;
mod intake;
mod job;
mod jsonl;
pub(crate) mod number;
mod options;
mod parts;
mod rejects;
mod replacing;
mod table;
mod text;
pub(crate) mod time;

use std::io::{Read, Write};
use std::path::{Path, PathBuf};

pub use arrow::hide_decoder_panics;
use arrow_array::RecordBatchReader;
pub use error::{Error, Place, Problem, Result};
pub use format::Format;
pub use options::{ClockChange, DecimalMark, EpochUnit, Options};
use silverpack::ingest::sort::{self, Batch, Sorted, Sorter};
use silverpack::series::{MetricMetadata, Tally};
use silverpack::storage::{MappedFiles, shown};
use silverpack::{Dataset, OpenOptions, Plan};
pub use table::Role;

use self::applied::Applied;
use self::bytes::Origin;
use self::intake::Intake;
use self::job::{Job, Parsed, Shared};
use self::rejects::Rejects;
use self::table::Summary;

/// Sources and files, read as one.
pub struct Input {
    dataset: Dataset,
    /// The archive that is the whole dataset, if there is one.
    only: Option<Sorted>,
    sort: sort::Options,
    output: Option<PathBuf>,
    layouts: Vec<String>,
    roles: Vec<(String, Role)>,
    skipped: Vec<PathBuf>,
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

    /// What each column of the tables was taken as. One that tables disagree about comes once for each role.
    pub fn roles(&self) -> &[(String, Role)] {
        &self.roles
    }

    /// The files in folders that were not read, for their extension.
    pub fn skipped(&self) -> &[PathBuf] {
        &self.skipped
    }

    /// As [`silverpack::pack`], for a plan of this input's dataset. The whole of one file is not encoded again.
    ///
    /// If `out` is for [`Options::output`], it fails where committing that would lose samples or store none.
    pub fn pack<W: Write>(&self, plan: &Plan, out: W, mut progress: impl FnMut(u64)) -> silverpack::Result<W> {
        self.output.iter().try_for_each(|output| replacing::check_selection(output, plan))?;
        let mut samples = 0;
        let mut count = |more| {
            samples += more;
            progress(more);
        };
        let out = match &self.only {
            Some(sorted) if plan.is_whole() => sorted.write_to(out).inspect(|_| count(self.dataset.stored_samples())),
            _ => silverpack::ingest::pack_in(plan, out, self.sort.write, &self.sort.temp_dir, count),
        }?;
        match &self.output {
            Some(_) if samples == 0 => Err(silverpack::Error::NoSamples),
            output => output.iter().try_for_each(|output| replacing::check_outcome(output, plan)).map(|()| out),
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
    if let Some(output) = &options.output {
        let files: Vec<_> = found.inputs.iter().flat_map(|files| &files.paths).collect();
        replacing::check_inputs(output, &files, &found.sources, opening)?;
    }
    let mut intake = Intake::new(options, opening)?;
    for files in &found.inputs {
        // A URL may hold a secret, which must reach no message and no name.
        let called = |path: &Path| if path == Path::new("-") { "stdin".into() } else { shown(path) };
        let name = match &files.table {
            Some(folder) => folder_name(folder),
            None if files.paths[0] == Path::new("-") => "value".into(),
            None => format::stem(&called(&files.paths[0])),
        };
        for path in &files.paths {
            let origin = Origin::at(path, &*opening.storage)?;
            intake.read(&called(path), Some(path), &name, &mut progress, |job| {
                job.may_be_empty = files.table.is_some();
                format::read(job, origin)
            })?;
        }
        intake.end_origin(files.table.as_ref().unwrap_or(&called(&files.paths[0])))?;
    }
    Ok(Input { skipped: found.skipped, ..intake.finish(found.sources)? })
}

fn folder_name(folder: &Path) -> String {
    let resolved = folder.file_name().map_or_else(|| folder.canonicalize().unwrap_or_default(), PathBuf::from);
    resolved.file_name().map_or("value".into(), |name| format::without_format(&name.to_string_lossy()))
}

/// Reads one file from `reader`. Its format and the name of a `value` column follow from `path`.
pub fn read(reader: impl Read, path: &Path, options: &Options, opening: &OpenOptions) -> Result<Input> {
    let mut intake = Intake::new(options, opening)?;
    intake.read(path, None, &format::stem(path), &mut |_| (), |job| {
        format::read(job, Origin::Stream(Box::new(reader)))
    })?;
    intake.end_origin(path)?;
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
    intake.read(Path::new(name), None, name, &mut |_| (), |job| arrow::read_batches(job, reader))?;
    intake.end_origin(Path::new(name))?;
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
    sink: impl FnMut(&Batch, &[(String, MetricMetadata)]) -> silverpack::Result<()>,
) -> Result<()> {
    follow(Origin::Stream(Box::new(reader)), None, options, tally, sink)
}

/// As [`stream`], from a named pipe, or from standard input for `-`.
pub fn stream_from(
    path: &Path,
    options: &Options,
    tally: &Tally,
    sink: impl FnMut(&Batch, &[(String, MetricMetadata)]) -> silverpack::Result<()>,
) -> Result<()> {
    follow(Origin::at(path, &MappedFiles)?, Some(path), options, tally, sink)
}

fn follow(
    origin: Origin<'_>,
    local: Option<&Path>,
    options: &Options,
    tally: &Tally,
    mut sink: impl FnMut(&Batch, &[(String, MetricMetadata)]) -> silverpack::Result<()>,
) -> Result<()> {
    let (path, mut is_first) = (Path::new("stdin"), true);
    let mut deliver = |parsed: &mut Parsed, format, table: Option<&Summary>| {
        if !parsed.batch.is_empty() && std::mem::take(&mut is_first) {
            let mut applied = Applied::default();
            applied.add(format, table);
            applied.check(options)?;
            if let Some(table) = table.filter(|table| !table.possible_ids.is_empty()) {
                let mut sorter = Sorter::new(options.sort.clone());
                parsed.batch.runs().try_for_each(|(labels, run)| sorter.write(labels, parsed.batch.unit(), run))?;
                table::check_repeats(&sorter.seal(path)?, &table.possible_ids)?;
            }
        }
        if !parsed.batch.is_empty() || !parsed.metadata.is_empty() {
            sink(&parsed.batch, &parsed.metadata)?;
        }
        parsed.batch.clear(options.sort.write.memory / 16);
        Ok(())
    };
    let mut shared = Shared { options, tally, field_names: Default::default(), rejects: Rejects::new(options, true)? };
    let mut job = Job::new(path, "value", &mut shared, &mut deliver);
    (job.local, job.is_live, job.may_be_empty) = (local, true, true);
    format::read(&mut job, origin)
}

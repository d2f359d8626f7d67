//! Where results go, and in which format.

use std::fs::File;
use std::io::{IsTerminal, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use arrow_array::RecordBatch;
use indicatif::{HumanCount, ProgressBar};
use silverpack::ingest::export::{self, Exported, export_with};
use silverpack::ingest::sort::{self, Sorter};
use silverpack::series::Tally;
use silverpack::storage::is_url;
use silverpack::{Dataset, OpenOptions, Plan, ReaderBuilder};
use silverpack_formats::output::{self, SchemaRef};

use crate::failure::{Failure, Result, Usage};
use crate::options::parse_duration;
use crate::options::storage::{spare_sources, write_whole};
use crate::report;

#[derive(clap::Args)]
#[command(next_help_heading = "Output")]
pub struct Output {
    /// Output format [default: by the extension of -o, else table on a terminal and csv in a pipe]
    #[arg(long, value_name = "F", value_enum)]
    format: Option<Format>,
    /// Write to this file instead of standard output
    #[arg(short, long, value_name = "PATH")]
    output: Option<PathBuf>,
    /// Replace an existing output
    #[arg(long)]
    force: bool,
    /// Write CSV text as it is, without the ' that keeps a spreadsheet from running it
    #[arg(long)]
    raw_text: bool,
    /// Keep each block within one such stretch of time; Mimir's upload needs 24h or a divisor of that
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    block_duration: Option<Duration>,
}

#[derive(Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    /// Aligned columns
    Table,
    /// Comma-separated values with a header
    Csv,
    /// One JSON object a line
    Jsonl,
    /// An Arrow IPC stream
    Arrow,
    /// Parquet, compressed with zstd
    Parquet,
    /// OpenMetrics text
    Openmetrics,
    /// A folder of Prometheus blocks
    Prometheus,
    /// Decode everything and write nothing
    Null,
}

impl Format {
    fn of_path(path: &Path) -> Result<Self> {
        let extension = path.extension().unwrap_or_default().to_string_lossy().to_lowercase();
        let refuse = |advice| Err(Usage(format!("{}: {advice}", path.display())).into());
        match &*extension {
            "jsonl" | "ndjson" | "json" => Ok(Self::Jsonl),
            "arrow" | "arrows" | "ipc" => Ok(Self::Arrow),
            "parquet" | "pq" => Ok(Self::Parquet),
            "om" | "openmetrics" => Ok(Self::Openmetrics),
            silverpack::EXTENSION => refuse("archives are written by `silverpack pack`"),
            "gz" | "zst" | "bz2" | "xz" | "zip" => refuse("to compress the output, pipe it through gzip or zstd"),
            "tsv" | "xlsx" | "feather" | "prom" => refuse("no format has this extension; choose one with --format"),
            _ => Ok(Self::Csv),
        }
    }

    /// The library's name for it, unless it is a folder.
    fn of_stream(self, raw_text: bool) -> Option<output::Format> {
        Some(match self {
            Self::Table => output::Format::Table,
            Self::Csv if raw_text => output::Format::RawCsv,
            Self::Csv => output::Format::Csv,
            Self::Jsonl => output::Format::Jsonl,
            Self::Arrow => output::Format::Arrow,
            Self::Parquet => output::Format::Parquet,
            Self::Openmetrics => output::Format::OpenMetrics,
            Self::Null => output::Format::Null,
            Self::Prometheus => return None,
        })
    }
}

impl Output {
    /// The file to write, unless the output is standard output.
    pub fn path(&self) -> Option<&Path> {
        self.output.as_deref().filter(|&path| path != Path::new("-") && path != Path::new("/dev/stdout"))
    }

    fn is_terminal(&self) -> bool {
        self.path().is_none() && std::io::stdout().is_terminal()
    }

    pub fn format(&self) -> Result<Format> {
        match (self.format, self.path()) {
            (Some(format), _) => Ok(format),
            (None, Some(path)) => Format::of_path(path),
            (None, None) => Ok(if self.is_terminal() { Format::Table } else { Format::Csv }),
        }
    }

    /// Refuses, before any long work, what could not be written.
    pub fn check(&self) -> Result<()> {
        let refuse = |message: &str| Err(Usage(message.into()).into());
        match (self.format()?, self.path()) {
            (format, _) if self.raw_text && format != Format::Csv => {
                refuse("--raw-text cannot apply: it is for --format csv")
            }
            (format, _) if self.block_duration.is_some() && format != Format::Prometheus => {
                refuse("--block-duration cannot apply: it is for --format prometheus")
            }
            (_, Some(path)) if path.extension().is_some_and(|it| it.eq_ignore_ascii_case(silverpack::EXTENSION)) => {
                Format::of_path(path).map(drop)
            }
            (Format::Arrow | Format::Parquet, None) if self.is_terminal() => {
                refuse("this format is not text; pass -o PATH, or pipe it to a program")
            }
            (Format::Prometheus, _) => self.blocks_folder().map(drop),
            (Format::Null, Some(_)) => refuse("--format null writes nothing; leave out -o"),
            (_, Some(path)) if path.is_file() && !self.force => {
                Err(silverpack::Error::Exists { path: path.into() }.into())
            }
            _ => Ok(()),
        }
    }

    /// Refuses to replace anything that `dataset` reads.
    pub fn spare(&self, dataset: &Dataset) -> Result<()> {
        self.path().map_or(Ok(()), |path| spare_sources(path, dataset))
    }

    pub fn write_scan(&self, scan: &ReaderBuilder) -> Result<()> {
        let format = self.format()?.of_stream(self.raw_text);
        // A bar would be drawn among the rows.
        let shows_rows = self.is_terminal() && format != Some(output::Format::Null);
        let bar =
            if shows_rows { ProgressBar::hidden() } else { report::progress(scan.plan().dataset.stored_samples()) };
        let Some(format) = format else { return self.write_blocks(scan.plan(), bar) };
        self.write(|out| Ok(output::write_scan(scan, format, out, |rows| bar.inc(rows))?))
    }

    /// Writes the result of a query, and returns how many rows it had.
    #[cfg_attr(not(feature = "sql"), allow(dead_code))]
    pub fn write_batches(&self, schema: SchemaRef, batches: impl Iterator<Item = Result<RecordBatch>>) -> Result<u64> {
        self.check()?;
        let (tally, mut rows) = (Tally::default(), 0);
        let mut batches = batches.inspect(|batch| rows += batch.as_ref().map_or(0, RecordBatch::num_rows) as u64);
        if let Some(format) = self.format()?.of_stream(self.raw_text) {
            self.write(|out| output::write_batches(&schema, batches, format, out, &tally))?;
        } else {
            // A query's rows come in any order, and blocks need them sorted.
            let mut sorter = Sorter::new(sort::Options::default());
            batches.try_for_each(|batch| Ok::<_, Failure>(sorter.write_arrow(&batch?)?))?;
            let options = OpenOptions { tally: tally.clone(), ..OpenOptions::default() };
            let sorted = Dataset::from_sources(vec![sorter.seal("the result")?.source()], &options)?;
            self.write_blocks(&Plan::new(sorted), ProgressBar::hidden())?;
        }
        report::omissions(&tally);
        Ok(rows)
    }

    fn write_blocks(&self, plan: &Plan, bar: ProgressBar) -> Result<()> {
        let folder = self.blocks_folder()?;
        let options = export::Options { replace: self.force, block_duration: self.block_duration };
        let Exported { blocks, samples, .. } = export_with(plan, folder, &options, |samples| bar.inc(samples))?;
        drop(bar);
        report::note(format_args!("{}: {} samples in {blocks} blocks", folder.display(), HumanCount(samples)));
        Ok(())
    }

    fn blocks_folder(&self) -> Result<&Path> {
        let unnamed = || Usage("--format prometheus writes a local folder of blocks; name it with -o DIR".into());
        Ok(self.path().filter(|path| !is_url(path)).ok_or_else(unnamed)?)
    }

    fn write(&self, write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>) -> Result<()> {
        match self.path() {
            None => write(&mut std::io::stdout()),
            // A device or a named pipe is written to, never replaced.
            Some(path) if path.exists() && !path.is_file() => {
                write(&mut File::options().write(true).open(path).map_err(silverpack::Error::io(path))?)
            }
            Some(path) => write_whole(path, self.force, write).map(drop),
        }
    }
}

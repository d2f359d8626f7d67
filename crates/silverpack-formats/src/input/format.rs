//! Which format a file has, and so which reader it gets.

use std::path::Path;
use std::str::FromStr;

use super::blocks::Blocks;
use super::bytes::{Container, Origin};
use super::job::Job;
use super::options::choose;
use super::text::{exposition, influx};
use super::{Error, Problem, Result, arrow, csv, jsonl};

/// A format that samples are read from.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Fields separated by commas, semicolons, tabs or bars.
    Csv,
    /// Fields separated by tabs.
    Tsv,
    /// One JSON object a line.
    JsonLines,
    /// Apache Parquet.
    Parquet,
    /// An Arrow IPC stream or file.
    Arrow,
    /// OpenMetrics text, whose times are seconds.
    OpenMetrics,
    /// Prometheus text, whose times are milliseconds.
    Prometheus,
    /// InfluxDB line protocol.
    Influx,
}

impl FromStr for Format {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        use Format::{Arrow, Csv, Influx, JsonLines, OpenMetrics, Parquet, Prometheus, Tsv};
        let tables = [("csv", Csv), ("tsv", Tsv), ("jsonl", JsonLines), ("parquet", Parquet), ("arrow", Arrow)];
        choose(
            text,
            &[&tables[..], &[("openmetrics", OpenMetrics), ("prometheus", Prometheus), ("influx", Influx)]].concat(),
        )
    }
}

impl Format {
    /// The format that a file's extension stands for, under any `.gz`, `.zst` or `.txt`.
    pub fn of_path(path: &Path) -> Option<Self> {
        split_name(path).1
    }

    fn of_extension(extension: &str) -> Option<Self> {
        Some(match &*extension.to_ascii_lowercase() {
            "csv" => Self::Csv,
            "tsv" | "tab" => Self::Tsv,
            "jsonl" | "ndjson" => Self::JsonLines,
            "parquet" | "pq" => Self::Parquet,
            "arrow" | "arrows" | "feather" | "ipc" => Self::Arrow,
            "om" | "openmetrics" => Self::OpenMetrics,
            "prom" => Self::Prometheus,
            "lp" | "influx" => Self::Influx,
            _ => return None,
        })
    }

    /// Goes by the first line that is no comment.
    fn of_text(head: &[u8]) -> Self {
        let lines = || head.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.is_empty());
        let first = lines().find(|line| !line.starts_with(b"#"));
        let is_metadata =
            |line: &[u8]| [&b"# HELP "[..], b"# TYPE ", b"# EOF"].iter().any(|start| line.starts_with(start));
        match first {
            _ if lines().next().is_some_and(is_metadata) => Self::Prometheus,
            Some(line) if exposition::is_sample(line) => Self::Prometheus,
            Some([b'{', ..] | [b'[', b'{', ..] | [b'[']) => Self::JsonLines,
            Some(line) if influx::is_point(line) => Self::Influx,
            _ => Self::Csv,
        }
    }
}

/// A file's name without its extensions.
pub(super) fn stem(path: &Path) -> String {
    split_name(path).0
}

/// A folder's name without a format's extension: Spark's tables have names such as `readings.parquet`.
pub(super) fn without_format(name: &str) -> String {
    let (stem, format) = split_name(Path::new(name));
    format.map_or(name.into(), |_| stem)
}

fn split_name(path: &Path) -> (String, Option<Format>) {
    let name = path.file_name().unwrap_or_default().to_string_lossy();
    let split = |name| str::rsplit_once(name, '.').filter(|(stem, _)| !stem.is_empty());
    let without = |name, extensions: &[&str]| match split(name) {
        Some((stem, extension)) if extensions.iter().any(|known| known.eq_ignore_ascii_case(extension)) => stem,
        _ => name,
    };
    let unpacked = without(&name, &["gz", "gzip", "zst", "zstd"]);
    match split(without(unpacked, &["txt"]))
        .and_then(|(stem, extension)| Some((stem, Format::of_extension(extension)?)))
    {
        Some((stem, format)) => (stem.into(), Some(format)),
        None => (split(unpacked).map_or(unpacked, |(stem, _)| stem).into(), None),
    }
}

/// Reads one input to its end.
pub(super) fn read(job: &mut Job<'_>, mut origin: Origin<'_>) -> Result<()> {
    let outcome = dispatch(job, &mut origin);
    // A file that was overwritten meanwhile explains any other fault.
    origin.check().and(outcome).map_err(|error| error.in_file(job.path))
}

fn dispatch(job: &mut Job<'_>, origin: &mut Origin<'_>) -> Result<()> {
    let named = job.options.format.or(Format::of_path(job.path));
    let content = origin.open()?;
    match (named, content.container) {
        (_, Container::Nothing) if job.may_be_empty => return Ok(()),
        (Some(Format::OpenMetrics), Container::Nothing) => {}
        (_, Container::Nothing) => return Err(Problem::Empty.into()),
        (_, Container::Foreign(kind)) => return Err(Problem::Foreign(kind).into()),
        (Some(Format::Parquet), _) | (None, Container::Parquet) => {
            return arrow::read_parquet(job, content.into_blob(&job.options.sort.temp_dir)?);
        }
        (Some(Format::Arrow) | None, Container::ArrowFile) => {
            return arrow::read_file(job, content.into_blob(&job.options.sort.temp_dir)?);
        }
        (Some(Format::Arrow), _) | (None, Container::ArrowStream) => return arrow::read_stream(job, content.reader),
        _ => {}
    }
    let (tail, growing) = (content.tail()?, job.local.filter(|_| job.options.is_appending && !content.is_compressed));
    let mut blocks = Blocks::new(content.reader, job.options, job.is_live)?;
    blocks.growing = growing;
    if blocks.head(1)?.is_empty() && blocks.has_held_back() {
        blocks.report_end(job.tally, false);
        return Ok(());
    }
    let head = blocks.head(1)?;
    match *job.format.insert(named.unwrap_or_else(|| Format::of_text(head))) {
        Format::Tsv => csv::read(job, blocks, Some(b'\t')),
        Format::JsonLines => jsonl::read(job, blocks),
        Format::Influx => influx::read(job, blocks),
        Format::OpenMetrics => exposition::read(job, blocks, exposition::Dialect::OpenMetrics),
        Format::Prometheus => {
            // Both dialects go by `.prom`, and only the last line tells them apart.
            let has_end_marker = [head, &tail].iter().any(|text| text.trim_ascii_end().ends_with(b"# EOF"));
            let dialect = match (job.options.format, named) {
                (None, _) if has_end_marker => exposition::Dialect::OpenMetrics,
                (_, None) => exposition::Dialect::Guessed,
                _ => exposition::Dialect::Prometheus,
            };
            exposition::read(job, blocks, dialect)
        }
        Format::Csv | Format::Parquet | Format::Arrow => csv::read(job, blocks, None),
    }
}

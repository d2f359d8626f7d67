//! How to read files: the flags that `pack` and `append` share.

use std::path::PathBuf;

use bytesize::ByteSize;
use silverpack::ingest::sort;
use silverpack::{Time, WriteOptions};
use silverpack_formats::input::{ClockChange, DecimalMark, EpochUnit, Format, Options};

use crate::options::parse_time;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading files")]
pub struct InputFlags {
    /// csv, tsv, jsonl, parquet, arrow, openmetrics, prometheus or influx [default: by extension]
    #[arg(long, value_name = "FORMAT")]
    input_format: Option<Format>,
    /// The time column, or `DATE,TIME` for two
    #[arg(long, value_name = "COLUMN")]
    time: Option<String>,
    /// What times that are numbers count: s, ms, us or ns
    #[arg(long, value_name = "UNIT")]
    time_unit: Option<EpochUnit>,
    /// dmy, mdy, ymd, or a pattern such as '%d/%m/%Y %H:%M'
    #[arg(long, value_name = "FORMAT")]
    time_format: Option<String>,
    /// The zone of times that name none: Europe/Berlin or +01:00 [default: UTC]
    #[arg(long, value_name = "ZONE", allow_hyphen_values = true)]
    timezone: Option<String>,
    /// Which instant to take for a local time that a change of clocks repeats or skips: earlier or later
    #[arg(long, value_name = "WHICH")]
    clock_change: Option<ClockChange>,
    /// The time of samples that have none, or `now`
    #[arg(long, value_name = "TIME", value_parser = parse_at, allow_negative_numbers = true)]
    at: Option<Time>,
    /// Columns to read as labels
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    labels: Option<Vec<String>>,
    /// Columns to read as metrics
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    values: Option<Vec<String>>,
    /// Columns to leave out
    #[arg(long, value_name = "A,B", value_delimiter = ',')]
    ignore: Vec<String>,
    /// The metric name for a column called `value` [default: the file's stem]
    #[arg(long, value_name = "NAME")]
    metric: Option<String>,
    /// What separates fields: one character, or `tab`
    #[arg(long, value_name = "CHAR", value_parser = parse_delimiter)]
    delimiter: Option<u8>,
    /// The decimal mark: point or comma
    #[arg(long, value_name = "MARK")]
    decimal: Option<DecimalMark>,
    /// How many lines come before the header
    #[arg(long, value_name = "N")]
    skip_lines: Option<usize>,
    /// How many rows the header has
    #[arg(long, value_name = "N")]
    header_rows: Option<usize>,
    /// The text encoding, such as windows-1252 [default: UTF-8, or by byte-order mark]
    #[arg(long, value_name = "NAME")]
    encoding: Option<String>,
    /// Take CSV text as it is, without removing the ' that a scan puts before a formula
    #[arg(long)]
    raw_text: bool,
    /// List bad records in this file and carry on
    #[arg(long, value_name = "FILE")]
    rejects: Option<PathBuf>,
    /// Memory to work in
    #[arg(long, default_value = "1GiB", value_name = "SIZE", value_parser = parse_memory)]
    memory: usize,
    /// Where to spill what does not fit in memory [default: the system's temporary folder]
    #[arg(long, value_name = "DIR", value_parser = parse_folder)]
    temp_dir: Option<PathBuf>,
}

impl InputFlags {
    pub fn options(&self) -> Options {
        Options {
            format: self.input_format,
            encoding: self.encoding.clone(),
            time: self.time.clone(),
            time_unit: self.time_unit,
            time_format: self.time_format.clone(),
            timezone: self.timezone.clone(),
            clock_change: self.clock_change,
            at: self.at,
            labels: self.labels.clone(),
            values: self.values.clone(),
            ignore: self.ignore.clone(),
            metric: self.metric.clone(),
            delimiter: self.delimiter,
            decimal: self.decimal,
            skip_lines: self.skip_lines,
            header_rows: self.header_rows,
            rejects: self.rejects.clone(),
            force: false,
            raw_text: self.raw_text,
            output: None,
            is_appending: false,
            sort: sort::Options {
                write: WriteOptions { memory: self.memory, ..WriteOptions::default() },
                temp_dir: self.temp_dir.clone().unwrap_or_else(std::env::temp_dir),
            },
        }
    }
}

fn parse_at(text: &str) -> Result<Time, String> {
    if text == "now" { Ok(Time::millis(jiff::Timestamp::now().as_millisecond())) } else { parse_time(text) }
}

fn parse_folder(text: &str) -> Result<PathBuf, &'static str> {
    Some(PathBuf::from(text)).filter(|path| path.is_dir()).ok_or("there is no such folder")
}

fn parse_delimiter(text: &str) -> Result<u8, &'static str> {
    match text.as_bytes() {
        b"tab" | b"\\t" => Ok(b'\t'),
        &[byte] if !b"\"\r\n".contains(&byte) => Ok(byte),
        _ => Err("give one ASCII character other than a quote, or `tab`"),
    }
}

fn parse_memory(text: &str) -> Result<usize, String> {
    let size: ByteSize = text.parse()?;
    if size < ByteSize::mb(1) {
        Err("give a size with its unit, such as 512MiB".into())
    } else {
        Ok(size.as_u64() as usize)
    }
}

//! What a file cannot say about itself.

use std::path::PathBuf;
use std::str::FromStr;

use silverpack::Time;
use silverpack::ingest::sort;

use super::{Error, Format, Result};

/// How to read files. Each field is the flag of the same name; the defaults work out what they safely can.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The format, instead of going by the extension.
    pub format: Option<Format>,
    /// The text encoding, such as `windows-1252`, where there is no byte-order mark and it is not UTF-8.
    pub encoding: Option<String>,
    /// The time column, or a date column and a time-of-day column with a comma between them.
    pub time: Option<String>,
    /// The unit of times that are numbers.
    pub time_unit: Option<EpochUnit>,
    /// `dmy`, `mdy`, `ymd`, or a `strptime` pattern.
    pub time_format: Option<String>,
    /// The zone of times that name none: `Europe/Berlin` or `+01:00`.
    pub timezone: Option<String>,
    /// Which instant is meant by a local time that a change of clocks repeats or skips.
    pub clock_change: Option<ClockChange>,
    /// The time of samples that have none.
    pub at: Option<Time>,
    /// Columns to read as labels.
    pub labels: Option<Vec<String>>,
    /// Columns to read as metrics.
    pub values: Option<Vec<String>>,
    /// Columns to leave out.
    pub ignore: Vec<String>,
    /// The metric name for a column called `value`, instead of the file's stem.
    pub metric: Option<String>,
    /// What separates the fields of a CSV file.
    pub delimiter: Option<u8>,
    /// What separates a number from its fraction.
    pub decimal: Option<DecimalMark>,
    /// How many lines come before a CSV file's header.
    pub skip_lines: Option<usize>,
    /// How many rows a CSV file's header has.
    pub header_rows: Option<usize>,
    /// A file to list bad records in, instead of stopping at the first.
    pub rejects: Option<PathBuf>,
    /// Whether `rejects` may replace an existing file.
    pub force: bool,
    /// Whether CSV is read and written as it is, without the `'` that keeps a spreadsheet from running text.
    pub raw_text: bool,
    /// The archive that is to be written. It must not lose any input by replacing it, nor be empty.
    pub output: Option<PathBuf>,
    /// Whether the samples are for an append folder. A file may then still be growing, so a last line without a line
    /// break waits for a later run, and `rejects` is added to.
    pub is_appending: bool,
    /// The memory, codec and temporary folder to sort with.
    pub sort: sort::Options,
}

/// What a time that is a number counts, since 1970.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum EpochUnit {
    Seconds,
    Milliseconds,
    Microseconds,
    Nanoseconds,
}

/// Which of two instants to take where clocks change.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum ClockChange {
    Earlier,
    Later,
}

/// The decimal mark. The other of the two may group thousands.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum DecimalMark {
    Point,
    Comma,
}

/// The choice that `text` names, in any case.
pub(super) fn choose<T: Copy>(text: &str, choices: &[(&'static str, T)]) -> Result<T> {
    let found = choices.iter().find(|(name, _)| name.eq_ignore_ascii_case(text));
    let names = || choices.iter().map(|(name, _)| *name).collect::<Vec<_>>().join(", ");
    found.map(|&(_, choice)| choice).ok_or_else(|| Error::Choice { text: text.into(), choices: names() })
}

impl std::fmt::Display for EpochUnit {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(["s", "ms", "us", "ns"][*self as usize])
    }
}

impl FromStr for EpochUnit {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose(
            text,
            &[("s", Self::Seconds), ("ms", Self::Milliseconds), ("us", Self::Microseconds), ("ns", Self::Nanoseconds)],
        )
    }
}

impl FromStr for ClockChange {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose(text, &[("earlier", Self::Earlier), ("later", Self::Later)])
    }
}

impl FromStr for DecimalMark {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        choose(text, &[("point", Self::Point), ("comma", Self::Comma), (".", Self::Point), (",", Self::Comma)])
    }
}

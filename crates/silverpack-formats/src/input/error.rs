//! What can be wrong with an input, and the flag that settles it.

use std::fmt;
use std::path::{Path, PathBuf};

use super::{EpochUnit, Role};

/// The result of reading input.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// The result of reading one record. The box keeps success cheap.
pub(super) type Outcome<T = ()> = Result<T, Box<Problem>>;

/// The most fields in a CSV record, and the most labels or fields in a line of a text protocol.
pub(super) const MAX_FIELDS: usize = 1 << 17;

/// Fails if a list that has `len` items may take no more.
#[inline]
pub(super) fn check_room(len: usize) -> Outcome {
    if len < MAX_FIELDS { Ok(()) } else { Err(Problem::TooManyColumns(MAX_FIELDS).into()) }
}

/// Why input could not be read.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error("{0}")]
    Core(#[from] silverpack::Error),
    #[error("{path}{}{place}{problem}", if path.as_os_str().is_empty() { "" } else { ": " })]
    Input { path: PathBuf, place: Place, problem: Box<Problem> },
    #[error("`{text}` is not one of: {choices}")]
    Choice { text: String, choices: String },
    #[error("no time zone `{0}`; name one as Europe/Berlin or +01:00")]
    Zone(String),
    #[error("no encoding `{0}`; name one such as windows-1252, utf-16 or shift_jis")]
    Encoding(String),
}

impl Error {
    /// Whether the options are at fault, rather than the data.
    pub fn is_usage(&self) -> bool {
        match self {
            Self::Core(error) => error.is_usage(),
            Self::Input { problem, .. } => {
                matches!(**problem, Problem::UnknownColumn { .. } | Problem::TwoRoles(_) | Problem::NotRejects)
            }
            Self::Choice { .. } | Self::Zone(_) | Self::Encoding(_) => true,
        }
    }

    /// Names the file, if the error is about one and does not yet.
    pub(super) fn in_file(self, file: &Path) -> Self {
        match self {
            Self::Input { place, problem, .. } => Self::Input { path: file.into(), place, problem },
            Self::Core(error @ silverpack::Error::Sort(_)) => Self::from(Problem::from(error)).in_file(file),
            other => other,
        }
    }
}

/// Where in a file a problem is. Lines and rows count from 1.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Place {
    File,
    Line(u64),
    Row(u64),
}

impl fmt::Display for Place {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::File => Ok(()),
            Self::Line(line) => write!(f, "line {line}: "),
            Self::Row(row) => write!(f, "row {row}: "),
        }
    }
}

/// What is wrong with a file or a record.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Problem {
    #[error("column `{name}`: {problem}")]
    InColumn { name: String, problem: Box<Problem> },
    #[error("{0}")]
    Core(#[from] silverpack::Error),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("cannot read it as Arrow data: {0}")]
    Arrow(#[from] arrow_schema::ArrowError),
    #[error("cannot read it as Parquet: {0}")]
    Parquet(#[from] parquet::errors::ParquetError),
    #[error("it is damaged, and its decoder gave up")]
    Undecodable,
    #[error(
        "it is a table of {0}, whose folder also keeps deleted rows; read it with a {0} reader, and pack the rows that this gives"
    )]
    ManagedTable(&'static str),
    #[error("it is there already, and is no list of rejected records; give --rejects another name")]
    NotRejects,
    #[error("it is empty")]
    Empty,
    #[error("it looks like {0}, which is not read; unpack it or export it as CSV")]
    Foreign(&'static str),
    #[error("the text is not UTF-8; pass --encoding, such as --encoding windows-1252")]
    NotUtf8,
    #[error("a record runs on for over {0} MiB; is a quote left open?")]
    LongRecord(usize),
    #[error("the input ends in the middle of a record; was it cut short?")]
    Truncated,
    #[error("expected {0}")]
    Syntax(&'static str),
    #[error("there is no `# EOF` at the end; was it cut short?")]
    NoEndMarker,
    #[error(
        "this looks like OpenMetrics, whose times are seconds; pass --input-format openmetrics, or prometheus for milliseconds"
    )]
    MaybeOpenMetrics,
    #[error("a sample has no time; pass --at TIME")]
    Timeless,
    #[error("not a JSON object on one line: {0}")]
    Json(String),
    #[error("this is a JSON array, where JSON Lines has one object a line; convert it with `jq -c '.[]'`")]
    JsonArray,
    #[error("there are over {0} columns, or labels in one line")]
    TooManyColumns(usize),
    #[error(
        "the row has {found} fields, where the header has {expected}; if it is not data, --rejects FILE sets it aside"
    )]
    FieldCount { found: usize, expected: usize },
    #[error("found no header row above the data; add one, or pass --skip-lines or --delimiter")]
    NoHeader,
    #[error("two columns are named `{0}`; rename one, or pass --header-rows if the header has several")]
    RepeatedColumn(String),
    #[error("no column `{name}`; the columns are: {known}")]
    UnknownColumn { name: String, known: String },
    #[error("column `{0}` is named by more than one of --time, --labels, --values and --ignore")]
    TwoRoles(String),
    #[error("cannot tell which column holds the time; pass --time with one of: {0}")]
    NoTimeColumn(String),
    #[error("no column holds numbers; pass --values with any of: {0}")]
    NoValueColumn(String),
    #[error("{0} is neither text nor a number; leave the column out with --ignore")]
    Unsupported(String),
    #[error("it holds numbers as text; name it in --values or in --labels")]
    NumbersAsText,
    #[error("it holds text elsewhere, but `{0}` here; name it in --labels or in --values")]
    MixedTypes(String),
    #[error("`{0}` is not a number; --rejects FILE sets such rows aside, and --labels reads the column as text")]
    NotANumber(String),
    #[error("`{text}` is not {expected}; --rejects FILE sets such rows aside")]
    NotA { text: String, expected: &'static str },
    #[error("`{0}` has a leading zero, unlike the numbers above; name the column in --labels or in --values")]
    LeadingZero(String),
    #[error("`{0}` may have a fraction or thousands; pass --decimal point or --decimal comma")]
    AmbiguousNumber(String),
    #[error(
        "timestamps repeat throughout, and `{0}` tells the rows apart; pass --labels '{0}' if it is an id, or --values '{0}' if it is a reading"
    )]
    HiddenLabel(String),
    #[error("{0}; if the column is a plain label, name it in --labels")]
    Series(silverpack::Error),
    #[error("it is {here} here, but {elsewhere} in another part of the table; name it in --labels or in --values")]
    RoleDiffers { here: Role, elsewhere: Role },
    #[error("{first} and {second} would both be the metric `{metric}`, and run together; {advice}")]
    OneMetric { first: String, second: String, metric: String, advice: &'static str },
    #[error(
        "{0} rows repeat a timestamp of their series, so a label column may be missing; keep that column or \
         `series`, or pass --merge if they are one series"
    )]
    Collisions(u64),
    #[error(
        "`{0}` has more digits than a double or 64 bits hold; name the column in --labels, or in --values to round it"
    )]
    Rounded(String),
    #[error("it names the time zone `{0}`, which has no one meaning; pass --timezone")]
    VagueZone(String),
    #[error(
        "the time `{text}` is outside 1980 to 2100 in this format's unit, but not in {unit}; pass --time-unit {unit}, or --time-unit {own} if it is meant"
    )]
    OtherUnit { text: String, unit: EpochUnit, own: EpochUnit },
    #[error("its times need both nanoseconds and years outside 1678 to 2262, or lie beyond any calendar")]
    Int96Range,
    #[error("the row has values but no {0}; --rejects FILE sets such rows aside")]
    Missing(&'static str),
    #[error(
        "cannot read `{0}` as a time; pass --time-format, or --rejects FILE to set aside rows such as units and totals"
    )]
    NotATime(String),
    #[error("`{0}` does not match --time-format")]
    TimeFormat(String),
    #[error(
        "`{0}` is no Unix time between 1980 and 2100 in the unit of the others; pass --time-unit s, ms, us or ns (spreadsheet serial numbers must be saved as dates)"
    )]
    EpochUnit(String),
    #[error("the time `{0}` is finer than a nanosecond or too far from 1970")]
    TimeRange(String),
    #[error("cannot tell day, month and year apart in `{0}`; pass --time-format dmy, mdy or ymd")]
    AmbiguousDate(String),
    #[error("the clocks change at {0}, so that time comes twice or never; pass --clock-change earlier or later")]
    ClockChange(String),
}

impl Problem {
    #[cold]
    pub(super) fn in_column(self: Box<Self>, name: &str) -> Box<Self> {
        Box::new(Self::InColumn { name: shown(name.as_bytes()), problem: self })
    }

    /// Whether it is one record's fault, and not a question about the whole file.
    pub(super) fn is_rejectable(&self) -> bool {
        match self {
            Self::InColumn { problem, .. } => problem.is_rejectable(),
            Self::Truncated | Self::Timeless | Self::MaybeOpenMetrics | Self::JsonArray => false,
            Self::OneMetric { .. } | Self::AmbiguousDate(_) | Self::AmbiguousNumber(_) | Self::TooManyColumns(_) => {
                false
            }
            _ => true,
        }
    }
}

impl From<silverpack::Error> for Box<Problem> {
    #[cold]
    fn from(error: silverpack::Error) -> Self {
        Box::new(error.into())
    }
}

/// The file is named on the way out, by [`Error::in_file`].
impl From<Box<Problem>> for Error {
    fn from(problem: Box<Problem>) -> Self {
        Self::at(Place::File, problem)
    }
}

impl Error {
    pub(super) fn at(place: Place, problem: impl Into<Box<Problem>>) -> Self {
        Self::Input { path: PathBuf::new(), place, problem: problem.into() }
    }

    /// For `map_err`, where another library fails on the file.
    pub(super) fn of(cause: impl Into<Problem>) -> Self {
        Self::from(cause.into())
    }
}

impl From<Problem> for Error {
    fn from(problem: Problem) -> Self {
        Box::new(problem).into()
    }
}

/// A user's text for a message: short, and with no control characters.
#[cold]
pub(super) fn shown(text: &[u8]) -> String {
    const MOST: usize = 60;
    let text = String::from_utf8_lossy(&text[..text.len().min(4 * MOST + 4)]);
    let safe = |c: char| if c.is_control() { c.escape_default().collect() } else { c.to_string() };
    text.chars().take(MOST).map(safe).chain(text.chars().nth(MOST).map(|_| "…".into())).collect()
}

/// Names for a message.
pub(super) fn listed<'a>(names: impl IntoIterator<Item = &'a str>) -> String {
    const MOST: usize = 12;
    let mut names = names.into_iter();
    let first: Vec<_> = names.by_ref().take(MOST).map(|name| format!("`{}`", shown(name.as_bytes()))).collect();
    match names.count() {
        0 => first.join(", "),
        more => format!("{} and {more} more", first.join(", ")),
    }
}

pub(super) fn utf8(bytes: &[u8]) -> Outcome<&str> {
    std::str::from_utf8(bytes).map_err(|_| Problem::NotUtf8.into())
}

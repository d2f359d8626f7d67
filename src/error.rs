//! Errors. Codecs report [`Damage`] at a position in their input; readers add the file and the base offset.

use std::io;
use std::path::{Path, PathBuf};

use arrow_schema::ArrowError;

/// The result of any fallible call in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// Why an operation failed.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error("{path}: {source}")]
    Io { path: PathBuf, source: io::Error },
    #[error("cannot write the output: {0}")]
    Write(#[source] io::Error),
    #[error("cannot allocate a result buffer: {0}")]
    Memory(#[source] io::Error),
    #[error(transparent)]
    Corrupt(Box<Corrupt>),
    #[error("{path}: found no .svp file or Prometheus block here")]
    NoSource { path: PathBuf },
    #[error("{path}: already exists; pass --force to replace it")]
    Exists { path: PathBuf },
    #[error("{path}: this is also being read, and {why}; write to another name")]
    OutputIsInput { path: PathBuf, why: &'static str },
    #[error("there are no samples to write; check the inputs, --match, --from and --to")]
    NoSamples,
    #[error("{flag} cannot apply: {why}")]
    Inapplicable { flag: &'static str, why: String },
    #[error("cannot read `{text}` as a selector: expected {expected} at byte {offset}")]
    Selector { text: String, offset: usize, expected: &'static str },
    #[error("bad regular expression in selector: {0}")]
    Regex(#[from] regex::Error),
    #[error("label `{name}` appears twice in one series")]
    RepeatedLabel { name: String },
    #[error("a label has a value but no name")]
    UnnamedLabel,
    #[error("no column `{name}`; the columns are: {known}")]
    UnknownColumn { name: String, known: String },
    #[error("SILVERPACK_SIMD is `{0}`; use scalar, avx2, avx512 or neon")]
    UnknownSimdLevel(String),
    #[error("{path}: its times do not fit in 64 bits of {unit}, the finest unit among the sources")]
    TimeOverflow { path: PathBuf, unit: crate::TimeUnit },
    #[error(
        "{first} and {second} overlap in time for {series} and disagree there; pass --source-label NAME \
         to label each by its file or folder, or --merge if they are one series"
    )]
    Conflict { series: String, first: PathBuf, second: PathBuf },
    #[error("{series}: the writer takes series in label order, and each one's samples in time order")]
    Unordered { series: String },
    #[error("{series}: {source}")]
    Histogram { series: String, source: crate::series::InvalidHistogram },
    #[error("{series}: {what} is {found}, over the limit of {limit}")]
    Limit { series: String, what: &'static str, found: usize, limit: usize },
    #[error(transparent)]
    Prometheus(#[from] crate::prometheus::Error),
    #[error(transparent)]
    Sort(#[from] crate::ingest::sort::Error),
    #[error(transparent)]
    Append(#[from] crate::ingest::append::Error),
    #[error(transparent)]
    Arrow(ArrowError),
}

impl Error {
    /// Returns a closure for `map_err` that names the file behind an I/O error.
    pub fn io(path: &Path) -> impl Fn(io::Error) -> Self + '_ {
        move |source| Self::Io { path: path.to_owned(), source }
    }

    /// Whether the caller's arguments are at fault, and not the data or the machine.
    pub fn is_usage(&self) -> bool {
        matches!(
            self,
            Self::OutputIsInput { .. }
                | Self::Inapplicable { .. }
                | Self::Selector { .. }
                | Self::Regex(_)
                | Self::UnknownColumn { .. }
                | Self::UnknownSimdLevel(_)
        )
    }
}

impl From<Error> for ArrowError {
    fn from(error: Error) -> Self {
        match error {
            Error::Arrow(inner) => inner,
            other => Self::ExternalError(Box::new(other)),
        }
    }
}

/// Recovers this crate's typed error from one that travelled through a `RecordBatchReader`.
impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::ExternalError(inner) => match inner.downcast::<Self>() {
                Ok(ours) => *ours,
                Err(foreign) => Self::Arrow(ArrowError::ExternalError(foreign)),
            },
            other => Self::Arrow(other),
        }
    }
}

/// Bad bytes in a file. Reads as `cpu.svp: byte 4160: XOR window of 31 + 40 bits exceeds 64; ...`.
#[derive(Debug, thiserror::Error)]
#[error("{path}: byte {offset}: {fault}; {}", fault.advice())]
pub struct Corrupt {
    /// The damaged file.
    pub path: PathBuf,
    /// Where the fault is, or the start of the checksummed part that holds it.
    pub offset: u64,
    /// What is wrong.
    pub fault: Fault,
}

/// Bad bytes in a buffer.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("byte {offset}: {fault}")]
pub struct Damage {
    /// Position in the buffer.
    pub offset: usize,
    /// What is wrong.
    pub fault: Fault,
}

impl Damage {
    /// Locates the damage in a file, given where the buffer starts.
    #[cold]
    pub fn in_file(self, path: &Path, base: u64) -> Error {
        self.fault.in_file(path, base.saturating_add(self.offset as u64))
    }
}

/// What is wrong with some bytes.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Fault {
    #[error("the data ends early")]
    Truncated,
    #[error("{part} checksum is {computed:#010x}, expected {stored:#010x}")]
    Checksum { part: &'static str, stored: u32, computed: u32 },
    #[error("XOR window of {lead} + {len} bits exceeds 64")]
    Window { lead: u8, len: u8 },
    #[error("not {0}, or cut short")]
    Magic(&'static str),
    #[error("unknown {what} {id}")]
    Unknown { what: &'static str, id: u64 },
    #[error("invalid {0}")]
    Invalid(&'static str),
    #[error("invalid JSON: {0}")]
    Json(Box<str>),
    #[error("{what} is {found}, over the limit of {limit}")]
    Limit { what: &'static str, found: u64, limit: u64 },
    #[error("there is no memory for the {0} bytes that this part unpacks to")]
    Memory(u64),
}

impl Fault {
    /// Places the fault in a buffer.
    #[cold]
    pub fn at(self, offset: usize) -> Damage {
        Damage { offset, fault: self }
    }

    /// Places the fault in a file.
    #[cold]
    pub fn in_file(self, path: &Path, offset: u64) -> Error {
        Error::Corrupt(Box::new(Corrupt { path: path.to_owned(), offset, fault: self }))
    }

    fn advice(&self) -> &'static str {
        match self {
            Self::Unknown { .. } => "if the file is sound, it needs a newer silverpack",
            Self::Memory(_) => "if the file is sound, read it with more memory or fewer threads",
            _ => "restore the file from a copy",
        }
    }
}

//! A folder of archives that keeps growing, and that any number of readers can scan meanwhile.
//!
//! ```
//! use silverpack::ingest::append::{Appender, Options};
//! use silverpack::series::Value;
//! use silverpack::{Dataset, Labels, Time};
//!
//! # let temporary = tempfile::tempdir().unwrap();
//! # let folder = temporary.path();
//! let mut appender = Appender::open(folder, Options::default())?;
//! let labels: Labels = r#"temperature{room="lab"}"#.parse()?;
//! appender.push(labels.as_ref(), Time::millis(60_000), Value::Float(21.5))?;
//! appender.commit()?; // From here on the sample survives a crash, and readers see it.
//! assert_eq!(Dataset::open([folder])?.stored_samples(), 1);
//! # Ok::<(), silverpack::Error>(())
//! ```

mod add;
mod appender;
mod compact;
mod difference;
mod folder;
mod ledger;
mod reach;

use std::path::PathBuf;
use std::time::Duration;

pub use add::Added;
pub use appender::Appender;

use crate::series::Tally;
use crate::{TimeUnit, WriteOptions};

/// Settings for an [`Appender`].
#[derive(Debug, Clone)]
pub struct Options {
    /// How to write archives. The unit follows the samples instead.
    pub write: WriteOptions,
    /// Where large indexes wait while an archive is written. The system's folder for temporary files by default.
    pub temp_dir: PathBuf,
    /// A commit seals the log once it has this many bytes. A float sample takes about 12.
    pub seal_bytes: u64,
    /// A commit seals the log once it is this old.
    pub seal_age: Duration,
    /// Compaction makes archives of up to about this size.
    pub compact_bytes: u64,
    /// Lets [`Appender::add`], and archives put in the folder by hand, join series even where they overlap in time and disagree.
    pub merge: bool,
    /// Counts the repeats that sealing and compaction collapse.
    pub tally: Tally,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            write: WriteOptions::default(),
            temp_dir: std::env::temp_dir(),
            seal_bytes: 64 << 20,
            seal_age: Duration::from_secs(2 * 3600),
            compact_bytes: 256 << 20,
            merge: false,
            tally: Tally::default(),
        }
    }
}

/// Why samples could not be added.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error("{path}: another writer is appending to this folder; stop it, or wait for it to end")]
    Locked { path: PathBuf },
    #[error("{path}: this is a file, and append keeps a folder of archives")]
    NotAFolder { path: PathBuf },
    #[error("{path}: this folder holds Prometheus data; name the folder of archives first, then the inputs")]
    OfPrometheus { path: PathBuf },
    #[error(
        "{path}: this is inside the folder of archives, so nothing would be added, and deleting it would lose it; move it out first"
    )]
    InputInside { path: PathBuf },
    #[error("{what}: with these times the folder would not fit in 64 bits of {unit}; check their unit")]
    OutOfReach { what: String, unit: TimeUnit },
    #[error("{series}: {source}")]
    Histogram { series: String, source: crate::series::InvalidHistogram },
    #[error("over 1 GiB of samples await a commit; commit more often")]
    CommitTooLarge,
}

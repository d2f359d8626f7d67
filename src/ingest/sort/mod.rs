//! Samples in any order, sorted within a memory budget.
//!
//! ```text
//! Batch (any thread) -> Sorter's buffer, by series -> sorted runs, as temporary archives -> one archive
//! ```
//! Repeated timestamps keep the order in which they were added. Input that is already in order is encoded as
//! it arrives, into a single run that needs no merging.

mod arrow;
mod batch;
mod buffer;
mod keys;
mod merge;
mod sorter;
mod spool;
mod text_column;

use arrow_schema::DataType;
pub use batch::{Batch, KeyId, SeriesId};
pub use sorter::{Options, Sorted, Sorter};
pub use text_column::TextColumn;

use crate::TimeUnit;

/// Why samples could not be taken.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error("the times do not all fit in 64 bits of {0}, the unit that the finest of them needs")]
    TimeOverflow(TimeUnit),
    #[error("there is no `{0}` column")]
    MissingColumn(&'static str),
    #[error("column `{name}` is {found}, where a scan has {expected}")]
    ColumnType { name: String, found: DataType, expected: &'static str },
    #[error("a row has a value but no `{0}`")]
    Null(&'static str),
}

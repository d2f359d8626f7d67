//! Samples in any order, sorted within a memory budget.
//!
//! ```text
//! Batch (any thread) -> Sorter's buffer, by series -> sorted runs, as temporary archives -> one archive
//! ```
//! Repeated timestamps keep the order in which they were added. Input that is in order, by series or by time, is
//! encoded as it arrives, into a single run that needs no merging.

mod arrow;
mod batch;
mod buffer;
mod keys;
mod merge;
mod sorted;
mod sorter;
mod spool;
mod text_column;

pub use arrow::whole_times;
use arrow_schema::DataType;
pub use batch::{Batch, KeyId, SeriesId};
pub use sorted::Sorted;
pub use sorter::{Options, Sorter};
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
    #[error("`{first}` and `{second}` say different things; drop the column that is out of date, or change both")]
    ValuesDiffer { first: String, second: String },
    #[error(
        "`series` and the label columns differ in `{label}`; drop `series` to go by the label columns, or drop those \
         and `__name__` to go by `series`"
    )]
    LabelsDiffer { label: String },
}

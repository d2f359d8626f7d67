//! Decoded rows as Arrow batches.

mod batch;
mod columns;
mod dictionaries;
mod histogram;
mod text;

pub use batch::BatchLayout;
pub use columns::{Column, RESERVED_NAMES};
pub use dictionaries::label_columns;
pub use histogram::{array as histogram_array, data_type as histogram_type, rows as histogram_rows};

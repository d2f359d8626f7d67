//! Decoded rows as Arrow batches.

mod batch;
mod columns;
mod dictionaries;
mod histogram;

pub use batch::BatchLayout;
pub use columns::{Column, RESERVED_NAMES};
pub use dictionaries::label_columns;

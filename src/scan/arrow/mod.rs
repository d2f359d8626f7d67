//! Decoded rows as Arrow batches.

mod batch;
mod columns;
mod dictionaries;
mod histogram;
mod histogram_rows;
mod text;

pub use batch::BatchLayout;
pub use columns::Column;

pub use histogram::{array as histogram_array, data_type as histogram_type};
pub use histogram_rows::rows as histogram_rows;

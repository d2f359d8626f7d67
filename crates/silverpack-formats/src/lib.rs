//! CSV, Parquet, Arrow and text protocols for silverpack.

pub mod chart;
mod formula;
pub mod input;
pub mod output;
mod time_option;

pub use output::text::printable_lines;
pub use time_option::parse_time;

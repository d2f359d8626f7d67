//! CSV, Parquet, Arrow and text protocols for silverpack.

pub mod chart;
pub mod input;
pub mod output;
mod time_option;

pub use time_option::parse_time;

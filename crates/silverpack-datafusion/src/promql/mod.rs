//! `rate`, `increase`, `resample` and `histogram_quantile`, with the results that Prometheus gives.

mod arguments;
mod classic;
mod counter;
mod counts;
mod grid;
mod native;
mod quantile;
mod reader;

pub use arguments::parse_duration;
pub(crate) use arguments::{GridFunction, interval_nanos};
pub(crate) use grid::{Function, Grid};
pub(crate) use quantile::{HistogramQuantile, histogram_quantile};
pub(crate) use reader::GridReader;

//! Aggregation inside the scan.
//!
//! The scan gives one row for each group of labels and bucket of time that a partition has met, with the
//! count, sum and extremes of its samples. DataFusion then runs the query's own grouping over those few rows,
//! so any expression of the labels works, and any of the time that is constant within a bucket.

mod buckets;
mod cells;
mod groups;
mod partials;
mod rule;
mod totals;

pub use rule::AggregateInScan;

//! The one path from sources to samples.
//!
//! ```text
//! Dataset -> Plan -> ranges of series -> a lineup for each -> Tasks -> runs of a series -> Arrow batches
//!            (indexes alone)             (from here on, any thread)
//! ```
//! Most callers need only [`ReaderBuilder`]. Engines that schedule their own work take its [`Plan`].

mod arrow;
mod buffers;
mod builder;
mod cardinality;
mod counted;
mod dataset;
mod decode;
mod discover;
mod draft;
mod grouping;
mod in_order;
mod inventory;
mod lineup;
mod options;
mod overlap;
mod pass;
mod plan;
mod planner;
mod pool;
mod ranges;
mod replicas;
mod series_batch;
mod slices;
mod source_names;
mod task;
mod tasks;
mod vigil;
mod waiting;

pub use arrow::{BatchLayout, Column, histogram_array, histogram_rows, histogram_type};
pub use builder::{Reader, ReaderBuilder};
pub use cardinality::{LabelCounts, LabelUsage};
pub use dataset::Dataset;
pub use grouping::Grouping;
pub use in_order::InOrder;
pub use inventory::{Inventory, SeriesSummary, Usage};
pub use options::OpenOptions;
pub use plan::{Plan, SeriesFilter, Split};
pub use series_batch::SeriesBatch;
pub use task::{Decoded, Stretch, Task};
pub use tasks::{Share, Tasks};

pub use crate::source::Needs;

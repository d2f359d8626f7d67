//! The one path from sources to samples.
//!
//! ```text
//! Dataset -> Plan -> series merged across sources -> Tasks -> runs of a series -> Arrow batches
//! ```
//! Most callers need only [`ReaderBuilder`]. Engines that schedule their own work take its [`Plan`].

mod arrow;
mod buffers;
mod builder;
mod counted;
mod dataset;
mod decode;
mod discover;
mod inventory;
mod options;
mod overlap;
mod pipeline;
mod plan;
mod planner;
mod pool;
mod relabel;
mod replicas;
mod series_merge;
mod task;
mod vigil;

pub use arrow::{BatchLayout, Column, histogram_array, histogram_rows, histogram_type, label_columns};
pub use builder::{Reader, ReaderBuilder};
pub use dataset::Dataset;
pub use inventory::{Inventory, SeriesSummary, Usage};
pub use options::OpenOptions;
pub use pipeline::InOrder;
pub use plan::{Plan, SeriesFilter, Split};
pub use planner::Tasks;
pub use task::{Decoded, Needs, Stretch, Task};

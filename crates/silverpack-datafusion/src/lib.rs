//! SQL over silverpack sources, through DataFusion.
//!
//! [`register`] adds the tables `samples` and `series` to a `SessionContext` of your own, with `rate`, `increase`,
//! `resample`, `histogram_quantile` and the rules that move work into the scan. [`Session`] does the same for
//! synchronous code.
//!
//! ```text
//! SQL -> narrow (filters become a Plan) -> scan (partitions share its tasks) -> rows, grid points or partial aggregates
//! ```

mod aggregate;
mod context;
mod error;
mod lineage;
mod narrow;
mod promql;
mod scan;
mod script;
mod session;
mod tables;
mod window;

pub use aggregate::AggregateInScan;
pub use context::{install, register};
pub use datafusion;
pub use error::Error;
pub use promql::parse_duration;
pub use script::Script;
pub use session::{Query, Rows, Session, SessionOptions};
pub use tables::{SamplesTable, SeriesTable};

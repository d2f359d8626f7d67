//! SQL over silverpack sources, through DataFusion.
//!
//! [`register`] adds the tables `samples` and `series` to a `SessionContext` of your own, with `rate`, `increase`,
//! `resample`, `histogram_quantile` and the rules that move work into the scan. [`Session`] does the same for
//! synchronous code.
//!
//! ```no_run
//! use silverpack::{Dataset, Plan};
//! use silverpack_datafusion::{Session, SessionOptions};
//!
//! let session = Session::new(&SessionOptions::default())?;
//! session.register(Plan::new(Dataset::open(["metrics.svp"])?))?;
//! for batch in session.query("SELECT job, max(value) FROM samples GROUP BY job")?.run()? {
//!     println!("{} jobs", batch?.num_rows());
//! }
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```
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
mod yielding;

pub use aggregate::AggregateInScan;
pub use context::{install, register};
pub use datafusion;
pub use error::Error;
pub use promql::parse_duration;
pub use script::Script;
pub use session::{Query, Rows, Session, SessionOptions};
pub use tables::{SamplesTable, SeriesTable};

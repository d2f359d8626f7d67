//! Object storage for silverpack: `s3://`, `gs://`, `az://` and `https://` wherever a path is taken.
//!
//! ```no_run
//! use std::sync::Arc;
//! use silverpack::{Dataset, OpenOptions};
//! use silverpack_remote::Remote;
//!
//! let options = OpenOptions { storage: Arc::new(Remote::default()), ..OpenOptions::default() };
//! let dataset = Dataset::open_with(["s3://metrics/2025/", "recent.svp"], &options)?;
//! # Ok::<(), silverpack::Error>(())
//! ```
//! Every call blocks, and may be made from any thread. Nothing starts until the first URL is used.

mod client;
mod failure;
mod location;
mod object;
mod output;
mod runtime;
mod storage;
mod stores;

pub use output::Output;
pub use storage::Remote;

//! Reads Prometheus blocks and `.svp` archives into Arrow, and writes such archives.
//!
//! ```
//! use silverpack::{Dataset, Plan, ReaderBuilder, WriteOptions, storage::OutputFile};
//!
//! # let folder = tempfile::tempdir().unwrap();
//! # let path = folder.path().join("metrics.svp");
//! let blocks = Plan::new(Dataset::open(["examples/blocks"])?);
//! silverpack::pack(&blocks, OutputFile::create(&path, false)?, WriteOptions::default(), |_| ())?.commit()?;
//!
//! let mut rows = 0;
//! for batch in ReaderBuilder::open(&path)?.with_stale_markers(true).build() {
//!     rows += batch?.num_rows();
//! }
//! assert_eq!(rows, 241_740);
//! # Ok::<(), silverpack::Error>(())
//! ```

#[cfg(not(all(target_endian = "little", target_pointer_width = "64")))]
compile_error!("silverpack needs a 64-bit, little-endian target");

pub mod bits;
mod bulk;
mod codec;
mod error;
mod file;
pub mod ingest;
pub mod prometheus;
pub mod scan;
pub mod series;
mod simd;
pub mod source;
pub mod storage;

pub use codec::gorilla;
pub use error::{Corrupt, Damage, Error, Fault, Result};
pub use file::{Codec, EXTENSION, WriteOptions, Writer};
pub use ingest::pack;
pub use scan::{Dataset, OpenOptions, Plan, Reader, ReaderBuilder};
pub use series::{Labels, LabelsRef, Selector, Time, TimeUnit};
pub use simd::SimdLevel;

#[cfg(doctest)]
#[doc = include_str!("../docs/scanning.md")]
struct ManualExamples;

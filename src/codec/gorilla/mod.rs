//! The Gorilla codec: timestamps as differences of differences, values as XORs with the one before.
//!
//! A chunk is serial, so [`BatchDecoder`] runs its lanes across chunks, never along one. Every SIMD
//! level returns the scalar decoder's bits, NaN payloads included.
//!
//! ```
//! use silverpack::gorilla::{Appender, BatchDecoder, Dialect};
//!
//! let mut appender = Appender::new(Dialect::Prometheus);
//! appender.append(1_000, 12.0)?;
//! appender.append(2_000, 24.0)?;
//! let chunk = appender.finish();
//!
//! let (mut times, mut values) = (Vec::new(), Vec::new());
//! BatchDecoder::new(Dialect::Prometheus).decode(&[&chunk, &chunk], &mut times, &mut values)?;
//! assert_eq!(times, [1_000, 2_000, 1_000, 2_000]);
//! assert_eq!(values, [12.0, 24.0, 12.0, 24.0]);
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod appender;
mod batch;
mod dialect;
mod kernel;
mod lanes;
mod scalar;
mod starts;
mod twins;
mod window;

pub use appender::{AppendError, Appender};
pub(crate) use batch::Job;
pub use batch::{BatchDecoder, ChunkError};
pub use dialect::{Dialect, sample_count};
pub(crate) use starts::{StartCode, has_starts};
pub(crate) use twins::starts_live;
pub(crate) use window::Window;

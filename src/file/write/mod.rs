//! Writing an archive. Samples gather in a *stripe* of consecutive series; a full stripe is cut by time
//! into pages, which are encoded in parallel. Every cut depends on the data and the options alone, so the
//! bytes are the same on any thread count and SIMD level.

mod dictionary;
mod directory;
mod encode;
mod index;
mod page;
mod sink;
mod stripe;
mod timelines;
mod writer;

pub use writer::{Codec, WriteOptions, Writer};

//! Prometheus's on-disk formats, with what Thanos and Mimir add to them.
//!
//! A [`Dataset`](crate::Dataset) reads blocks and logs in place, and [`export`](crate::ingest::export) writes
//! blocks. This module has their options, and the parts for working with single chunks and blocks.

mod block;
mod chunk;

mod directory;
mod downsampled;
mod entries;
mod error;
mod index;
mod index_file;
mod kinds;
mod labels;
mod listing;
mod meta;
mod order;
mod postings;
mod rules;
mod segment;
mod tombstones;
mod wal;
mod write;

pub use chunk::decode_chunk;
pub use directory::Options;
pub(crate) use directory::{Context, is_block, is_block_name, open_block, open_blocks, open_directory};
pub use downsampled::Resolution;
pub use error::Error;

pub use write::{BlockWriter, ChunkEncoder, EncodedChunk};

//! Prometheus's on-disk formats, read in place.

mod block;
mod cursor;
mod directory;
mod index;
mod meta;
mod segment;
mod tombstones;

pub(crate) use directory::{Context, is_block, open_block, open_directory};
pub use directory::{Error, Options};

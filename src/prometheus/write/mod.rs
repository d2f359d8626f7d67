//! Writes chunks and blocks as Prometheus does.

mod block;
mod encoder;
mod index;
mod segments;

pub use block::BlockWriter;
pub use encoder::{ChunkEncoder, EncodedChunk};

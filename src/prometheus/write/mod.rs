//! Writes chunks and blocks as Prometheus does.

mod block;
mod encoder;
mod index;

pub use block::BlockWriter;
pub use encoder::{ChunkEncoder, EncodedChunk};

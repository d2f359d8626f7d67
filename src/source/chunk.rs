//! Chunks as a scan plans with them: plain records that point into the stores that hold their bytes.

use std::sync::Arc;

use super::Decoding;
use crate::series::Span;
use crate::{Damage, Error, Result};

/// Consecutive samples of one series, not yet decoded.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Chunk {
    /// Covers every wanted sample.
    pub(crate) span: Span,
    /// The `value` of every sample, if `is_constant`.
    pub(crate) value: f64,
    /// The position of its store in the list that it belongs to.
    pub(crate) store: u32,
    /// Tells the store which chunk this is.
    pub(crate) address: u32,
    /// Exactly how many samples decoding gives.
    pub(crate) samples: u32,
    /// The memory that decoding takes, in rows of plain numbers. Texts and histograms count for more than one.
    pub(crate) weight: u32,
    /// How many of its stored samples come before those.
    pub(crate) skipped: u16,
    /// Whether the index says that its samples are all one number, and not stale.
    pub(crate) is_constant: bool,
    /// False if it is known to hold no stale marker.
    pub(crate) may_be_stale: bool,
    /// Whether samples outside `span` may exist and must be dropped.
    pub(crate) is_clipped: bool,
    /// Whether it overlaps other chunks, so that all its columns are needed to merge them.
    pub(crate) is_merged: bool,
    /// Whether an earlier task reads it too, and has been charged its bytes.
    pub(crate) is_read_again: bool,
}

impl Chunk {
    #[inline(always)]
    pub(crate) fn constant(&self) -> Option<f64> {
        self.is_constant.then_some(self.value)
    }

    /// Keeps only the samples inside `span`.
    pub(crate) fn clip(&mut self, span: Span) {
        let kept = self.span.intersect(span);
        self.is_clipped |= kept != self.span;
        self.span = kept;
    }
}

/// Holds the bytes of chunks.
pub(crate) trait Store: Send + Sync {
    /// Checks its `chunks`, and decodes them into the next rows.
    fn read<'a>(&'a self, chunks: &[Chunk], decoding: &mut Decoding<'a, '_>) -> Result<()>;

    /// Turns damage in the bytes that it [deferred](Decoding::defer) into an error with file and offset.
    fn locate(&self, chunk: &Chunk, damage: Damage) -> Error;

    /// Whether it can tell, without decoding the chunk, that its first sample is no stale marker.
    fn starts_live(&self, _chunk: &Chunk) -> bool {
        false
    }

    /// The name of the chunk's codec.
    fn codec(&self, chunk: &Chunk) -> &'static str;

    /// The chunk's share of the stored bytes.
    fn size(&self, chunk: &Chunk) -> u32;
}

/// Chunks and their stores.
#[derive(Default)]
pub(crate) struct ChunkList {
    pub(crate) chunks: Vec<Chunk>,
    pub(crate) stores: Vec<Arc<dyn Store>>,
    /// The bytes that its stores have yet to take from a cache of fetched ranges.
    pub(crate) cached_bytes: u64,
}

impl ChunkList {
    /// Returns what chunks are to call it.
    pub(crate) fn add_store(&mut self, store: Arc<dyn Store>) -> u32 {
        self.stores.push(store);
        self.stores.len() as u32 - 1
    }

    pub(crate) fn store_of(&self, chunk: &Chunk) -> &dyn Store {
        &*self.stores[chunk.store as usize]
    }
}

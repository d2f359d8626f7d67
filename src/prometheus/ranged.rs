//! Fetches the chunks of a block that is not resident ahead of the scan, many series at a time.

use std::sync::Arc;

use super::block::Block;
use crate::Result;
use crate::series::{Chunk, Found, Provenance, SeriesCursor, Span};

/// The index gives no lengths. Prometheus cuts chunks at about half of this, and longer ones still read.
const LIKELY_RECORD_BYTES: u64 = 2048;
/// The chunks of so many series take longer to send than a request takes to start.
const SERIES_A_REQUEST: usize = 1024;

pub(super) struct Prefetching<C> {
    inner: C,
    block: Arc<Block>,
    span: Span,
    /// Whether chunks have been asked for since the last series were listed. A mere listing fetches almost none.
    is_reading: bool,
    /// Series listed but not announced.
    waiting: Vec<u64>,
}

impl<C> Prefetching<C> {
    pub(super) fn new(inner: C, block: Arc<Block>, span: Span) -> Self {
        Self { inner, block, span, is_reading: true, waiting: Vec::new() }
    }

    fn announce(&mut self) -> Result<()> {
        let (block, mut ranges) = (&*self.block, vec![Vec::new(); self.block.segments.len()]);
        for id in self.waiting.drain(..) {
            let locate = |damage| block.in_index(damage);
            block.index()?.chunks((id >> 32) as u32, id as u32, locate, |span, reference| {
                if let Some(ranges) = ranges.get_mut((reference >> 32) as usize).filter(|_| span.overlaps(self.span)) {
                    let start = u64::from(reference as u32);
                    ranges.push(start..start + LIKELY_RECORD_BYTES);
                }
                Ok(())
            })?;
        }
        for (segment, mut ranges) in block.segments.iter().zip(ranges) {
            ranges.iter_mut().for_each(|range| range.end = range.end.min(segment.size()));
            ranges.retain(|range| !range.is_empty());
            segment.blob.prefetch(&ranges);
        }
        Ok(())
    }
}

impl<C: SeriesCursor> SeriesCursor for Prefetching<C> {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        let mut more = Found::default();
        while found.ids.len() < SERIES_A_REQUEST {
            more.truncate(0);
            self.inner.next_series(&mut more)?;
            if more.ids.is_empty() {
                break;
            }
            more.labels.iter().zip(&more.ids).for_each(|(labels, &id)| found.push(labels, id));
        }
        self.waiting.extend(&found.ids);
        if std::mem::take(&mut self.is_reading) { self.announce() } else { Ok(()) }
    }

    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance> {
        if !std::mem::replace(&mut self.is_reading, true) && !self.waiting.is_empty() {
            let skipped = self.waiting.iter().position(|&waiting| waiting == id).unwrap_or(0);
            self.waiting.drain(..skipped);
            self.announce()?;
        }
        self.inner.chunks(id, chunks)
    }
}

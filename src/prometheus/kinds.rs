//! Finds the kinds of a block's samples, which only the headers of its chunks tell.

use std::ops::Range;
use std::sync::Arc;

use rayon::prelude::*;

use super::block::Block;
use super::chunk::{Encoded, any_has_starts};
use super::listing::BlockListing;
use super::segment::{HEADER, Segment};
use crate::Result;
use crate::series::{Kind, Kinds};
use crate::source::{Listing, Selection};

/// A walk over chunk headers is cut into stretches of about this many series.
const SERIES_A_STRETCH: usize = 4096;
/// Each header is a cache miss, and tells where the next is. Walking several stretches in turn lets the misses overlap.
const STRETCHES_AT_A_TIME: usize = 16;

/// The kinds of the chunks seen so far.
#[derive(Default)]
struct Found<'a> {
    kinds: Kinds,
    /// Chunks whose headers do not tell whether they have start timestamps.
    undecided: Vec<Encoded<'a>>,
}

impl<'a> Found<'a> {
    /// Adds the chunk at `offset`, and returns where it ends.
    #[inline(always)]
    fn add(&mut self, segment: &'a Segment, offset: u64) -> Result<u64> {
        let (chunk, (kind, has_starts), end) = segment.header(offset)?;
        // The count of a chunk of histograms is floats.
        self.kinds = self.kinds | kind.into() | if segment.is_downsampled() { Kind::Float } else { kind }.into();
        match has_starts {
            Some(false) => {}
            Some(true) => self.kinds = self.kinds | Kinds::STARTS,
            None => self.undecided.push(chunk),
        }
        Ok(end)
    }

    fn finish(self) -> Kinds {
        let has_starts =
            !self.undecided.is_empty() && !self.kinds.has(Kinds::STARTS) && any_has_starts(&self.undecided);
        if has_starts { self.kinds | Kinds::STARTS } else { self.kinds }
    }
}

/// The kinds in all of `parts`. The first part's error wins.
fn in_any<T: Sync>(parts: &[T], kinds: impl Fn(&T) -> Result<Kinds> + Sync + Send) -> Result<Kinds> {
    let each: Vec<_> =
        if parts.len() == 1 { parts.iter().map(kinds).collect() } else { parts.par_iter().map(kinds).collect() };
    each.into_iter().try_fold(Kinds::default(), |all, kinds| Ok(all | kinds?))
}

/// Walks every segment from one record to the next.
pub(super) fn of_all(block: &Block) -> Result<Kinds> {
    let walk = |stretches: &&[(&Arc<Segment>, Range<u64>)]| {
        let (mut found, mut stretches) = (Found::default(), stretches.to_vec());
        while !stretches.is_empty() {
            stretches.retain(|(_, offsets)| !offsets.is_empty());
            for (segment, offsets) in &mut stretches {
                offsets.start = found.add(segment, offsets.start)?;
                segment.prefetch(offsets.start..offsets.start + 1);
            }
        }
        Ok(found.finish())
    };
    in_any(&stretches(block)?.chunks(STRETCHES_AT_A_TIME).collect::<Vec<_>>(), walk)
}

/// Cuts the segments where the chunks of some evenly spaced series start.
fn stretches(block: &Block) -> Result<Vec<(&Arc<Segment>, Range<u64>)>> {
    let index = block.index()?;
    let mut entries = index.entries(&[]);
    let mut starts = vec![vec![HEADER.len() as u64]; block.segments.len()];
    if let Some(all) = index.all_series()? {
        for id in index.list(all)?.ids().step_by(SERIES_A_STRETCH).skip(1) {
            let mut first = None;
            entries.chunks(id, |_, reference| {
                first.get_or_insert(reference);
                Ok(())
            })?;
            if let Some((starts, reference)) = first.and_then(|it| Some((starts.get_mut((it >> 32) as usize)?, it))) {
                starts.push(u64::from(reference as u32));
            }
        }
    }
    let mut stretches = Vec::new();
    for (segment, mut starts) in block.segments.iter().zip(starts) {
        starts.push(segment.size());
        starts.sort_unstable();
        stretches.extend(starts.array_windows().map(|&[start, end]| (segment, start..end.min(segment.size()))));
    }
    Ok(stretches)
}

/// Looks only at the chunks that `selection` reads.
pub(super) fn of_selected(block: &Arc<Block>, selection: &Selection) -> Result<Kinds> {
    let (listing, index) =
        (BlockListing::new(block.clone(), &Selection { wants_order: false, ..selection.clone() })?, block.index()?);
    let of_group = |&group: &usize| {
        let (mut found, mut entries) = (Found::default(), index.entries(&[]));
        for &id in &listing.series(group)? {
            listing
                .for_each_chunk(&mut entries, id, |segment, offset, _| found.add(segment, offset.into()).map(drop))?;
        }
        Ok(found.finish())
    };
    in_any(&(0..listing.group_count()).collect::<Vec<_>>(), of_group)
}

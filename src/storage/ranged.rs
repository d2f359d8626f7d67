//! A [`Blob`] over anything that is slow to ask: it joins announced ranges and fetches them ahead of the reader.
//!
//! An announcement that fits the window starts at once. A larger one becomes a *route*, which is fetched a
//! window at a time as reads move along it. Files that are read together share the cache, so the window
//! narrows as they grow in number.

use std::collections::VecDeque;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use bytes::Bytes;

use super::Blob;
use super::pieces::{Piece, RangeCache};
use crate::{Error, Result};

/// Enough for every thread of a query to follow its own. Older ones were abandoned.
const MAX_ROUTES: usize = 64;
/// How many times the usual gap may be bridged where that adds little to the whole.
const WIDEST_BRIDGE: u64 = 8;

/// Fetches ranges of one sealed file. Calls block, and several run at once.
pub trait Fetch: Send + Sync {
    /// Returns the bytes in `range`. It must fail if the file is no longer the one that was opened.
    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes>;

    /// The most unwanted bytes that are cheaper to fetch than a second request.
    fn gap(&self) -> u64;
}

/// The error for a file that is no longer the one that was opened.
pub fn replaced() -> io::Error {
    io::Error::other("it was changed or replaced while being read; open it again")
}

/// A file that is read by range, through a [`RangeCache`].
pub struct Ranged {
    path: PathBuf,
    size: u64,
    source: Arc<dyn Fetch>,
    cache: Arc<RangeCache>,
    /// Tells its pieces in the cache from other files'.
    file: u64,
    /// Sorted, disjoint ranges that are not all fetched yet. The newest comes first.
    routes: Mutex<VecDeque<Vec<Range<u64>>>>,
}

impl Ranged {
    /// Reads a file of `size` bytes from `source`, to be called `path` in errors.
    pub fn new(path: impl Into<PathBuf>, size: u64, source: impl Fetch + 'static, cache: Arc<RangeCache>) -> Self {
        let file = cache.add_file();
        Self { path: path.into(), size, source: Arc::new(source), cache, file, routes: Mutex::default() }
    }

    /// Takes the file's last bytes, from the request that found its size.
    #[must_use]
    pub fn with_tail(self, tail: Bytes) -> Self {
        if let Some(start) = self.size.checked_sub(tail.len() as u64).filter(|_| !tail.is_empty()) {
            self.cache.insert(self.file, Piece::filled(start, tail, self.source.clone()));
        }
        self
    }

    fn routes(&self) -> MutexGuard<'_, VecDeque<Vec<Range<u64>>>> {
        self.routes.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Starts fetching what the cache lacks of `range`, and returns the pieces that cover it.
    fn start(&self, range: Range<u64>) -> Vec<Arc<Piece>> {
        self.cache.cover(self.file, range, &self.source)
    }

    /// What to fetch for a read of `range`, which opens a piece or misses the cache: the read and what should follow.
    fn ahead_of(&self, range: &Range<u64>) -> Vec<Range<u64>> {
        let mut routes = self.routes();
        let next_in = |route: &[Range<u64>]| route.partition_point(|leg| leg.end <= range.start);
        let passes = |route: &Vec<_>| route.get(next_in(route)).is_some_and(|leg| leg.start <= range.start);
        let window = self.cache.window();
        let Some(position) = routes.iter().position(passes) else {
            let run = self.cache.run_into(self.file, range);
            let guess = run.saturating_mul(2).min(self.cache.allowance());
            return Vec::from_iter(Some(range.start..range.start.saturating_add(guess).clamp(range.end, self.size)));
        };
        let route = &routes[position];
        let (mut ahead, mut left) = (Vec::new(), window.max(range.end - range.start));
        for leg in &route[next_in(route)..] {
            let start = leg.start.max(range.start);
            // Windows end on a grid, or each small step forward would be a small request.
            let limit = (start + left).next_multiple_of((window / 8).next_power_of_two());
            ahead.push(start..leg.end.min(limit));
            left -= left.min(leg.end - start);
            if left == 0 {
                return ahead;
            }
        }
        routes.remove(position);
        self.cache.set_on_route(self.file, !routes.is_empty());
        ahead
    }
}

impl Blob for Ranged {
    fn path(&self) -> &Path {
        &self.path
    }

    fn size(&self) -> u64 {
        self.size
    }

    fn prefetch(&self, ranges: &[Range<u64>]) {
        let legs = bridge(coalesce(ranges, self.source.gap(), self.size), self.source.gap() * WIDEST_BRIDGE);
        if legs.iter().map(|leg| leg.end - leg.start).sum::<u64>() <= self.cache.allowance() {
            return legs.into_iter().for_each(|leg| drop(self.start(leg)));
        }
        let mut routes = self.routes();
        routes.push_front(legs);
        routes.truncate(MAX_ROUTES);
        self.cache.set_on_route(self.file, true);
    }

    fn read_within(&self, range: Range<u64>) -> Result<Bytes> {
        if range.is_empty() {
            return Ok(Bytes::new());
        }
        let pieces = self.cache.reread(self.file, &range).map(|piece| vec![piece]).unwrap_or_else(|| {
            self.ahead_of(&range).into_iter().for_each(|leg| drop(self.start(leg)));
            self.start(range.clone())
        });
        // A copy, because a slice would keep its whole piece alive after the cache had let go of it.
        let mut bytes = Vec::new();
        for piece in &pieces {
            let part = piece.read(&range).inspect_err(|_| self.cache.forget(self.file));
            let part = part.map_err(Error::io(&self.path))?;
            let missing = (range.end - range.start) as usize - bytes.len();
            bytes.try_reserve_exact(missing).map_err(|error| Error::Memory(error.into()))?;
            bytes.extend_from_slice(part);
        }
        Ok(bytes.into())
    }
}

impl Drop for Ranged {
    fn drop(&mut self) {
        self.cache.remove_file(self.file);
    }
}

/// Sorts ranges, cuts them off at `size`, and joins those at most `gap` apart.
fn coalesce(ranges: &[Range<u64>], gap: u64, size: u64) -> Vec<Range<u64>> {
    let mut legs: Vec<_> =
        ranges.iter().map(|range| range.start..range.end.min(size)).filter(|range| !range.is_empty()).collect();
    legs.sort_by_key(|leg| leg.start);
    legs.dedup_by(|next, last| {
        let joins = next.start <= last.end.saturating_add(gap);
        if joins {
            last.end = last.end.max(next.end);
        }
        joins
    });
    legs
}

/// Also joins legs across gaps of up to `widest`, the narrowest first, while that adds at most half to their bytes.
fn bridge(legs: Vec<Range<u64>>, widest: u64) -> Vec<Range<u64>> {
    let mut gaps: Vec<_> = legs.windows(2).map(|pair| pair[1].start - pair[0].end).collect();
    gaps.sort_unstable();
    let mut spare = legs.iter().map(|leg| leg.end - leg.start).sum::<u64>() / 2;
    let affords = |equal: &&[u64]| {
        let left = spare.checked_sub(equal.iter().sum());
        spare = left.unwrap_or(0);
        left.is_some() && equal[0] <= widest
    };
    let gap = gaps.chunk_by(u64::eq).take_while(affords).last().map_or(0, |equal| equal[0]);
    coalesce(&legs, gap, u64::MAX)
}

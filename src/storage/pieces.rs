//! The fetched pieces of files, in bounded memory, and the threads that fetch them.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use bytes::Bytes;
use rayon::{ThreadPool, ThreadPoolBuilder};

use super::Fetch;

const CAPACITY: u64 = 256 << 20;
/// Requests in flight. Their threads only wait, so the count owes nothing to the cores.
const FETCHERS: usize = 16;
/// The largest request, as a share of the capacity: 8 MiB, past which an object store gets no faster.
const PIECES: u64 = 32;

/// The result of one request, made by whichever thread gets to it first.
pub(super) struct Piece {
    range: Range<u64>,
    source: Arc<dyn Fetch>,
    bytes: OnceLock<io::Result<Bytes>>,
    was_read: AtomicBool,
}

impl Piece {
    fn new(range: Range<u64>, source: Arc<dyn Fetch>, bytes: OnceLock<io::Result<Bytes>>) -> Arc<Self> {
        Arc::new(Self { range, source, bytes, was_read: AtomicBool::new(false) })
    }

    pub(super) fn filled(start: u64, bytes: Bytes, source: Arc<dyn Fetch>) -> Arc<Self> {
        Self::new(start..start + bytes.len() as u64, source, Ok(bytes).into())
    }

    fn len(&self) -> u64 {
        self.range.end - self.range.start
    }

    fn wait(&self) -> &io::Result<Bytes> {
        self.bytes.get_or_init(|| match self.source.fetch(self.range.clone())? {
            bytes if bytes.len() as u64 == self.len() => Ok(bytes),
            _ => Err(io::ErrorKind::UnexpectedEof.into()),
        })
    }

    /// Its share of `range`, which it must overlap.
    pub(super) fn read(&self, range: &Range<u64>) -> io::Result<&[u8]> {
        self.was_read.store(true, Ordering::Relaxed);
        let bytes = self.wait().as_ref().map_err(|error| io::Error::new(error.kind(), error.to_string()))?;
        let within = |offset: u64| (offset.clamp(self.range.start, self.range.end) - self.range.start) as usize;
        Ok(&bytes[within(range.start)..within(range.end)])
    }
}

/// Memory and threads that [`Ranged`](super::Ranged) files share. The least recently used pieces make room.
pub struct RangeCache {
    capacity: u64,
    state: Mutex<State>,
    /// Without threads, each piece is fetched by its reader.
    fetchers: OnceLock<Option<ThreadPool>>,
}

/// A file's number and an offset in it.
type Key = (u64, u64);

#[derive(Default)]
struct State {
    /// Disjoint pieces by their start, each with the time of its last use.
    pieces: BTreeMap<Key, (Arc<Piece>, u64)>,
    by_use: BTreeMap<u64, Key>,
    clock: u64,
    bytes: u64,
    open_files: u64,
    on_route: BTreeSet<u64>,
}

impl Default for RangeCache {
    /// Holds 256 MiB.
    fn default() -> Self {
        Self::new(CAPACITY)
    }
}

impl RangeCache {
    /// Holds up to `capacity` bytes.
    pub fn new(capacity: u64) -> Self {
        Self { capacity: capacity.max(1 << 12), state: Mutex::default(), fetchers: OnceLock::new() }
    }

    fn state(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub(super) fn add_file(&self) -> u64 {
        let mut state = self.state();
        state.open_files += 1;
        state.tick()
    }

    pub(super) fn remove_file(&self, file: u64) {
        self.forget(file);
        self.set_on_route(file, false);
        self.state().open_files -= 1;
    }

    /// Drops a file's pieces, so that a failed request is not remembered.
    pub(super) fn forget(&self, file: u64) {
        let mut state = self.state();
        while let Some((&key, _)) = state.pieces.range((file, 0)..=(file, u64::MAX)).next() {
            state.remove(key);
        }
    }

    pub(super) fn set_on_route(&self, file: u64, is_on_route: bool) {
        let on_route = &mut self.state().on_route;
        let _changed = if is_on_route { on_route.insert(file) } else { on_route.remove(&file) };
    }

    /// How far one file may read ahead along a route.
    pub(super) fn window(&self) -> u64 {
        self.share_among(self.state().on_route.len() as u64)
    }

    /// How much a file may fetch as soon as it is announced. Every open file may be about to do the same.
    pub(super) fn allowance(&self) -> u64 {
        self.share_among(self.state().open_files)
    }

    fn share_among(&self, files: u64) -> u64 {
        (self.capacity / 4 / files.max(1)).max(self.capacity >> 10)
    }

    /// The piece that holds all of `range`, if it has been read before and so has had its turn to read ahead.
    pub(super) fn reread(&self, file: u64, range: &Range<u64>) -> Option<Arc<Piece>> {
        let mut state = self.state();
        let serves = |piece: &&Arc<Piece>| range.end <= piece.range.end && piece.was_read.load(Ordering::Relaxed);
        let piece = state.holding(file, range.start).filter(serves)?.clone();
        state.touch((file, piece.range.start));
        Some(piece)
    }

    /// The length of the piece that `range` carries on from, if it runs past the end of one that has been read.
    pub(super) fn run_into(&self, file: u64, range: &Range<u64>) -> u64 {
        let state = self.state();
        let is_missing = state.holding(file, range.end - 1).is_none();
        let before = state.holding(file, range.start.saturating_sub(1));
        before.filter(|piece| is_missing && piece.was_read.load(Ordering::Relaxed)).map_or(0, |piece| piece.len())
    }

    pub(super) fn insert(&self, file: u64, piece: Arc<Piece>) {
        self.state().insert(file, piece, self.capacity);
    }

    /// The pieces that cover `range`, in order. Those that were missing are on their way.
    pub(super) fn cover(&self, file: u64, range: Range<u64>, source: &Arc<dyn Fetch>) -> Vec<Arc<Piece>> {
        let (mut state, mut pieces, mut offset) = (self.state(), Vec::new(), range.start);
        while offset < range.end {
            let piece = state.holding(file, offset).cloned().unwrap_or_else(|| {
                let next = state.pieces.range((file, offset)..(file, range.end)).next();
                let end = next.map_or(range.end, |(key, _)| key.1).min(offset.saturating_add(self.capacity / PIECES));
                let piece = Piece::new(offset..end, source.clone(), OnceLock::new());
                state.insert(file, piece.clone(), self.capacity);
                self.fetch_soon(&piece);
                piece
            });
            state.touch((file, piece.range.start));
            offset = piece.range.end;
            pieces.push(piece);
        }
        pieces
    }

    fn fetch_soon(&self, piece: &Arc<Piece>) {
        let build = || ThreadPoolBuilder::new().num_threads(FETCHERS).thread_name(|_| "fetch".into()).build().ok();
        if let Some(fetchers) = self.fetchers.get_or_init(build) {
            let piece = Arc::downgrade(piece);
            fetchers.spawn_fifo(move || {
                if let Some(piece) = piece.upgrade() {
                    piece.wait();
                }
            });
        }
    }
}

impl State {
    fn tick(&mut self) -> u64 {
        self.clock += 1;
        self.clock
    }

    fn holding(&self, file: u64, offset: u64) -> Option<&Arc<Piece>> {
        let (_, (piece, _)) = self.pieces.range((file, 0)..=(file, offset)).next_back()?;
        piece.range.contains(&offset).then_some(piece)
    }

    fn touch(&mut self, key: Key) {
        if let Some((_, used)) = self.pieces.get_mut(&key).filter(|(_, used)| *used != self.clock) {
            self.clock += 1;
            self.by_use.remove(&std::mem::replace(used, self.clock));
            self.by_use.insert(self.clock, key);
        }
    }

    fn insert(&mut self, file: u64, piece: Arc<Piece>, capacity: u64) {
        self.bytes += piece.len();
        while self.bytes > capacity
            && let Some((_, &oldest)) = self.by_use.first_key_value()
        {
            self.remove(oldest);
        }
        let (key, now) = ((file, piece.range.start), self.tick());
        self.pieces.insert(key, (piece, now));
        self.by_use.insert(now, key);
    }

    fn remove(&mut self, key: Key) {
        if let Some((piece, used)) = self.pieces.remove(&key) {
            self.by_use.remove(&used);
            self.bytes -= piece.len();
        }
    }
}

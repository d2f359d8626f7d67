//! Memory that batches have had. Writing to fresh 4 KiB pages is many times slower than decoding, so it is used
//! again, and large pieces sit on huge pages for callers that keep their batches.

use std::collections::VecDeque;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread::{self, ThreadId};
use std::time::{Duration, Instant};

use memmap2::{MmapMut, MmapOptions};

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
const KEPT_BYTES_A_THREAD: usize = 32 << 20;
/// Any more is kept only this long, for programs that drop one large result and read the next.
const SURPLUS_LIFE: Duration = Duration::from_secs(1);

static POOL: Mutex<Pool> = Mutex::new(Pool { unused: VecDeque::new(), bytes: 0, sweeper: None });

struct Pool {
    /// Each with when it came back, oldest first.
    unused: VecDeque<(Mapping, Instant)>,
    bytes: usize,
    /// The process in which a thread is waiting to free the surplus. A forked child has no such thread.
    sweeper: Option<u32>,
}

fn pool() -> MutexGuard<'static, Pool> {
    POOL.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Pool {
    fn remove(&mut self, position: usize) -> Option<Mapping> {
        self.unused.remove(position).map(|(mapping, _)| mapping).inspect(|mapping| self.bytes -= mapping.len)
    }
}

/// Frees what lies unused beyond `kept` bytes, once it has for long enough.
fn sweep(kept: usize) {
    loop {
        let mut pool = pool();
        let Some(&(_, since)) = pool.unused.front().filter(|_| pool.bytes > kept) else {
            pool.sweeper = None;
            return;
        };
        let left = SURPLUS_LIFE.saturating_sub(since.elapsed());
        let expired = if left.is_zero() { pool.remove(0) } else { None };
        drop((pool, expired));
        thread::sleep(left);
    }
}

/// Bytes with arbitrary contents.
pub(super) struct Mapping {
    map: MmapMut,
    start: usize,
    len: usize,
    /// The thread that last filled it.
    writer: ThreadId,
}

impl Mapping {
    /// At least `len` bytes.
    pub(super) fn take(len: usize) -> Result<Self> {
        let (len, writer, threads) = (len.next_power_of_two(), thread::current().id(), rayon::current_num_threads());
        let mut pool = pool();
        // This thread's latest is the likeliest to be in its core's cache. Writing over one that is in
        // another core's cache is several times slower, so that is only for when many lie unused.
        let recent = pool.unused.iter().enumerate().rev().take(32 * threads);
        let own =
            recent.into_iter().find(|(_, (it, _))| (it.len, it.writer) == (len, writer)).map(|(position, _)| position);
        let any = || pool.unused.iter().position(|(it, _)| it.len == len).filter(|_| pool.unused.len() > 8 * threads);
        if let Some(mapping) = own.or_else(any).and_then(|position| pool.remove(position)) {
            return Ok(Self { writer, ..mapping });
        }
        // A surplus of other sizes must not add to what the scan takes.
        let mut unsuitable = Vec::new();
        let floor = pool.bytes.saturating_sub(len).max(KEPT_BYTES_A_THREAD * threads);
        while pool.bytes > floor {
            unsuitable.extend(pool.remove(0));
        }
        drop((pool, unsuitable));
        Self::new(len, writer).map_err(Error::Memory)
    }

    fn new(len: usize, writer: ThreadId) -> std::io::Result<Self> {
        if len < HUGE_PAGE {
            return Ok(Self { map: MmapOptions::new().len(len).populate().map_anon()?, start: 0, len, writer });
        }
        let map = MmapMut::map_anon(len + HUGE_PAGE - 1)?;
        let start = map.as_ptr().align_offset(HUGE_PAGE);
        // Only a hint: without huge pages the buffer still works.
        #[cfg(target_os = "linux")]
        let _ = map.advise_range(memmap2::Advice::HugePage, start, len);
        Ok(Self { map, start, len, writer })
    }

    pub(super) fn bytes(&self) -> &[u8] {
        &self.map[self.start..][..self.len]
    }

    pub(super) fn bytes_mut(&mut self) -> &mut [u8] {
        &mut self.map[self.start..][..self.len]
    }

    pub(super) fn give_back(self) {
        let (kept, mut pool) = (KEPT_BYTES_A_THREAD * rayon::current_num_threads(), pool());
        pool.bytes += self.len;
        pool.unused.push_back((self, Instant::now()));
        if pool.bytes > kept && pool.sweeper != Some(std::process::id()) {
            pool.sweeper = thread::Builder::new().spawn(move || sweep(kept)).ok().map(|_| std::process::id());
        }
    }
}

//! Keeps whatever was read from a file that has since changed from reaching the caller.
//!
//! An archive's checksums show a change by themselves. A block's do not, since each chunk carries its own, so its
//! files are looked at after they have been read.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Mutex, PoisonError};
use std::time::Instant;

use crate::Result;
use crate::storage::Watch;

/// Up to this many files are looked at after every task.
const FEW_FILES: usize = 16;
/// With more, looking takes at most one part in this many of the time, and is always the last thing done.
const TIME_SHARE: u32 = 64;

/// Watches the files of one pass over a plan.
pub(super) struct Vigil {
    watches: Vec<Watch>,
    next_look: Mutex<Instant>,
    is_ending: AtomicBool,
}

impl Vigil {
    pub(super) fn new(watches: Vec<Watch>) -> Self {
        Self { watches, next_look: Instant::now().into(), is_ending: false.into() }
    }

    /// Runs one task's reading, and looks at the files if that is due.
    pub(super) fn over<T>(&self, read: impl FnOnce() -> Result<T>) -> Result<T> {
        let result = explained(&self.watches, read)?;
        if self.watches.len() <= FEW_FILES || self.is_ending.load(Ordering::SeqCst) {
            return check(&self.watches).map(|()| result);
        }
        let mut next_look = self.next_look.lock().unwrap_or_else(PoisonError::into_inner);
        let start = Instant::now();
        if start >= *next_look {
            check(&self.watches)?;
            *next_look = start + start.elapsed() * TIME_SHARE;
        }
        Ok(result)
    }

    /// Runs planning, whose result only tasks will use, so that it needs no look unless it fails.
    pub(super) fn explaining<T>(&self, plan: impl FnOnce() -> Result<T>) -> Result<T> {
        explained(&self.watches, plan)
    }

    /// Once there are no more tasks, this vouches for those that are done, and the rest for themselves.
    pub(super) fn end(&self) -> Result<()> {
        if self.is_ending.swap(true, Ordering::SeqCst) { Ok(()) } else { check(&self.watches) }
    }
}

/// Runs `read`, and then looks at the files.
pub(super) fn watched<T>(watches: &[Watch], read: impl FnOnce() -> Result<T>) -> Result<T> {
    explained(watches, read).and_then(|result| check(watches).map(|()| result))
}

fn check(watches: &[Watch]) -> Result<()> {
    watches.iter().try_for_each(Watch::check)
}

/// If `read` fails, reports a change in place of its effect. Bytes that change once checked can even cause a panic.
fn explained<T>(watches: &[Watch], read: impl FnOnce() -> Result<T>) -> Result<T> {
    match catch_unwind(AssertUnwindSafe(read)) {
        Ok(Ok(result)) => Ok(result),
        failed => check(watches).and_then(|()| failed.unwrap_or_else(|panic| resume_unwind(panic))),
    }
}

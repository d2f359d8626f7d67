//! What to undo if the process is told to stop, when no destructor will run.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

type Pending = BTreeMap<u64, Box<dyn FnOnce() + Send>>;

static PENDING: Mutex<Pending> = Mutex::new(BTreeMap::new());

fn pending() -> MutexGuard<'static, Pending> {
    PENDING.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Work for [`Cleanup::run_all`], such as removing a temporary file. Dropping it withdraws the work.
#[derive(Debug)]
pub struct Cleanup(u64);

impl Cleanup {
    /// Registers `undo`.
    pub fn new(undo: impl FnOnce() + Send + 'static) -> Self {
        Self::insert(&mut pending(), undo)
    }

    /// Makes something and registers how to undo it, with no moment between at which a stop would miss it.
    pub(crate) fn making<T, E, Undo: FnOnce() + Send + 'static>(
        make: impl FnOnce() -> Result<(T, Undo), E>,
    ) -> Result<(T, Self), E> {
        let mut pending = pending();
        make().map(|(made, undo)| (made, Self::insert(&mut pending, undo)))
    }

    fn insert(pending: &mut Pending, undo: impl FnOnce() + Send + 'static) -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(0);
        let number = NEXT.fetch_add(1, Ordering::Relaxed);
        pending.insert(number, Box::new(undo));
        Self(number)
    }

    /// Removes a folder to which other threads may still be adding.
    pub fn remove_folder(path: &Path) {
        const ATTEMPTS: usize = 100;
        (0..ATTEMPTS).find(|_| std::fs::remove_dir_all(path).is_ok() || !path.exists());
    }

    /// Runs steps that a stop must not come between.
    pub(crate) fn held_off<T>(steps: impl FnOnce() -> T) -> T {
        let _pending = pending();
        steps()
    }

    /// Undoes all unfinished work, then calls `end`, which should end the process. Writers wait meanwhile.
    pub fn run_all(end: impl FnOnce()) {
        let mut pending = pending();
        std::mem::take(&mut *pending).into_values().for_each(|undo| undo());
        end();
    }
}

impl Drop for Cleanup {
    fn drop(&mut self) {
        let withdrawn = pending().remove(&self.0);
        drop(withdrawn);
    }
}

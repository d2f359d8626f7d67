//! Runs work without the GIL, on threads that survive a `fork`, while the caller listens for Ctrl-C.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use futures::FutureExt;
use futures::channel::oneshot;
use futures::future::Shared;
use pyo3::prelude::*;
use rayon::{ThreadPool, ThreadPoolBuilder};

use crate::failure::{Failure, Result};

const SIGNAL_CHECKS: Duration = Duration::from_millis(50);
/// As much as a main thread has: planning SQL recurses.
const STACK_BYTES: usize = 8 << 20;

static IMPORTED_IN: OnceLock<u32> = OnceLock::new();

pub(crate) fn note_process() {
    IMPORTED_IN.get_or_init(std::process::id);
}

/// Completes once the caller has stopped waiting.
#[derive(Clone)]
pub(crate) struct Interrupt(Shared<oneshot::Receiver<()>>);

impl Interrupt {
    pub(crate) fn check(&self) -> Result<()> {
        self.signal().now_or_never().map_or(Ok(()), |_| Err(Failure::usage("interrupted")))
    }

    /// As [`check`](Self::check), for callbacks that cannot fail. Nothing is printed, and destructors run.
    pub(crate) fn unwind(&self) {
        if self.check().is_err() {
            std::panic::resume_unwind(Box::new("interrupted"));
        }
    }

    pub(crate) fn signal(&self) -> impl Future + Send + 'static {
        self.0.clone()
    }
}

/// A pool of threads, or rayon's global one.
#[derive(Clone)]
pub(crate) struct Workers(Option<Arc<ThreadPool>>);

impl Workers {
    /// A forked child inherits the global pool without its threads, and so needs one of its own.
    pub(crate) fn new(threads: Option<usize>) -> Result<Self> {
        if threads.is_none() && IMPORTED_IN.get() == Some(&std::process::id()) {
            return Ok(Self(None));
        }
        let pool = ThreadPoolBuilder::new().num_threads(threads.unwrap_or(0)).stack_size(STACK_BYTES).build()?;
        Ok(Self(Some(pool.into())))
    }

    /// Makes these the current pool while `work` runs.
    pub(crate) fn install<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        match &self.0 {
            Some(pool) => pool.install(work),
            None => work(),
        }
    }

    /// Waits for `work`, or for a signal handler to raise. Then the work is left to notice and stop.
    pub(crate) fn run<T: Send + 'static>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&Interrupt) -> Result<T> + Send + 'static,
    ) -> PyResult<T> {
        let (_waiting, stopped) = oneshot::channel();
        let (sender, mut receiver) = mpsc::channel();
        let (workers, interrupt) = (self.clone(), Interrupt(stopped.shared()));
        let thread = std::thread::Builder::new().stack_size(STACK_BYTES);
        let thread = thread.spawn(move || drop(sender.send(workers.install(|| work(&interrupt)))))?;
        loop {
            let receiver = &mut receiver;
            match py.detach(move || receiver.recv_timeout(SIGNAL_CHECKS)) {
                Ok(outcome) => return Ok(outcome?),
                Err(RecvTimeoutError::Timeout) => py.check_signals()?,
                Err(RecvTimeoutError::Disconnected) => {
                    std::panic::resume_unwind(thread.join().err().unwrap_or_else(|| Box::new("no result")))
                }
            }
        }
    }
}

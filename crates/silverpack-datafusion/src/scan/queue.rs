//! Hands a plan's tasks to whichever partition is free, so that all finish together however uneven the series are.
//! Each partition still sees its share in scan order.

use std::collections::VecDeque;
use std::sync::{Arc, Mutex, MutexGuard, OnceLock, PoisonError};

use silverpack::scan::{SeriesBatch, Share, Task, Tasks};
use silverpack::{Plan, Result};

/// One pass over a plan.
pub(super) struct Queue {
    plan: Plan,
    /// Made by the first partition that asks for work. If that fails, only it gets the error.
    tasks: OnceLock<Option<Tasks>>,
    share: Share,
    partitions: usize,
    is_repeat: bool,
}

impl Queue {
    pub(super) fn new(plan: Plan, share: Share, partitions: usize, is_repeat: bool) -> Arc<Self> {
        Arc::new(Self { plan, tasks: OnceLock::new(), share, partitions, is_repeat })
    }

    fn claim(&self) -> Option<Result<VecDeque<Task>>> {
        let mut failure = None;
        let start =
            || self.plan.tasks().map(|tasks| tasks.shared_by(self.partitions)).map_err(|it| failure = Some(it)).ok();
        match self.tasks.get_or_init(start) {
            Some(tasks) => tasks.claim(self.share),
            None => failure.map(Err),
        }
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// The tasks of one partition.
pub(crate) struct Claims {
    queue: Arc<Queue>,
    claimed: VecDeque<Task>,
}

impl Claims {
    pub(super) fn new(queue: Arc<Queue>) -> Self {
        Self { queue, claimed: VecDeque::new() }
    }

    /// Whether the query has computed the same rows before, and counted what it left out of them.
    pub(crate) fn is_repeat(&self) -> bool {
        self.queue.is_repeat
    }

    /// The next series that have samples. It needs [`Share::WholeSeries`].
    pub(crate) fn next_series(&mut self) -> Result<Option<SeriesBatch>> {
        self.queue.claim().transpose()?.map(|tasks| Task::series_with_samples(&tasks)).transpose()
    }

    /// Whether the last series of the latest task goes on in the next. It needs [`Share::WholeSeries`].
    pub(crate) fn is_mid_series(&self) -> bool {
        !self.claimed.is_empty()
    }
}

impl Iterator for Claims {
    type Item = Result<Task>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.claimed.is_empty() {
            match self.queue.claim()? {
                Ok(claimed) => self.claimed = claimed,
                Err(error) => return Some(Err(error)),
            }
        }
        self.claimed.pop_front().map(Ok)
    }
}

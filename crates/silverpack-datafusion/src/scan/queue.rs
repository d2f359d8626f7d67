//! Hands a plan's tasks to whichever partition is free, so that all finish together however uneven the series are.
//! Each partition still sees its share in scan order.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::sync::{Arc, Mutex, PoisonError};

use silverpack::scan::{Task, Tasks};
use silverpack::{Plan, Result};

/// What a partition takes at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Share {
    /// One task, so that even one long series keeps every core busy.
    Task,
    /// As many tasks as it takes to end where a series ends.
    WholeSeries,
}

/// One pass over a plan.
pub(super) struct Queue {
    /// Taken by the first partition to ask for work.
    plan: Option<Plan>,
    tasks: Option<Peekable<Tasks>>,
}

impl Queue {
    pub(super) fn new(plan: Plan) -> Arc<Mutex<Self>> {
        Arc::new(Mutex::new(Self { plan: Some(plan), tasks: None }))
    }

    fn claim(&mut self, share: Share, claimed: &mut VecDeque<Result<Task>>) {
        if let Some(plan) = self.plan.take() {
            self.tasks = plan.tasks().map_err(|error| claimed.push_back(Err(error))).ok().map(Iterator::peekable);
        }
        let Some(tasks) = &mut self.tasks else { return };
        claimed.extend(tasks.next());
        if share == Share::WholeSeries {
            // An error stays with the series that it cuts short.
            let continues = |next: &Result<Task>| next.as_ref().map_or(true, Task::continues_previous);
            claimed.extend(std::iter::from_fn(|| tasks.next_if(continues)));
        }
    }
}

/// The tasks of one partition.
pub(crate) struct Claims {
    queue: Arc<Mutex<Queue>>,
    share: Share,
    claimed: VecDeque<Result<Task>>,
}

impl Claims {
    pub(super) fn new(queue: Arc<Mutex<Queue>>, share: Share) -> Self {
        Self { queue, share, claimed: VecDeque::new() }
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
            self.queue.lock().unwrap_or_else(PoisonError::into_inner).claim(self.share, &mut self.claimed);
        }
        self.claimed.pop_front()
    }
}

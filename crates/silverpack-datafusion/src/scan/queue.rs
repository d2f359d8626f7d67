//! Hands a plan's tasks to whichever partition is free, so that all finish together however uneven the series are.
//! Each partition still sees its share in scan order.

use std::collections::VecDeque;
use std::iter::Peekable;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use silverpack::scan::{Task, Tasks};
use silverpack::{Plan, Result};

/// Only one partition can plan at a time. It plans this far ahead for each of the others, so that they never wait.
const CLAIMS_AHEAD: usize = 16;

/// What a partition takes at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Share {
    /// One task, so that even one long series keeps every core busy.
    Task,
    /// As many tasks as it takes to end where a series ends.
    WholeSeries,
}

type Claim = VecDeque<Result<Task>>;

/// One pass over a plan.
pub(super) struct Queue {
    planner: Mutex<Planner>,
    ready: Mutex<VecDeque<Claim>>,
    ahead: usize,
    is_repeat: bool,
}

impl Queue {
    pub(super) fn new(plan: Plan, share: Share, partitions: usize, is_repeat: bool) -> Arc<Self> {
        let planner = Mutex::new(Planner { plan: Some(plan), tasks: None, share });
        Arc::new(Self { planner, ready: Mutex::default(), ahead: CLAIMS_AHEAD * (partitions - 1), is_repeat })
    }

    fn claim(&self) -> Option<Claim> {
        if locked(&self.ready).len() < self.ahead / 2
            && let Ok(mut planner) = self.planner.try_lock()
        {
            planner.by_ref().take(self.ahead / 2).for_each(|claim| locked(&self.ready).push_back(claim));
        }
        let take_ready = || locked(&self.ready).pop_front();
        take_ready().or_else(|| {
            let mut planner = locked(&self.planner);
            take_ready().or_else(|| planner.next())
        })
    }
}

pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

struct Planner {
    /// Gone once the first partition has asked for work.
    plan: Option<Plan>,
    tasks: Option<Peekable<Tasks>>,
    share: Share,
}

impl Iterator for Planner {
    type Item = Claim;

    fn next(&mut self) -> Option<Claim> {
        match self.plan.take().map(|plan| plan.tasks()) {
            Some(Ok(tasks)) => self.tasks = Some(tasks.peekable()),
            Some(Err(error)) => return Some([Err(error)].into()),
            None => {}
        }
        let tasks = self.tasks.as_mut()?;
        let mut claim = Claim::from([tasks.next()?]);
        if self.share == Share::WholeSeries {
            // An error stays with the series that it cuts short.
            let continues = |next: &Result<Task>| next.as_ref().map_or(true, Task::continues_previous);
            claim.extend(std::iter::from_fn(|| tasks.next_if(continues)));
        }
        Some(claim)
    }
}

/// The tasks of one partition.
pub(crate) struct Claims {
    queue: Arc<Queue>,
    claimed: Claim,
}

impl Claims {
    pub(super) fn new(queue: Arc<Queue>) -> Self {
        Self { queue, claimed: Claim::new() }
    }

    /// Whether the query has computed the same rows before, and counted what it left out of them.
    pub(crate) fn is_repeat(&self) -> bool {
        self.queue.is_repeat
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
            self.claimed = self.queue.claim()?;
        }
        self.claimed.pop_front()
    }
}

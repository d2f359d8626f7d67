//! Hands out a plan's tasks in order, to any number of threads.
//!
//! Nobody plans on the others' behalf. A thread that finds no task ready takes the first unplanned range and plans it,
//! without holding the lock, so that many ranges are planned at once.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};

use super::pass::Pass;
use super::ranges::{Range, Step};
use super::{Plan, Task};
use crate::{Error, Result};

/// How many ranges for each thread may be planned ahead of the tasks being taken.
const RANGES_AHEAD: usize = 2;

/// What a thread takes at a time.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Share {
    /// One task, so that even one long series keeps every core busy.
    Task,
    /// As many tasks as it takes to end where a series ends.
    WholeSeries,
}

/// A plan's tasks, in series order. It ends after an error.
pub struct Tasks {
    pass: Arc<Pass>,
    threads: usize,
    queue: Mutex<Queue>,
    planned: Condvar,
}

struct Queue {
    slots: VecDeque<Slot>,
    /// How many times something has been taken.
    taken: usize,
    /// How many ranges have been taken for planning, and how many of those are not back yet.
    tickets: usize,
    being_planned: usize,
    waiting_threads: usize,
}

enum Slot {
    Unplanned(Range),
    BeingPlanned {
        ticket: usize,
    },
    /// Never empty, and it ends where a series does.
    Ready(VecDeque<Task>),
    Failed(Error),
    Panicked(Box<dyn std::any::Any + Send>),
}

/// Some tasks, `None` after the last, or a panic to pass on.
pub(super) type Taken = std::thread::Result<Option<Result<VecDeque<Task>>>>;

pub(super) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

impl Tasks {
    pub(super) fn new(plan: Plan) -> Result<Self> {
        let pass = Arc::new(Pass::new(plan)?);
        let slots = Range::all(&pass).into_iter().map(Slot::Unplanned).collect();
        let queue = Queue { slots, taken: 0, tickets: 0, being_planned: 0, waiting_threads: 0 };
        Ok(Self { pass, threads: 1, queue: queue.into(), planned: Condvar::new() })
    }

    /// Says how many threads will call [`claim`](Self::claim), so that it plans far enough ahead for all.
    #[must_use]
    pub fn shared_by(self, threads: usize) -> Self {
        Self { threads: threads.max(1), ..self }
    }

    /// The next tasks, which no other caller gets.
    pub fn claim(&self, share: Share) -> Option<Result<VecDeque<Task>>> {
        self.claim_numbered(share).1.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }

    /// As [`claim`](Self::claim), with the count of earlier calls that came to an answer.
    pub(super) fn claim_numbered(&self, share: Share) -> (usize, Taken) {
        let mut queue = lock(&self.queue);
        loop {
            let is_unplanned = |slot: &Slot| matches!(slot, Slot::Unplanned(_));
            let unplanned = queue.slots.iter().take(RANGES_AHEAD * self.threads).position(is_unplanned);
            match (queue.slots.front(), unplanned) {
                (Some(Slot::Ready(_)), Some(position)) if self.is_running_low(&queue, position) => {
                    queue = self.plan(queue, position);
                }
                (Some(Slot::Unplanned(_) | Slot::BeingPlanned { .. }), Some(position)) => {
                    queue = self.plan(queue, position)
                }
                (Some(Slot::BeingPlanned { .. }), None) => {
                    queue.waiting_threads += 1;
                    queue = self.planned.wait(queue).unwrap_or_else(PoisonError::into_inner);
                    queue.waiting_threads -= 1;
                }
                _ => break,
            }
        }
        let (number, mut taken) = (queue.taken, queue.take_front(share));
        self.wake(queue);
        if let Ok(None) = taken {
            taken = Ok(self.pass.vigil.end().err().map(Err));
        }
        (number, taken)
    }

    /// Whether the other threads would soon run out of tasks, which all lie before the slot at `position`.
    fn is_running_low(&self, queue: &Queue, position: usize) -> bool {
        let len = |slot: &Slot| if let Slot::Ready(tasks) = slot { tasks.len() } else { 0 };
        queue.being_planned == 0 && queue.slots.range(..position).map(len).sum::<usize>() <= 3 * (self.threads - 1)
    }

    fn wake(&self, queue: MutexGuard<'_, Queue>) {
        if queue.waiting_threads > 0 {
            self.planned.notify_all();
        }
    }

    /// Replaces the unplanned range at `position` with what it gives.
    fn plan<'a>(&'a self, mut queue: MutexGuard<'a, Queue>, position: usize) -> MutexGuard<'a, Queue> {
        let ticket = queue.tickets;
        let Slot::Unplanned(range) = std::mem::replace(&mut queue.slots[position], Slot::BeingPlanned { ticket })
        else {
            unreachable!("the caller found it unplanned");
        };
        (queue.tickets, queue.being_planned) = (ticket + 1, queue.being_planned + 1);
        drop(queue);
        let slots = match catch_unwind(AssertUnwindSafe(|| self.pass.vigil.explaining(|| range.plan(&self.pass)))) {
            Ok(Ok(Step { tasks, rest })) => {
                let ready = (!tasks.is_empty()).then(|| Slot::Ready(tasks.into()));
                ready.into_iter().chain(rest.into_iter().map(Slot::Unplanned)).collect()
            }
            Ok(Err(error)) => vec![Slot::Failed(error)],
            Err(panic) => vec![Slot::Panicked(panic)],
        };
        let mut queue = lock(&self.queue);
        queue.being_planned -= 1;
        // After a failure the slot is gone.
        let is_ours = |slot: &Slot| matches!(slot, Slot::BeingPlanned { ticket: its } if *its == ticket);
        if let Some(position) = queue.slots.iter().position(is_ours) {
            queue.slots.rotate_left(position);
            queue.slots.pop_front();
            slots.into_iter().rev().for_each(|slot| queue.slots.push_front(slot));
            queue.slots.rotate_right(position);
        }
        if queue.waiting_threads > 0 {
            self.planned.notify_all();
        }
        queue
    }
}

impl Queue {
    /// The first slot has been planned, if there is one.
    fn take_front(&mut self, share: Share) -> Taken {
        self.taken += 1;
        if let Some(Slot::Ready(tasks)) = self.slots.front_mut() {
            let continuing =
                tasks.range(1..).take_while(|task| share == Share::WholeSeries && task.continues_previous());
            let taken = tasks.drain(..=continuing.count()).collect();
            if tasks.is_empty() {
                self.slots.pop_front();
            }
            return Ok(Some(Ok(taken)));
        }
        match std::mem::take(&mut self.slots).pop_front() {
            Some(Slot::Failed(error)) => Ok(Some(Err(error))),
            Some(Slot::Panicked(panic)) => Err(panic),
            _ => Ok(None),
        }
    }
}

impl Iterator for Tasks {
    type Item = Result<Task>;

    fn next(&mut self) -> Option<Self::Item> {
        self.claim(Share::Task)?.map(|mut tasks| tasks.pop_front()).transpose()
    }
}

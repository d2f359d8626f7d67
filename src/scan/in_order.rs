//! Runs tasks in parallel and yields their results in order, only a few ahead of the consumer.
//!
//! A consumer that finds nothing ready runs a task itself: it never waits on a busy pool, and one thread means no
//! hand-offs at all.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Condvar, Mutex, PoisonError};

use super::tasks::lock;
use super::{Share, Task, Tasks};
use crate::{Error, Result};

/// A task's result, `None` after the last, or a panic to pass on to the consumer.
type Outcome<T> = std::thread::Result<Option<Result<T>>>;

/// The results of [`Plan::map_tasks`](super::Plan::map_tasks). It ends after an error.
pub struct InOrder<T> {
    shared: Option<Arc<Shared<T>>>,
    failure: Option<Error>,
}

struct Shared<T> {
    tasks: Tasks,
    work: Box<dyn Fn(Task) -> Result<T> + Send + Sync>,
    queue: Mutex<Queue<T>>,
    filled: Condvar,
    threads: usize,
}

struct Queue<T> {
    /// One for each task started and not yet consumed.
    slots: VecDeque<Option<Outcome<T>>>,
    consumed: usize,
    helpers: usize,
    is_closed: bool,
    is_awaited: bool,
}

impl<T: Send + 'static> InOrder<T> {
    pub(super) fn new(tasks: Result<Tasks>, work: impl Fn(Task) -> Result<T> + Send + Sync + 'static) -> Self {
        let queue =
            Mutex::new(Queue { slots: VecDeque::new(), consumed: 0, helpers: 0, is_closed: false, is_awaited: false });
        match tasks {
            Ok(tasks) => {
                let threads = rayon::current_num_threads();
                let shared = Shared {
                    tasks: tasks.shared_by(threads),
                    work: Box::new(work),
                    queue,
                    filled: Condvar::new(),
                    threads,
                };
                Self { shared: Some(Arc::new(shared)), failure: None }
            }
            Err(error) => Self::failed(error),
        }
    }

    pub(super) fn failed(error: Error) -> Self {
        Self { shared: None, failure: Some(error) }
    }
}

impl<T: Send + 'static> Shared<T> {
    fn has_room(&self, queue: &Queue<T>) -> bool {
        !queue.is_closed && queue.slots.len() < 3 * self.threads + 2
    }

    /// Runs the next task. Returns false if the queue has no room for it.
    fn run_one(&self) -> bool {
        let mut queue = lock(&self.queue);
        if !self.has_room(&queue) {
            return false;
        }
        // Each claim has a slot by the time that it is answered, though not always the one added for it.
        queue.slots.push_back(None);
        drop(queue);
        let (number, claimed) = self.tasks.claim_numbered(Share::Task);
        let run = |task: Result<Task>| task.and_then(&self.work);
        let outcome = claimed.and_then(|claimed| {
            let task = claimed.and_then(|tasks| tasks.map(|mut tasks| tasks.pop_front()).transpose());
            catch_unwind(AssertUnwindSafe(|| task.map(run)))
        });
        let mut queue = lock(&self.queue);
        queue.is_closed |= !matches!(outcome, Ok(Some(Ok(_))));
        let position = number - queue.consumed;
        queue.slots[position] = Some(outcome);
        if position == 0 && queue.is_awaited {
            self.filled.notify_one();
        }
        true
    }

    fn next(self: &Arc<Self>) -> Outcome<T> {
        loop {
            let mut queue = lock(&self.queue);
            let ready = queue.slots.pop_front_if(|slot| slot.is_some()).flatten();
            queue.consumed += usize::from(ready.is_some());
            while queue.helpers + 1 < self.threads && self.has_room(&queue) {
                queue.helpers += 1;
                let shared = self.clone();
                rayon::spawn(move || {
                    while shared.run_one() {}
                    lock(&shared.queue).helpers -= 1;
                });
            }
            if let Some(outcome) = ready {
                return outcome;
            }
            if self.has_room(&queue) {
                drop(queue);
                self.run_one();
            } else {
                queue.is_awaited = true;
                self.filled.wait(queue).unwrap_or_else(PoisonError::into_inner).is_awaited = false;
            }
        }
    }
}

impl<T: Send + 'static> Iterator for InOrder<T> {
    type Item = Result<T>;

    fn next(&mut self) -> Option<Self::Item> {
        let Some(shared) = &self.shared else { return self.failure.take().map(Err) };
        let item = shared.next().unwrap_or_else(|panic| resume_unwind(panic));
        if !matches!(item, Some(Ok(_))) {
            self.shared = None;
        }
        item
    }
}

impl<T> Drop for InOrder<T> {
    fn drop(&mut self) {
        if let Some(shared) = &self.shared {
            lock(&shared.queue).is_closed = true;
        }
    }
}

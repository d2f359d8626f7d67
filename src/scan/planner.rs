//! Cuts the merged series into tasks of bounded size, and finds the chunks that overlap in time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::series_merge::SeriesMerge;
use super::task::{Part, Placed, STEP_ROWS, TASK_ROWS};
use super::{Plan, Task};
use crate::Result;
use crate::series::{Chunk, Span};

/// Bounds a task's labels and dictionaries where series are short.
const TASK_SERIES: usize = 4096;
const TASK_LABEL_BYTES: usize = 4 << 20;

/// A plan's tasks, in series order. It ends after an error.
pub struct Tasks {
    plan: Arc<Plan>,
    span: Span,
    merge: SeriesMerge,
    /// The current series' chunks that no task has yet, by rising start.
    waiting: VecDeque<Placed>,
    from_prometheus: bool,
    /// Whether an earlier task has some of the current series.
    is_continued: bool,
    /// How many of the waiting chunks are known to need no merging, or are the rest of an overlap.
    apart: usize,
    overlapping: usize,
    listed: Vec<Chunk>,
    has_failed: bool,
}

impl Tasks {
    pub(super) fn new(plan: Plan) -> Result<Self> {
        Ok(Self {
            span: plan.span(),
            merge: SeriesMerge::new(&plan)?,
            plan: Arc::new(plan),
            waiting: VecDeque::new(),
            from_prometheus: false,
            is_continued: false,
            apart: 0,
            overlapping: 0,
            listed: Vec::new(),
            has_failed: false,
        })
    }

    fn next_task(&mut self) -> Result<Option<Task>> {
        let mut task = Task::new(self.plan.clone());
        let mut is_listed = false;
        while task.series.len() < TASK_SERIES && task.series.key_bytes() < TASK_LABEL_BYTES {
            if self.waiting.is_empty() {
                is_listed = false;
                // Tasks break between series where they can, for callers that need each series whole.
                if task.continues
                    || !self.next_series()?
                    || !task.has_room(self.waiting.iter().map(|placed| placed.chunk.samples as usize).sum())
                {
                    break;
                }
            }
            let Some(merges) = self.take_part(&mut task) else { break };
            if !std::mem::replace(&mut is_listed, true) {
                task.continues |= std::mem::replace(&mut self.is_continued, true);
                task.series.push(self.merge.current());
                task.from_prometheus.push(self.from_prometheus);
            }
            task.parts.push(Part { series: task.series.len() - 1, end: task.chunks.len(), merges });
        }
        Ok((!task.parts.is_empty()).then_some(task))
    }

    /// Lists the chunks of the next series that has any in the time range.
    fn next_series(&mut self) -> Result<bool> {
        while self.waiting.is_empty() {
            if self.merge.next_series()?.is_none() {
                return Ok(false);
            }
            self.waiting.clear();
            let mut holders = 0;
            self.from_prometheus = self.merge.chunks(&mut self.listed, |member, chunks| {
                holders += 1;
                let source = &self.plan.dataset.members()[member];
                for mut chunk in chunks.drain(..) {
                    chunk.span = source.scaled(chunk.span);
                    chunk.clip(self.span);
                    if !chunk.span.is_empty() {
                        self.waiting.push_back(Placed { chunk, member: member as u32, holder: holders });
                    }
                }
            })?;
            if holders > 1 {
                self.waiting.make_contiguous().sort_by_key(|placed| placed.chunk.span.min);
            }
        }
        self.is_continued = false;
        Ok(true)
    }

    /// Measures the chain of chunks that overlap the first waiting one, and notes whether it needs merging.
    fn find_overlap(&mut self) {
        let first = &self.waiting[0];
        let (mut reach, mut len, mut is_one_holder) = (first.chunk.span.max, 1, true);
        while let Some(next) = self.waiting.get(len).filter(|next| next.chunk.span.min <= reach) {
            reach = reach.max(next.chunk.span.max);
            is_one_holder &= next.holder == first.holder;
            len += 1;
        }
        if len == 1 || is_one_holder && self.plan.dataset.members()[first.member as usize].source.info().chunks_in_order
        {
            self.apart = len;
        } else {
            self.overlapping = len;
        }
    }

    /// Moves some waiting chunks to the task, if they fit, and returns whether they need merging.
    fn take_part(&mut self, task: &mut Task) -> Option<bool> {
        let (rows_before, chunks_before) = (task.rows, task.chunks.len());
        while let Some(first) = self.waiting.front()
            && task.rows - rows_before < STEP_ROWS
            && task.has_room(first.chunk.samples as usize)
        {
            if self.apart + self.overlapping == 0 {
                self.find_overlap();
            }
            if self.apart == 0 {
                break;
            }
            self.apart -= 1;
            task.extend(self.waiting.pop_front());
        }
        if task.chunks.len() > chunks_before {
            return Some(false);
        }
        (self.overlapping > 0 && self.take_window(task)).then_some(true)
    }

    /// Takes the next stretch of time from an overlap. A chunk that runs past its end is read again for the next.
    fn take_window(&mut self, task: &mut Task) -> bool {
        let start = self.waiting[0].chunk.span.min;
        let (mut rows, mut len) = (0, 0);
        for placed in self.waiting.range(..self.overlapping) {
            // Going well past the chunks that open the window keeps the share read twice small.
            if rows >= TASK_ROWS / 2
                && placed.chunk.span.min > start
                && placed.chunk.span.min > self.waiting[len / 2].chunk.span.min
            {
                break;
            }
            rows += placed.chunk.samples as usize;
            len += 1;
        }
        if !task.has_room(rows) {
            return false;
        }
        let next_start = (len < self.overlapping).then(|| self.waiting[len].chunk.span.min);
        let first = task.chunks.len();
        task.extend(self.waiting.drain(..len));
        self.overlapping -= len;
        let Some(next_start) = next_start else { return true };
        for placed in task.chunks[first..].iter_mut().rev().filter(|placed| placed.chunk.span.max >= next_start) {
            let mut rest = placed.clone();
            rest.chunk.clip(Span { min: next_start, max: i64::MAX });
            placed.chunk.clip(Span { min: i64::MIN, max: next_start - 1 });
            self.waiting.push_front(rest);
            self.overlapping += 1;
        }
        true
    }
}

impl Iterator for Tasks {
    type Item = Result<Task>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        self.next_task().inspect_err(|_| self.has_failed = true).transpose()
    }
}

//! Cuts the merged series into tasks of bounded size, and finds the chunks that overlap in time.

use std::collections::VecDeque;
use std::sync::Arc;

use super::counted::Counted;
use super::replicas::{Ranking, Windows};
use super::series_merge::SeriesMerge;
use super::task::{Placed, STEP_ROWS, TASK_ROWS};
use super::vigil::Vigil;
use super::{Plan, Task};
use crate::Result;
use crate::series::{Chunk, Provenance, Span};

/// Bounds a task's labels and dictionaries where series are short.
const TASK_SERIES: usize = 4096;
const TASK_LABEL_BYTES: usize = 256 << 10;

/// A plan's tasks, in series order. It ends after an error.
pub struct Tasks {
    plan: Arc<Plan>,
    vigil: Arc<Vigil>,
    span: Span,
    /// The span, and the times around it that a choice among replicas looks at.
    context: Span,
    merge: SeriesMerge,
    ranking: Ranking,
    /// If the current series has several replicas, the first time that no task has yet.
    unchosen_from: Option<i64>,
    /// The current series' chunks that no task has yet, by rising start.
    waiting: VecDeque<(Chunk, Placed)>,
    from_prometheus: bool,
    /// Whether an earlier task has some of the current series.
    is_continued: bool,
    /// How many of the waiting chunks are known to need no merging, or are the rest of an overlap.
    apart: usize,
    overlapping: usize,
    /// Chunks in the last task: a guess at the next.
    chunk_count: usize,
    has_failed: bool,
}

impl Tasks {
    pub(super) fn new(plan: Plan) -> Result<Self> {
        let merge = SeriesMerge::new(&plan)?;
        Ok(Self {
            vigil: Arc::new(Vigil::new(merge.watches(&plan))),
            span: plan.span(),
            context: Span::of(&plan.dataset.with_context(&plan.time_range), plan.dataset.unit()),
            merge,
            ranking: Ranking::default(),
            unchosen_from: None,
            plan: Arc::new(plan),
            waiting: VecDeque::new(),
            from_prometheus: false,
            is_continued: false,
            apart: 0,
            overlapping: 0,
            chunk_count: 0,
            has_failed: false,
        })
    }

    /// Tasks break between series where they can, for callers that need each series whole.
    fn next_task(&mut self) -> Result<Option<Task>> {
        let mut task = Task::new(self.plan.clone(), self.vigil.clone());
        task.chunks.reserve(self.chunk_count * 5 / 4);
        task.places.reserve(self.chunk_count * 5 / 4);
        self.take_waiting(&mut task);
        while self.waiting.is_empty()
            && !task.continues
            && task.series.len() < TASK_SERIES
            && task.series.key_bytes() < TASK_LABEL_BYTES
            && self.merge.next_series()?.is_some()
        {
            self.add_series(&mut task)?;
        }
        self.chunk_count = task.chunks.len();
        task.counted = Counted::new(&self.plan.counted_by, &task.series)?;
        Ok((!task.parts.is_empty()).then_some(task))
    }

    /// Lists the current series' chunks straight into the task. If they overlap or do not fit, they move on to wait.
    fn add_series(&mut self, task: &mut Task) -> Result<()> {
        let (first, members) = (task.chunks.len(), self.plan.dataset.members());
        let (mut holder, mut load, mut reach, mut is_simple) = (0, 0, None, true);
        self.from_prometheus = true;
        self.ranking.clear();
        self.merge.chunks(&mut task.chunks, |member, Provenance { from_prometheus, replica }, chunks| {
            let (source, before) = (&members[member], reach);
            let in_order = source.source.info().chunks_in_order;
            for chunk in chunks.iter_mut() {
                if source.scale != 1 || self.context != Span::ALL {
                    chunk.span = source.scaled(chunk.span);
                    chunk.clip(self.context);
                }
                is_simple &= !chunk.span.is_empty() && if in_order { before } else { reach } < Some(chunk.span.min);
                reach = reach.max(Some(chunk.span.max));
                load += chunk.load as usize;
            }
            let place =
                Placed { member: member as u32, holder, replica: self.ranking.number(replica), from_prometheus };
            task.places.resize(task.places.len() + chunks.len(), place);
            self.from_prometheus &= from_prometheus;
            holder += 1;
        })?;
        self.is_continued = false;
        self.unchosen_from = self.ranking.rank(&mut task.places[first..]).then_some(self.span.min);
        if self.unchosen_from.is_some() {
            is_simple = false;
        } else if self.context != self.span {
            task.chunks[first..].iter_mut().for_each(|chunk| chunk.clip(self.span));
            is_simple &= task.chunks[first..].iter().all(|chunk| !chunk.span.is_empty());
        }
        if is_simple && load <= STEP_ROWS && task.has_room(load) {
            if task.chunks.len() > first {
                self.enter_series(task);
                task.push_part(first, false, None);
            }
            return Ok(());
        }
        self.waiting.clear();
        self.waiting.extend(
            task.chunks.drain(first..).zip(task.places.drain(first..)).filter(|(chunk, _)| !chunk.span.is_empty()),
        );
        self.waiting.make_contiguous().sort_by_key(|(chunk, _)| chunk.span.min);
        if task.has_room(load) {
            self.take_waiting(task);
        }
        Ok(())
    }

    fn enter_series(&mut self, task: &mut Task) {
        task.continues |= std::mem::replace(&mut self.is_continued, true);
        task.series.push(self.merge.current());
        task.from_prometheus.push(self.from_prometheus);
    }

    /// Moves as many waiting chunks to the task as fit.
    fn take_waiting(&mut self, task: &mut Task) {
        if let Some(from) = self.unchosen_from {
            return self.take_replicas(task, from);
        }
        let parts_before = task.parts.len();
        while let Some((len, merges)) = self.next_part(task) {
            if task.parts.len() == parts_before {
                self.enter_series(task);
            }
            let first = task.chunks.len();
            for (chunk, place) in self.waiting.drain(..len) {
                task.chunks.push(chunk);
                task.places.push(place);
            }
            task.push_part(first, merges, None);
            if merges {
                self.overlapping -= len;
                self.end_window(task, first);
            }
        }
    }

    /// Gives the task the next stretch of time of a series with several replicas, if that fits.
    fn take_replicas(&mut self, task: &mut Task, from: i64) {
        let Some((earliest, _)) = self.waiting.front() else { return };
        let (windows, from) = (Windows::new(self.plan.dataset.unit()), from.max(earliest.span.min));
        // The stretch ends before the first chunk that would overfill the task. Those carried over do not count,
        // or long chunks would make short stretches, and be decoded for each.
        let (mut fresh_load, shortest) = (0, windows.context(Span { min: from, max: from }));
        let overfills = |chunk: &&Chunk| {
            fresh_load += if chunk.span.min >= from { chunk.load as usize } else { 0 };
            fresh_load > TASK_ROWS && chunk.span.min > shortest.max
        };
        let next = self.waiting.iter().map(|(chunk, _)| chunk).find(overfills);
        let until = next.map_or(i64::MAX, |next| windows.last_time_unaffected_by(next.span.min));
        let chosen = Span { min: from, max: until.max(from).min(self.span.max) };
        if chosen.is_empty() {
            return self.waiting.clear();
        }
        let context = windows.context(chosen);
        let len = self.waiting.partition_point(|(chunk, _)| chunk.span.min <= context.max);
        if !task.has_room(self.waiting.range(..len).map(|(chunk, _)| chunk.load as usize).sum()) {
            return;
        }
        self.enter_series(task);
        let mut taken: Vec<_> = self.waiting.drain(..len).collect();
        self.unchosen_from = (chosen.max < self.span.max).then(|| chosen.max + 1);
        match self.unchosen_from {
            Some(next) => {
                let needed = windows.context(Span { min: next, max: i64::MAX });
                for (chunk, place) in taken.iter().rev().filter(|(chunk, _)| chunk.span.overlaps(needed)) {
                    self.waiting.push_front((Chunk { bytes: 0, ..chunk.clone() }, *place));
                }
            }
            None => self.waiting.clear(),
        }
        taken.sort_by_key(|(_, place)| place.replica);
        let first = task.chunks.len();
        for (mut chunk, place) in taken {
            chunk.clip(context);
            task.chunks.push(chunk);
            task.places.push(place);
        }
        task.push_part(first, true, Some(chosen));
    }

    /// How many waiting chunks make the task's next part, and whether they need merging.
    fn next_part(&mut self, task: &Task) -> Option<(usize, bool)> {
        let (mut len, mut load) = (0, 0);
        while let Some((next, _)) = self.waiting.get(len)
            && load < STEP_ROWS
        {
            load += next.load as usize;
            if self.apart + self.overlapping == 0 {
                self.find_overlap(len);
            }
            if self.apart == 0 || !task.has_room(load) {
                break;
            }
            self.apart -= 1;
            len += 1;
        }
        match len {
            0 if self.overlapping > 0 => self.next_window(task).map(|len| (len, true)),
            0 => None,
            _ => Some((len, false)),
        }
    }

    /// Measures the chain of waiting chunks that overlap the one at `position`, and notes whether it needs merging.
    fn find_overlap(&mut self, position: usize) {
        let (first, place) = &self.waiting[position];
        let (mut reach, mut len, mut is_one_holder) = (first.span.max, 1, true);
        while let Some((next, next_place)) = self.waiting.get(position + len).filter(|(next, _)| next.span.min <= reach)
        {
            reach = reach.max(next.span.max);
            is_one_holder &= next_place.holder == place.holder;
            len += 1;
        }
        if len == 1 || is_one_holder && self.plan.dataset.members()[place.member as usize].source.info().chunks_in_order
        {
            self.apart = len;
        } else {
            self.overlapping = len;
        }
    }

    /// How many chunks make the next stretch of time in an overlap, if they fit.
    fn next_window(&self, task: &Task) -> Option<usize> {
        let (mut load, mut len) = (0, 0);
        for (chunk, _) in self.waiting.range(..self.overlapping) {
            // Going well past the chunks that open the window keeps the share read twice small.
            if load >= TASK_ROWS / 2 && chunk.span.min > self.waiting[len / 2].0.span.min {
                break;
            }
            load += chunk.load as usize;
            len += 1;
        }
        task.has_room(load).then_some(len)
    }

    /// Ends the window of the task's chunks from `first` on where the next starts. A chunk that runs on is read again then.
    fn end_window(&mut self, task: &mut Task, first: usize) {
        let Some(next_start) = self.waiting.front().filter(|_| self.overlapping > 0).map(|(next, _)| next.span.min)
        else {
            return;
        };
        let window = task.chunks[first..].iter_mut().zip(&task.places[first..]);
        for (chunk, &place) in window.rev().filter(|(chunk, _)| chunk.span.max >= next_start) {
            let mut rest = chunk.clone();
            rest.clip(Span { min: next_start, max: i64::MAX });
            chunk.clip(Span { min: i64::MIN, max: next_start - 1 });
            self.waiting.push_front((rest, place));
            self.overlapping += 1;
        }
    }
}

impl Iterator for Tasks {
    type Item = Result<Task>;

    fn next(&mut self) -> Option<Self::Item> {
        if self.has_failed {
            return None;
        }
        self.vigil.clone().over_planning(|| self.next_task()).inspect_err(|_| self.has_failed = true).transpose()
    }
}

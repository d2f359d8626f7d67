//! Cuts a series that is long, or whose chunks overlap in time, into parts of bounded size.

use std::collections::VecDeque;

use super::draft::Draft;
use super::pass::Pass;
use super::replicas::Windows;
use super::task::{Placed, STEP_ROWS, TASK_ROWS};
use crate::series::Span;
use crate::source::Chunk;

/// The chunks of one series that are in no task yet.
pub(super) struct Waiting<'a> {
    pass: &'a Pass,
    series: u32,
    /// By rising start.
    chunks: VecDeque<(Chunk, Placed)>,
    /// How many of them are known to need no merging, or are the rest of an overlap.
    apart: usize,
    overlapping: usize,
}

impl<'a> Waiting<'a> {
    pub(super) fn new(pass: &'a Pass, series: u32, mut chunks: Vec<(Chunk, Placed)>) -> Self {
        chunks.sort_by_key(|(chunk, _)| chunk.span.min);
        Self { pass, series, chunks: chunks.into(), apart: 0, overlapping: 0 }
    }

    pub(super) fn add_to(mut self, draft: &mut Draft<'_>, has_replicas: bool) {
        let mut unchosen_from = self.pass.span.min;
        while !self.chunks.is_empty() {
            if has_replicas {
                unchosen_from = self.add_replicas(draft, unchosen_from);
            } else if !self.add_apart(draft) && (self.overlapping == 0 || !self.add_window(draft)) {
                draft.close();
            }
        }
    }

    fn weight(&self, count: usize) -> usize {
        self.chunks.range(..count).map(|(chunk, _)| chunk.weight as usize).sum()
    }

    /// Adds the next stretch of time, which starts at `from` or later, and returns the first time after it.
    fn add_replicas(&mut self, draft: &mut Draft<'_>, from: i64) -> i64 {
        let (windows, span) = (Windows::new(self.pass.plan.dataset.unit()), self.pass.span);
        let from = from.max(self.chunks[0].0.span.min);
        // The stretch ends before the first chunk that would overfill the task. Those carried over do not count,
        // or long chunks would make short stretches, and be decoded for each.
        let (mut fresh_weight, shortest) = (0, windows.context(Span { min: from, max: from }));
        let overfills = |chunk: &&Chunk| {
            fresh_weight += if chunk.span.min >= from { chunk.weight as usize } else { 0 };
            fresh_weight > TASK_ROWS && chunk.span.min > shortest.max
        };
        let next = self.chunks.iter().map(|(chunk, _)| chunk).find(overfills);
        let until = next.map_or(i64::MAX, |next| windows.last_time_unaffected_by(next.span.min));
        let chosen = Span { min: from, max: until.max(from).min(span.max) };
        if chosen.is_empty() {
            self.chunks.clear();
            return from;
        }
        let context = windows.context(chosen);
        let count = self.chunks.partition_point(|(chunk, _)| chunk.span.min <= context.max);
        if !draft.has_room(self.weight(count)) {
            draft.close();
        }
        let mut taken: Vec<_> = self.chunks.drain(..count).collect();
        if chosen.max < span.max {
            let needed = windows.context(Span { min: chosen.max + 1, max: i64::MAX });
            for &(chunk, place) in taken.iter().rev().filter(|(chunk, _)| chunk.span.overlaps(needed)) {
                self.chunks.push_front((Chunk { is_read_again: true, ..chunk }, place));
            }
        } else {
            self.chunks.clear();
        }
        taken.sort_by_key(|(_, place)| place.replica);
        taken.iter_mut().for_each(|(chunk, _)| chunk.clip(context));
        draft.push_merged(self.series, &taken, Some(chosen));
        chosen.max.saturating_add(1)
    }

    /// Adds a part of chunks that need no merging. Returns false if the next one does, or does not fit.
    fn add_apart(&mut self, draft: &mut Draft<'_>) -> bool {
        let (mut count, mut weight) = (0, 0);
        while let Some((next, _)) = self.chunks.get(count)
            && weight < STEP_ROWS
        {
            weight += next.weight as usize;
            if self.apart + self.overlapping == 0 {
                self.find_overlap(count);
            }
            if self.apart == 0 || !draft.has_room(weight) {
                break;
            }
            self.apart -= 1;
            count += 1;
        }
        if count > 0 {
            draft.push_apart(self.series, self.chunks.drain(..count).map(|(chunk, _)| chunk));
        }
        count > 0
    }

    /// Measures the chain of chunks that overlap the one at `position`, and notes whether it needs merging.
    fn find_overlap(&mut self, position: usize) {
        let (first, place) = &self.chunks[position];
        let (mut end, mut count, mut is_one_holder) = (first.span.max, 1, true);
        while let Some((next, next_place)) = self.chunks.get(position + count).filter(|(next, _)| next.span.min <= end)
        {
            end = end.max(next.span.max);
            is_one_holder &= next_place.holder == place.holder;
            count += 1;
        }
        let source = &self.pass.plan.dataset.members()[place.member as usize].source;
        if count == 1 || is_one_holder && source.info().chunks_in_order {
            self.apart = count;
        } else {
            self.overlapping = count;
        }
    }

    /// Adds the next stretch of time in an overlap. Returns false if it does not fit.
    fn add_window(&mut self, draft: &mut Draft<'_>) -> bool {
        let (mut weight, mut count) = (0, 0);
        for (chunk, _) in self.chunks.range(..self.overlapping) {
            // Going well past the chunks that open the window keeps the share read twice small.
            if weight >= TASK_ROWS / 2 && chunk.span.min > self.chunks[count / 2].0.span.min {
                break;
            }
            weight += chunk.weight as usize;
            count += 1;
        }
        if !draft.has_room(weight) {
            return false;
        }
        let mut taken: Vec<_> = self.chunks.drain(..count).collect();
        self.overlapping -= count;
        // The window ends where the next starts. A chunk that runs on is read again then.
        if let Some(next_start) = self.chunks.front().filter(|_| self.overlapping > 0).map(|(next, _)| next.span.min) {
            for (chunk, place) in taken.iter_mut().rev().filter(|(chunk, _)| chunk.span.max >= next_start) {
                let mut rest = Chunk { is_read_again: true, ..*chunk };
                rest.clip(Span { min: next_start, max: i64::MAX });
                chunk.clip(Span { min: i64::MIN, max: next_start - 1 });
                self.chunks.push_front((rest, *place));
                self.overlapping += 1;
            }
        }
        draft.push_merged(self.series, &taken, None);
        true
    }
}

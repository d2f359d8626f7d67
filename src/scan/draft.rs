//! Gathers chunks into one task after another.

use std::ops::Range;
use std::sync::Arc;

use super::pass::Pass;
use super::task::{Part, Placed, TASK_ROWS};
use super::{SeriesBatch, Task};
use crate::series::Span;
use crate::source::{Chunk, ChunkList};

/// Bounds a task's labels and dictionaries where series are short.
const TASK_SERIES: usize = 4096;
const UNUSED: u32 = u32::MAX;

pub(super) struct Draft<'a> {
    pass: &'a Arc<Pass>,
    lineup: &'a SeriesBatch,
    /// The open task's chunks, and the stores of all tasks so far.
    pub(super) list: ChunkList,
    /// For each store, its source's position in the dataset.
    pub(super) members: Vec<u32>,
    /// For each store, what the task being closed calls it.
    renumbered: Vec<u32>,
    /// The open task: the positions of its series in the lineup, and so on.
    positions: Vec<u32>,
    parts: Vec<Part>,
    places: Vec<Placed>,
    chosen: Vec<(usize, Span)>,
    weight: usize,
    continues: bool,
    /// The series of the latest part, in this task or the one before, if it may have more.
    latest: Option<u32>,
    pub(super) tasks: Vec<Task>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(pass: &'a Arc<Pass>, lineup: &'a SeriesBatch) -> Self {
        let (list, members, renumbered, positions, parts, places, tasks) = Default::default();
        let (weight, continues, latest, chosen) = Default::default();
        Self {
            pass,
            lineup,
            list,
            members,
            renumbered,
            positions,
            parts,
            places,
            chosen,
            weight,
            continues,
            latest,
            tasks,
        }
    }

    #[inline(always)]
    pub(super) fn has_room(&self, weight: usize) -> bool {
        self.parts.is_empty() || self.weight + weight <= TASK_ROWS && self.positions.len() < TASK_SERIES
    }

    /// How many more series, and how much more weight, the open task can take.
    pub(super) fn room(&self) -> (usize, usize) {
        (TASK_SERIES.saturating_sub(self.positions.len()), TASK_ROWS.saturating_sub(self.weight))
    }

    /// Makes a part of each of the last chunks listed, which are those of the series at `positions`, unless it is empty.
    #[inline]
    pub(super) fn push_singles(&mut self, positions: Range<u32>) {
        let first = self.list.chunks.len() - positions.len();
        if self.list.chunks[first..].iter().all(|chunk| chunk.samples > 0) {
            self.positions.extend(positions);
        } else {
            self.positions
                .extend(positions.zip(&self.list.chunks[first..]).filter(|(_, it)| it.samples > 0).map(|(at, _)| at));
            self.list.chunks.extract_if(first.., |chunk| chunk.samples == 0).for_each(drop);
        }
        let chunks = &self.list.chunks[first..];
        let series = self.positions.len() - chunks.len();
        let part = |(count, chunk): (usize, &Chunk)| Part {
            series: (series + count) as u32,
            end: (first + count + 1) as u32,
            rows: chunk.samples as usize,
            first_place: None,
        };
        self.parts.extend(chunks.iter().enumerate().map(part));
        self.weight += chunks.iter().map(|chunk| chunk.weight as usize).sum::<usize>();
    }

    pub(super) fn continues(&self) -> bool {
        self.continues
    }

    /// Makes a part of the chunks that have been listed since the last one. They are of the series at `position`.
    #[inline(always)]
    pub(super) fn push_part(&mut self, position: u32, rows: usize, weight: usize, first_place: Option<u32>) {
        if self.positions.last() != Some(&position) {
            self.continues |= self.latest == Some(position);
            self.positions.push(position);
            self.latest = Some(position);
        }
        let (series, end) = (self.positions.len() as u32 - 1, self.list.chunks.len() as u32);
        self.parts.push(Part { series, end, rows, first_place });
        self.weight += weight;
    }

    /// Makes a part of chunks that need no merging.
    pub(super) fn push_apart(&mut self, position: u32, chunks: impl Iterator<Item = Chunk>) {
        let (rows, weight) = self.list_chunks(chunks);
        self.push_part(position, rows, weight, None);
    }

    /// Makes a part of chunks that overlap. If they are of several replicas, `chosen` has the times to give.
    pub(super) fn push_merged(&mut self, position: u32, chunks: &[(Chunk, Placed)], chosen: Option<Span>) {
        let merged = |&(chunk, _): &(Chunk, Placed)| Chunk { is_merged: true, is_constant: false, ..chunk };
        let (rows, weight) = self.list_chunks(chunks.iter().map(merged));
        self.push_part(position, rows, weight, Some(self.places.len() as u32));
        self.places.extend(chunks.iter().map(|(_, place)| place));
        self.chosen.extend(chosen.map(|span| (self.parts.len() - 1, span)));
    }

    /// Returns their rows and their weight.
    fn list_chunks(&mut self, chunks: impl Iterator<Item = Chunk>) -> (usize, usize) {
        chunks.fold((0, 0), |(rows, weight), chunk| {
            self.list.chunks.push(chunk);
            (rows + chunk.samples as usize, weight + chunk.weight as usize)
        })
    }

    /// Ends the open task, if it has anything. Chunks that are in no part yet go on to the next.
    pub(super) fn close(&mut self) {
        let Some(end) = self.parts.last().map(|last| last.end as usize) else { return };
        let mut next_chunks = Vec::with_capacity(self.list.chunks.len() * 5 / 4);
        next_chunks.extend(self.list.chunks.drain(end..));
        let mut list =
            ChunkList { chunks: std::mem::replace(&mut self.list.chunks, next_chunks), ..ChunkList::default() };

        // A task keeps only its own stores, so that each is freed as soon as it has been read.
        let (mut used, mut is_trimmed_or_merged) = (Vec::new(), false);
        self.renumbered.resize(self.list.stores.len(), UNUSED);
        for chunk in &mut list.chunks {
            let number = &mut self.renumbered[chunk.store as usize];
            if *number == UNUSED {
                *number = used.len() as u32;
                used.push(chunk.store as usize);
            }
            chunk.store = *number;
            is_trimmed_or_merged |= chunk.is_clipped | chunk.is_merged;
        }
        used.iter().for_each(|&store| self.renumbered[store] = UNUSED);
        list.stores.extend(used.iter().map(|&store| self.list.stores[store].clone()));

        let next_parts = Vec::with_capacity(self.parts.len() * 5 / 4);
        self.tasks.push(Task {
            pass: self.pass.clone(),
            counted: Default::default(),
            series: self.lineup.pick(&self.positions),
            continues: std::mem::take(&mut self.continues),
            is_trimmed_or_merged,
            rows: self.parts.iter().map(|part| part.rows).sum(),
            parts: std::mem::replace(&mut self.parts, next_parts),
            list,
            members: used.iter().map(|&store| self.members[store]).collect(),
            places: std::mem::take(&mut self.places),
            chosen: std::mem::take(&mut self.chosen),
        });
        self.positions.clear();
        self.weight = 0;
    }
}

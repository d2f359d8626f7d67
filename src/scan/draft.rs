//! Gathers chunks into one task after another.

use std::sync::Arc;

use super::pass::Pass;
use super::task::{Combining, Part, Placed, TASK_ROWS};
use super::{SeriesBatch, Task};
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
    weight: usize,
    continues: bool,
    /// The series of the latest part, in this task or the one before.
    latest: Option<u32>,
    pub(super) tasks: Vec<Task>,
}

impl<'a> Draft<'a> {
    pub(super) fn new(pass: &'a Arc<Pass>, lineup: &'a SeriesBatch) -> Self {
        let (list, members, renumbered, positions, parts, places, tasks) = Default::default();
        let (weight, continues, latest) = Default::default();
        Self { pass, lineup, list, members, renumbered, positions, parts, places, weight, continues, latest, tasks }
    }

    #[inline(always)]
    pub(super) fn has_room(&self, weight: usize) -> bool {
        self.parts.is_empty() || self.weight + weight <= TASK_ROWS && self.positions.len() < TASK_SERIES
    }

    pub(super) fn continues(&self) -> bool {
        self.continues
    }

    /// Makes a part of the chunks that have been listed since the last one. They are of the series at `position`.
    #[inline(always)]
    pub(super) fn push_part(&mut self, position: u32, rows: usize, weight: usize, combining: Combining) {
        if self.positions.last() != Some(&position) {
            self.continues |= self.latest == Some(position);
            self.positions.push(position);
            self.latest = Some(position);
        }
        let (series, end) = (self.positions.len() as u32 - 1, self.list.chunks.len() as u32);
        self.parts.push(Part { series, end, rows, combining });
        self.weight += weight;
    }

    /// Makes a part of chunks that need no merging.
    pub(super) fn push_apart(&mut self, position: u32, chunks: impl Iterator<Item = Chunk>) {
        let (rows, weight) = self.list_chunks(chunks);
        self.push_part(position, rows, weight, Combining::None);
    }

    /// Makes a part of chunks that overlap. If they are of several replicas, `chosen` has the times to give.
    pub(super) fn push_merged(
        &mut self,
        position: u32,
        chunks: &[(Chunk, Placed)],
        chosen: Option<crate::series::Span>,
    ) {
        let merged = |&(chunk, _): &(Chunk, Placed)| Chunk { is_merged: true, is_constant: false, ..chunk };
        let (rows, weight) = self.list_chunks(chunks.iter().map(merged));
        self.push_part(
            position,
            rows,
            weight,
            Combining::Merge { first_place: self.places.len() as u32, chosen: chosen.map(Box::new) },
        );
        self.places.extend(chunks.iter().map(|(_, place)| place));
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
        let mut list = ChunkList { chunks: std::mem::replace(&mut self.list.chunks, next_chunks), stores: Vec::new() };

        // A task keeps only its own stores, so that each is freed as soon as it has been read.
        let mut used = Vec::new();
        self.renumbered.resize(self.list.stores.len(), UNUSED);
        for chunk in &mut list.chunks {
            let number = &mut self.renumbered[chunk.store as usize];
            if *number == UNUSED {
                *number = used.len() as u32;
                used.push(chunk.store as usize);
            }
            chunk.store = *number;
        }
        used.iter().for_each(|&store| self.renumbered[store] = UNUSED);
        list.stores.extend(used.iter().map(|&store| self.list.stores[store].clone()));

        let next_parts = Vec::with_capacity(self.parts.len() * 5 / 4);
        self.tasks.push(Task {
            pass: self.pass.clone(),
            counted: Default::default(),
            series: self.lineup.pick(&self.positions),
            continues: std::mem::take(&mut self.continues),
            rows: self.parts.iter().map(|part| part.rows).sum(),
            parts: std::mem::replace(&mut self.parts, next_parts),
            list,
            members: used.iter().map(|&store| self.members[store]).collect(),
            places: std::mem::take(&mut self.places),
        });
        self.positions.clear();
        self.weight = 0;
    }
}

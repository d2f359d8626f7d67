//! Lists the chunks of a lineup's series, and makes tasks of them.

use std::sync::Arc;

use super::counted::Counted;
use super::draft::Draft;
use super::lineup::{Lineup, Stored, Stretch};
use super::pass::Pass;
use super::ranges::{Range, Step};
use super::task::{Placed, STEP_ROWS};
use super::waiting::Waiting;
use crate::Result;
use crate::series::Span;
use crate::source::ChunkCursor;

/// Planning stops after the series that reaches this many tasks, so that it is never far ahead of decoding.
const TASKS_AT_A_TIME: usize = 32;
/// Or this much that was fetched along with the pages' directories, and must still be in the cache when it is decoded.
const CACHED_BYTES_AT_A_TIME: u64 = 16 << 20;

/// Plans the next tasks of a lineup.
pub(super) fn plan(pass: &Arc<Pass>, mut lineup: Lineup) -> Result<Step> {
    let (cursors, draft) = (lineup.groups.iter().map(|_| None).collect(), Draft::new(pass, &lineup.series));
    let live_series = vec![None; if pass.plan.lists_series_only { lineup.groups.len() } else { 0 }];
    let mut planner =
        Planner { pass, groups: &lineup.groups, cursors, live_series, draft, next: lineup.planned, places: Vec::new() };
    while let Some(stretch) = lineup.unplanned.front_mut()
        && planner.add_stretch(stretch)?
    {
        lineup.unplanned.pop_front();
    }
    lineup.planned = planner.next;
    planner.draft.close();
    let mut tasks = std::mem::take(&mut planner.draft.tasks);
    drop(planner);
    for task in tasks.iter_mut().filter(|_| !pass.plan.counted_by.is_empty()) {
        task.counted = Counted::new(&pass.plan.counted_by, &task.series)?;
    }
    let rest = (!lineup.unplanned.is_empty()).then(|| Range::Rest(lineup.into()));
    Ok(Step { tasks, rest: rest.into_iter().collect() })
}

struct Planner<'a> {
    pass: &'a Pass,
    groups: &'a [(usize, usize)],
    /// For each of the lineup's groups, once it is needed.
    cursors: Vec<Option<Box<dyn ChunkCursor + 'a>>>,
    /// Likewise, if only series are being listed: those that need no chunks, by id.
    live_series: Vec<Option<Vec<bool>>>,
    draft: Draft<'a>,
    /// The position in the lineup of the next series.
    next: u32,
    /// Where the current series' chunks came from, and where those from each place end.
    places: Vec<(Placed, usize)>,
}

impl Planner<'_> {
    fn has_enough(&self) -> bool {
        self.draft.tasks.len() >= TASKS_AT_A_TIME || self.draft.list.cached_bytes >= CACHED_BYTES_AT_A_TIME
    }

    /// Takes series out of `stretch` until there are enough tasks. Returns whether it took all.
    fn add_stretch(&mut self, stretch: &mut Stretch) -> Result<bool> {
        match stretch {
            Stretch::Apart { group, ids } => {
                let member = self.pass.member(self.groups[*group as usize].0);
                let (from_prometheus, mut rest) = (member.source.info().is_of_prometheus, &ids[..]);
                let is_as_stored =
                    member.scale == 1 && self.pass.context == self.pass.span && self.live_series.is_empty();
                while !self.has_enough()
                    && let Some(&id) = rest.split_off_first()
                {
                    self.add_series(&[Stored { group: *group, id, replica: 0, from_prometheus }])?;
                    if let Some(cursor) = self.cursors[*group as usize].as_mut().filter(|_| is_as_stored) {
                        let (most_series, room) = self.draft.room();
                        let count = cursor.push_single_chunks(
                            &rest[..rest.len().min(most_series)],
                            room,
                            &mut self.draft.list.chunks,
                        )?;
                        self.draft.push_singles(self.next..self.next + count as u32);
                        (self.next, rest) = (self.next + count as u32, &rest[count..]);
                    }
                }
                *ids = ids.slice(ids.len() - rest.len(), rest.len());
                Ok(ids.is_empty())
            }
            Stretch::Joined { stored, counts } => {
                while !self.has_enough()
                    && let Some(count) = counts.pop_front()
                {
                    self.add_series(&stored.make_contiguous()[..count as usize])?;
                    stored.drain(..count as usize);
                }
                Ok(counts.is_empty())
            }
        }
    }

    /// Lists the next series' chunks straight into the open task. If they overlap or are too many, they move on to wait.
    #[inline(always)]
    fn add_series(&mut self, stored: &[Stored]) -> Result<()> {
        let series = self.next;
        self.next += 1;
        if !self.live_series.is_empty() && self.is_known_to_be_live(stored)? {
            if !self.draft.has_room(0) {
                self.draft.close();
            }
            self.draft.push_part(series, 0, 0, None);
            return Ok(());
        }
        let (pass, draft) = (self.pass, &mut self.draft);
        let first = draft.list.chunks.len();
        let (mut rows, mut weight, mut latest_end, mut are_apart) = (0, 0, None, true);
        self.places.clear();
        for (holder, stored) in stored.iter().enumerate() {
            let (input, group) = self.groups[stored.group as usize];
            let (start, member) = (draft.list.chunks.len(), pass.inputs[input].member as u32);
            let cursor = match &mut self.cursors[stored.group as usize] {
                Some(cursor) => cursor,
                unopened => unopened.insert(pass.inputs[input].listing.cursor(group)?),
            };
            cursor.push_chunks(stored.id, &mut draft.list)?;
            if draft.members.len() < draft.list.stores.len() {
                draft.members.resize(draft.list.stores.len(), member);
            }
            let (source, earlier_end) = (pass.member(input), latest_end);
            for chunk in &mut draft.list.chunks[start..] {
                if source.scale != 1 || pass.context != Span::ALL {
                    chunk.span = source.scaled(chunk.span);
                    chunk.clip(pass.context);
                }
                let end = if source.source.info().chunks_in_order { earlier_end } else { latest_end };
                are_apart &= !chunk.span.is_empty() && end < Some(chunk.span.min);
                latest_end = latest_end.max(Some(chunk.span.max));
                (rows, weight) = (rows + chunk.samples as usize, weight + chunk.weight as usize);
            }
            let place = Placed {
                member,
                holder: holder as u32,
                replica: stored.replica,
                from_prometheus: stored.from_prometheus,
            };
            self.places.extend((draft.list.chunks.len() > start).then_some((place, draft.list.chunks.len())));
        }
        let Some(((first_place, _), others)) = self.places.split_first() else { return Ok(()) };
        let has_replicas = others.iter().any(|(place, _)| place.replica != first_place.replica);
        if !has_replicas && pass.context != pass.span {
            draft.list.chunks[first..].iter_mut().for_each(|chunk| chunk.clip(pass.span));
            are_apart &= draft.list.chunks[first..].iter().all(|chunk| !chunk.span.is_empty());
        }
        if are_apart && !has_replicas && weight <= STEP_ROWS {
            if !draft.has_room(weight) {
                draft.close();
            }
            draft.push_part(series, rows, weight, None);
        } else {
            self.add_slowly(series, first, weight, has_replicas);
        }
        Ok(())
    }

    #[inline(always)]
    fn is_known_to_be_live(&mut self, stored: &[Stored]) -> Result<bool> {
        for &Stored { group, id, .. } in stored {
            let (input, number) = self.groups[group as usize];
            let live = match &mut self.live_series[group as usize] {
                Some(live) => live,
                unknown => unknown.insert(self.pass.inputs[input].listing.live_series(number)?),
            };
            if live.get(id as usize) == Some(&true) {
                return Ok(true);
            }
        }
        Ok(false)
    }

    /// Takes the series' chunks from `first` on back out of the task, and adds them a part at a time.
    #[inline(never)]
    fn add_slowly(&mut self, series: u32, first: usize, weight: usize, has_replicas: bool) {
        let (mut chunks, mut start) = (Vec::new(), first);
        for &(place, end) in &self.places {
            let own = self.draft.list.chunks[std::mem::replace(&mut start, end)..end].iter();
            chunks.extend(own.filter(|chunk| !chunk.span.is_empty()).map(|&chunk| (chunk, place)));
        }
        self.draft.list.chunks.truncate(first);
        // Tasks break between series where they can, for callers that need each series whole.
        if !self.draft.has_room(weight) {
            self.draft.close();
        }
        Waiting::new(self.pass, series, chunks).add_to(&mut self.draft, has_replicas);
        if self.draft.continues() {
            self.draft.close();
        }
    }
}

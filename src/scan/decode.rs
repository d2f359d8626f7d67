//! Decodes some of a task's parts straight into their final rows, then trims, merges and filters them in place.

use std::cell::RefCell;
use std::ops::Range;

use super::overlap::{self, Overlap};
use super::task::Placed;
use super::{Needs, Task, replicas};
use crate::gorilla::{BatchDecoder, Dialect, Job};
use crate::series::{Omission, RowsMut, STALE_BITS, Span, Stored, Wanted};
use crate::simd::vectorized;
use crate::{Error, Result, SimdLevel};

thread_local! {
    static GORILLA: RefCell<BatchDecoder> = RefCell::new(BatchDecoder::new(Dialect::Prometheus));
}

/// The rows of one series.
#[derive(Debug, Clone)]
pub(super) struct Segment {
    pub(super) series: usize,
    pub(super) rows: Range<usize>,
}

/// Decodes `parts` into the rows after the last of `segments`, and adds theirs.
pub(super) fn decode_step(
    task: &Task,
    parts: Range<usize>,
    needs: Needs,
    rows: &mut RowsMut<'_>,
    segments: &mut Vec<Segment>,
) -> Result<()> {
    let plan = &*task.plan;
    let mut kept = segments.last().map_or(0, |last| last.rows.end);
    read_chunks(task, parts.clone(), needs, rows, kept)?;
    let (mut next, mut stale) = (kept, 0);
    let checks = |id: usize| task.chunks[id].may_be_stale && !plan.keeps_stale;
    for index in parts {
        let (part, first) = (task.parts[index], kept);
        let (mut ids, mut overlap) = (task.chunk_range(index..index + 1), Overlap::default());
        let mut count = |time| stale += u64::from(task.counted.lacks(Omission::STALE, part.series, time));
        while let Some(id) = ids.next() {
            let (chunk, place) = (&task.chunks[id], &task.places[id]);
            let mut range = next..next + chunk.samples as usize;
            // Neighbours that need the same treatment get it together.
            let is_alike = |other: usize| {
                !task.chunks[other].clipped
                    && checks(other) == checks(id)
                    && scale(task, &task.places[other]) == scale(task, place)
            };
            while !part.merges && !chunk.clipped && !ids.is_empty() && is_alike(ids.start) {
                range.end += task.chunks[ids.start].samples as usize;
                ids.start += 1;
            }
            next = range.end;
            rescale(task, place, rows, range.clone())?;
            if chunk.clipped {
                let inside = chunk.span.positions_in(&rows.times[range.clone()]);
                range = range.start + inside.start..range.start + inside.end;
            }
            if part.merges {
                overlap.add(place, range);
            } else {
                kept += keep(plan.level, rows, range, kept, checks(id), &mut count);
            }
        }
        if part.merges {
            let merged = match part.chosen_span {
                Some(span) => replicas::join(task, part.series, span, overlap, rows, kept)?,
                None => overlap::merge(task, part.series, Span::ALL, overlap, rows, kept)?,
            };
            kept += keep(plan.level, rows, kept..kept + merged, kept, !plan.keeps_stale, &mut count);
        }
        match segments.last_mut() {
            Some(last) if last.series == part.series => last.rows.end = kept,
            _ if kept > first => segments.push(Segment { series: part.series, rows: first..kept }),
            _ => {}
        }
    }
    rows.extras.truncate(kept);
    plan.dataset.tally().add(Omission::STALE, stale);
    Ok(())
}

/// Decodes each chunk whole, from row `at` on.
fn read_chunks(task: &Task, parts: Range<usize>, needs: Needs, rows: &mut RowsMut<'_>, mut at: usize) -> Result<()> {
    let level = task.plan.level;
    let (mut xor, mut xor2) = (Vec::with_capacity(task.chunk_range(parts.clone()).len()), Vec::new());
    for part in parts {
        let merges = task.parts[part].merges;
        for id in task.chunk_range(part..part + 1) {
            let chunk = &task.chunks[id];
            let wanted = Wanted {
                times: needs.times || merges || chunk.clipped || !task.counted.is_empty(),
                values: needs.values || merges,
                tables: needs.tables || merges,
                level,
            };
            let job = |bytes| Job { id, bytes, first_row: at, samples: chunk.samples as usize };
            match chunk.store.read(chunk, rows, at, wanted)? {
                Stored::Xor(bytes) => xor.push(job(bytes)),
                Stored::Xor2(bytes) => xor2.push(job(bytes)),
                Stored::Decoded => {}
            }
            at += chunk.samples as usize;
        }
    }
    for (dialect, mut jobs) in [(Dialect::Prometheus, xor), (Dialect::Xor2, xor2)] {
        if !jobs.is_empty() {
            GORILLA.with_borrow_mut(|decoder| decoder.decode_jobs(dialect, level, &mut jobs, rows)).map_err(
                |error| {
                    let chunk = &task.chunks[error.chunk];
                    chunk.store.locate(chunk, error.damage)
                },
            )?;
        }
    }
    Ok(())
}

#[inline]
fn scale(task: &Task, place: &Placed) -> i64 {
    task.plan.dataset.members()[place.member as usize].scale
}

/// Brings a chunk's times to the dataset's unit.
#[inline]
fn rescale(task: &Task, placed: &Placed, rows: &mut RowsMut<'_>, range: Range<usize>) -> Result<()> {
    let dataset = &task.plan.dataset;
    let member = &dataset.members()[placed.member as usize];
    if member.scale != 1 {
        // Opening the dataset checked that the times fit, but not the start timestamps.
        rows.times[range.clone()].iter_mut().for_each(|time| *time = time.wrapping_mul(member.scale));
        for start in rows.extras.starts.iter_mut().take(range.end).skip(range.start) {
            let overflow = || Error::TimeOverflow { path: member.source.info().path.clone(), unit: dataset.unit() };
            *start = start.checked_mul(member.scale).ok_or_else(overflow)?;
        }
    }
    Ok(())
}

/// Moves `range` down to row `to`, without its stale markers if `check_stale`: `count_stale` gets their times.
/// Returns how many rows it kept.
#[inline]
fn keep(
    level: SimdLevel,
    rows: &mut RowsMut<'_>,
    range: Range<usize>,
    to: usize,
    check_stale: bool,
    count_stale: &mut impl FnMut(i64),
) -> usize {
    let (mut start, mut kept) = (range.start, 0);
    while let Some(row) = check_stale.then(|| find_stale(level, rows, start..range.end)).flatten() {
        count_stale(rows.times[row]);
        rows.move_down(start..row, to + kept);
        kept += row - start;
        start = row + 1;
    }
    rows.move_down(start..range.end, to + kept);
    kept + range.end - start
}

fn find_stale(level: SimdLevel, rows: &RowsMut<'_>, mut range: Range<usize>) -> Option<usize> {
    const BLOCK: usize = 32;
    if range.start < rows.extras.kinds.len() {
        return range.find(|&row| rows.extras.is_stale(rows.extras.kind(row), rows.words[row]));
    }
    let (words, is_stale) = (&rows.words[range.clone()], |word: &u64| *word == STALE_BITS);
    vectorized!(level, _ => {
        let is_clear = |block: &&[u64; BLOCK]| block.iter().map(|word| u64::from(is_stale(word)).wrapping_neg()).fold(0, |any, mask| any | mask) == 0;
        let clear = words.as_chunks().0.iter().take_while(is_clear).count() * BLOCK;
        words[clear..].iter().position(is_stale).map(|row| range.start + clear + row)
    })
}

//! Decodes some of a task's parts straight into their final rows, then trims, merges and filters them in place.

use std::cell::RefCell;
use std::ops::Range;

use super::overlap::{self, Overlap};
use super::task::Placed;
use super::{Needs, Task};
use crate::gorilla::{BatchDecoder, Dialect, Job};
use crate::series::{Kind, Omission, RowsMut, STALE_BITS, Stored, Wanted};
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
    let may_be_stale = read_chunks(task, parts.clone(), needs, rows, kept)?;
    let (mut next, mut may_be_stale, mut stale) = (kept, may_be_stale.into_iter(), 0);
    for index in parts {
        let (part, first) = (task.parts[index], kept);
        let mut overlap = Overlap::default();
        let mut check_stale = false;
        for placed in &task.chunks[task.chunk_range(index..index + 1)] {
            let mut range = next..next + placed.chunk.samples as usize;
            next = range.end;
            rescale(task, placed, rows, range.clone())?;
            if placed.chunk.clipped {
                let inside = placed.chunk.span.positions_in(&rows.times[range.clone()]);
                range = range.start + inside.start..range.start + inside.end;
            }
            check_stale = may_be_stale.next() == Some(true) && !plan.keeps_stale || check_stale && part.merges;
            if part.merges {
                overlap.add(placed, range);
            } else {
                kept += keep(plan.level, rows, range, kept, check_stale, &mut stale);
            }
        }
        if part.merges {
            let merged = overlap::merge(task, part.series, overlap, rows, kept)?;
            kept += keep(plan.level, rows, kept..kept + merged, kept, check_stale, &mut stale);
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

/// Decodes each chunk whole, from row `at` on, and returns whether each may hold stale markers.
fn read_chunks(
    task: &Task,
    parts: Range<usize>,
    needs: Needs,
    rows: &mut RowsMut<'_>,
    mut at: usize,
) -> Result<Vec<bool>> {
    let level = task.plan.level;
    let mut may_be_stale = Vec::with_capacity(task.chunk_range(parts.clone()).len());
    let (mut xor, mut xor2) = (Vec::new(), Vec::new());
    for part in parts {
        let merges = task.parts[part].merges;
        for id in task.chunk_range(part..part + 1) {
            let chunk = &task.chunks[id].chunk;
            let wanted =
                Wanted { times: needs.times || merges || chunk.clipped, values: needs.values || merges, level };
            let job = |bytes| Job { id, bytes, first_row: at, samples: chunk.samples as usize };
            let stored = chunk.store.read(chunk, rows, at, wanted)?;
            match stored {
                Stored::Xor(bytes) => xor.push(job(bytes)),
                Stored::Xor2(bytes) => xor2.push(job(bytes)),
                Stored::Decoded { .. } => {}
            }
            may_be_stale.push(match stored {
                Stored::Decoded { may_be_stale } => may_be_stale,
                _ => chunk.store.may_be_stale(chunk),
            });
            at += chunk.samples as usize;
        }
    }
    for (dialect, mut jobs) in [(Dialect::Prometheus, xor), (Dialect::Xor2, xor2)] {
        if !jobs.is_empty() {
            GORILLA.with_borrow_mut(|decoder| decoder.decode_jobs(dialect, level, &mut jobs, rows)).map_err(
                |error| {
                    let chunk = &task.chunks[error.chunk].chunk;
                    chunk.store.locate(chunk, error.damage)
                },
            )?;
        }
    }
    Ok(may_be_stale)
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

/// Moves `range` down to row `to`, without its stale markers if `check_stale`. Returns how many rows it kept.
#[inline]
fn keep(
    level: SimdLevel,
    rows: &mut RowsMut<'_>,
    range: Range<usize>,
    to: usize,
    check_stale: bool,
    stale: &mut u64,
) -> usize {
    let words = &rows.words[range.clone()];
    let has_stale = check_stale
        && (rows
            .extras
            .kinds
            .get(range.start..)
            .is_some_and(|kinds| kinds.iter().take(words.len()).any(|&kind| kind == Kind::Histogram))
            || vectorized!(level, _ => words.iter().fold(false, |any, &word| any | (word == STALE_BITS))));
    let (mut start, mut kept) = (range.start, 0);
    if has_stale {
        for row in range.clone() {
            if rows.extras.is_stale(rows.extras.kind(row), rows.words[row]) {
                rows.move_down(start..row, to + kept);
                kept += row - start;
                start = row + 1;
                *stale += 1;
            }
        }
    }
    rows.move_down(start..range.end, to + kept);
    kept + range.end - start
}

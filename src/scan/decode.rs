//! Decodes some of a task's parts straight into their final rows, then trims, merges and filters them in place.

use std::ops::Range;

use super::overlap::{self, Overlap};

use super::{Task, replicas};
use crate::series::{Omission, RowsMut, STALE_BITS, Span};
use crate::simd::vectorized;
use crate::source::{Chunk, Decoding, Needs};
use crate::{Error, Result, SimdLevel};

/// Rows of one series.
#[derive(Debug, Clone)]
pub(super) struct Segment {
    pub(super) series: usize,
    pub(super) rows: Range<usize>,
    /// Their one value, if it was not written to them.
    pub(super) constant: Option<f64>,
}

/// Adds `rows`, to the last segment if they continue it.
#[inline(always)]
fn push_segment(segments: &mut Vec<Segment>, series: usize, rows: Range<usize>, constant: Option<f64>) {
    match segments.last_mut() {
        Some(last) if last.series == series && constant.is_none() && last.constant.is_none() => {
            last.rows.end = rows.end
        }
        _ if !rows.is_empty() => segments.push(Segment { series, rows, constant }),
        _ => {}
    }
}

/// Decodes `parts` into the rows after the last of `segments`, and adds theirs.
pub(super) fn decode_step(
    task: &Task,
    parts: Range<usize>,
    (needs, skips_constants): (Needs, bool),
    rows: &mut RowsMut<'_>,
    segments: &mut Vec<Segment>,
) -> Result<()> {
    let (plan, chunks) = (&task.pass.plan, &task.list.chunks[task.chunk_range(parts.clone())]);
    let first = segments.last().map_or(0, |last| last.rows.end);
    let needs = Needs { times: needs.times || !task.counted.is_empty(), ..needs };
    let own_rows = RowsMut { times: rows.times, words: rows.words, extras: rows.extras };
    let decoding = Decoding::new(own_rows, first, needs, plan.level).skipping_constants(skips_constants);
    decoding.run(chunks, |chunk| task.list.store_of(chunk))?;
    if task.members.iter().any(|&member| plan.dataset.members()[member as usize].scale != 1) {
        rescale(task, chunks, rows, first)?;
    }

    let end = first + task.parts[parts.clone()].iter().map(|part| part.rows).sum::<usize>();
    // Stale markers are rare, so one look over all rows clears most chunks that may have them.
    let clear_until = match plan.keeps_stale || !chunks.iter().any(|chunk| chunk.may_be_stale) {
        true => end,
        false if rows.extras.kinds.len() > first || !chunks.iter().all(|chunk| chunk.may_be_stale) => first,
        false => find_stale(plan.level, rows, first..end).unwrap_or(end),
    };
    if task.is_trimmed_or_merged || clear_until < end {
        return arrange(task, parts, (first, clear_until), skips_constants, rows, segments);
    }
    let (mut next, mut start) = (first, task.chunk_range(parts.clone()).start);
    for part in &task.parts[parts] {
        let own = &task.list.chunks[std::mem::replace(&mut start, part.end as usize)..part.end as usize];
        if skips_constants {
            for chunk in own {
                push_segment(segments, part.series as usize, next..next + chunk.samples as usize, chunk.constant());
                next += chunk.samples as usize;
            }
        } else {
            push_segment(segments, part.series as usize, next..next + part.rows, None);
            next += part.rows;
        }
    }
    Ok(())
}

/// Trims, merges and filters the decoded rows of `parts`, which start at `first`. None before `clear_until` is stale.
fn arrange(
    task: &Task,
    parts: Range<usize>,
    (first, clear_until): (usize, usize),
    skips_constants: bool,
    rows: &mut RowsMut<'_>,
    segments: &mut Vec<Segment>,
) -> Result<()> {
    let (plan, (mut next, mut kept, mut stale)) = (&task.pass.plan, (first, first, 0));
    for index in parts {
        let (part, ids) = (&task.parts[index], task.chunk_range(index..index + 1));
        let (series, mut overlap) = (part.series as usize, None::<Overlap>);
        let mut count = |time| stale += u64::from(task.counted.lacks(Omission::STALE, series, time));
        for (position, chunk) in task.list.chunks[ids].iter().enumerate() {
            let mut range = next..next + chunk.samples as usize;
            next = range.end;
            if chunk.is_clipped {
                let inside = chunk.span.positions_in(&rows.times[range.clone()]);
                range = range.start + inside.start..range.start + inside.end;
            }
            if let Some(first_place) = part.first_place {
                overlap.get_or_insert_default().add(&task.places[first_place as usize + position], range);
                continue;
            }
            let len =
                keep(plan.level, rows, range.clone(), kept, chunk.may_be_stale && clear_until < range.end, &mut count);
            push_segment(segments, series, kept..kept + len, chunk.constant().filter(|_| skips_constants));
            kept += len;
        }
        if let Some(overlap) = overlap {
            let merged = match task.chosen.binary_search_by_key(&index, |&(part, _)| part) {
                Ok(position) => replicas::join(task, series, task.chosen[position].1, overlap, rows, kept)?,
                Err(_) => overlap::merge(task, series, Span::ALL, overlap, rows, kept)?,
            };
            let len = keep(plan.level, rows, kept..kept + merged, kept, !plan.keeps_stale, &mut count);
            push_segment(segments, series, kept..kept + len, None);
            kept += len;
        }
    }
    rows.extras.truncate(kept);
    plan.dataset.tally().add(Omission::STALE, stale);
    Ok(())
}

/// Brings the times of `chunks`, whose rows start at `first`, to the dataset's unit.
fn rescale(task: &Task, chunks: &[Chunk], rows: &mut RowsMut<'_>, mut first: usize) -> Result<()> {
    let dataset = &task.pass.plan.dataset;
    for chunk in chunks {
        let (member, range) =
            (&dataset.members()[task.members[chunk.store as usize] as usize], first..first + chunk.samples as usize);
        first = range.end;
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

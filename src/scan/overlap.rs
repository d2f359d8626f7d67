//! Merges the rows of chunks that overlap in time.
//!
//! A series from Prometheus keeps one sample a timestamp. Any other keeps each sample as often as the
//! source that holds it most. Origins that disagree where they overlap are an error.

use std::ops::Range;

use super::Task;
use super::task::Placed;
use crate::series::{Extras, Kind, Omission, RowsMut, Span};
use crate::{Error, Result};

/// The decoded chunks of one overlap.
#[derive(Default)]
pub(super) struct Overlap {
    /// Each chunk's holder, source and rows.
    chunks: Vec<(u32, u32, Range<usize>)>,
}

impl Overlap {
    pub(super) fn add(&mut self, placed: &Placed, rows: Range<usize>) {
        self.chunks.push((placed.holder, placed.member, rows));
    }
}

#[derive(Clone, Copy)]
struct Row {
    time: i64,
    word: u64,
    start: i64,
    holder: u32,
    /// A position in the list of origins that meet here.
    origin: u16,
    kind: Kind,
}

impl Row {
    fn value(&self) -> (Kind, u64) {
        (self.kind, self.word)
    }
}

/// Writes the merged rows from row `to` on, which is at or before the first of them. Returns their count.
pub(super) fn merge(
    task: &Task,
    series: usize,
    mut overlap: Overlap,
    rows: &mut RowsMut<'_>,
    to: usize,
) -> Result<usize> {
    let dataset = &task.plan.dataset;
    overlap.chunks.sort_by_key(|&(holder, ..)| holder);
    let mut origins = Vec::<(usize, Span)>::new();
    let mut all = Vec::new();
    all.try_reserve_exact(overlap.chunks.iter().map(|(.., range)| range.len()).sum())
        .map_err(|error| Error::Memory(error.into()))?;
    for (holder, member, range) in overlap.chunks {
        let first_member = dataset.members()[member as usize].origin;
        let origin = origins.iter().position(|&(known, _)| known == first_member).unwrap_or_else(|| {
            origins.push((first_member, Span::EMPTY));
            origins.len() - 1
        });
        origins[origin].1 = origins[origin].1.union(Span::of_sorted(&rows.times[range.clone()]));
        let (extras, origin) = (&*rows.extras, origin as u16);
        all.extend(range.map(|row| Row {
            time: rows.times[row],
            word: rows.words[row],
            start: extras.start(row),
            holder,
            origin,
            kind: extras.kind(row),
        }));
    }
    all.sort_by_key(|row| row.time);
    if origins.len() > 1
        && !dataset.merges_origins()
        && let Some(pair) = disagreement(&all, &origins, rows.extras)
    {
        let [first, second] = pair.map(|origin| dataset.members()[origins[origin].0].source.info().origin.clone());
        return Err(Error::Conflict { series: task.series.get(series).to_string(), first, second });
    }

    let (mut len, mut outranked, mut chosen) = (0, 0, Vec::new());
    for moment in all.chunk_by(|a, b| a.time == b.time) {
        chosen.clear();
        match moment {
            [only] => chosen.push(*only),
            _ if task.from_prometheus[series] => outranked += choose_one(moment, rows.extras, &mut chosen),
            _ => choose_most(moment, rows.extras, &mut chosen),
        }
        for row in &chosen {
            let at = to + len;
            (rows.times[at], rows.words[at]) = (row.time, row.word);
            rows.extras.set_kind(at..at + 1, row.kind);
            rows.extras.set_start(at, row.start);
            len += 1;
        }
    }
    dataset.tally().add(Omission::OUTRANKED, outranked as u64);
    dataset.tally().add(Omission::DUPLICATE, (all.len() - len - outranked) as u64);
    Ok(len)
}

/// Chooses a sample that is not stale, then the greatest. Returns how many others differ from it.
fn choose_one(moment: &[Row], extras: &Extras, chosen: &mut Vec<Row>) -> usize {
    let is_live = |row: &Row| !extras.is_stale(row.kind, row.word);
    let rank = |a: &&Row, b: &&Row| {
        is_live(a).cmp(&is_live(b)).then_with(|| extras.cmp_values(a.value(), b.value())).then(a.start.cmp(&b.start))
    };
    let Some(best) = moment.iter().max_by(rank) else { return 0 };
    chosen.push(*best);
    moment.iter().filter(|row| extras.cmp_values(row.value(), best.value()).is_ne()).count()
}

/// Chooses each sample as often as the holder with most of it has it. The fullest holder sets the order.
fn choose_most(moment: &[Row], extras: &Extras, chosen: &mut Vec<Row>) {
    let by_value = |a: &Row, b: &Row| extras.cmp_values(a.value(), b.value());
    let holders = || moment.chunk_by(|a, b| a.holder == b.holder);
    let fullest = holders().rev().max_by_key(|rows| rows.len()).unwrap_or_default();
    chosen.extend(fullest);
    for rows in holders().filter(|rows| !rows.iter().zip(fullest).all(|(a, b)| by_value(a, b).is_eq())) {
        let mut unmatched = chosen.clone();
        unmatched.sort_by(by_value);
        // How many of each stretch of equal samples this holder has matched, kept at the stretch's start.
        let mut matched = vec![0; unmatched.len() + 1];
        for row in rows {
            let first = unmatched.partition_point(|other| by_value(other, row).is_lt());
            match unmatched.get(first + matched[first]) {
                Some(other) if by_value(other, row).is_eq() => matched[first] += 1,
                _ => chosen.push(*row),
            }
        }
    }
}

/// Two origins that each hold a sample that the other lacks, inside the time that both cover.
fn disagreement(all: &[Row], origins: &[(usize, Span)], extras: &Extras) -> Option<[usize; 2]> {
    let mut has_more = vec![false; origins.len() * origins.len()];
    let mut by_value = Vec::new();
    for moment in all.chunk_by(|a, b| a.time == b.time) {
        by_value.clear();
        by_value.extend_from_slice(moment);
        by_value.sort_by(|a, b| extras.cmp_values(a.value(), b.value()));
        for equal in by_value.chunk_by(|a, b| extras.cmp_values(a.value(), b.value()).is_eq()) {
            let lacks = |origin: usize| {
                origins[origin].1.contains(moment[0].time) && equal.iter().all(|row| usize::from(row.origin) != origin)
            };
            for lacking in (0..origins.len()).filter(|&origin| lacks(origin)) {
                for having in equal.iter().map(|row| usize::from(row.origin)) {
                    has_more[having * origins.len() + lacking] = true;
                    if has_more[lacking * origins.len() + having] {
                        return Some([having.min(lacking), having.max(lacking)]);
                    }
                }
            }
        }
    }
    None
}

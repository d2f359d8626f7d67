//! Merges the rows of chunks that overlap in time.
//!
//! A series from Prometheus keeps one sample a timestamp. Any other keeps each sample as often as the
//! source that holds it most. Origins that disagree where they overlap are an error.

use std::ops::Range;

use super::task::Placed;
use super::{Dataset, Task};
use crate::series::{Extras, Kind, Omission, RowsMut, Span};
use crate::{Error, Result};

/// The decoded chunks of one overlap.
#[derive(Default)]
pub(super) struct Overlap {
    /// Where each came from, and its rows, which rise from one to the next.
    chunks: Vec<(Placed, Range<usize>)>,
}

impl Overlap {
    pub(super) fn add(&mut self, place: &Placed, rows: Range<usize>) {
        if !rows.is_empty() {
            self.chunks.push((*place, rows));
        }
    }

    /// The chunks of each replica, with the place of its first.
    pub(super) fn by_replica(&self) -> impl Iterator<Item = (Placed, Self)> {
        self.chunks.chunk_by(|(a, _), (b, _)| a.replica == b.replica).map(|own| (own[0].0, Self { chunks: own.into() }))
    }

    /// Whether the chunks turn out to follow each other, and have one origin.
    fn is_in_order(&self, dataset: &Dataset, times: &[i64]) -> bool {
        self.chunks.array_windows().all(|[(place, rows), (next_place, next_rows)]| {
            let [member, next_member] = [place, next_place].map(|place| &dataset.members()[place.member as usize]);
            let is_one_listing = place.holder == next_place.holder && member.source.info().chunks_in_order;
            is_one_listing || member.origin == next_member.origin && times[rows.end - 1] < times[next_rows.start]
        })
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
    from_prometheus: bool,
}

impl Row {
    fn value(&self) -> (Kind, u64) {
        (self.kind, self.word)
    }
}

/// The rows of some chunks in time order, and for each origin among them, one of its sources and its span.
struct Gathered {
    rows: Vec<Row>,
    origins: Vec<(usize, Span)>,
}

impl Gathered {
    /// `origin_of` gives the position of a source that stands for a chunk's origin.
    fn new(
        chunks: &[(Placed, Range<usize>)],
        origin_of: impl Fn(&Placed) -> usize,
        rows: &RowsMut<'_>,
    ) -> Result<Self> {
        let (mut all, mut origins) = (Vec::new(), Vec::<(usize, Span)>::new());
        all.try_reserve_exact(chunks.iter().map(|(_, range)| range.len()).sum())
            .map_err(|error| Error::Memory(error.into()))?;
        for (place @ Placed { holder, from_prometheus, .. }, range) in chunks {
            let member = origin_of(place);
            let origin = origins.iter().position(|&(known, _)| known == member).unwrap_or_else(|| {
                origins.push((member, Span::EMPTY));
                origins.len() - 1
            });
            origins[origin].1 = origins[origin].1.union(Span::of_sorted(&rows.times[range.clone()]));
            all.extend(range.clone().map(|row| Row {
                time: rows.times[row],
                word: rows.words[row],
                start: rows.extras.start(row),
                holder: *holder,
                origin: origin as u16,
                kind: rows.extras.kind(row),
                from_prometheus: *from_prometheus,
            }));
        }
        all.sort_by_key(|row| row.time);
        Ok(Self { rows: all, origins })
    }

    fn check_agreement(&self, task: &Task, series: usize, extras: &Extras) -> Result<()> {
        let dataset = &task.pass.plan.dataset;
        if self.origins.len() > 1
            && !dataset.merges_origins()
            && let Some(pair) = disagreement(&self.rows, &self.origins, extras)
        {
            let [first, second] =
                pair.map(|origin| dataset.members()[self.origins[origin].0].source.info().origin.clone());
            return Err(Error::Conflict { series: task.series.labels()?.get(series).to_string(), first, second });
        }
        Ok(())
    }
}

/// Fails if rows disagree whose sources `origin_of` tells apart. It returns the position of a source.
pub(super) fn check_agreement(
    task: &Task,
    series: usize,
    chunks: &[(Placed, Range<usize>)],
    origin_of: impl Fn(&Placed) -> usize,
    rows: &RowsMut<'_>,
) -> Result<()> {
    Gathered::new(chunks, origin_of, rows)?.check_agreement(task, series, rows.extras)
}

/// Writes the merged rows from row `to` on, which is at or before the first of them. Returns their count.
/// Of the rows that it leaves out, those in `counted` go to the tally.
pub(super) fn merge(
    task: &Task,
    series: usize,
    counted: Span,
    mut overlap: Overlap,
    rows: &mut RowsMut<'_>,
    to: usize,
) -> Result<usize> {
    let (dataset, mut len) = (&task.pass.plan.dataset, 0);
    if overlap.is_in_order(dataset, rows.times) {
        for (_, range) in overlap.chunks {
            rows.move_down(range.clone(), to + len);
            len += range.len();
        }
        return Ok(len);
    }
    overlap.chunks.sort_by_key(|(place, _)| place.holder);
    let all = Gathered::new(&overlap.chunks, |place| dataset.members()[place.member as usize].origin, rows)?;
    all.check_agreement(task, series, rows.extras)?;
    let (mut outranked, mut duplicates, mut chosen) = (0, 0, Vec::new());
    for moment in all.rows.chunk_by(|a, b| a.time == b.time) {
        chosen.clear();
        let mut differing = 0;
        match moment {
            [only] => chosen.push(*only),
            _ if moment.iter().all(|row| row.from_prometheus) => {
                differing = choose_one(moment, rows.extras, &mut chosen)
            }
            _ => choose_most(moment, rows.extras, &mut chosen),
        }
        let time = moment[0].time;
        if chosen.len() < moment.len()
            && counted.contains(time)
            && task.counted.lacks(Omission::DUPLICATE, series, time)
        {
            outranked += differing;
            duplicates += moment.len() - chosen.len() - differing;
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
    dataset.tally().add(Omission::DUPLICATE, duplicates as u64);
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

/// Chooses each sample as often as the holder with most of it has it.
///
/// A holder's further samples follow those of earlier holders, unless it has all of theirs and so knows the order.
fn choose_most(moment: &[Row], extras: &Extras, chosen: &mut Vec<Row>) {
    let by_value = |a: &Row, b: &Row| extras.cmp_values(a.value(), b.value());
    for rows in moment.chunk_by(|a, b| a.holder == b.holder) {
        if rows.iter().zip(&*chosen).all(|(a, b)| by_value(a, b).is_eq()) {
            chosen.extend(rows.iter().skip(chosen.len()));
            continue;
        }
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
        if chosen.len() == rows.len() && chosen.len() > unmatched.len() {
            chosen.copy_from_slice(rows);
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

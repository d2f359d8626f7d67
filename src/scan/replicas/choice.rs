//! Chooses which replica to follow when.
//!
//! Replicas scrape at different moments, so interleaving them would double every count. One is followed until it
//! misses a scrape, and then another takes over at its next. Values are never changed: if that scrape is lower than
//! the last, though the replica itself saw no fall, it would look like a counter reset, so a later one is taken.

use super::points::Points;
use crate::series::Span;

/// How many seconds of a replica may be passed over while it catches up, for a counter and for anything else.
const COUNTER_PATIENCE: i64 = 3600;
const PATIENCE: i64 = 300;
/// Prometheus's default, in seconds, for series too short to show their own.
const DEFAULT_INTERVAL: i64 = 60;

/// The replicas in turn, each with its span. The spans cover all time. A `second` is in the unit of the times.
pub(super) fn choose(replicas: &[Points], is_counter: bool, second: i64) -> Vec<(usize, Span)> {
    let is_counter = is_counter || replicas.iter().any(|points| points.is_counter);
    let patience = second * if is_counter { COUNTER_PATIENCE } else { PATIENCE };
    let first = |replica: &usize| replicas[*replica].times.first().map_or((true, 0), |&time| (false, time));
    let (mut current, mut at) = ((0..replicas.len()).min_by_key(first).unwrap_or(0), 0);
    let (mut turns, mut since) = (Vec::new(), i64::MIN);
    while let Some(&time) = replicas[current].times.get(at) {
        let points = &replicas[current];
        let next = points.times.get(at + 1).copied();
        let is_on_time =
            |interval: i64| next.is_some_and(|next| next.saturating_sub(time) <= interval.saturating_add(interval / 2));
        let recent =
            points.times[at.saturating_sub(2)..=at].windows(2).map(|pair| pair[1].saturating_sub(pair[0])).min();
        if recent.is_some_and(is_on_time) {
            at += 1;
            continue;
        }
        let interval = interval(points, time).or_else(|| replicas.iter().find_map(|other| interval(other, time)));
        let interval = interval.unwrap_or(DEFAULT_INTERVAL * second);
        let margin = (interval / 2).max(1);
        let gap =
            Span { min: time.saturating_add(margin), max: next.map_or(i64::MAX, |next| next.saturating_sub(margin)) };
        let offer = |replica: usize| {
            let other = &replicas[replica];
            let inside = gap.positions_in(&other.times);
            let first = inside.clone().next().filter(|&first| other.times[first] > time && !is_on_time(interval))?;
            let sound = first_sound(
                other,
                time,
                points.levels[at],
                inside.end,
                other.times[first].saturating_add(patience),
                first,
            );
            // A counter that would fall waits for its own replica, if that ever comes back.
            let chosen = sound.or((!is_counter || next.is_none()).then_some(first))?;
            Some((sound.is_none(), other.times[chosen], replica, chosen))
        };
        let Some((_, taken_at, replica, position)) =
            (0..replicas.len()).filter(|&other| other != current).filter_map(offer).min()
        else {
            at += 1;
            continue;
        };
        // A stale marker stays only if the other replica had nothing at that time either.
        let was_absent = replicas[replica]
            .times
            .get(Span { min: gap.min, max: i64::MAX }.positions_in(&replicas[replica].times).start)
            .is_some_and(|other| other.saturating_sub(time) > interval.saturating_mul(2));
        turns.push((current, Span { min: since, max: if was_absent { taken_at - 1 } else { time } }));
        (current, at, since) = (replica, position, taken_at);
    }
    turns.push((current, Span { min: since, max: i64::MAX }));
    turns
}

/// The usual spacing of the samples around `time`.
fn interval(points: &Points, time: i64) -> Option<i64> {
    let at = points.times.partition_point(|&other| other < time);
    let around = &points.times[at.saturating_sub(5)..points.times.len().min(at + 6)];
    let mut spacings: Vec<_> = around.windows(2).map(|pair| pair[1].saturating_sub(pair[0])).collect();
    spacings.sort_unstable();
    spacings.get(spacings.len().saturating_sub(1) / 2).copied()
}

/// The first of `other`'s samples in `first..end`, up to `deadline`, that can follow `level` at `time`: one that
/// is no lower, or comes after a fall of its own.
fn first_sound(other: &Points, time: i64, level: f64, end: usize, deadline: i64, first: usize) -> Option<usize> {
    let mut has_fallen = false;
    let after = other.times.partition_point(|&other| other <= time);
    (after..end).take_while(|&at| other.times[at] <= deadline).find(|&at| {
        has_fallen |= at > 0 && other.levels[at] < other.levels[at - 1];
        at >= first && (has_fallen || other.levels[at].partial_cmp(&level).is_none_or(|order| order.is_ge()))
    })
}

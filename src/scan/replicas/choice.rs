//! Chooses which replica to follow when.
//!
//! Replicas scrape at different moments, so interleaving them would double every count. One is followed until it
//! misses a scrape, and then another takes over at its next. Values are never changed: if that scrape is lower than
//! the last, though the replica itself saw no fall, it would look like a counter reset, so a later one is taken.

use std::cmp::Ordering;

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
        let recent = spacings(&points.times[at.saturating_sub(2)..=at]).min();
        let (level, next) = (points.levels[at], points.times.get(at + 1).copied());
        at += 1;
        let is_on_time =
            |interval: i64| next.is_some_and(|next| next.saturating_sub(time) <= interval.saturating_add(interval / 2));
        if recent.is_some_and(is_on_time) {
            continue;
        }
        let interval = [points].into_iter().chain(replicas).find_map(|points| interval(points, time));
        let gap = Gap { time, level, next, interval: interval.unwrap_or(DEFAULT_INTERVAL * second) };
        let others = (0..replicas.len()).filter(|&other| other != current && !is_on_time(gap.interval));
        let offers = others.filter_map(|other| Some((gap.offer(&replicas[other], patience)?, other)));
        // A counter that would fall waits for its own replica, if that ever comes back.
        if let Some((offer, other)) = offers.min().filter(|(offer, _)| !(offer.falls && is_counter && next.is_some())) {
            turns.push((current, Span { min: since, max: if offer.was_absent { offer.time - 1 } else { time } }));
            (current, at, since) = (other, offer.position, offer.time);
        }
    }
    turns.push((current, Span { min: since, max: i64::MAX }));
    turns
}

fn spacings(times: &[i64]) -> impl Iterator<Item = i64> {
    times.windows(2).map(|pair| pair[1].saturating_sub(pair[0]))
}

/// The usual spacing of the samples around `time`.
fn interval(points: &Points, time: i64) -> Option<i64> {
    let at = points.times.partition_point(|&other| other < time);
    let around = &points.times[at.saturating_sub(5)..points.times.len().min(at + 6)];
    let mut spacings: Vec<_> = spacings(around).collect();
    spacings.sort_unstable();
    spacings.get(spacings.len().saturating_sub(1) / 2).copied()
}

/// Missed scrapes: the last sample before them, and the time of the replica's next, if there is one.
struct Gap {
    time: i64,
    level: f64,
    next: Option<i64>,
    interval: i64,
}

/// The sample at which another replica could take over. The least is the best.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Offer {
    /// Whether it would look like a reset that the replica did not see.
    falls: bool,
    time: i64,
    position: usize,
    /// Whether this replica missed the start of the gap too, so that a stale marker there is true.
    was_absent: bool,
}

impl Gap {
    fn offer(&self, other: &Points, patience: i64) -> Option<Offer> {
        // Samples any closer to those around the gap stand for the same scrapes.
        let margin = (self.interval / 2).max(1);
        let max = self.next.map_or(i64::MAX, |next| next.saturating_sub(margin));
        let inside = Span { min: self.time.checked_add(margin)?, max }.positions_in(&other.times);
        let first = inside.clone().next()?;
        let (deadline, mut has_fallen) = (other.times[first].saturating_add(patience), false);
        let after = other.times.partition_point(|&time| time <= self.time);
        let sound = (after..inside.end).take_while(|&at| other.times[at] <= deadline).find(|&at| {
            has_fallen |= at > 0 && other.levels[at] < other.levels[at - 1];
            at >= first && (has_fallen || other.levels[at].partial_cmp(&self.level).is_none_or(Ordering::is_ge))
        });
        let position = sound.unwrap_or(first);
        let was_absent = other.times[first].saturating_sub(self.time) > self.interval.saturating_mul(2);
        Some(Offer { falls: sound.is_none(), time: other.times[position], position, was_absent })
    }
}

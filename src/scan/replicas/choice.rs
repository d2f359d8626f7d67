//! Chooses among the samples of replicas.
//!
//! Replicas scrape at different moments, so interleaving them would double every count. The first is kept whole, and
//! each later one only fills the scrapes that those before it missed. Values are never changed, so a sample that
//! would make a counter seem to reset is passed over.

use std::ops::Range;

/// How many seconds of samples may be passed over to hide a false reset: in a counter, and in a series that only
/// behaves like one.
const COUNTER_PATIENCE: i64 = 3600;
const PATIENCE: i64 = 300;
/// How many samples on each side of a gap show its interval, and whether the series behaves like a counter.
const NEIGHBOURS: usize = 5;

/// As much of a sample as the choice takes.
#[derive(Debug, Clone, Copy)]
pub(super) struct Point {
    pub(super) time: i64,
    /// What a fall in would be a counter reset: the value, or a histogram's count. NaN if nothing.
    pub(super) level: f64,
    pub(super) row: usize,
    /// 0 if the series had no replica label. It may be an earlier choice, so all of it is kept.
    pub(super) replica: u32,
}

/// The points to keep, in time order. `live` has each replica's, in order of preference, and `stale` their markers.
pub(super) fn choose(live: Vec<Vec<Point>>, stale: &[Point], is_counter: bool, second: i64) -> Vec<Point> {
    let mut kept =
        live.into_iter().reduce(|kept, other| fill_gaps(kept, &other, is_counter, second)).unwrap_or_default();
    let markers: Vec<_> = stale.iter().copied().filter(|marker| is_true(marker, &kept)).collect();
    if !markers.is_empty() {
        kept.extend(markers);
        kept.sort_by_key(|point| (point.time, point.replica, point.row));
        kept.dedup_by(|next, first| next.time == first.time && next.replica != first.replica);
    }
    kept
}

/// Whether a stale marker ends the samples that were kept, and no other replica takes over right away.
fn is_true(marker: &Point, kept: &[Point]) -> bool {
    let (before, after) = kept.split_at(kept.partition_point(|point| point.time < marker.time));
    let Some(last) = before.last().filter(|_| marker.replica != 0) else { return true };
    let soon = marker.time.saturating_add(marker.time.saturating_sub(last.time));
    last.replica == marker.replica
        && after.first().is_none_or(|next| next.replica == marker.replica || next.time > soon)
}

fn fill_gaps(kept: Vec<Point>, other: &[Point], is_counter: bool, second: i64) -> Vec<Point> {
    let (mut filled, mut copied) = (Vec::new(), 0);
    for at in 0..=kept.len() {
        // Nearly every sample comes as promptly as the two before it, which settles it.
        if let Some([a, b, c, d]) = at.checked_sub(3).and_then(|first| kept[first..].first_chunk())
            && is_on_time(spacing(c, d), spacing(a, b).min(spacing(b, c)))
        {
            continue;
        }
        let gap = Gap {
            before: at.checked_sub(1).map(|last| kept[last]),
            after: kept.get(at).copied(),
            around: neighbours(&kept, at),
            other,
        };
        let filling = gap.without_false_resets(gap.missed_scrapes(), is_counter, second);
        if !filling.is_empty() {
            filled.extend(kept[copied..at].iter().chain(&other[filling]));
            copied = at;
        }
    }
    if filled.is_empty() { kept } else { [&filled, &kept[copied..]].concat() }
}

fn spacing(point: &Point, next: &Point) -> i64 {
    next.time.saturating_sub(point.time)
}

fn is_on_time(spacing: i64, interval: i64) -> bool {
    spacing <= interval.saturating_add(interval / 2)
}

/// The points on both sides of the place before position `at`.
fn neighbours(points: &[Point], at: usize) -> &[Point] {
    &points[at.saturating_sub(NEIGHBOURS)..points.len().min(at + NEIGHBOURS)]
}

/// The usual spacing of some points.
fn interval(points: &[Point]) -> Option<i64> {
    let mut spacings: Vec<_> = points.array_windows().map(|[a, b]| spacing(a, b)).filter(|&it| it > 0).collect();
    spacings.sort_unstable();
    spacings.get(spacings.len().saturating_sub(1) / 2).copied()
}

/// The time between two kept points, or beyond the first or last, and a replica that might fill it.
struct Gap<'a> {
    before: Option<Point>,
    after: Option<Point>,
    /// The kept points nearby.
    around: &'a [Point],
    other: &'a [Point],
}

impl Gap<'_> {
    /// How many of the other replica's points come no later than `time`.
    fn count_until(&self, time: i64) -> usize {
        self.other.partition_point(|point| point.time <= time)
    }

    /// The other replica's points that stand for scrapes missed here.
    fn missed_scrapes(&self) -> Range<usize> {
        let Some(edge) = self.before.or(self.after) else { return 0..self.other.len() };
        let own = interval(self.around);
        let theirs = || interval(neighbours(self.other, self.count_until(edge.time)));
        // Too few points may be far apart only because this replica is failing.
        let usual = if self.around.len() > 3 { own.or_else(theirs) } else { own.into_iter().chain(theirs()).min() };
        let Some(interval) = usual else { return 0..0 };
        if self.before.zip(self.after).is_some_and(|(before, after)| is_on_time(spacing(&before, &after), interval)) {
            return 0..0;
        }
        // Points within half an interval of a kept one stand for the same scrape.
        let start = self.before.map_or(0, |before| self.count_until(before.time.saturating_add(interval / 2)));
        let end = self
            .after
            .map_or(self.other.len(), |after| self.count_until(after.time.saturating_sub(interval - interval / 2)));
        // Where both replicas begin or end, as at the edge of a block, one of them is merely the earlier to scrape.
        // Unless it is ahead by a whole interval, give or take jitter, the other has missed nothing.
        let is_whole = |spacing: i64| spacing >= interval - interval / 50;
        match (self.before, self.after, self.other.first().zip(self.other.last())) {
            (None, Some(after), Some((first, _))) if !is_whole(spacing(first, &after)) => 0..0,
            (Some(before), None, Some((_, last))) if !is_whole(spacing(&before, last)) => 0..0,
            _ => start..end.max(start),
        }
    }

    /// Trims `filling` where changing replica would show a fall that neither replica saw.
    fn without_false_resets(&self, mut filling: Range<usize>, is_counter: bool, second: i64) -> Range<usize> {
        let only_rises = || {
            self.around.is_sorted_by(|a, b| a.level <= b.level)
                && self.around.first().zip(self.around.last()).is_some_and(|(first, last)| first.level < last.level)
        };
        if filling.is_empty() || !is_counter && !only_rises() {
            return filling;
        }
        let (other, patience) = (self.other, second * if is_counter { COUNTER_PATIENCE } else { PATIENCE });
        let falls_at = |at: usize| at > 0 && other.get(at).is_some_and(|point| point.level < other[at - 1].level);
        if let Some(before) = self.before.filter(|before| other[filling.start].level < before.level)
            && !(self.count_until(before.time)..filling.start).any(falls_at)
        {
            let mut soon = (filling.start..other.len()).take_while(|&at| spacing(&before, &other[at]) <= patience);
            let comes_back =
                |after: Point| is_counter && after.level >= before.level && spacing(&before, &after) <= patience;
            match soon.find(|&at| falls_at(at) || other[at].level >= before.level) {
                Some(caught_up) => filling.start = caught_up.min(filling.end),
                None if self.after.is_some_and(comes_back) => return 0..0,
                None => {}
            }
        }
        if let Some(after) = self.after.filter(|_| !filling.is_empty())
            && !(filling.end..=self.count_until(after.time)).any(falls_at)
        {
            let ahead = other[filling.clone()].iter().rev().take_while(|point| point.level > after.level).count();
            let last = if ahead < filling.len() { Some(other[filling.end - ahead - 1]) } else { self.before };
            if last.is_some_and(|last| last.level <= after.level && spacing(&last, &after) <= patience) {
                filling.end -= ahead;
            }
        }
        filling
    }
}

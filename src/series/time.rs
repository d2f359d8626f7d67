//! Instants, the units that files count them in, and closed ranges of such counts.

use std::fmt;
use std::ops::Range;

/// What one step of a timestamp is. Finer units compare greater.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[allow(missing_docs)]
pub enum TimeUnit {
    #[default]
    Millisecond,
    Microsecond,
    Nanosecond,
}

impl TimeUnit {
    /// Nanoseconds in one step.
    pub fn nanos(self) -> i64 {
        match self {
            Self::Millisecond => 1_000_000,
            Self::Microsecond => 1_000,
            Self::Nanosecond => 1,
        }
    }
}

impl fmt::Display for TimeUnit {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Millisecond => "milliseconds",
            Self::Microsecond => "microseconds",
            Self::Nanosecond => "nanoseconds",
        })
    }
}

/// An instant, independent of any file's unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Time(i128);

impl Time {
    /// Before every timestamp.
    pub const MIN: Self = Self(i128::MIN / 2);
    /// After every timestamp.
    pub const MAX: Self = Self(i128::MAX / 2);

    /// `count` steps of `unit` after the Unix epoch.
    pub fn new(count: i64, unit: TimeUnit) -> Self {
        Self(i128::from(count) * i128::from(unit.nanos()))
    }

    /// Milliseconds after the Unix epoch.
    pub fn millis(count: i64) -> Self {
        Self::new(count, TimeUnit::Millisecond)
    }

    /// Nanoseconds after the Unix epoch.
    pub fn nanos(count: i128) -> Self {
        Self(count).clamp(Self::MIN, Self::MAX)
    }

    /// The instant as nanoseconds after the Unix epoch.
    pub fn as_nanos(self) -> i128 {
        self.0
    }
}

/// The least range that covers all of `ranges`, unless they are all empty.
pub(crate) fn covering(ranges: impl Iterator<Item = Range<Time>>) -> Option<Range<Time>> {
    ranges.filter(|range| !range.is_empty()).reduce(|all, range| all.start.min(range.start)..all.end.max(range.end))
}

/// Timestamps from `min` to `max`, both included. Empty if `min > max`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
#[allow(missing_docs)]
pub struct Span {
    pub min: i64,
    pub max: i64,
}

impl Span {
    /// Every timestamp.
    pub const ALL: Self = Self { min: i64::MIN, max: i64::MAX };
    /// No timestamp; the identity of [`union`](Self::union).
    pub const EMPTY: Self = Self { min: i64::MAX, max: i64::MIN };

    /// The timestamps of `unit` that lie in `range`.
    pub fn of(range: &Range<Time>, unit: TimeUnit) -> Self {
        let step = i128::from(unit.nanos());
        let ceil = |time: Time| (time.0 + step - 1).div_euclid(step);
        let min = ceil(range.start).max(i64::MIN.into());
        let max = (ceil(range.end) - 1).min(i64::MAX.into());
        if min > max { Self::EMPTY } else { Self { min: min as i64, max: max as i64 } }
    }

    /// From the first to the last of `times`, which are in order.
    pub fn of_sorted(times: &[i64]) -> Self {
        times.first().zip(times.last()).map_or(Self::EMPTY, |(&min, &max)| Self { min, max })
    }

    /// Whether it holds no timestamp.
    pub fn is_empty(self) -> bool {
        self.min > self.max
    }

    /// Whether it holds `time`.
    pub fn contains(self, time: i64) -> bool {
        self.min <= time && time <= self.max
    }

    /// Whether any timestamp is in both.
    pub fn overlaps(self, other: Self) -> bool {
        !self.intersect(other).is_empty()
    }

    /// The timestamps in both.
    pub fn intersect(self, other: Self) -> Self {
        Self { min: self.min.max(other.min), max: self.max.min(other.max) }
    }

    /// The least span that covers both.
    pub fn union(self, other: Self) -> Self {
        Self { min: self.min.min(other.min), max: self.max.max(other.max) }
    }

    /// The positions of sorted `times` that fall inside.
    pub(crate) fn positions_in(self, times: &[i64]) -> Range<usize> {
        let start = times.partition_point(|&time| time < self.min);
        start..start + times[start..].partition_point(|&time| time <= self.max)
    }
}

impl Default for Span {
    fn default() -> Self {
        Self::EMPTY
    }
}

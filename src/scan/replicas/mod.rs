//! Joins series that differ only in their replica labels into one.
//!
//! ```text
//! sources list each replica under the shared labels -> a lineup ranks them -> a task chooses among their rows
//! ```
//! The choice is made for fixed windows of time, each from the samples in and near it. So it is the same whatever
//! range is asked for, and however the scan is cut into tasks.

mod choice;
mod join;

use std::ops::Range;

pub(super) use self::join::join;

use crate::series::Span;
use crate::{Time, TimeUnit};

const SECOND: i64 = 1_000_000_000;
/// Windows start at multiples of this, as Prometheus's blocks do.
const WINDOW: i64 = 2 * 3600 * SECOND;
/// How far beyond its window a choice looks.
const MARGIN: i64 = 3600 * SECOND;

/// Covers every time that the choice in `range` depends on.
pub(super) fn with_context(range: &Range<Time>) -> Range<Time> {
    let beyond = i128::from(WINDOW + MARGIN);
    Time::nanos(range.start.as_nanos() - beyond)..Time::nanos(range.end.as_nanos() + beyond)
}

/// The windows, counted in a dataset's unit.
#[derive(Clone, Copy)]
pub(super) struct Windows {
    second: i64,
    width: i64,
    margin: i64,
}

impl Windows {
    pub(super) fn new(unit: TimeUnit) -> Self {
        let [second, width, margin] = [SECOND, WINDOW, MARGIN].map(|nanos| nanos / unit.nanos());
        Self { second, width, margin }
    }

    /// The window that holds `time`.
    fn at(self, time: i64) -> Span {
        let past = time.rem_euclid(self.width);
        Span { min: time.saturating_sub(past), max: time.saturating_add(self.width - 1 - past) }
    }

    /// The times that the choice in `span` depends on.
    pub(super) fn context(self, span: Span) -> Span {
        Span {
            min: self.at(span.min).min.saturating_sub(self.margin),
            max: self.at(span.max).max.saturating_add(self.margin),
        }
    }

    /// The end of the last window whose context ends before `time`.
    pub(super) fn last_time_unaffected_by(self, time: i64) -> i64 {
        self.at(time.saturating_sub(self.margin)).min.saturating_sub(1)
    }
}

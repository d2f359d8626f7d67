//! A function's values at the multiples of a step, each from the samples in the window that ends there.

use std::fmt;
use std::ops::Range;

use silverpack::series::{STALE_BITS, Samples, Span, Tally, Value};
use silverpack::{Dataset, Time, TimeUnit};

use super::counter::Counter;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Function {
    Rate,
    Increase,
    Resample,
}

impl Function {
    pub(crate) const ALL: [Self; 3] = [Self::Rate, Self::Increase, Self::Resample];

    pub(crate) fn name(self) -> &'static str {
        match self {
            Self::Rate => "rate",
            Self::Increase => "increase",
            Self::Resample => "resample",
        }
    }
}

/// Times and lengths count the dataset's unit.
#[derive(Debug, Clone)]
pub(crate) struct Grid {
    pub(super) function: Function,
    pub(super) window: i64,
    step: i64,
    /// The points that are wanted.
    span: Span,
    pub(super) unit: TimeUnit,
    pub(super) tally: Tally,
    /// As `EXPLAIN` shows it.
    call: String,
}

/// Where the walk along one series has come to.
#[derive(Debug, Clone, Default)]
pub(super) struct Position {
    /// The next point is at this time or later. `None` is past every time.
    pub from: Option<i64>,
    /// The samples in the latest window.
    pub window: Range<usize>,
    /// How far back a window reaches in this series.
    lookback: i64,
}

impl Grid {
    pub(super) fn new(function: Function, window: i64, step: i64, dataset: &Dataset, call: String) -> Self {
        Self { function, window, step, span: Span::ALL, unit: dataset.unit(), tally: dataset.tally().clone(), call }
    }

    pub(crate) fn needs_stale_markers(&self) -> bool {
        self.function == Function::Resample
    }

    /// Prometheus's series end five minutes after their last scrape. Others, such as daily prices, may be far
    /// sparser, and `resample` would miss most of their samples if it looked back less than a step.
    fn lookback(&self, from_prometheus: bool) -> i64 {
        if self.function == Function::Resample && !from_prometheus { self.window.max(self.step) } else { self.window }
    }

    /// Keeps the points in `range`, and returns the times of the samples that they need.
    pub(crate) fn restrict(&mut self, range: &Range<Time>) -> Range<Time> {
        self.span = Span::of(range, self.unit);
        Time::nanos(range.start.as_nanos() - Time::new(self.lookback(false), self.unit).as_nanos())..range.end
    }

    pub(super) fn start(&self, first_row: usize, from_prometheus: bool) -> Position {
        Position { from: Some(self.span.min), window: first_row..first_row, lookback: self.lookback(from_prometheus) }
    }

    /// The first of a series' `times` that a point still to come may have in its window.
    pub(super) fn first_needed(&self, times: &[i64], position: &Position) -> usize {
        let is_behind = |time: &i64| position.from.is_none_or(|from| from.saturating_sub(*time) >= position.lookback);
        position.window.start + times[position.window.start..].partition_point(is_behind)
    }

    /// The first point at or after `time`.
    fn point_from(&self, time: i64) -> Option<i64> {
        time.checked_add((self.step - time.rem_euclid(self.step)) % self.step)
    }

    /// Calls `visit` with each point up to `until` and the samples in its window, if it has any.
    /// Returns false if it stopped early because `visit` did.
    #[inline]
    fn walk(
        &self,
        times: &[i64],
        position: &mut Position,
        until: i64,
        mut visit: impl FnMut(i64, Range<usize>) -> bool,
    ) -> bool {
        let until = until.min(self.span.max);
        let Range { mut start, mut end } = position.window;
        let (mut next, mut goes_on) = (position.from.and_then(|from| self.point_from(from)), true);
        while let Some(point) = next.filter(|&point| goes_on && point <= until) {
            while end < times.len() && times[end] <= point {
                end += 1;
            }
            while start < end && point.abs_diff(times[start]) >= position.lookback as u64 {
                start += 1;
            }
            if start < end {
                goes_on = visit(point, start..end);
                next = point.checked_add(self.step);
            } else if let Some(&time) = times.get(end) {
                next = self.point_from(time);
            } else {
                break;
            }
        }
        (position.from, position.window) = (next, start..end);
        goes_on
    }

    /// Adds a series' points up to `until` to `out`, as long as that has fewer than `room`. The series' samples are
    /// floats and histograms, one a timestamp, and end at row `end`. Returns whether it reached `until`.
    pub(super) fn evaluate(
        &self,
        (samples, end): (&Samples, usize),
        counter: &mut Counter,
        position: &mut Position,
        until: i64,
        (out, room): (&mut Samples, usize),
    ) -> bool {
        let times = &samples.times[..end];
        if self.function == Function::Resample {
            return self.walk(times, position, until, |point, rows| {
                let (kind, word) = (samples.extras.kind(rows.end - 1), samples.words[rows.end - 1]);
                match samples.extras.value(kind, word) {
                    Value::Float(_) if word == STALE_BITS => {}
                    Value::Float(value) => push_float(out, point, value),
                    Value::Histogram(histogram) if histogram.is_stale() => {}
                    value => out.push(point, value, 0),
                }
                out.len() < room
            });
        }
        self.walk(times, position, until, |point, rows| {
            if rows.len() >= 2 {
                counter.push_change(self, samples, rows, point, out);
            }
            out.len() < room
        })
    }
}

/// Rows that `out` says nothing more about are floats.
#[inline]
pub(super) fn push_float(out: &mut Samples, time: i64, value: f64) {
    out.times.push(time);
    out.words.push(value.to_bits());
}

impl fmt::Display for Grid {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.call)
    }
}

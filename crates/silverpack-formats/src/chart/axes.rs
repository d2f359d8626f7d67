//! Scales and their ticks. A position runs from 0 to 1 along its axis.

use jiff::civil::date;
use jiff::tz::Offset;
use silverpack::series::Span;
use silverpack::{Time, TimeUnit};

use crate::output::text::Clock;

const SECOND: i128 = 1_000_000_000;
const DAY: i128 = 86_400 * SECOND;

pub(super) struct Tick {
    pub(super) position: f64,
    pub(super) label: String,
}

pub(super) struct ValueAxis {
    low: f64,
    high: f64,
    pub(super) ticks: Vec<Tick>,
}

impl ValueAxis {
    /// Covers the finite `values` with at most about `steps` round steps.
    pub(super) fn new(values: impl Iterator<Item = f64>, steps: usize) -> Self {
        let (mut low, mut high) = values.fold((f64::MAX, f64::MIN), |(low, high), it| (low.min(it), high.max(it)));
        let size = low.abs().max(high.abs());
        if high - low <= (size * 1e-13).max(1e-290) {
            let margin = if size < 1e-290 { 1.0 } else { size / 10.0 };
            (low, high) = ((low - margin).max(f64::MIN), (high + margin).min(f64::MAX));
        }
        // Dividing first keeps the widest range finite.
        let steps = steps.max(3) as f64;
        let least = high / steps - low / steps;
        let power = 10f64.powi(least.log10().floor() as i32);
        let step = [1.0, 2.0, 5.0, 10.0].map(|factor| factor * power).into_iter().find(|&step| step >= least);
        let step = step.filter(|step| step.is_finite()).unwrap_or(power);
        let multiples = (low / step).floor() as i64..=(high / step).ceil() as i64;
        let values: Vec<_> = multiples.map(|multiple| multiple as f64 * step).filter(|it| it.is_finite()).collect();
        let (low, high) = values.iter().fold((low, high), |(low, high), &it| (low.min(it), high.max(it)));
        let mut axis = Self { low, high, ticks: Vec::new() };
        let label = |value| value_label(value, step, low.abs().max(high.abs()));
        axis.ticks = values.iter().map(|&value| Tick { position: axis.position(value), label: label(value) }).collect();
        axis
    }

    pub(super) fn position(&self, value: f64) -> f64 {
        (value / 2.0 - self.low / 2.0) / (self.high / 2.0 - self.low / 2.0)
    }
}

/// Every label of an axis has the same suffix, and enough digits to differ from the next.
fn value_label(value: f64, step: f64, size: f64) -> String {
    let exponent = |of: f64| (of.log10() + 1e-9).floor() as i32;
    let (scale, suffix) = match exponent(size) {
        _ if value == 0.0 => return "0".into(),
        -4..4 => (0, String::new()),
        found @ 4..18 => (found / 3 * 3, ["k", "M", "G", "T", "P"][found as usize / 3 - 1].into()),
        found => (found, format!("e{found}")),
    };
    format!("{:.*}{suffix}", (scale - exponent(step)).max(0) as usize, value / 10f64.powi(scale))
}

pub(super) struct TimeAxis {
    span: Span,
    pub(super) ticks: Vec<Tick>,
}

impl TimeAxis {
    /// Covers `span` with at most about `steps` round steps, in UTC.
    pub(super) fn new(span: Span, unit: TimeUnit, steps: usize) -> Self {
        let [start, end] = [span.min, span.max].map(|time| Time::new(time, unit).as_nanos());
        let least = ((end - start) / steps.max(2) as i128).max(if start == end { 0 } else { unit.nanos().into() });
        let decimal =
            |base: i128, powers| (0..powers).flat_map(move |power| [1, 2, 5].map(|n| n * base * 10i128.pow(power)));
        let clock = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10_800, 21_600, 43_200];
        let days = [1, 2, 7, 14].map(|n| n * DAY).into_iter().chain(decimal(100 * DAY, 12));
        let step =
            decimal(1, 9).chain(clock.map(|n| n * SECOND)).chain(days).find(|&step| step >= least).unwrap_or(least);
        let step = if start == end { unit.nanos().into() } else { step };
        let first = (start + step - 1).div_euclid(step);
        let regular = || (first..=end.div_euclid(step)).map(|multiple| multiple * step).collect();
        let instants: Vec<_> = (least > 14 * DAY).then(|| months(start, end, least)).flatten().unwrap_or_else(regular);

        let mut axis = Self { span, ticks: Vec::new() };
        let times = instants.into_iter().map(|instant| (instant / i128::from(unit.nanos())) as i64);
        axis.ticks =
            times.map(|time| Tick { position: axis.position(time), label: time_label(time, unit, step) }).collect();
        axis
    }

    pub(super) fn position(&self, time: i64) -> f64 {
        match self.span.max.abs_diff(self.span.min) {
            0 => 0.5,
            length => time.abs_diff(self.span.min) as f64 / length as f64,
        }
    }
}

/// The first instants of months or years at least about `least` apart, within the years that jiff knows.
fn months(start: i128, end: i128, least: i128) -> Option<Vec<i128>> {
    let month_of = |nanos| {
        let civil = Offset::UTC.to_datetime(jiff::Timestamp::from_second(i64::try_from(nanos / SECOND).ok()?).ok()?);
        Some(i32::from(civil.year()) * 12 + i32::from(civil.month()) - 1)
    };
    let steps = [1, 2, 3, 6].into_iter().chain([1, 10, 100, 1000].into_iter().flat_map(|n| [12 * n, 24 * n, 60 * n]));
    let step = { steps }.find(|&months| i128::from(months) * 31 * DAY >= least)?;
    let instant = |month: i32| {
        let first_day = date(month.div_euclid(12) as i16, month.rem_euclid(12) as i8 + 1, 1);
        Offset::UTC.to_timestamp(first_day.into()).ok().map(|time| time.as_nanosecond())
    };
    let round = (month_of(start)?..=month_of(end)?).filter(|month| month % step == 0);
    Some(round.filter_map(instant).filter(|instant| (start..=end).contains(instant)).collect())
}

fn date_and_time(time: i64, unit: TimeUnit) -> (String, String) {
    let mut text = Vec::new();
    Clock::new(unit.into()).push(time, &mut text);
    let text = String::from_utf8_lossy(&text);
    let (date, time) = text.split_once('T').unwrap_or_default();
    (date.into(), time.into())
}

/// The date at midnight, and otherwise as much of the time as the step needs.
fn time_label(time: i64, unit: TimeUnit, step: i128) -> String {
    let (date, time_of_day) = date_and_time(time, unit);
    let shown = match step {
        _ if Time::new(time, unit).as_nanos() % DAY == 0 && step >= SECOND => return date,
        ..1_000 => 6..18,
        1_000..1_000_000 => 6..15,
        1_000_000..SECOND => 0..12,
        _ if step < 60 * SECOND => 0..8,
        _ => 0..5,
    };
    time_of_day.get(shown).unwrap_or(&time_of_day).into()
}

/// Reads as `2025-03-01 10:00:00 to 12:30:00 UTC`.
pub(super) fn describe(span: Span, unit: TimeUnit) -> String {
    let [(first_day, first), (last_day, last)] = [span.min, span.max].map(|time| date_and_time(time, unit));
    let last_day = if last_day == first_day { String::new() } else { last_day + " " };
    format!("{first_day} {first:.8} to {last_day}{last:.8} UTC")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(ticks: &[Tick]) -> Vec<&str> {
        assert!(ticks.iter().all(|tick| (0.0..=1.0).contains(&tick.position)));
        ticks.iter().map(|tick| &*tick.label).collect()
    }

    #[test]
    fn value_ticks_are_round_and_differ() {
        let axis = |values: [f64; 2]| ValueAxis::new(values.into_iter(), 4);
        assert_eq!(labels(&axis([0.03, 0.71]).ticks), ["0", "0.2", "0.4", "0.6", "0.8"]);
        assert_eq!(labels(&axis([2.41e9, 2.44e9]).ticks), ["2.41G", "2.42G", "2.43G", "2.44G"]);
        for values in
            [[0.0, 0.0], [f64::MIN, f64::MAX], [f64::MAX; 2], [0.0, 5e-324], [1.0, 1.0 + 1e-12], [1e-200, 2e-200]]
        {
            let axis = axis(values);
            let labels = labels(&axis.ticks);
            assert!((2..9).contains(&labels.len()) && labels.windows(2).all(|pair| pair[0] != pair[1]), "{labels:?}");
            assert!(values.iter().all(|&value| (0.0..=1.0).contains(&axis.position(value))), "{values:?}");
        }
    }

    #[test]
    fn time_ticks_follow_the_clock_and_the_calendar() {
        let axis = |min, max| TimeAxis::new(Span { min, max }, TimeUnit::Millisecond, 4);
        assert_eq!(labels(&axis(79_000_000, 93_000_000).ticks), ["22:00", "23:00", "1970-01-02", "01:00"]);
        assert_eq!(labels(&axis(1, 31_000_000_000).ticks), ["1970-04-01", "1970-07-01", "1970-10-01"]);
        assert_eq!(labels(&axis(1_500, 1_500).ticks), ["00:00:01.500"]);
        assert!((1..6).contains(&labels(&axis(i64::MIN, i64::MAX).ticks).len()));
    }
}

//! Thins a series to four samples a column. Lines through those cover the same pixels as lines through all.

use silverpack::series::{Run, Span};

/// A silence this many times the usual one breaks the line, if it is also a few columns wide.
const GAP_FACTOR: u64 = 10;
const GAP_COLUMNS: u64 = 3;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) struct Point {
    pub(super) time: i64,
    pub(super) value: f64,
}

#[derive(Clone)]
struct Column {
    /// The last timestamp that belongs in it.
    end: i64,
    first: Point,
    low: Point,
    high: Point,
    last: Point,
    /// Whether a stale marker, or anything else that is no finite number, follows `last`.
    ends_line: bool,
}

#[derive(Clone)]
pub(super) struct Thinner {
    start: i64,
    width: u64,
    /// Only those that have samples.
    columns: Vec<Column>,
}

impl Thinner {
    pub(super) fn new(span: Span, columns: usize) -> Self {
        let width = (span.max.abs_diff(span.min) / columns.max(1) as u64).saturating_add(1);
        Self { start: span.min, width, columns: Vec::new() }
    }

    pub(super) fn add(&mut self, run: Run<'_>) {
        for (&time, &word) in run.times.iter().zip(run.words) {
            let point = run.kind.to_f64(word).filter(|value| value.is_finite()).map(|value| Point { time, value });
            match (point, self.columns.last_mut()) {
                (Some(point), Some(column)) if time <= column.end => {
                    if point.value < column.low.value {
                        column.low = point;
                    } else if point.value > column.high.value {
                        column.high = point;
                    }
                    (column.last, column.ends_line) = (point, false);
                }
                (Some(point), _) => {
                    let end = time.saturating_add_unsigned(self.width - 1 - time.abs_diff(self.start) % self.width);
                    self.columns.push(Column {
                        end,
                        first: point,
                        low: point,
                        high: point,
                        last: point,
                        ends_line: false,
                    });
                }
                (None, Some(column)) => column.ends_line = true,
                (None, None) => {}
            }
        }
    }

    /// The unbroken stretches of the line.
    pub(super) fn finish(self) -> Vec<Vec<Point>> {
        let silence = |before: &Column, after: &Column| after.first.time.abs_diff(before.last.time);
        let mut silences: Vec<_> = self.columns.windows(2).map(|pair| silence(&pair[0], &pair[1])).collect();
        silences.sort_unstable();
        let usual = silences.get(silences.len().saturating_sub(1) / 2).copied().unwrap_or(0);
        let longest = usual.saturating_mul(GAP_FACTOR).max(self.width.saturating_mul(GAP_COLUMNS));
        let points = |columns: &[Column]| {
            let mut points: Vec<_> = columns.iter().flat_map(|it| [it.first, it.low, it.high, it.last]).collect();
            points.sort_by_key(|point| point.time);
            points.dedup();
            points
        };
        self.columns
            .chunk_by(|before, after| !before.ends_line && silence(before, after) <= longest)
            .map(points)
            .collect()
    }
}

#[cfg(test)]
mod tests {
    use silverpack::series::STALE_BITS;

    use super::*;

    fn thin(times: &[i64], values: &[f64], columns: usize) -> Vec<Vec<Point>> {
        let mut thinner = Thinner::new(Span::of_sorted(times), columns);
        thinner.add(Run::of_floats(times, values));
        thinner.finish()
    }

    #[test]
    fn single_peaks_survive() {
        let (times, mut values) = ((0..100_000).collect::<Vec<_>>(), vec![1.0; 100_000]);
        (values[31_337], values[31_338], values[77_777]) = (9.0, -9.0, 5.0);
        let [line] = &thin(&times, &values, 50)[..] else { panic!("the line is unbroken") };
        assert!(line.len() <= 200);
        let peaks: Vec<_> = line.iter().filter(|point| point.value != 1.0).map(|it| (it.time, it.value)).collect();
        assert_eq!(peaks, [(31_337, 9.0), (31_338, -9.0), (77_777, 5.0)]);
    }

    #[test]
    fn stale_markers_and_long_silences_break_the_line() {
        let values = [1.0, 1.0, f64::from_bits(STALE_BITS), 1.0, 1.0, 1.0, 1.0];
        let lines = thin(&[0, 10, 20, 30, 40, 900, 910], &values, 500);
        assert_eq!(lines.iter().map(|line| line[0].time).collect::<Vec<_>>(), [0, 30, 900]);
    }
}

//! How much a counter rose in a window: its resets made good, and the ends extended to the window's edges.

use std::ops::Range;

use silverpack::series::{Kind, Omission, Samples, Value};

use super::counts::Counts;
use super::grid::{Function, Grid, push_float};

const MIXED: Omission = Omission("points of rate or increase left out: their windows mix floats and histograms");
const INCOMPATIBLE: Omission =
    Omission("points of rate or increase left out: their windows mix exponential and custom buckets");

/// What is worked out once for all windows of one series.
#[derive(Default)]
pub(super) struct Counter {
    /// The rows that are lower than the row before, and how many of them lie before the latest window.
    resets: Vec<usize>,
    passed: usize,
    /// For each row from `first_row` on, its counts if it is a histogram. Empty if none is.
    histograms: Vec<Option<Counts>>,
    first_row: usize,
}

impl Counter {
    /// Turns to the series in `rows`.
    pub(super) fn prepare(&mut self, samples: &Samples, rows: Range<usize>) {
        self.resets.clear();
        self.histograms.clear();
        (self.passed, self.first_row) = (0, rows.start);
        let fell = |pair: &[u64]| f64::from_bits(pair[1]) < f64::from_bits(pair[0]);
        let pairs = || samples.words[rows.clone()].windows(2);
        if !samples.extras.kinds.iter().take(rows.end).skip(rows.start).any(|&kind| kind == Kind::Histogram) {
            // Most series have no reset, and a pass without branches shows that sooner.
            if pairs().fold(false, |any, pair| any | fell(pair)) {
                self.resets.extend(pairs().zip(rows.start + 1..).filter(|(pair, _)| fell(pair)).map(|(_, row)| row));
            }
            return;
        }
        self.histograms.extend(rows.clone().map(|row| {
            match samples.extras.value(samples.extras.kind(row), samples.words[row]) {
                Value::Histogram(histogram) => Some(Counts::from(histogram)),
                _ => None,
            }
        }));
        for ((words, histograms), row) in pairs().zip(self.histograms.windows(2)).zip(rows.start + 1..) {
            let is_reset = match histograms {
                [Some(before), Some(after)] => after.is_reset_since(before),
                _ => fell(words),
            };
            self.resets.extend(is_reset.then_some(row));
        }
    }

    /// Adds the rate or increase at `point`, whose window holds `rows`: two or more, and no earlier than last time.
    #[inline]
    pub(super) fn push_change(
        &mut self,
        grid: &Grid,
        samples: &Samples,
        rows: Range<usize>,
        point: i64,
        out: &mut Samples,
    ) {
        while self.resets.get(self.passed).is_some_and(|&row| row <= rows.start) {
            self.passed += 1;
        }
        let times = &samples.times[rows.clone()];
        if let Some(window) = self.histograms.get(rows.start - self.first_row..rows.end - self.first_row)
            && window.iter().any(Option::is_some)
        {
            return match self.histogram_rise(window, rows) {
                Ok((first, rise)) => {
                    let factor = scale(grid, times, point, first, rise.count());
                    out.push(point, Value::Histogram(&rise.scaled(factor)), 0);
                }
                Err(omission) => grid.tally.add(omission, 1),
            };
        }
        let value = |row: usize| f64::from_bits(samples.words[row]);
        let first = value(rows.start);
        let rise = self.resets_before(rows.end).fold(value(rows.end - 1) - first, |rise, row| rise + value(row - 1));
        // A counter that stood still needs none of the divisions.
        push_float(out, point, if rise == 0.0 { rise } else { rise * scale(grid, times, point, first, rise) });
    }

    #[inline]
    fn resets_before(&self, end: usize) -> impl Iterator<Item = usize> {
        self.resets[self.passed..].iter().copied().take_while(move |&row| row < end)
    }

    /// The first count in a window of histograms, and their rise.
    #[inline(never)]
    fn histogram_rise(&self, window: &[Option<Counts>], rows: Range<usize>) -> Result<(f64, Counts), Omission> {
        let window: Vec<_> = window.iter().map(Option::as_ref).collect::<Option<_>>().ok_or(MIXED)?;
        let mut resets = self.resets_before(rows.end).map(|row| row - rows.start).peekable();
        // After a reset the first sample cancels out, so its buckets need not fit the others.
        let counted = &window[usize::from(resets.next_if_eq(&1).is_some())..];
        let mut rise = window[window.len() - 1].clone();
        if counted.iter().any(|counts| counts.is_custom() != rise.is_custom()) {
            return Err(INCOMPATIBLE);
        }
        counted.iter().for_each(|counts| rise.coarsen(counts.histogram().schema));
        if counted.len() == window.len() {
            rise.add(window[0], -1.0);
        }
        resets.for_each(|reset| rise.add(window[reset - 1], 1.0));
        Ok((window[0].count(), rise))
    }
}

/// What to multiply the rise between the first and last of `times` by, for the window that ends at `point`.
#[inline]
fn scale(grid: &Grid, times: &[i64], point: i64, first: f64, rise: f64) -> f64 {
    let (earliest, latest) = (times[0], times[times.len() - 1]);
    let steps_a_second = (1_000_000_000 / grid.unit.nanos()) as f64;
    let seconds = |steps: i64| steps as f64 / steps_a_second;
    let sampled = seconds(latest - earliest);
    let gap = sampled / (times.len() - 1) as f64;
    let extension = |to_edge: f64| if to_edge >= gap * 1.1 { gap / 2.0 } else { to_edge };
    let mut front = extension(seconds(grid.window - (point - earliest)));
    if rise > 0.0 && first >= 0.0 {
        // A counter was never below zero.
        front = front.min(sampled * (first / rise));
    }
    let factor = (sampled + front + extension(seconds(point - latest))) / sampled;
    if grid.function == Function::Rate { factor / seconds(grid.window) } else { factor }
}

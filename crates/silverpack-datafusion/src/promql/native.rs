//! Quantiles of native histograms.

use std::sync::LazyLock;

use datafusion::arrow::array::ArrayRef;
use datafusion::arrow::datatypes::DataType;
use datafusion::error::Result;
use silverpack::scan::{histogram_array, histogram_rows, histogram_type};
use silverpack::series::{BoundedBucket, Histogram, Side};

use super::counts::Counts;
use super::quantile::HistogramSum;
use crate::error::external;

static UNDEFINED: LazyLock<Histogram> = LazyLock::new(|| Histogram::stale_marker(true));

#[derive(Debug, Default)]
pub(super) enum Native {
    #[default]
    Nothing,
    Sum(Counts),
    /// Exponential and custom buckets met, or a stale marker came. A stale marker stands for it in a state.
    Undefined,
}

impl HistogramSum for Native {
    type Term = Histogram;

    fn terms(arguments: &[ArrayRef]) -> Result<Vec<(usize, Histogram)>> {
        Self::terms_of_state(&arguments[0])
    }

    fn add(&mut self, term: Histogram) {
        let counts = Counts::from(&term);
        match self {
            Self::Nothing if !term.is_stale() => *self = Self::Sum(counts),
            Self::Sum(sum) if !term.is_stale() && sum.is_custom() == counts.is_custom() => sum.add(&counts, 1.0),
            _ => *self = Self::Undefined,
        }
    }

    fn estimate(&self, quantile: f64) -> Option<f64> {
        let Self::Sum(counts) = self else { return None };
        Some(locate(counts, quantile).map_or(f64::NAN, |(bucket, fraction)| interpolate(counts, bucket, fraction)))
    }

    fn size(&self) -> usize {
        let Self::Sum(counts) = self else { return 0 };
        size_of_val(&*counts.histogram().positive) + size_of_val(&*counts.histogram().negative)
    }

    fn state_type() -> DataType {
        histogram_type()
    }

    fn state<'a>(sums: impl Iterator<Item = &'a Self> + Clone) -> Result<ArrayRef> {
        let rows = sums.map(|sum| match sum {
            Self::Nothing => None,
            Self::Sum(counts) => Some(counts.histogram()),
            Self::Undefined => Some(&*UNDEFINED),
        });
        histogram_array(rows).map_err(external)
    }

    fn terms_of_state(state: &ArrayRef) -> Result<Vec<(usize, Histogram)>> {
        let rows = histogram_rows(state).map_err(external)?.into_iter().enumerate();
        Ok(rows.filter_map(|(row, histogram)| Some((row, histogram?))).collect())
    }
}

/// The bucket that holds the quantile, and the share of its observations that lie below.
fn locate(counts: &Counts, quantile: f64) -> Option<(BoundedBucket, f64)> {
    let (histogram, total) = (counts.histogram(), Some(counts.count()).filter(|&total| total != 0.0)?);
    let mut buckets: Vec<_> = histogram.buckets().filter(|bucket| f64::from_bits(bucket.count) != 0.0).collect();
    // Counting from the nearer end rounds less, but NaN observations are in no bucket and rank above all.
    let has_nan = histogram.sum.is_nan();
    let from_top = quantile >= 0.5 && !has_nan;
    if from_top {
        buckets.reverse();
    }
    let rank = if from_top { 1.0 - quantile } else { quantile } * total;
    let mut seen = 0.0;
    for &bucket in &buckets {
        let count = f64::from_bits(bucket.count);
        seen += count;
        if seen >= rank {
            let seen = seen.min(total);
            return Some((bucket, if from_top { seen - rank } else { rank - (seen - count) } / count));
        }
    }
    buckets.last().filter(|_| !has_nan).map(|&last| (last, 1.0))
}

fn interpolate(counts: &Counts, BoundedBucket { side, lower, upper, .. }: BoundedBucket, fraction: f64) -> f64 {
    let linear = |lower: f64, upper: f64| lower + (upper - lower) * fraction;
    let exponential = |from: f64, to: f64| linear(from.log2(), to.log2()).exp2();
    let histogram = counts.histogram();
    match side {
        _ if counts.is_custom() && lower == f64::NEG_INFINITY => {
            if upper <= 0.0 {
                upper
            } else {
                linear(0.0, upper)
            }
        }
        _ if counts.is_custom() => {
            if upper == f64::INFINITY {
                lower
            } else {
                linear(lower, upper)
            }
        }
        Side::Positive => exponential(lower, upper),
        Side::Negative => -exponential(-lower, -upper),
        // Where all other observations are on one side of zero, these are taken to be as well.
        Side::Zero => match (histogram.negative.is_empty(), histogram.positive.is_empty()) {
            (true, false) => linear(0.0, upper),
            (false, true) => linear(lower, 0.0),
            _ => linear(lower, upper),
        },
    }
}

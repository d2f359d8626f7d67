//! Quantiles of classic histograms: one series a bucket, counting the observations up to its `le`.

use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, ListArray};
use datafusion::arrow::compute::cast;
use datafusion::arrow::datatypes::{DataType, Float64Type};
use datafusion::error::Result;

use super::quantile::HistogramSum;

/// Counts this close, relative to their sum, differ only by rounding.
const TOLERANCE: f64 = 1e-12;

/// Upper bounds and counts, by rising bound.
#[derive(Debug, Default)]
pub(super) struct Classic(Vec<[f64; 2]>);

impl HistogramSum for Classic {
    type Term = [f64; 2];

    fn terms(arguments: &[ArrayRef]) -> Result<Vec<(usize, Self::Term)>> {
        let bounds = cast(&arguments[0], &DataType::Float64)?;
        let rows = bounds.as_primitive::<Float64Type>().iter().zip(arguments[1].as_primitive::<Float64Type>());
        let term = |(row, (bound, count)): (usize, (Option<f64>, Option<f64>))| {
            Some((row, [bound.filter(|bound| !bound.is_nan())?, count?]))
        };
        Ok(rows.enumerate().filter_map(term).collect())
    }

    fn add(&mut self, [bound, count]: Self::Term) {
        let place = self.0.partition_point(|known| known[0] < bound);
        match self.0.get_mut(place) {
            Some(known) if known[0] == bound => known[1] += count,
            _ => self.0.insert(place, [bound, count]),
        }
    }

    fn estimate(&self, quantile: f64) -> Option<f64> {
        let mut buckets = self.0.clone();
        let mut highest = buckets.first()?[1];
        // Buckets are scraped and rounded apart, so a count may fall below the one before.
        for [_, count] in &mut buckets[1..] {
            if *count < highest || (*count - highest).abs() < TOLERANCE * (count.abs() + highest.abs()) {
                *count = highest;
            }
            highest = *count;
        }
        let (&[top, total], bounded) = buckets.split_last()?;
        if top != f64::INFINITY || bounded.is_empty() || total == 0.0 {
            return Some(f64::NAN);
        }
        let rank = quantile * total;
        let Some(place) = bounded.iter().position(|[_, count]| *count >= rank) else {
            return bounded.last().map(|[bound, _]| *bound);
        };
        let [upper, count] = bounded[place];
        let [lower, below] = match place.checked_sub(1) {
            Some(before) => bounded[before],
            None if upper <= 0.0 => return Some(upper),
            None => [0.0, 0.0],
        };
        Some(lower + (upper - lower) * ((rank - below) / (count - below)))
    }

    fn size(&self) -> usize {
        self.0.capacity() * size_of::<Self::Term>()
    }

    /// Bounds and counts in turn.
    fn state_type() -> DataType {
        DataType::new_list(DataType::Float64, true)
    }

    fn state<'a>(sums: impl Iterator<Item = &'a Self> + Clone) -> Result<ArrayRef> {
        let lists = sums.map(|sum| Some(sum.0.as_flattened().iter().copied().map(Some)));
        Ok(Arc::new(ListArray::from_iter_primitive::<Float64Type, _, _>(lists)))
    }

    fn terms_of_state(state: &ArrayRef) -> Result<Vec<(usize, Self::Term)>> {
        let lists = state.as_list::<i32>();
        let (numbers, ends) = (lists.values().as_primitive::<Float64Type>().values(), lists.value_offsets());
        let terms = |row: usize| numbers[ends[row] as usize..ends[row + 1] as usize].as_chunks().0;
        Ok((0..lists.len()).flat_map(|row| terms(row).iter().map(move |term| (row, *term))).collect())
    }
}

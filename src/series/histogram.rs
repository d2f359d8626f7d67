//! A native histogram sample.

use std::cmp::Ordering;
use std::sync::Arc;

use super::STALE_BITS;

/// A Prometheus native histogram, with absolute counts.
///
/// Counts are held as words: plain integers, or `f64` bit patterns if `is_float`.
#[derive(Debug, Clone, Default)]
pub struct Histogram {
    /// Whether counts are floats.
    pub is_float: bool,
    /// Prometheus's reset hint: 0 unknown, 1 reset, 2 no reset, 3 gauge.
    pub hint: u8,
    /// -4 to 8 for exponential buckets, or -53 for `custom_bounds`.
    pub schema: i32,
    /// Half the width of the zero bucket.
    pub zero_threshold: f64,
    /// Observations in the zero bucket.
    pub zero_count: u64,
    /// All observations.
    pub count: u64,
    /// Their sum.
    pub sum: f64,
    /// Buckets above zero, or all custom buckets, by rising index.
    pub positive: Vec<Bucket>,
    /// Buckets below zero, by rising index.
    pub negative: Vec<Bucket>,
    /// Upper bounds of the custom buckets, without the last one's +Inf.
    pub custom_bounds: Arc<[f64]>,
}

/// One bucket of a [`Histogram`].
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bucket {
    /// Fixes the bounds, together with the schema.
    pub index: i32,
    /// Observations in this bucket alone, as a word.
    pub count: u64,
}

impl Histogram {
    /// Whether this is a stale marker.
    pub fn is_stale(&self) -> bool {
        self.sum.to_bits() == STALE_BITS
    }

    /// Orders by bit patterns, ignoring the hint and empty buckets.
    pub fn cmp_bits(&self, other: &Self) -> Ordering {
        fn filled(buckets: &[Bucket]) -> impl Iterator<Item = &Bucket> {
            buckets.iter().filter(|bucket| bucket.count != 0)
        }
        fn bounds(histogram: &Histogram) -> impl Iterator<Item = u64> {
            histogram.custom_bounds.iter().map(|bound| bound.to_bits())
        }
        let scalars =
            |h: &Self| (h.is_float, h.count, h.sum.to_bits(), h.zero_count, h.schema, h.zero_threshold.to_bits());
        scalars(self)
            .cmp(&scalars(other))
            .then_with(|| filled(&self.positive).cmp(filled(&other.positive)))
            .then_with(|| filled(&self.negative).cmp(filled(&other.negative)))
            .then_with(|| bounds(self).cmp(bounds(other)))
    }
}

//! A native histogram sample.

mod bounds;
mod json;

use std::cmp::Ordering;
use std::sync::Arc;

pub use bounds::{BoundedBucket, Side};

use super::STALE_BITS;

/// A Prometheus native histogram, with absolute counts.
///
/// Counts are held as words: plain integers, or `f64` bit patterns if `is_float`. An empty bucket means the
/// same as none, and no file or output keeps it.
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

/// Why some text or Arrow row is not a [`Histogram`].
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("not a native histogram: {0}")]
pub struct InvalidHistogram(pub(crate) String);

impl Histogram {
    /// The schema whose buckets end at `custom_bounds`.
    pub const CUSTOM_SCHEMA: i32 = -53;
    /// The hint that says nothing.
    pub const UNKNOWN: u8 = 0;
    /// The hint of a sample whose counts started again from zero.
    pub const RESET: u8 = 1;
    /// The hint of a sample whose counts follow on from the one before.
    pub const NO_RESET: u8 = 2;
    /// The hint of a histogram whose counts may fall.
    pub const GAUGE: u8 = 3;

    /// The histogram that says "this series ended here".
    pub fn stale_marker(is_float: bool) -> Self {
        Self { is_float, sum: f64::from_bits(STALE_BITS), ..Self::default() }
    }

    /// Whether Prometheus defines or reserves this schema.
    pub(crate) fn is_known_schema(schema: i64) -> bool {
        matches!(schema, -9..=52) || schema == i64::from(Self::CUSTOM_SCHEMA)
    }

    /// Checks what the fields' types leave open. Counts are not compared with each other.
    pub fn check(&self) -> Result<(), InvalidHistogram> {
        let rises = |buckets: &[Bucket]| buckets.is_sorted_by(|a, b| a.index < b.index);
        let problem = if !Self::is_known_schema(self.schema.into()) {
            "its schema is neither exponential nor -53"
        } else if self.hint > Self::GAUGE {
            "its hint is over 3"
        } else if !rises(&self.positive) || !rises(&self.negative) {
            "its bucket indexes do not rise"
        } else if self.schema != Self::CUSTOM_SCHEMA && !self.custom_bounds.is_empty() {
            "it has custom bounds, but its schema is not -53"
        } else {
            return Ok(());
        };
        Err(InvalidHistogram(problem.into()))
    }

    /// One of its counts, as a number.
    #[inline]
    pub fn to_f64(&self, count: u64) -> f64 {
        if self.is_float { f64::from_bits(count) } else { count as f64 }
    }

    /// Whether this is a stale marker.
    pub fn is_stale(&self) -> bool {
        self.sum.to_bits() == STALE_BITS
    }

    /// Whether the same indexes mean the same buckets in both, and counts are of one type.
    pub(crate) fn has_shape_of(&self, other: &Self) -> bool {
        let bits = |h: &Self| (h.is_float, h.schema, h.zero_threshold.to_bits());
        bits(self) == bits(other) && self.bound_bits() == other.bound_bits()
    }

    pub(crate) fn bound_bits(&self) -> &[u64] {
        bytemuck::cast_slice(&self.custom_bounds)
    }

    /// The positive and the negative buckets that are not empty.
    pub(crate) fn sides(&self) -> [impl Iterator<Item = Bucket> + Clone; 2] {
        [filled(&self.positive), filled(&self.negative)]
    }

    /// Orders by bit patterns, ignoring the hint and empty buckets.
    pub fn cmp_bits(&self, other: &Self) -> Ordering {
        let scalars =
            |h: &Self| (h.is_float, h.count, h.sum.to_bits(), h.zero_count, h.schema, h.zero_threshold.to_bits());
        scalars(self)
            .cmp(&scalars(other))
            .then_with(|| filled(&self.positive).cmp(filled(&other.positive)))
            .then_with(|| filled(&self.negative).cmp(filled(&other.negative)))
            .then_with(|| self.bound_bits().cmp(other.bound_bits()))
    }
}

fn filled(buckets: &[Bucket]) -> impl DoubleEndedIterator<Item = Bucket> + Clone {
    buckets.iter().copied().filter(|bucket| bucket.count != 0)
}

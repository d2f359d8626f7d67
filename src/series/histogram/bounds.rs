//! The range of values that each bucket covers.

use std::sync::LazyLock;

use super::{Bucket, Histogram, filled};

/// The bits of 2 to the power of each 256th.
static STEPS: LazyLock<[u64; 256]> =
    LazyLock::new(|| std::array::from_fn(|step| (step as f64 / 256.0).exp2().to_bits()));

/// Where a bucket lies. Custom buckets all count as positive.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum Side {
    Negative = -1,
    Zero = 0,
    Positive = 1,
}

/// A bucket with its bounds. The bound further from zero is inside it; for custom buckets, the upper one.
#[derive(Debug, Clone, Copy, PartialEq)]
#[allow(missing_docs)]
pub struct BoundedBucket {
    pub side: Side,
    /// 0 for the zero bucket.
    pub index: i32,
    pub lower: f64,
    pub upper: f64,
    /// Observations in this bucket alone, as a word: see [`Histogram::to_f64`].
    pub count: u64,
}

impl Histogram {
    /// The buckets that are not empty, by rising bounds.
    ///
    /// ```
    /// use silverpack::series::Histogram;
    /// let histogram: Histogram = r#"{"count":3,"sum":9,"schema":0,"positive":[{"index":2,"count":3}]}"#.parse()?;
    /// let bucket = histogram.buckets().next().unwrap();
    /// assert_eq!((bucket.lower, bucket.upper, bucket.count), (2.0, 4.0, 3));
    /// # Ok::<(), Box<dyn std::error::Error>>(())
    /// ```
    pub fn buckets(&self) -> impl DoubleEndedIterator<Item = BoundedBucket> + Clone + '_ {
        self.placed_buckets().map(|(side, bucket)| self.bounded(side, bucket))
    }

    /// As [`buckets`](Self::buckets), without working out their bounds.
    #[inline]
    pub(crate) fn placed_buckets(&self) -> impl DoubleEndedIterator<Item = (Side, Bucket)> + Clone + '_ {
        let zero = (self.zero_count != 0).then_some((Side::Zero, Bucket { index: 0, count: self.zero_count }));
        let negative = filled(&self.negative).rev().map(|bucket| (Side::Negative, bucket));
        negative.chain(zero).chain(filled(&self.positive).map(|bucket| (Side::Positive, bucket)))
    }

    pub(super) fn bounded(&self, side: Side, Bucket { index, count }: Bucket) -> BoundedBucket {
        let (mut inner, outer) = (self.upper_bound(i64::from(index) - 1), self.upper_bound(index.into()));
        // The zero bucket takes what it overlaps.
        if self.schema != Self::CUSTOM_SCHEMA && inner < self.zero_threshold && self.zero_threshold < outer {
            inner = self.zero_threshold;
        }
        let (lower, upper) = match side {
            Side::Negative => (-outer, -inner),
            Side::Zero => (-self.zero_threshold, self.zero_threshold),
            Side::Positive => (inner, outer),
        };
        BoundedBucket { side, index, lower, upper, count }
    }

    fn upper_bound(&self, index: i64) -> f64 {
        if self.schema == Self::CUSTOM_SCHEMA {
            let listed = |index| self.custom_bounds.get(index).copied().unwrap_or(f64::INFINITY);
            return usize::try_from(index).map_or(f64::NEG_INFINITY, listed);
        }
        // The usual schemas cut each doubling into at most 256 steps, and a normal double's exponent is a field of its own.
        if let Ok(shift @ ..18) = u32::try_from(8i32.saturating_sub(self.schema))
            && let doublings @ -1022..=1023 = index << shift >> 8
        {
            return f64::from_bits(STEPS[(index << shift) as usize % 256].wrapping_add_signed(doublings << 52));
        }
        let exponent = index as f64 * 2f64.powi(self.schema.saturating_neg());
        // The bucket that ends at 2^1024 holds the largest doubles; the next holds only +Inf.
        if exponent == 1024.0 { f64::MAX } else { exponent.exp2() }
    }
}

//! Sums and differences of native histograms, whose buckets may first have to be brought to a common layout.

use std::sync::Arc;

use silverpack::series::{BoundedBucket, Bucket, Histogram, Side};

/// A histogram whose counts are floats.
#[derive(Debug, Clone)]
pub(super) struct Counts(Histogram);

impl From<&Histogram> for Counts {
    fn from(histogram: &Histogram) -> Self {
        Self(histogram.clone()).mapped(|word| histogram.to_f64(word))
    }
}

impl Counts {
    pub(super) fn histogram(&self) -> &Histogram {
        &self.0
    }

    pub(super) fn count(&self) -> f64 {
        f64::from_bits(self.0.count)
    }

    pub(super) fn is_custom(&self) -> bool {
        self.0.schema == Histogram::CUSTOM_SCHEMA
    }

    fn mapped(mut self, change: impl Fn(u64) -> f64) -> Self {
        let Histogram { is_float, count, zero_count, positive, negative, .. } = &mut self.0;
        let buckets = positive.iter_mut().chain(negative).map(|bucket| &mut bucket.count);
        buckets.chain([count, zero_count]).for_each(|word| *word = change(*word).to_bits());
        *is_float = true;
        self
    }

    /// Every count and the sum times `factor`. The result is no longer a counter.
    pub(super) fn scaled(mut self, factor: f64) -> Histogram {
        (self.0.sum, self.0.hint) = (self.0.sum * factor, Histogram::GAUGE);
        self.mapped(|word| f64::from_bits(word) * factor).0
    }

    /// Whether the counting started again between `before` and this.
    pub(super) fn is_reset_since(&self, before: &Self) -> bool {
        let threshold = self.0.zero_threshold;
        // A running histogram only ever merges its buckets.
        let is_finer = self.0.schema > before.0.schema
            || threshold < before.0.zero_threshold
            || threshold > before.0.zero_threshold && before.clear_threshold(threshold) != threshold;
        if self.0.hint == Histogram::RESET || self.is_custom() != before.is_custom() || is_finer {
            return true;
        }
        let mut rise = self.clone();
        rise.add(before, -1.0);
        let Histogram { count, zero_count, positive, negative, .. } = rise.0;
        let buckets = positive.iter().chain(&negative).map(|bucket| bucket.count);
        buckets.chain([count, zero_count]).any(|word| f64::from_bits(word) < 0.0)
    }

    /// Adds `other` times `sign`. Either both have custom buckets, or neither.
    pub(super) fn add(&mut self, other: &Self, sign: f64) {
        let layout = |counts: &Self| (counts.0.schema, counts.0.zero_threshold);
        let aligned;
        let other = if layout(self) == layout(other) && self.0.custom_bounds == other.0.custom_bounds {
            &other.0
        } else {
            aligned = self.align(other.clone());
            &aligned.0
        };
        let plus = |word: u64, other: u64| (f64::from_bits(word) + sign * f64::from_bits(other)).to_bits();
        self.0.sum += sign * other.sum;
        self.0.count = plus(self.0.count, other.count);
        self.0.zero_count = plus(self.0.zero_count, other.zero_count);
        for (buckets, others) in [(&mut self.0.positive, &other.positive), (&mut self.0.negative, &other.negative)] {
            buckets.extend(others.iter().map(|other| Bucket { count: plus(0, other.count), ..*other }));
            buckets.sort_by_key(|bucket| bucket.index);
            move_buckets(buckets, |index| index);
        }
    }

    /// Gives both the finest layout that each can be merged into.
    fn align(&mut self, mut other: Self) -> Self {
        if self.is_custom() {
            let shared = self.0.custom_bounds.iter().filter(|bound| other.0.custom_bounds.contains(bound));
            let shared: Arc<[f64]> = shared.copied().collect();
            self.keep_bounds(&shared);
            other.keep_bounds(&shared);
            return other;
        }
        if self.0.zero_threshold != other.0.zero_threshold {
            let mut threshold = self.0.zero_threshold.max(other.0.zero_threshold);
            while let clear = other.clear_threshold(self.clear_threshold(threshold))
                && clear > threshold
            {
                threshold = clear;
            }
            self.widen_zero(threshold);
            other.widen_zero(threshold);
        }
        self.coarsen(other.0.schema);
        other.coarsen(self.0.schema);
        other
    }

    /// Merges exponential buckets, if `schema` is the coarser.
    pub(super) fn coarsen(&mut self, schema: i32) {
        if schema < self.0.schema {
            let halvings = (std::mem::replace(&mut self.0.schema, schema) - schema).min(62);
            for buckets in [&mut self.0.positive, &mut self.0.negative] {
                move_buckets(buckets, |index| (((i64::from(index) - 1) >> halvings) + 1) as i32);
            }
        }
    }

    fn keep_bounds(&mut self, kept: &Arc<[f64]>) {
        let bounds = std::mem::replace(&mut self.0.custom_bounds, kept.clone());
        let upper = |index: i32| bounds.get(index as usize).copied().unwrap_or(f64::INFINITY);
        move_buckets(&mut self.0.positive, |index| kept.partition_point(|&bound| bound < upper(index)) as i32);
    }

    /// The least zero threshold from `threshold` up that cuts no bucket with observations.
    fn clear_threshold(&self, threshold: f64) -> f64 {
        let cut = self.0.buckets().filter(|bucket| bucket.side != Side::Zero && f64::from_bits(bucket.count) != 0.0);
        cut.map(distances).filter(|(inner, _)| *inner < threshold).fold(threshold, |clear, (_, outer)| clear.max(outer))
    }

    fn widen_zero(&mut self, threshold: f64) {
        let is_inside = |bucket: &BoundedBucket| bucket.side == Side::Zero || distances(*bucket).0 < threshold;
        let inside: Vec<_> = self.0.buckets().filter(is_inside).collect();
        for (side, buckets) in [(Side::Positive, &mut self.0.positive), (Side::Negative, &mut self.0.negative)] {
            buckets.drain(..inside.iter().filter(|bucket| bucket.side == side).count());
        }
        self.0.zero_count = inside.iter().fold(0.0, |sum, bucket| sum + f64::from_bits(bucket.count)).to_bits();
        self.0.zero_threshold = threshold;
    }
}

/// How far from zero a bucket's nearer and further bounds are.
fn distances(bucket: BoundedBucket) -> (f64, f64) {
    if bucket.side == Side::Negative { (-bucket.upper, -bucket.lower) } else { (bucket.lower, bucket.upper) }
}

/// Gives buckets new indexes in the same order, adds up those that meet, and drops the empty ones.
fn move_buckets(buckets: &mut Vec<Bucket>, new_index: impl Fn(i32) -> i32) {
    buckets.iter_mut().for_each(|bucket| bucket.index = new_index(bucket.index));
    buckets.dedup_by(|later, kept| {
        let meets = later.index == kept.index;
        if meets {
            kept.count = (f64::from_bits(kept.count) + f64::from_bits(later.count)).to_bits();
        }
        meets
    });
    buckets.retain(|bucket| f64::from_bits(bucket.count) != 0.0);
}

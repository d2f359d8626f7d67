//! The order of doubles that files and SQL share: IEEE's total order, in which NaN lies beyond infinity.

use std::sync::Arc;

use super::Span;

/// Turns the bits of a double into an integer of the same rank. Applied to that integer, it gives back the bits.
#[inline(always)]
pub fn order_key(bits: u64) -> i64 {
    (bits ^ ((bits as i64 >> 63) as u64 >> 1)) as i64
}

/// Some doubles, as the first and last [`order_key`] of each range of them.
#[derive(Debug, Clone)]
pub struct ValueRanges(pub Arc<[(i64, i64)]>);

impl ValueRanges {
    /// Whether any of them has a key in `keys`.
    #[inline]
    pub(crate) fn overlaps(&self, keys: Span) -> bool {
        self.0.iter().any(|&(min, max)| keys.overlaps(Span { min, max }))
    }

    #[inline]
    pub(crate) fn contains(&self, value: f64) -> bool {
        let key = order_key(value.to_bits());
        self.overlaps(Span { min: key, max: key })
    }
}

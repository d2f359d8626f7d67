//! Sequences of 64-bit integers: a prediction for each value, and the residuals in [`tiers`].
//!
//! ```text
//! header   first   [slope]   [factor]   for each block of 2048 residuals: [center] tiers
//! ```
//! A residual is `factor * (center + code)`. All arithmetic wraps, so any values round-trip.

mod decode;
mod encode;
mod packing;
mod sizes;
mod tiers;

pub(crate) use decode::decode;
pub(super) use decode::decode_with;
pub(crate) use encode::{Plan, encode};
pub(crate) use sizes::{BIT, log2};

/// What each value is predicted to be. The low two bits of the header.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Predictor {
    /// The first value.
    Level,
    /// The value before.
    Previous,
    /// The value before, plus its difference from the one before that (at first, `slope`).
    Trend,
    /// The first value plus `slope` for each step: a clock with jitter.
    Line,
}

impl Predictor {
    const ALL: [Self; 4] = [Self::Level, Self::Previous, Self::Trend, Self::Line];

    fn has_slope(self) -> bool {
        matches!(self, Self::Trend | Self::Line)
    }
}

/// Header bit: codes are zigzag numbers, on both sides of the center.
const SIGNED: u8 = 1 << 2;
/// Header bit: each block has a center; otherwise it is 0.
const CENTERED: u8 = 1 << 3;
/// Header bit: a factor follows; otherwise it is 1.
const SCALED: u8 = 1 << 4;

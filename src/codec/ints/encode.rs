//! Chooses how to predict a sequence, and writes it.

use super::sizes::{BIT, Lengths};
use super::{CENTERED, Predictor, SCALED, SIGNED, tiers};
use crate::SimdLevel;
use crate::bits::{put_signed, put_varint, zigzag};
use crate::codec::Scratch;
use crate::simd::vectorized;

/// Predictors are compared on at most this many residuals, taken in a few stretches.
const TRIAL: usize = 256;
const STRETCHES: usize = 8;
/// Fewer residuals seldom pay for storing a slope.
const LEAST_SLOPED: usize = 4;

/// Appends `values` in the form that looks smallest.
pub(crate) fn encode(level: SimdLevel, values: &[u64], out: &mut Vec<u8>) {
    if !values.is_empty() {
        Plan::new(level, values).encode(level, values, out);
    }
}

/// How a sequence will be written.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Plan {
    predictor: Predictor,
    slope: u64,
    factor: Factor,
    is_signed: bool,
    /// The estimated size, in [`BIT`]s.
    pub(crate) cost: u64,
}

impl Plan {
    /// Plans for `values`, of which there is at least one.
    pub(crate) fn new(level: SimdLevel, values: &[u64]) -> Self {
        vectorized!(level, _ => Self::choose(values))
    }

    #[inline(always)]
    fn choose(values: &[u64]) -> Self {
        let count = values.len() - 1;
        let factor = Factor::common_to(values);
        let step =
            if count < LEAST_SLOPED { 0 } else { median(count, |index| values[index + 1].wrapping_sub(values[index])) };
        let mut best = Self { predictor: Predictor::Level, slope: 0, factor, is_signed: false, cost: u64::MAX };
        let trial = &mut *Scratch::new(count.min(TRIAL));
        for predictor in Predictor::ALL {
            let mut plan = Self { predictor, slope: if predictor.has_slope() { step } else { 0 }, ..best };
            if predictor.has_slope() && (count < LEAST_SLOPED || step == 0 && predictor == Predictor::Line) {
                continue;
            }
            if count <= TRIAL {
                plan.residuals(values, 1, trial);
            } else {
                for (index, stretch) in trial.chunks_exact_mut(TRIAL / STRETCHES).enumerate() {
                    plan.residuals(values, 1 + index * (count - stretch.len()) / (STRETCHES - 1), stretch);
                }
            }
            let header = varint_cost(values[0]) + if predictor.has_slope() { varint_cost(step) } else { 0 } + 16 * BIT;
            let (least, middle) = (center(trial, false), center(trial, true));
            for (is_signed, center) in [(false, least), (true, middle)] {
                if is_signed && middle == least {
                    continue;
                }
                let lengths = Lengths::of(trial, |residual| code(residual, center, is_signed));
                let codes = lengths.ideal_cost() * count as u64 / trial.len().max(1) as u64;
                plan.cost = header + codes + if center == 0 { 0 } else { varint_cost(center) };
                if plan.cost < best.cost {
                    best = Self { is_signed, ..plan };
                }
            }
        }
        best
    }

    /// The residuals of the values from `start` (at least 1) on.
    #[inline(always)]
    fn residuals(&self, values: &[u64], start: usize, out: &mut [u64]) {
        let first = values[0];
        let steps = values[start..].iter().zip(&values[start - 1..]).map(|(value, before)| value.wrapping_sub(*before));
        match self.predictor {
            Predictor::Level | Predictor::Line => {
                let mut line = first.wrapping_add(self.slope.wrapping_mul(start as u64));
                for (residual, value) in out.iter_mut().zip(&values[start..]) {
                    *residual = value.wrapping_sub(line);
                    line = line.wrapping_add(self.slope);
                }
            }
            Predictor::Previous => out.iter_mut().zip(steps).for_each(|(residual, step)| *residual = step),
            Predictor::Trend => {
                let mut before = if start > 1 { values[start - 1].wrapping_sub(values[start - 2]) } else { self.slope };
                for (residual, step) in out.iter_mut().zip(steps) {
                    (*residual, before) = (step.wrapping_sub(before), step);
                }
            }
        }
        if self.factor.value != 1 {
            out.iter_mut().for_each(|residual| *residual = self.factor.divide(*residual));
        }
    }

    /// Appends the `values` that it was made for.
    pub(crate) fn encode(&self, level: SimdLevel, values: &[u64], out: &mut Vec<u8>) {
        let mut codes = Scratch::new(values.len() - 1);
        let mut scratch = Scratch::new(tiers::SCRATCH_WORDS);
        vectorized!(level, simd => {
            self.residuals(values, 1, &mut codes);
            let mut centers = [0; crate::codec::MAX_VALUES / tiers::BLOCK];
            for (block, slot) in codes.chunks(tiers::BLOCK).zip(&mut centers) {
                *slot = center(block, self.is_signed);
            }
            let flag = |is_set: bool, bit: u8| if is_set { bit } else { 0 };
            let is_centered = centers.iter().any(|&center| center != 0);
            let is_scaled = self.factor.value != 1;
            out.push(self.predictor as u8 | flag(self.is_signed, SIGNED) | flag(is_centered, CENTERED) | flag(is_scaled, SCALED));
            put_signed(out, values[0] as i64);
            if self.predictor.has_slope() {
                put_signed(out, self.slope as i64);
            }
            if is_scaled {
                put_varint(out, self.factor.value);
            }
            for (block, center) in codes.chunks_mut(tiers::BLOCK).zip(centers) {
                if is_centered {
                    put_signed(out, center as i64);
                }
                for residual in block.iter_mut() {
                    *residual = code(*residual, center, self.is_signed);
                }
                tiers::encode(simd, block, 0, &mut scratch, out);
            }
        });
    }
}

#[inline(always)]
fn code(residual: u64, center: u64, is_signed: bool) -> u64 {
    let offset = residual.wrapping_sub(center);
    if is_signed { zigzag(offset as i64) } else { offset }
}

/// What codes count from: the middle of the residuals, or the least of them.
#[inline(always)]
fn center(residuals: &[u64], is_signed: bool) -> u64 {
    match residuals.len() {
        1.. if is_signed => median(residuals.len(), |index| residuals[index]),
        _ => residuals.iter().map(|&residual| residual as i64).min().unwrap_or(0) as u64,
    }
}

/// The signed median of a few of `count` values.
#[inline(always)]
fn median(count: usize, value: impl Fn(usize) -> u64) -> u64 {
    const PICKS: usize = 16;
    let mut picks = [0; PICKS];
    for (index, pick) in picks.iter_mut().enumerate() {
        *pick = value((2 * index + 1) * count / (2 * PICKS)) as i64;
    }
    // Counting ranks vectorises, where a selection algorithm would mispredict its branches.
    let mut ranks = [0; PICKS];
    for other in picks {
        for (rank, &pick) in ranks.iter_mut().zip(&picks) {
            *rank += i64::from(other < pick);
        }
    }
    let mut median = i64::MIN;
    for (rank, pick) in ranks.into_iter().zip(picks) {
        median = median.max(if rank < PICKS as i64 / 2 { pick } else { i64::MIN });
    }
    median as u64
}

fn varint_cost(value: u64) -> u64 {
    u64::from((zigzag(value as i64) | 1).ilog2() / 7 + 1) * 8 * BIT
}

/// A divisor of every difference between values, with what dividing exactly by it takes.
#[derive(Debug, Clone, Copy)]
struct Factor {
    value: u64,
    /// The odd part's inverse, modulo 2^64.
    inverse: u64,
}

impl Factor {
    fn new(value: u64) -> Self {
        let odd = value >> value.trailing_zeros();
        // Each of Newton's steps doubles the correct bits, and there are three to begin with.
        let inverse = (0..5).fold(odd, |inverse, _| inverse.wrapping_mul(2u64.wrapping_sub(odd.wrapping_mul(inverse))));
        Self { value, inverse }
    }

    #[inline(always)]
    fn common_to(values: &[u64]) -> Self {
        let mut divisor = 0;
        for &value in values {
            let mut rest = (value.wrapping_sub(values[0]) as i64).unsigned_abs();
            if divisor != 0 && rest.is_multiple_of(divisor) {
                continue;
            }
            while rest != 0 {
                (divisor, rest) = (rest, divisor % rest);
            }
            if divisor == 1 {
                break;
            }
        }
        Self::new(divisor.max(1))
    }

    /// Multiplying by the factor undoes this even where a difference has wrapped.
    #[inline(always)]
    fn divide(&self, multiple: u64) -> u64 {
        ((multiple as i64 >> self.value.trailing_zeros()) as u64).wrapping_mul(self.inverse)
    }
}

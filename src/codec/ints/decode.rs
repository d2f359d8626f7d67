//! Turns residuals back into values, a vector at a time.

use fearless_simd::prelude::*;

use super::{CENTERED, Predictor, SCALED, SIGNED, tiers};
use crate::bits::{Cursor, unzigzag};
use crate::codec::scratch::for_decoding;
use crate::simd::{vectorized, with_features};
use crate::{Damage, SimdLevel};

/// Decodes as many values as `out` holds.
pub(crate) fn decode(level: SimdLevel, cursor: &mut Cursor<'_>, out: &mut [u64]) -> Result<(), Damage> {
    for_decoding(|scratch| vectorized!(level, simd => decode_with(simd, cursor, None, out, scratch)))
}

/// With a `divisor`, each value is taken as signed and becomes the bits of its quotient, in the same pass.
pub(in crate::codec) fn decode_with<S: Simd>(
    simd: S,
    cursor: &mut Cursor<'_>,
    divisor: Option<f64>,
    out: &mut [u64],
    scratch: &mut [u64],
) -> Result<(), Damage> {
    with_features!(simd, simd => decode_on(simd, cursor, divisor, out, scratch))
}

#[inline(always)]
fn decode_on<S: Simd>(
    simd: S,
    cursor: &mut Cursor<'_>,
    divisor: Option<f64>,
    out: &mut [u64],
    scratch: &mut [u64],
) -> Result<(), Damage> {
    let Some((first_slot, out)) = out.split_first_mut() else { return Ok(()) };
    let header = cursor.byte()?;
    if header >= SCALED * 2 {
        return Err(cursor.invalid("integer header"));
    }
    let predictor = Predictor::ALL[usize::from(header & 3)];
    let first = unzigzag(cursor.varint_of_any_size()?) as u64;
    *first_slot = divisor.map_or(first, |divisor| (first as i64 as f64 / divisor).to_bits());
    let slope = if predictor.has_slope() { cursor.signed()? as u64 } else { 0 };
    let factor = if header & SCALED != 0 { cursor.varint()? } else { 1 };
    let ramp = S::u64s::from_fn(
        simd,
        #[inline(always)]
        |lane| slope.wrapping_mul(lane as u64 + 1),
    );
    let mut sums = Sums::<S> {
        value: if predictor == Predictor::Line { ramp + first } else { S::u64s::splat(simd, first) },
        slope: S::u64s::splat(simd, slope),
        divisor,
        // As a constant, LLVM would merge this shuffle with the next into a slower one.
        upper: S::u64s::splat(simd, std::hint::black_box(0x0f0e_0d0c_0b0a_0908)).to_bytes(),
    };

    for block in out.chunks_mut(tiers::BLOCK) {
        let mut center = if header & CENTERED != 0 { cursor.signed()? as u64 } else { 0 };
        let (codes, scratch) = scratch.split_at_mut(tiers::padded(block.len()));
        tiers::decode(simd, cursor, block.len(), 0, codes, scratch)?;
        // One formula serves both kinds of code: a plain one has no sign bit to shift out.
        let mut sign = u32::from(header & SIGNED != 0);
        if factor != 1 {
            for code in codes.chunks_exact_mut(S::u64s::LEN) {
                (residual::<S>(simd, code, sign, center) * factor).store_slice(code);
            }
            (sign, center) = (0, 0);
        }
        match predictor {
            Predictor::Level => sums.run(simd, Predictor::Level, codes, sign, center, block),
            Predictor::Previous => sums.run(simd, Predictor::Previous, codes, sign, center, block),
            Predictor::Trend => sums.run(simd, Predictor::Trend, codes, sign, center, block),
            Predictor::Line => sums.run(simd, Predictor::Line, codes, sign, center, block),
        }
    }
    Ok(())
}

#[inline(always)]
fn residual<S: Simd>(simd: S, codes: &[u64], sign: u32, center: u64) -> S::u64s {
    let codes = S::u64s::from_slice(simd, codes);
    ((codes >> S::u64s::splat(simd, sign.into())) ^ (S::u64s::splat(simd, 0) - (codes & u64::from(sign)))) + center
}

#[inline(always)]
fn quotients<S: Simd>(integers: S::u64s, divisor: Option<f64>) -> S::u64s {
    let Some(divisor) = divisor else { return integers };
    let floats: S::f64s = integers.bitcast::<S::i64s>().to_float();
    if divisor == 1.0 { floats } else { floats / divisor }.to_bits()
}

/// What the predictions for the next vector start from.
struct Sums<S: Simd> {
    value: S::u64s,
    slope: S::u64s,
    divisor: Option<f64>,
    /// Byte indexes that give both lanes of a pair the upper one.
    upper: S::u8s,
}

impl<S: Simd> Sums<S> {
    /// Inlined once for each predictor, so that its loop has no branch.
    #[inline(always)]
    fn run(&mut self, simd: S, predictor: Predictor, codes: &[u64], sign: u32, center: u64, out: &mut [u64]) {
        let lanes = S::u64s::LEN;
        let (whole, tail) = out.split_at_mut((out.len() - 1) / lanes * lanes);
        let (codes, last_codes) = codes.split_at(whole.len());
        match self.divisor {
            None => self.fill(simd, predictor, (codes, sign, center), None, whole),
            Some(1.0) => self.fill(simd, predictor, (codes, sign, center), Some(1.0), whole),
            divisor => self.fill(simd, predictor, (codes, sign, center), divisor, whole),
        }
        let last = self.next(simd, predictor, residual::<S>(simd, &last_codes[..lanes], sign, center));
        let last = quotients::<S>(last, self.divisor);
        // Without a branch on how many there are: lanes past the end land on the last value, before its own lane does.
        for lane in (0..lanes).rev() {
            tail[lane.min(tail.len() - 1)] = last[lane];
        }
    }

    #[inline(always)]
    fn fill(
        &mut self,
        simd: S,
        predictor: Predictor,
        (codes, sign, center): (&[u64], u32, u64),
        divisor: Option<f64>,
        out: &mut [u64],
    ) {
        let lanes = S::u64s::LEN;
        let codes = &codes[..out.len()];
        for vector in 0..out.len() / lanes {
            let values =
                self.next(simd, predictor, residual::<S>(simd, &codes[vector * lanes..][..lanes], sign, center));
            quotients::<S>(values, divisor).store_slice(&mut out[vector * lanes..][..lanes]);
        }
    }

    #[inline(always)]
    fn next(&mut self, simd: S, predictor: Predictor, residuals: S::u64s) -> S::u64s {
        match predictor {
            Predictor::Level => residuals + self.value,
            Predictor::Previous => running_sum(simd, self.upper, &mut self.value, residuals),
            Predictor::Trend => running_sum(
                simd,
                self.upper,
                &mut self.value,
                running_sum(simd, self.upper, &mut self.slope, residuals),
            ),
            Predictor::Line => {
                let values = residuals + self.value;
                self.value += self.slope << S::u64s::LEN.ilog2();
                values
            }
        }
    }
}

/// The running totals of `steps` on top of `carry`, which then moves on by their sum.
///
/// Shuffles that cross 16-byte blocks are slow, so it sums pairs first, and then only swaps whole blocks.
#[inline(always)]
fn running_sum<S: Simd>(simd: S, upper: S::u8s, carry: &mut S::u64s, steps: S::u64s) -> S::u64s {
    let mut sums = steps + S::u64s::splat(simd, 0).slide_within_blocks::<1>(steps);
    let mut totals =
        if simd.level().is_fallback() { S::u64s::splat(simd, sums[1]) } else { sums.swizzle_dyn_within_blocks(upper) };
    for half in [2, 4] {
        if half < S::u64s::LEN {
            let other = S::u64s::from_fn(
                simd,
                #[inline(always)]
                |lane| totals[lane ^ half],
            );
            sums += S::u64s::from_fn(
                simd,
                #[inline(always)]
                |lane| if lane & half == 0 { 0 } else { other[lane] },
            );
            totals += other;
        }
    }
    sums += *carry;
    *carry += totals;
    sums
}

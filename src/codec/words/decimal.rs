//! Floats as integers over a divisor: a byte for the divisor, the integers, and perhaps corrections.
//!
//! A float is `integer / divisor` in IEEE arithmetic, with its correction added to the bit pattern.
//! Corrections absorb the rounding noise of sums, and carry NaN and the infinities whole.

use fearless_simd::prelude::*;

use super::Form;
use crate::bits::{Cursor, put_varint, unzigzag, zigzag};
use crate::codec::{Scratch, ints};
use crate::simd::vectorized;
use crate::{Damage, SimdLevel, bulk};

/// The powers of ten that a double holds exactly.
const POWERS: [f64; 23] = [
    1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19, 1e20,
    1e21, 1e22,
];
/// Means and rates over minutes, hours and days have these in their divisor too.
const THREES: [f64; 4] = [1.0, 3.0, 9.0, 27.0];
/// Adding this to a float below 2^51 rounds it, and leaves the integer in the low bits of the sum.
const ROUNDER: f64 = (3u64 << 51) as f64;
const LARGEST: f64 = (1u64 << 51) as f64;

/// The integer nearest to `word * divisor`, and the word's distance from the float that it stands for.
#[inline(always)]
fn scale(word: u64, divisor: f64) -> Option<(u64, u64)> {
    let product = f64::from_bits(word) * divisor;
    let rounded = product + ROUNDER;
    let integer = rounded.to_bits().wrapping_sub(ROUNDER.to_bits());
    (product.abs() < LARGEST).then_some((integer, word.wrapping_sub(((rounded - ROUNDER) / divisor).to_bits())))
}

/// The divisor that a byte names: a power of ten in its low five bits, and of three above them.
#[inline(always)]
fn divisor_of(byte: u8) -> Option<f64> {
    Some(POWERS.get(usize::from(byte % 32))? * THREES.get(usize::from(byte / 32))?)
}

/// A sequence split into integers and corrections.
pub(super) struct Scaled {
    divisor: u8,
    integers: Scratch,
    corrections: Option<Scratch>,
}

impl Scaled {
    /// Splits `words`, unless they look nothing like decimals.
    pub(super) fn find(level: SimdLevel, words: &[u64]) -> Option<Self> {
        vectorized!(level, _ => {
            let byte = if words.len() <= 12 { likeliest_divisor::<8>(words) } else { likeliest_divisor::<32>(words) }?;
            let divisor = divisor_of(byte)?;
            let (mut integers, mut corrections) = (Scratch::new(words.len()), Scratch::new(words.len()));
            let (mut any_correction, mut all_fit) = (0, true);
            for ((&word, integer), correction) in words.iter().zip(&mut *integers).zip(&mut *corrections) {
                let scaled = scale(word, divisor);
                (*integer, *correction) = scaled.unwrap_or((0, word));
                any_correction |= *correction;
                all_fit &= scaled.is_some();
            }
            if !all_fit {
                // A word that has no integer repeats the one before, which costs the predictor least.
                let mut last = words.iter().find_map(|&word| scale(word, divisor))?.0;
                for ((&word, integer), correction) in words.iter().zip(&mut *integers).zip(&mut *corrections) {
                    if scale(word, divisor).is_none() {
                        (*integer, *correction) = (last, word.wrapping_sub((last as i64 as f64 / divisor).to_bits()));
                    }
                    last = *integer;
                }
            }
            Some(Self { divisor: byte, integers, corrections: (any_correction != 0).then_some(corrections) })
        })
    }

    pub(super) fn is_exact(&self) -> bool {
        self.corrections.is_none()
    }

    /// How far apart the least and the greatest integer are.
    pub(super) fn levels(&self, level: SimdLevel) -> u64 {
        let (min, max) = bulk::extremes(level, &self.integers, |integer| integer as i64);
        max.abs_diff(min)
    }

    pub(super) fn encode(&self, level: SimdLevel, out: &mut Vec<u8>) {
        out.extend([if self.is_exact() { Form::Decimal } else { Form::NearDecimal } as u8, self.divisor]);
        ints::encode(level, &self.integers, out);
        ints::encode(level, self.corrections.as_deref().unwrap_or_default(), out);
    }
}

/// The divisor at which some of the words cost least, in digits and corrections together.
#[inline(always)]
fn likeliest_divisor<const PICKS: usize>(words: &[u64]) -> Option<u8> {
    let picks: [u64; PICKS] = std::array::from_fn(|pick| words[(2 * pick + 1) * words.len() / (2 * PICKS)]);
    let mut best = None;
    for threes in 0..THREES.len() as u8 {
        for tens in 0..POWERS.len() as u8 {
            // In thirds of a bit: a digit takes ten, a three eight (so that it has to win clearly), and marking a correction about six.
            let mut cost = u32::from(tens * 10 + threes * 8) * PICKS as u32;
            if best.is_some_and(|(least, _)| least <= cost) {
                break;
            }
            let (byte, mut nearest) = (threes * 32 + tens, u64::MAX);
            let divisor = divisor_of(byte)?;
            for word in picks {
                let code = scale(word, divisor).map_or(u64::MAX, |(_, correction)| zigzag(correction as i64));
                cost += if code == 0 { 0 } else { 6 + 3 * code.ilog2() };
                nearest = nearest.min(code);
            }
            if best.is_none_or(|(least, _)| cost < least) && nearest < 1 << 24 {
                best = Some((cost, byte));
            }
        }
        // Threes cannot help words that are short decimals already.
        if best.is_some_and(|(cost, _)| cost < 48 * PICKS as u32) {
            break;
        }
    }
    best.map(|(_, byte)| byte)
}

#[inline(always)]
pub(super) fn decode<S: Simd>(
    simd: S,
    cursor: &mut Cursor<'_>,
    is_corrected: bool,
    out: &mut [u64],
    scratch: &mut [u64],
) -> Result<(), Damage> {
    let divisor = divisor_of(cursor.byte()?).ok_or_else(|| cursor.invalid("decimal divisor"))?;
    ints::decode_with(simd, cursor, Some(divisor), out, scratch)?;
    if is_corrected {
        let (corrections, scratch) = scratch.split_at_mut(out.len());
        ints::decode_with(simd, cursor, None, corrections, scratch)?;
        for (word, correction) in out.iter_mut().zip(corrections) {
            *word = word.wrapping_add(*correction);
        }
    }
    Ok(())
}

const LITERAL_INTEGER: u64 = 14;
const LITERAL_RAW: u64 = 15;

/// Appends one word in few bytes: a varint whose low four bits are an exponent, or name another form.
pub(crate) fn write_literal(word: u64, out: &mut Vec<u8>) {
    let exact = |exponent: u64| {
        scale(word, POWERS[exponent as usize]).filter(|(_, error)| *error == 0).map(|(it, _)| (it, exponent))
    };
    let small = (zigzag(word as i64) >> 52 == 0).then_some((word, LITERAL_INTEGER));
    match (0..LITERAL_INTEGER).find_map(exact).or(small) {
        Some((integer, tag)) => put_varint(out, zigzag(integer as i64) << 4 | tag),
        None => {
            put_varint(out, LITERAL_RAW);
            out.extend(word.to_le_bytes());
        }
    }
}

#[inline(always)]
pub(crate) fn read_literal(cursor: &mut Cursor<'_>) -> Result<u64, Damage> {
    let tagged = cursor.varint_of_any_size()?;
    Ok(match (unzigzag(tagged >> 4), tagged & 15) {
        (_, LITERAL_RAW) => u64::from_le_bytes(cursor.array()?),
        (integer, LITERAL_INTEGER) => integer as u64,
        (integer, exponent) => (integer as f64 / POWERS[exponent as usize]).to_bits(),
    })
}

//! Floats as differences from another series at the same times, such as the next lower histogram bucket.

use crate::SimdLevel;
use crate::simd::vectorized;

/// Where the sum is NaN the difference's own bits stand, since CPUs disagree on NaN payloads.
#[inline(always)]
fn restore(base: u64, difference: u64) -> u64 {
    let sum = f64::from_bits(base) + f64::from_bits(difference);
    if sum.is_nan() { difference } else { sum.to_bits() }
}

/// Fills `out` with what [`add`] turns back into `words`. Returns false if some word has no such difference.
pub(crate) fn subtract(level: SimdLevel, words: &[u64], base: &[u64], out: &mut [u64]) -> bool {
    vectorized!(level, _ => {
        let mut is_exact = true;
        for ((slot, &word), &base) in out.iter_mut().zip(words).zip(base) {
            let difference = f64::from_bits(word) - f64::from_bits(base);
            *slot = if difference.is_nan() { word } else { difference.to_bits() };
            is_exact &= restore(base, *slot) == word;
        }
        is_exact
    })
}

/// Turns `differences` into words, in place.
pub(crate) fn add(level: SimdLevel, base: &[u64], differences: &mut [u64]) {
    vectorized!(level, _ => {
        for (slot, &base) in differences.iter_mut().zip(base) {
            *slot = restore(base, *slot);
        }
    });
}

/// Whether `differences` take smaller or fewer steps than `words`, and so may well encode smaller.
pub(crate) fn look_smaller(level: SimdLevel, differences: &[u64], words: &[u64]) -> bool {
    let [(moves, bits), (own_moves, own_bits)] = [differences, words].map(|words| {
        vectorized!(level, _ => {
            let (mut moves, mut bits) = (0, 0);
            for (&before, &word) in words.iter().zip(&words[1..]) {
                let exponent = (f64::from_bits(word) - f64::from_bits(before)).to_bits() << 1 >> 53;
                moves += u64::from(word != before);
                bits += if word == before { 0 } else { exponent };
            }
            (moves, bits)
        })
    });
    // Each step costs about as much as a typical one of the series' own, give or take its exponent.
    const TYPICAL_BITS: u64 = 6;
    let offset = (own_bits / own_moves.max(1)).saturating_sub(TYPICAL_BITS);
    // Noise in two unrelated series looks alike about half the time, so it has to look clearly smaller.
    bits + own_moves * offset + own_moves * TYPICAL_BITS / 12 < own_bits + moves * offset
}

//! Plain passes over whole columns, with the widest aligned stores.
//!
//! Above a few kilobytes `memcpy` switches to `rep movsb`, which on AMD CPUs runs at a third of this
//! speed unless both sides happen to share their alignment.

use std::hint::black_box;
use std::ops::Range;

use fearless_simd::prelude::*;
use fearless_simd::u64x8;

use crate::SimdLevel;
use crate::simd::vectorized;

const LINE_BYTES: usize = 64;
const LINE_WORDS: usize = LINE_BYTES / 8;
const PIECE_BYTES: usize = 2048;
const PIECE_WORDS: usize = PIECE_BYTES / 8;

/// A cache line's worth of `value` at a time. The first and last stores overlap the aligned ones between.
#[inline(always)]
pub(crate) fn fill_inline<T: Copy>(out: &mut [T], value: T) {
    let line = LINE_BYTES / size_of::<T>();
    let Some(last) = out.len().checked_sub(line) else { return out.fill(value) };
    out[..line].fill(value);
    let first = out.as_ptr().align_offset(LINE_BYTES).min(line);
    out[first..].chunks_exact_mut(line).for_each(|part| part.fill(value));
    out[last..][..line].fill(value);
}

pub(crate) fn fill<T: Copy>(level: SimdLevel, out: &mut [T], value: T) {
    vectorized!(level, _ => fill_inline(out, value));
}

/// Copies `source`, XORed with `mask`, to `out` of the same length.
#[inline(always)]
pub(crate) fn copy_xor<S: Simd>(simd: S, source: &[u64], mask: u64, out: &mut [u64]) {
    let source = &source[..out.len()];
    let Some(last) = out.len().checked_sub(LINE_WORDS) else {
        return out.iter_mut().zip(source).for_each(|(word, source)| *word = source ^ mask);
    };
    copy_lines(simd, &source[..LINE_WORDS], mask, &mut out[..LINE_WORDS]);
    let first = out.as_ptr().align_offset(LINE_BYTES).min(LINE_WORDS);
    copy_lines(simd, &source[first..], mask, &mut out[first..]);
    copy_lines(simd, &source[last..][..LINE_WORDS], mask, &mut out[last..][..LINE_WORDS]);
}

/// Left to itself, the compiler works on eight lines at once under AVX-512, with gathers and scatters.
#[inline(always)]
fn copy_lines<S: Simd>(simd: S, source: &[u64], mask: u64, out: &mut [u64]) {
    for (line, source) in out.as_chunks_mut::<LINE_WORDS>().0.iter_mut().zip(source.as_chunks::<LINE_WORDS>().0) {
        (u64x8::from_slice(simd, source) ^ mask).store_slice(line);
    }
}

/// Copies `source` to `out` of the same length.
pub(crate) fn copy(level: SimdLevel, source: &[u64], out: &mut [u64]) {
    // A mask that the compiler cannot see keeps it from turning the loop back into `memcpy`.
    vectorized!(level, simd => copy_xor(simd, source, black_box(0), out));
}

/// Moves `rows` of `column` down so that they start at `to`.
pub(crate) fn move_down(column: &mut [u64], rows: Range<usize>, to: usize) {
    for start in rows.clone().step_by(PIECE_WORDS) {
        column.copy_within(start..rows.end.min(start + PIECE_WORDS), to + (start - rows.start));
    }
}

/// Asks the CPU for the part of `range` that lies in `bytes`, to be read soon.
#[inline(always)]
pub(crate) fn prefetch(bytes: &[u8], range: Range<usize>) {
    for byte in bytes.get(range).unwrap_or_default().iter().step_by(LINE_BYTES) {
        #[cfg(target_arch = "x86_64")]
        // SAFETY: every x86-64 CPU has SSE, and a prefetch reads nothing that the program can see.
        unsafe {
            std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(std::ptr::from_ref(byte).cast());
        }
        #[cfg(not(target_arch = "x86_64"))]
        std::hint::black_box(*byte);
    }
}

/// Appends `source` in pieces small enough for `memcpy` to use vectors.
pub(crate) fn extend<T: Copy>(column: &mut Vec<T>, source: &[T]) {
    column.reserve(source.len());
    source.chunks(PIECE_BYTES / size_of::<T>()).for_each(|piece| column.extend_from_slice(piece));
}

/// How many times equal the one before, or `None` if they are not in order.
pub(crate) fn count_repeats(level: SimdLevel, times: &[i64]) -> Option<u64> {
    let after = times.get(1..).unwrap_or_default();
    let stalls = vectorized!(level, _ => times.iter().zip(after).map(|(before, time)| u64::from(before >= time)).sum());
    (stalls == 0 || is_sorted(level, times)).then_some(stalls)
}

pub(crate) fn is_sorted(level: SimdLevel, times: &[i64]) -> bool {
    let after = times.get(1..).unwrap_or_default();
    vectorized!(level, _ => times.iter().zip(after).map(|(before, time)| u64::from(before > time)).sum::<u64>() == 0)
}

/// The least and greatest `key` of the words.
pub(crate) fn extremes(level: SimdLevel, words: &[u64], key: impl Fn(u64) -> i64) -> (i64, i64) {
    vectorized!(level, _ => {
        let (mut min, mut max) = (i64::MAX, i64::MIN);
        for &word in words {
            (min, max) = (min.min(key(word)), max.max(key(word)));
        }
        (min, max)
    })
}

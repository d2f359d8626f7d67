//! The one integer primitive. A tier packs the low bits of every value and marks those that need more;
//! the next tier does the same for what is left of the marked ones.
//!
//! ```text
//! width | 0x80 if more     low bits     [varint marked*2 + listed    bitmap or gaps    next tier]
//! ```
//! Small values cost few bits, as in an entropy code, yet decoding needs no branch for each value.

use fearless_simd::prelude::*;

use super::packing::{GROUP, MAX_PARTIAL_WIDTH, pack, packed_len, unpack};
use super::sizes::{Lengths, lists_marks};
use crate::Damage;
use crate::bits::{Cursor, put_varint};
use crate::simd::with_features;

/// The most values coded together.
pub(super) const BLOCK: usize = 2048;
/// How deeply tiers may nest, the tiers of gaps included.
const MAX_DEPTH: usize = 8;
/// Working words for one block: at each depth, the gaps and the high parts.
pub(super) const SCRATCH_WORDS: usize = (2 * MAX_DEPTH + 1) * (BLOCK + GROUP);
const MORE: u8 = 0x80;

/// Room for `count` decoded values, with at least one to spare.
#[inline(always)]
pub(super) fn padded(count: usize) -> usize {
    count + GROUP
}

/// Appends `values`, and overwrites them.
pub(super) fn encode<S: Simd>(simd: S, values: &mut [u64], depth: usize, scratch: &mut [u64], out: &mut Vec<u8>) {
    with_features!(simd, simd => {
        let lengths = Lengths::of(values, |value| value);
        let width = if depth + 1 < MAX_DEPTH { lengths.best_first_width() } else { lengths.longest() };
        let width = if width > MAX_PARTIAL_WIDTH { 64 } else { width };
        let has_more = width < lengths.longest();
        out.push(width as u8 | if has_more { MORE } else { 0 });
        pack(values, width, out);
        if !has_more {
            return;
        }
        let count = values.len();
        let mut bitmap = [0u64; BLOCK / 64];
        for (marks, values) in bitmap.iter_mut().zip(values.chunks(64)) {
            let mut vectors = values.chunks_exact(S::u64s::LEN);
            for (index, vector) in vectors.by_ref().enumerate() {
                *marks |= (S::u64s::from_slice(simd, vector) >> width).simd_ne(0).to_bitmask() << (index * S::u64s::LEN);
            }
            for (index, value) in values.iter().enumerate().skip(values.len() - vectors.remainder().len()) {
                *marks |= u64::from(value >> width != 0) << index;
            }
        }
        let (gaps, scratch) = scratch.split_at_mut(count);
        let (mut marked, mut next) = (0, 0);
        for (word, mut marks) in bitmap[..count.div_ceil(64)].iter().copied().enumerate() {
            while marks != 0 {
                let position = word * 64 + marks.trailing_zeros() as usize;
                // What is left of a marked value is at least 1.
                (values[marked], gaps[marked]) = ((values[position] >> width) - 1, (position - next) as u64);
                (marked, next, marks) = (marked + 1, position + 1, marks & (marks - 1));
            }
        }
        let is_listed = lists_marks(count, marked);
        put_varint(out, marked as u64 * 2 + u64::from(is_listed));
        if is_listed {
            encode(simd, &mut gaps[..marked], depth + 1, scratch, out);
        } else {
            out.extend_from_slice(&bytemuck::cast_slice(&bitmap)[..count.div_ceil(8)]);
        }
        encode(simd, &mut values[..marked], depth + 1, scratch, out);
    })
}

/// Decodes `count` values, at most a [`BLOCK`], into `out`, which is [`padded`].
pub(super) fn decode<S: Simd>(
    simd: S,
    cursor: &mut Cursor<'_>,
    count: usize,
    depth: usize,
    out: &mut [u64],
    scratch: &mut [u64],
) -> Result<(), Damage> {
    with_features!(simd, simd => {
        let head = cursor.byte()?;
        let width = u32::from(head & !MORE);
        if width > MAX_PARTIAL_WIDTH && head != 64 || head & MORE != 0 && depth + 1 == MAX_DEPTH {
            return Err(cursor.invalid("tier"));
        }
        let out = &mut out[..count.next_multiple_of(GROUP)];
        unpack(simd, cursor.rest(), width, out);
        cursor.take(packed_len(count, width))?;
        if head & MORE == 0 {
            return Ok(());
        }
        let marks = cursor.count("the count of marked values", count * 2 + 1)?;
        let marked = marks / 2;
        let (high, scratch) = scratch.split_at_mut(padded(marked));
        if marks % 2 == 1 {
            let (gaps, scratch) = scratch.split_at_mut(padded(marked));
            decode(simd, cursor, marked, depth + 1, gaps, scratch)?;
            decode(simd, cursor, marked, depth + 1, high, scratch)?;
            let (out, mut next) = (&mut out[..count], 0usize);
            for (&gap, &high) in gaps[..marked].iter().zip(&*high) {
                let position = next.saturating_add(gap as usize);
                *out.get_mut(position).ok_or_else(|| cursor.invalid("marked position"))? |= high.wrapping_add(1) << width;
                next = position + 1;
            }
        } else {
            let bitmap = cursor.take(count.div_ceil(8))?;
            decode(simd, cursor, marked, depth + 1, high, scratch)?;
            for part in high.chunks_exact_mut(S::u64s::LEN) {
                ((S::u64s::from_slice(simd, part) + 1) << width).store_slice(part);
            }
            if merge(simd, bitmap, high, out) != Some(marked) {
                return Err(cursor.invalid("bitmap of marked values"));
            }
        }
        Ok(())
    })
}

/// Adds the high parts to the values that `bitmap` marks, and returns how many it marks.
#[inline(always)]
fn merge<S: Simd>(simd: S, bitmap: &[u8], high: &[u64], out: &mut [u64]) -> Option<usize> {
    let lanes = S::u64s::LEN;
    let mut used = 0;
    for (group, &marks) in out.as_chunks_mut::<GROUP>().0.iter_mut().zip(bitmap) {
        let high = high.get(used..used + GROUP)?;
        for (part, low) in group.chunks_exact_mut(lanes).enumerate() {
            let before = (u32::from(marks) & ((1 << (part * lanes)) - 1)).count_ones() as usize;
            let parts = S::u64s::from_slice(simd, &high[before.min(GROUP - lanes)..][..lanes]);
            let mask = S::mask64s::from_bitmask(simd, u64::from(marks) >> (part * lanes));
            (S::u64s::from_slice(simd, low) | parts.expand(mask)).store_slice(low);
        }
        used += marks.count_ones() as usize;
    }
    Some(used)
}

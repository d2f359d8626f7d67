//! Fixed-width bit packing, least significant bit first.

use fearless_simd::prelude::*;
use fearless_simd::{u8x16, u8x64, u64x8};

/// Values unpacked at a time: they fill a whole number of bytes at any width.
pub(super) const GROUP: usize = 8;
/// A wider value could straddle nine bytes, so the only width above this is 64.
pub(super) const MAX_PARTIAL_WIDTH: u32 = 56;

pub(super) fn packed_len(count: usize, width: u32) -> usize {
    (count * width as usize).div_ceil(8)
}

#[inline(always)]
fn mask(width: u32) -> u64 {
    !u64::MAX.unbounded_shl(width)
}

/// Appends the low `width` bits of each value.
#[inline(always)]
pub(super) fn pack(values: &[u64], width: u32, out: &mut Vec<u8>) {
    if width == 0 {
        return;
    }
    let (start, len) = (out.len(), packed_len(values.len(), width));
    out.resize(start + len + 8, 0);
    let bytes = &mut out[start..];
    match width {
        ..=7 => pack_in_groups::<8>(values, width, bytes),
        8..=14 => pack_in_groups::<4>(values, width, bytes),
        15..=28 => pack_in_groups::<2>(values, width, bytes),
        _ => pack_in_groups::<1>(values, width, bytes),
    }
    out.truncate(start + len);
}

/// Joins `N` values into one field first, because each store has to wait for the one before.
#[inline(always)]
fn pack_in_groups<const N: usize>(values: &[u64], width: u32, bytes: &mut [u8]) {
    let join =
        |group: &[u64]| group.iter().rfold(0, |field: u64, value| field.unbounded_shl(width) | value & mask(width));
    let (mut pending, mut bit) = (0, 0);
    let mut put = |field: u64| {
        pending |= field << (bit % 8);
        bytes[bit / 8..bit / 8 + 8].copy_from_slice(&pending.to_le_bytes());
        pending = pending.unbounded_shr((bit as u32 % 8 + N as u32 * width) & !7);
        bit += N * width as usize;
    };
    let (groups, rest) = values.as_chunks::<N>();
    for group in groups {
        put(join(group));
    }
    put(join(rest));
}

/// Fills `out`, a whole number of groups, from the start of `bytes`. Bytes past the end count as zeros.
#[inline(always)]
pub(super) fn unpack<S: Simd>(simd: S, bytes: &[u8], width: u32, out: &mut [u64]) {
    if width == 0 {
        return out.fill(0);
    }
    let step = width as usize;
    let (groups, _) = out.as_chunks_mut::<GROUP>();
    let mut done = 0;
    if !simd.level().is_fallback() {
        // Each pair of values lies within 16 bytes: load those, move each value's 8 bytes to its lane, and shift.
        let pair_at = [0, (step / 4).min(48), (step / 2).min(48), (step * 3 / 4).min(48)];
        let bit_in_pair = u64x8::from_fn(
            simd,
            #[inline(always)]
            |lane| (lane * step - pair_at[lane / 2] * 8) as u64,
        );
        let first_byte = (bit_in_pair >> 3).swizzle_dyn_within_blocks(u8x64::from_fn(
            simd,
            #[inline(always)]
            |byte| byte as u8 & 8,
        ));
        let (order, shifts) = ((first_byte + 0x0706_0504_0302_0100).to_bytes(), bit_in_pair & 7);
        for group in groups.iter_mut() {
            let Some(window) = bytes.get(done * step..).and_then(<[u8]>::first_chunk::<64>) else { break };
            let low =
                u8x16::from_slice(simd, &window[..16]).combine(u8x16::from_slice(simd, &window[pair_at[1]..][..16]));
            let high = u8x16::from_slice(simd, &window[pair_at[2]..][..16])
                .combine(u8x16::from_slice(simd, &window[pair_at[3]..][..16]));
            let words: u64x8<S> = low.combine(high).swizzle_dyn_within_blocks(order).bitcast();
            ((words >> shifts) & mask(width)).store_array(group);
            done += 1;
        }
    }
    for (index, value) in groups.as_flattened_mut().iter_mut().enumerate().skip(done * GROUP) {
        let rest = bytes.get(index * step / 8..).unwrap_or_default();
        let word = match rest.first_chunk() {
            Some(word) => u64::from_le_bytes(*word),
            None => rest.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte)),
        };
        *value = word >> (index * step % 8) & mask(width);
    }
}

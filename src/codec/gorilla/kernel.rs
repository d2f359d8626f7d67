//! The SIMD kernel: one chunk a lane, one sample a step, written once for any vector width.
//!
//! A step takes 16 bytes a lane, which covers any common sample; looks the timestamp code up by its
//! first four bits; and replaces the value code's branches with masks. A step is one long dependency
//! chain, so several vectors take turns, and each one's bytes are loaded two turns ahead. After a
//! *round* of four steps the results are transposed and stored.

use std::hint::black_box;

use fearless_simd::prelude::*;

use super::dialect::{Dialect, ESCAPE};
use super::scalar::State;
use super::window::Window;
use crate::series::RowsMut;
use crate::simd::with_features;

pub(super) const VECTORS: usize = 4;
pub(super) const MAX_LANES: usize = VECTORS * 8;
pub(super) const ROUND: usize = 4;
const LOOKAHEAD: usize = 2;
/// Two rounds of turns: the last round's results, and the state that it started from.
const HISTORY: usize = 2 * ROUND * VECTORS;

/// The bytes that lanes read. Any `u16` offset has 16 bytes behind it, so loads need no check whatever the input.
pub(super) type Staging = [u8; (1 << 16) + 16];

/// [`State`] for the lanes of one vector.
#[derive(Clone, Copy)]
struct Vector<V> {
    /// In bits from the start of the staging area.
    position: V,
    time: V,
    delta: V,
    value: V,
    dropped: V,
    trailing: V,
    /// Has [`ESCAPE`]'s bit set where the step that led here went wrong.
    flags: V,
    /// The byte of `position`.
    byte: V,
}

/// Tables of 16 bytes, repeated across a vector.
struct Tables<V> {
    lengths: V,
    widths: V,
    big_endian: V,
}

pub(super) struct Kernel<'a, V> {
    pub(super) staging: &'a mut Staging,
    tables: Tables<V>,
    /// The state before each turn, as a ring.
    history: [Vector<V>; HISTORY],
    /// Steps taken so far: a multiple of [`ROUND`].
    pub(super) clock: usize,
    /// A bit for each lane whose results are wanted.
    pub(super) busy: u32,
    /// A lane's output row is its offset plus the clock.
    pub(super) row_offsets: [usize; MAX_LANES],
}

impl<'a, V> Kernel<'a, V> {
    #[inline(always)]
    pub(super) fn new<S: Simd>(simd: S, dialect: Dialect, staging: &'a mut Staging) -> Self
    where
        V: SimdInt<S, Element = u64>,
    {
        let (code, zero) = (dialect.time_code(), V::splat(simd, 0));
        let tables = Tables {
            lengths: repeat_table(simd, code.lengths),
            widths: repeat_table(simd, code.widths),
            // As a constant, LLVM would merge this shuffle with the next into three.
            big_endian: repeat_table(simd, black_box(std::array::from_fn(|byte| byte as u8 ^ 7))),
        };
        let vector = Vector {
            position: zero,
            time: zero,
            delta: zero,
            value: zero,
            dropped: zero,
            trailing: zero,
            flags: zero,
            byte: zero,
        };
        Self { staging, tables, history: [vector; HISTORY], clock: 0, busy: 0, row_offsets: [0; MAX_LANES] }
    }

    /// A lane's state now, or a round ago. `shift` is how far its position in the staging area is ahead.
    #[inline(always)]
    pub(super) fn state<S: Simd>(&self, index: usize, shift: usize, clock: usize) -> State
    where
        V: SimdInt<S, Element = u64>,
    {
        let (vector, lane) = (&self.history[(clock * VECTORS + index / V::LEN) % HISTORY], index % V::LEN);
        State {
            position: (vector.position[lane] as usize).wrapping_sub(shift),
            time: vector.time[lane] as i64,
            delta: vector.delta[lane] as i64,
            value: vector.value[lane],
            window: Window { dropped: vector.dropped[lane] as u32, trailing: vector.trailing[lane] as u32 },
        }
    }

    #[inline(always)]
    pub(super) fn set_state<S: Simd>(&mut self, index: usize, shift: usize, state: State)
    where
        V: SimdInt<S, Element = u64>,
    {
        let (vector, lane) = (&mut self.history[(self.clock * VECTORS + index / V::LEN) % HISTORY], index % V::LEN);
        vector.position[lane] = state.position.wrapping_add(shift) as u64;
        vector.byte[lane] = state.position.wrapping_add(shift) as u64 / 8;
        vector.time[lane] = state.time as u64;
        vector.delta[lane] = state.delta as u64;
        vector.value[lane] = state.value;
        vector.dropped[lane] = state.window.dropped.into();
        vector.trailing[lane] = state.window.trailing.into();
    }

    /// Runs rounds until the clock reaches `stop` or a lane is in trouble. Returns the lanes that must repeat the last round.
    #[inline(never)] // Its own frame keeps the bookkeeping's registers out of the hot loop.
    pub(super) fn run<S: Simd, const XOR2: bool>(&mut self, simd: S, stop: usize, out: &mut RowsMut<'_>) -> u32
    where
        V: SimdInt<S, Element = u64>,
    {
        with_features!(simd, simd => {
            let Self { staging, tables, history, row_offsets, .. } = self;
            let (busy, mut clock) = (self.busy, self.clock);
            let rows = out.times.len().min(out.words.len());
            let (times, words) = (bytemuck::cast_slice_mut(&mut out.times[..rows]), &mut out.words[..rows]);
            let mut loaded = [(V::splat(simd, 0), V::splat(simd, 0)); VECTORS];
            for turn in 0..LOOKAHEAD {
                loaded[turn] = load(simd, tables, staging, &history[(clock * VECTORS + turn) % HISTORY].byte);
            }
            let mut troubled = 0;
            while troubled == 0 && clock < stop {
                let first = clock * VECTORS;
                for turn in first..first + ROUND * VECTORS {
                    let ahead = turn + LOOKAHEAD;
                    loaded[ahead % VECTORS] = load(simd, tables, staging, &history[ahead % HISTORY].byte);
                    history[(turn + VECTORS) % HISTORY] = step::<S, V, XOR2>(simd, tables, loaded[turn % VECTORS], &history[turn % HISTORY]);
                }
                for index in 0..VECTORS {
                    let after = |steps: usize| &history[(first + steps * VECTORS + index) % HISTORY];
                    let (a, b, c, d) = (after(1), after(2), after(3), after(4));
                    let by_lane_times = transpose(simd, [a.time, b.time, c.time, d.time]);
                    let by_lane_values = transpose(simd, [a.value, b.value, c.value, d.value]);
                    for lane in 0..V::LEN {
                        if busy >> (index * V::LEN + lane) & 1 != 0 {
                            let row = row_offsets[index * V::LEN + lane].wrapping_add(clock);
                            times[row..row + ROUND].copy_from_slice(&by_lane_times[lane]);
                            words[row..row + ROUND].copy_from_slice(&by_lane_values[lane]);
                        }
                    }
                    const _: () = assert!(ESCAPE == 1 << 7);
                    let flags = (a.flags | b.flags | c.flags | d.flags) << 56;
                    troubled |= (is_negative(flags).to_bitmask() as u32) << (index * V::LEN) & busy;
                }
                clock += ROUND;
            }
            self.clock = clock;
            troubled
        })
    }
}

#[inline(always)]
fn repeat_table<S: Simd, V: SimdInt<S, Element = u64>>(simd: S, table: [u8; 16]) -> V {
    let halves: [u64; 2] = bytemuck::cast(table);
    V::from_fn(
        simd,
        #[inline(always)]
        |lane| halves[lane % 2],
    )
}

#[inline(always)]
fn is_negative<S: Simd, V: SimdInt<S, Element = u64>>(vector: V) -> V::Mask {
    vector.cast_signed().simd_lt(V::splat(vector.token(), 0).cast_signed())
}

/// Transposes each pair of lanes: the even lanes of `a` and `b` in turn, and their odd lanes.
#[inline(always)]
fn zip_pairs<S: Simd, V: SimdInt<S, Element = u64>>(simd: S, a: V, b: V) -> (V, V) {
    (
        V::from_fn(
            simd,
            #[inline(always)]
            |lane| if lane % 2 == 0 { a[lane] } else { b[lane - 1] },
        ),
        V::from_fn(
            simd,
            #[inline(always)]
            |lane| if lane % 2 == 0 { a[lane + 1] } else { b[lane] },
        ),
    )
}

/// Turns four vectors, one a step, into each lane's four results.
#[inline(always)]
fn transpose<S: Simd, V: SimdInt<S, Element = u64>>(simd: S, [a, b, c, d]: [V; ROUND]) -> [[u64; ROUND]; 8] {
    let ((early_even, early_odd), (late_even, late_odd)) = (zip_pairs(simd, a, b), zip_pairs(simd, c, d));
    let mut by_lane = [[0; ROUND]; 8];
    for lane in (0..V::LEN).step_by(2) {
        by_lane[lane] = [early_even[lane], early_even[lane + 1], late_even[lane], late_even[lane + 1]];
        by_lane[lane + 1] = [early_odd[lane], early_odd[lane + 1], late_odd[lane], late_odd[lane + 1]];
    }
    by_lane
}

/// The 16 bytes at each lane's offset, as big-endian halves.
#[inline(always)]
fn load<S: Simd, V: SimdInt<S, Element = u64>>(simd: S, tables: &Tables<V>, staging: &Staging, offsets: &V) -> (V, V) {
    let (mut even, mut odd) = ([0u64; 8], [0u64; 8]);
    for lane in 0..V::LEN {
        let at = usize::from(offsets[lane] as u16);
        let pair = &mut if lane % 2 == 0 { &mut even } else { &mut odd }[lane & !1..][..2];
        bytemuck::cast_slice_mut(pair).copy_from_slice(&staging[at..at + 16]);
    }
    let (even, odd, order) =
        (V::from_slice(simd, &even[..V::LEN]), V::from_slice(simd, &odd[..V::LEN]), tables.big_endian.to_bytes());
    zip_pairs(simd, even.swizzle_dyn_within_blocks(order), odd.swizzle_dyn_within_blocks(order))
}

/// Decodes one sample in each lane.
#[inline(always)]
fn step<S: Simd, V: SimdInt<S, Element = u64>, const XOR2: bool>(
    simd: S,
    tables: &Tables<V>,
    (high, low): (V, V),
    before: &Vector<V>,
) -> Vector<V> {
    let zero = V::splat(simd, 0);
    let offset = before.position & 7;
    let head = high << offset;

    // Entry 0 of both tables is 0, so the zero bytes above each nibble look up zeros.
    let nibble = (head >> 60).to_bytes();
    let length = tables.lengths.swizzle_dyn_within_blocks(nibble);
    let code = if XOR2 { head << length } else { (head + head) << length };
    let second = code + code;
    let changed = is_negative(code);
    let (is_new, window, prefix, flags) = if XOR2 {
        // `100` and `101` on a steady clock; `10`, `110` and `111` (a stale marker) after a timestamp code.
        let (third, is_steady) = (second + second, length.simd_eq(0));
        let is_new = is_negative(code & is_steady.select(third, second));
        let prefix = is_new.select(V::splat(simd, 14), is_steady.select(V::splat(simd, 3), V::splat(simd, 2)));
        (is_new, code >> 50, prefix, length | (code & second & third) >> 56)
    } else {
        let is_new = is_negative(code & second);
        (is_new, code >> 51, is_new.select(V::splat(simd, 14), V::splat(simd, 3)), length)
    };
    let new_dropped = (zero - window) & 63;
    let dropped = is_new.select(new_dropped, before.dropped);
    let least = if XOR2 { 1 } else { 2 };
    let position = (before.position + length + least) + changed.select(prefix + (64 - least) - dropped, zero);

    // A window wider than 64 bits leaves this negative, which sets the flag.
    let trailing = is_new.select(new_dropped - ((window >> 6) & 31), before.trailing);
    let skip = offset + length + prefix;
    let bits = (high << skip) | (low >> (V::splat(simd, 64) - skip));
    let value = before.value ^ changed.select((bits >> dropped) << trailing, zero);

    let mask = V::splat(simd, u64::MAX >> 1) >> (tables.widths.swizzle_dyn_within_blocks(nibble) ^ 63);
    let (field, bias) = if XOR2 {
        (head >> (V::splat(simd, 64) - length), (mask + 1) >> 1)
    } else {
        (head >> (length ^ 63), mask >> 1)
    };
    let delta = (before.delta - bias) + ((field + bias) & mask);
    Vector {
        position,
        time: before.time + delta,
        delta,
        value,
        dropped,
        trailing,
        flags: flags | trailing,
        byte: position >> 3,
    }
}

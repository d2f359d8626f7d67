//! The SIMD kernel: one chunk a lane, one sample a step, written once for any vector width.
//!
//! A step loads 16 bytes a lane, which covers any common sample; looks the timestamp code up by its
//! first four bits; and replaces the value code's branches with masks. A step is one long dependency
//! chain, so several vectors take turns. After a *round* of four steps the results are transposed and
//! stored. A lane that met a rare code or damage repeats its round in scalar code, and a lane whose
//! chunk has ended takes the next one.

use fearless_simd::prelude::*;

use super::batch::{ChunkError, Job};
use super::dialect::{Dialect, ESCAPE};
use super::scalar::{State, Stream};
use super::window::Window;
use crate::series::RowsMut;
use crate::simd::with_features;

const VECTORS: usize = 4;
const MAX_LANES: usize = VECTORS * 8;
const ROUND: usize = 4;
/// Each lane reads a copy of its chunk. An odd number of cache lines spreads the copies over the cache's sets.
const SLOT_BYTES: usize = 31 * 64;
/// Samples that surely fit a slot, at the longest code's 19 bytes each.
const SLOT_SAMPLES: usize = SLOT_BYTES / 19;
/// A shorter chunk costs more to put in a lane than to decode.
const LEAST_SAMPLES: usize = 3 * ROUND;

/// The lanes' slots. Any `u16` offset has 16 bytes behind it, so loads need no check whatever the input.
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
}

/// One lane's chunk.
#[derive(Clone, Copy)]
struct Lane<'a, const XOR2: bool> {
    stream: Stream<'a, XOR2>,
    job: usize,
    /// Add to a position in the chunk to get the position in the staging area.
    shift: usize,
}

struct Lanes<'a, 'j, V, const XOR2: bool> {
    dialect: Dialect,
    jobs: std::slice::Iter<'j, Job<'a>>,
    staging: &'j mut Staging,
    vectors: [Vector<V>; VECTORS],
    lanes: [Lane<'a, XOR2>; MAX_LANES],
    /// A bit for each lane that has a chunk.
    busy: u32,
    /// Steps taken so far.
    clock: usize,
    /// A lane's output row is its offset plus the clock.
    row_offsets: [usize; MAX_LANES],
    /// The clock at which each lane needs attention.
    stops: [usize; MAX_LANES],
}

/// Decodes every job, with `V` as the vector of lanes.
#[inline(always)]
pub(super) fn decode<S: Simd, V: SimdInt<S, Element = u64>, const XOR2: bool>(
    simd: S,
    dialect: Dialect,
    jobs: &[Job<'_>],
    staging: &mut Staging,
    out: &mut RowsMut<'_>,
) -> Result<(), ChunkError> {
    let zero = V::splat(simd, 0);
    let vector = Vector { position: zero, time: zero, delta: zero, value: zero, dropped: zero, trailing: zero };
    let mut lanes = Lanes::<V, XOR2> {
        dialect,
        jobs: jobs.iter(),
        staging,
        vectors: [vector; VECTORS],
        lanes: [Lane { stream: Stream::empty(dialect), job: 0, shift: 0 }; MAX_LANES],
        busy: 0,
        clock: 0,
        row_offsets: [0; MAX_LANES],
        stops: [0; MAX_LANES],
    };
    let count = VECTORS * V::LEN;
    loop {
        let mut due = (0..count).map(|lane| u32::from(lanes.stops[lane] == lanes.clock) << lane).sum::<u32>();
        while let Some(lane) = next_bit(&mut due) {
            lanes.attend(lane, out)?;
        }
        // A round costs the same however few lanes are busy.
        if lanes.busy.count_ones() as usize <= count / 4 {
            break;
        }
        let stop = lanes.stops[..count].iter().copied().min().unwrap_or(lanes.clock);
        while lanes.clock < stop {
            let (before, mut troubled) = run_rounds(simd, &mut lanes, stop, out);
            while let Some(lane) = next_bit(&mut troubled) {
                lanes.repeat_round(lane, &before, out)?;
            }
        }
    }
    while let Some(lane) = next_bit(&mut lanes.busy) {
        let vectors = lanes.vectors;
        let Lane { stream, job, .. } = lanes.unload(lane, &vectors, lanes.clock);
        stream.finish(out).map_err(|damage| ChunkError { chunk: *job, damage })?;
    }
    Ok(())
}

#[inline(always)]
fn next_bit(bits: &mut u32) -> Option<usize> {
    let lowest = (*bits != 0).then_some(bits.trailing_zeros() as usize % MAX_LANES);
    *bits &= bits.wrapping_sub(1);
    lowest
}

impl<'a, V, const XOR2: bool> Lanes<'a, '_, V, XOR2> {
    /// Gives a lane that has stopped more to do: the rest of its chunk, or the next chunk that suits a lane.
    #[inline(always)]
    fn attend<S: Simd>(&mut self, index: usize, out: &mut RowsMut<'_>) -> Result<(), ChunkError>
    where
        V: SimdInt<S, Element = u64>,
    {
        let mut is_open = self.busy >> index & 1 != 0;
        if is_open {
            let lane = &mut self.lanes[index];
            lane.stream.state = read_state(&self.vectors, index, lane.shift);
            lane.stream.next = self.row_offsets[index].wrapping_add(self.clock);
        }
        let lane = &mut self.lanes[index];
        loop {
            if is_open {
                if lane.stream.plain_left() >= LEAST_SAMPLES && !lane.stream.is_sparse() {
                    break;
                }
                lane.stream.finish(out).map_err(|damage| ChunkError { chunk: lane.job, damage })?;
            }
            let Some(job) = self.jobs.next() else {
                self.busy &= !(1 << index);
                self.stops[index] = usize::MAX;
                return Ok(());
            };
            lane.job = job.id;
            lane.stream = job.open(self.dialect, out)?;
            is_open = true;
        }
        let stream = &lane.stream;
        let skipped = (stream.state.position / 8).min(stream.bytes.len());
        let rest = &stream.bytes[skipped..];
        let (copied, samples) = match rest.get(..SLOT_BYTES) {
            Some(part) => (part, stream.plain_left().min(SLOT_SAMPLES)),
            None => (rest, stream.plain_left()),
        };
        self.staging[index * SLOT_BYTES..][..copied.len()].copy_from_slice(copied);
        lane.shift = (index * SLOT_BYTES).wrapping_sub(skipped).wrapping_mul(8);
        write_state(&mut self.vectors, index, lane.shift, stream.state);
        self.busy |= 1 << index;
        self.row_offsets[index] = stream.next.wrapping_sub(self.clock);
        self.stops[index] = self.clock + samples / ROUND * ROUND;
        Ok(())
    }

    /// Brings a lane's stream to where `vectors` had it at `clock`.
    #[inline(always)]
    fn unload<S: Simd>(&mut self, index: usize, vectors: &[Vector<V>; VECTORS], clock: usize) -> &mut Lane<'a, XOR2>
    where
        V: SimdInt<S, Element = u64>,
    {
        let lane = &mut self.lanes[index];
        lane.stream.state = read_state(vectors, index, lane.shift);
        lane.stream.next = self.row_offsets[index].wrapping_add(clock);
        lane
    }

    #[inline(always)]
    fn repeat_round<S: Simd>(
        &mut self,
        index: usize,
        before: &[Vector<V>; VECTORS],
        out: &mut RowsMut<'_>,
    ) -> Result<(), ChunkError>
    where
        V: SimdInt<S, Element = u64>,
    {
        let lane = self.unload(index, before, self.clock - ROUND);
        lane.stream.advance(ROUND, out).map_err(|damage| ChunkError { chunk: lane.job, damage })?;
        let (shift, state) = (lane.shift, lane.stream.state);
        write_state(&mut self.vectors, index, shift, state);
        Ok(())
    }
}

#[inline(always)]
fn read_state<S: Simd, V: SimdInt<S, Element = u64>>(
    vectors: &[Vector<V>; VECTORS],
    index: usize,
    shift: usize,
) -> State {
    let (vector, lane) = (&vectors[index / V::LEN], index % V::LEN);
    State {
        position: (vector.position[lane] as usize).wrapping_sub(shift),
        time: vector.time[lane] as i64,
        delta: vector.delta[lane] as i64,
        value: vector.value[lane],
        window: Window { dropped: vector.dropped[lane] as u32, trailing: vector.trailing[lane] as u32 },
    }
}

#[inline(always)]
fn write_state<S: Simd, V: SimdInt<S, Element = u64>>(
    vectors: &mut [Vector<V>; VECTORS],
    index: usize,
    shift: usize,
    state: State,
) {
    let (vector, lane) = (&mut vectors[index / V::LEN], index % V::LEN);
    vector.position[lane] = state.position.wrapping_add(shift) as u64;
    vector.time[lane] = state.time as u64;
    vector.delta[lane] = state.delta as u64;
    vector.value[lane] = state.value;
    vector.dropped[lane] = state.window.dropped.into();
    vector.trailing[lane] = state.window.trailing.into();
}

/// Runs rounds until the clock reaches `stop` or a lane is in trouble. Returns the state before the
/// last round and the lanes that must repeat it.
#[inline(never)] // Its own frame keeps the bookkeeping's registers out of the hot loop.
fn run_rounds<S: Simd, V: SimdInt<S, Element = u64>, const XOR2: bool>(
    simd: S,
    lanes: &mut Lanes<'_, '_, V, XOR2>,
    stop: usize,
    out: &mut RowsMut<'_>,
) -> ([Vector<V>; VECTORS], u32) {
    with_features!(simd, simd => {
        let code = lanes.dialect.time_code();
        let tables = Tables { lengths: repeat_table(simd, &code.lengths), widths: repeat_table(simd, &code.widths) };
        let zero = V::splat(simd, 0);
        let rows = out.times.len().min(out.words.len());
        let (times, words) = (bytemuck::cast_slice_mut(&mut out.times[..rows]), &mut out.words[..rows]);
        let (mut round_times, mut round_values) = ([[zero; ROUND]; VECTORS], [[zero; ROUND]; VECTORS]);
        loop {
            let before = lanes.vectors;
            let mut flags = [zero; VECTORS];
            for turn in 0..ROUND * VECTORS {
                let (row, index) = (turn / VECTORS, turn % VECTORS);
                let vector = &mut lanes.vectors[index];
                flags[index] |= step::<S, V, XOR2>(simd, &tables, lanes.staging, vector);
                (round_times[index][row], round_values[index][row]) = (vector.time, vector.value);
            }
            let mut troubled = 0;
            for index in 0..VECTORS {
                let first = index * V::LEN;
                let (by_lane_times, by_lane_values) = (transpose(round_times[index]), transpose(round_values[index]));
                for lane in 0..V::LEN {
                    if lanes.busy >> (first + lane) & 1 != 0 {
                        let row = lanes.row_offsets[first + lane].wrapping_add(lanes.clock);
                        times[row..row + ROUND].copy_from_slice(&by_lane_times[lane * ROUND..][..ROUND]);
                        words[row..row + ROUND].copy_from_slice(&by_lane_values[lane * ROUND..][..ROUND]);
                    }
                }
                troubled |= (is_negative(flags[index] << 56).to_bitmask() as u32) << first;
            }
            lanes.clock += ROUND;
            if lanes.clock == stop || troubled & lanes.busy != 0 {
                return (before, troubled & lanes.busy);
            }
        }
    })
}

/// A dialect's [`TimeCode`](super::dialect::TimeCode) tables, in every 16 bytes of a vector.
struct Tables<V> {
    lengths: V,
    widths: V,
}

#[inline(always)]
fn repeat_table<S: Simd, V: SimdInt<S, Element = u64>>(simd: S, table: &[u8; 16]) -> V {
    let halves: [u64; 2] = bytemuck::cast(*table);
    V::from_fn(
        simd,
        #[inline(always)]
        |lane| halves[lane % 2],
    )
}

#[inline(always)]
fn is_negative<S: Simd, V: SimdInt<S, Element = u64>>(vector: V) -> V::Mask {
    let signed = vector.cast_signed();
    signed.simd_lt(signed ^ signed)
}

/// Turns four vectors, one a step, into each lane's four results in turn.
#[inline(always)]
fn transpose<S: Simd, V: SimdInt<S, Element = u64>>([a, b, c, d]: [V; ROUND]) -> [u64; ROUND * 8] {
    let ((even_low, even_high), (odd_low, odd_high)) = (a.interleave(c), b.interleave(d));
    let (low, high) = (even_low.interleave(odd_low), even_high.interleave(odd_high));
    let mut by_lane = [0; ROUND * 8];
    for (index, vector) in [low.0, low.1, high.0, high.1].into_iter().enumerate() {
        vector.store_slice(&mut by_lane[index * V::LEN..][..V::LEN]);
    }
    by_lane
}

/// The 16 bytes at each lane's position, as big-endian halves.
#[inline(always)]
fn load<S: Simd, V: SimdInt<S, Element = u64>>(simd: S, staging: &Staging, position: &V) -> (V, V) {
    let (mut even, mut odd) = ([0u64; 8], [0u64; 8]);
    for lane in 0..V::LEN {
        let at = usize::from((position[lane] >> 3) as u16);
        let pair = &mut if lane % 2 == 0 { &mut even } else { &mut odd }[lane & !1..][..2];
        bytemuck::cast_slice_mut(pair).copy_from_slice(&staging[at..at + 16]);
    }
    let (even, odd) = (V::from_slice(simd, &even[..V::LEN]), V::from_slice(simd, &odd[..V::LEN]));
    let is_even = V::Mask::from_bitmask(simd, 0x55);
    let high = is_even.select(even, odd.slide_within_blocks::<1>(odd));
    let low = is_even.select(even.slide_within_blocks::<1>(even), odd);
    (high.swap_bytes(), low.swap_bytes())
}

/// Decodes one sample in each lane. The result has [`ESCAPE`]'s bit set where a lane went wrong.
#[inline(always)]
fn step<S: Simd, V: SimdInt<S, Element = u64>, const XOR2: bool>(
    simd: S,
    tables: &Tables<V>,
    staging: &Staging,
    vector: &mut Vector<V>,
) -> V {
    let (high, low) = load(simd, staging, &vector.position);
    let offset = vector.position & 7;
    let head = high << offset;

    // Entry 0 of both tables is 0, so the zero bytes above each nibble look up zeros.
    let nibble = (head >> 60).to_bytes();
    let length = tables.lengths.swizzle_dyn_within_blocks(nibble);
    let range = V::splat(simd, 1) << tables.widths.swizzle_dyn_within_blocks(nibble);
    let mask = range - 1;
    let (field, bias) =
        if XOR2 { (head >> (V::splat(simd, 64) - length), range >> 1) } else { (head >> (length ^ 63), mask >> 1) };
    vector.delta += ((field + bias) & mask) - bias;
    vector.time += vector.delta;

    let mut flags = length;
    let code = if XOR2 { head << length } else { (head + head) << length };
    let second = code + code;
    let changed = is_negative(code);
    let (is_new, window, prefix) = if XOR2 {
        // `100` and `101` on a steady clock; `10`, `110` and `111` (a stale marker) after a timestamp code.
        let (third, is_steady) = (second + second, length.simd_eq(0));
        let is_new = is_negative(code & is_steady.select(third, second));
        flags |= (code & second & third) >> 56;
        (is_new, code >> 50, is_new.select(V::splat(simd, 14), is_steady.select(V::splat(simd, 3), V::splat(simd, 2))))
    } else {
        let is_new = is_negative(code & second);
        (is_new, code >> 51, is_new.select(V::splat(simd, 14), V::splat(simd, 3)))
    };
    let dropped = (V::splat(simd, 0) - window) & 63;
    vector.dropped = is_new.select(dropped, vector.dropped);
    vector.trailing = is_new.select(dropped - ((window >> 6) & 31), vector.trailing);

    let skip = offset + length + prefix;
    let bits = (high << skip) | (low >> (V::splat(simd, 64) - skip));
    vector.value ^= changed.select((bits >> vector.dropped) << vector.trailing, V::splat(simd, 0));
    let least = if XOR2 { 1 } else { 2 };
    vector.position += (length + least) + changed.select(prefix + (64 - least) - vector.dropped, V::splat(simd, 0));

    // A window wider than 64 bits leaves `trailing` negative.
    const _: () = assert!(ESCAPE == 0x80);
    flags | vector.trailing
}

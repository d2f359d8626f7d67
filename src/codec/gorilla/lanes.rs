//! Keeps the [`kernel`](super::kernel)'s lanes supplied with chunks.
//!
//! Scalar code opens each chunk and finishes its last few samples. A lane that met a rare code or damage
//! repeats its round in scalar code too, and a lane whose chunk has ended takes the next one.

use fearless_simd::prelude::*;

use super::batch::{ChunkError, Job};
use super::dialect::Dialect;
use super::kernel::{Kernel, MAX_LANES, ROUND, Staging, VECTORS};
use super::scalar::Stream;
use crate::series::RowsMut;

/// Each lane reads a copy of its chunk. An odd number of cache lines spreads the copies over the cache's sets.
const SLOT_BYTES: usize = 31 * 64;
/// Samples that surely fit a slot, at the longest code's 19 bytes each.
const SLOT_SAMPLES: usize = SLOT_BYTES / 19;
/// A shorter chunk costs more to put in a lane than to decode.
const LEAST_SAMPLES: usize = 3 * ROUND;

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
    kernel: Kernel<'j, V>,
    lanes: [Lane<'a, XOR2>; MAX_LANES],
    /// The clock at which each lane needs attention.
    stops: [u32; MAX_LANES],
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
    let mut lanes = Lanes::<V, XOR2> {
        dialect,
        jobs: jobs.iter(),
        kernel: Kernel::new(simd, dialect, staging),
        lanes: [Lane { stream: Stream::empty(dialect), job: 0, shift: 0 }; MAX_LANES],
        stops: [0; MAX_LANES],
    };
    let count = VECTORS * V::LEN;
    loop {
        let clock = lanes.kernel.clock as u32;
        let mut due = (0..count).map(|lane| u32::from(lanes.stops[lane] == clock) << lane).sum::<u32>();
        while let Some(lane) = next_bit(&mut due) {
            lanes.attend(lane, out)?;
        }
        // A round costs the same however few lanes are busy.
        if lanes.kernel.busy.count_ones() as usize <= count / 4 {
            break;
        }
        let steps = lanes.stops[..count].iter().map(|stop| stop.wrapping_sub(clock)).min().unwrap_or(0);
        let stop = lanes.kernel.clock + steps as usize;
        while lanes.kernel.clock < stop {
            let mut troubled = lanes.kernel.run::<S, XOR2>(simd, stop, out);
            while let Some(index) = next_bit(&mut troubled) {
                let lane = lanes.unload(index, lanes.kernel.clock - ROUND);
                lane.stream.advance(ROUND, out).map_err(|damage| ChunkError { chunk: lane.job, damage })?;
                let (shift, state) = (lane.shift, lane.stream.state);
                lanes.kernel.set_state(index, shift, state);
            }
        }
    }
    while let Some(lane) = next_bit(&mut lanes.kernel.busy) {
        let Lane { stream, job, .. } = lanes.unload(lane, lanes.kernel.clock);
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
        let clock = self.kernel.clock;
        let mut is_open = self.kernel.busy >> index & 1 != 0;
        let Lane { mut stream, mut job, .. } = if is_open { *self.unload(index, clock) } else { self.lanes[index] };
        loop {
            if is_open {
                if stream.plain_left() >= LEAST_SAMPLES && !stream.is_sparse() {
                    break;
                }
                stream.finish(out).map_err(|damage| ChunkError { chunk: job, damage })?;
            }
            let Some(next) = self.jobs.next() else {
                self.kernel.busy &= !(1 << index);
                // No busy lane's stop is as far off.
                self.stops[index] = (clock as u32).wrapping_sub(ROUND as u32);
                return Ok(());
            };
            (stream, job, is_open) = (next.open(self.dialect, out)?, next.id, true);
        }
        let skipped = (stream.state.position / 8).min(stream.bytes.len());
        let rest = &stream.bytes[skipped..];
        let (copied, samples) = match rest.get(..SLOT_BYTES) {
            Some(part) => (part, stream.plain_left().min(SLOT_SAMPLES)),
            None => (rest, stream.plain_left()),
        };
        self.kernel.staging[index * SLOT_BYTES..][..copied.len()].copy_from_slice(copied);
        let shift = (index * SLOT_BYTES).wrapping_sub(skipped).wrapping_mul(8);
        self.kernel.set_state(index, shift, stream.state);
        self.kernel.busy |= 1 << index;
        self.kernel.row_offsets[index] = stream.next.wrapping_sub(clock);
        self.stops[index] = (clock + samples / ROUND * ROUND) as u32;
        self.lanes[index] = Lane { stream, job, shift };
        Ok(())
    }

    /// Brings a lane's stream to where the kernel had it at `clock`: now, or a round ago.
    #[inline(always)]
    fn unload<S: Simd>(&mut self, index: usize, clock: usize) -> &mut Lane<'a, XOR2>
    where
        V: SimdInt<S, Element = u64>,
    {
        let lane = &mut self.lanes[index];
        lane.stream.state = self.kernel.state(index, lane.shift, clock);
        lane.stream.next = self.kernel.row_offsets[index].wrapping_add(clock);
        lane
    }
}

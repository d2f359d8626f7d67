//! Finds chunks that differ only in their first value.
//!
//! The series of one scrape target share their timestamps, and most of them never change. Their chunks
//! then hold the same bits after the first value, so one is decoded and the others are copied from it.

use std::ops::Range;

use fearless_simd::Simd;

use super::batch::Job;
use super::dialect::{Dialect, sample_count};
use crate::bulk::copy_xor;
use crate::series::{RowsMut, STALE_BITS};

const SLOTS: usize = 1 << 10;

/// A chunk whose samples follow from an earlier chunk's.
pub(super) struct Twin {
    original: Range<usize>,
    first_row: usize,
    /// What turns each of the original's values into this chunk's.
    xor: u64,
}

/// A chunk split around its first value.
struct Parts<'a> {
    header: &'a [u8],
    first_value: u64,
    stream: &'a [u8],
}

#[inline(always)]
fn split(dialect: Dialect, chunk: &[u8]) -> Option<Parts<'_>> {
    let time = u64::from_le_bytes(*chunk.get(dialect.header_bytes()..)?.first_chunk()?);
    let time_bytes = (!time & 0x8080_8080_8080_8080).trailing_zeros() as usize / 8 + 1;
    let (header, rest) = chunk.split_at_checked(dialect.header_bytes() + time_bytes)?;
    let (first_value, stream) = rest.split_first_chunk()?;
    let first_value = u64::from_be_bytes(*first_value);
    // The paper's first value is not on a byte boundary, and XOR2 does not XOR with a stale marker.
    let is_plain = dialect != Dialect::Paper && time_bytes <= 8 && first_value != STALE_BITS;
    is_plain.then_some(Parts { header, first_value, stream })
}

/// Whether a chunk can be seen to start with a value that is no stale marker.
pub(crate) fn starts_live(dialect: Dialect, chunk: &[u8]) -> bool {
    sample_count(chunk) > 0 && split(dialect, chunk).is_some()
}

/// Removes from `jobs` each chunk that has an earlier twin, and returns those.
#[inline(always)]
pub(super) fn separate(dialect: Dialect, jobs: &mut Vec<Job<'_>>) -> Vec<Twin> {
    let mut twins = Vec::with_capacity(jobs.len());
    // Each slot has the rest of a fingerprint and the position among the kept jobs. Collisions only cost time.
    let mut seen = [(0u32, u32::MAX); SLOTS];
    let mut kept = 0;
    for index in 0..jobs.len() {
        let job = jobs[index];
        if let Some(parts) = split(dialect, job.bytes) {
            let hash = fingerprint(&parts);
            let slot = &mut seen[(hash >> 32) as usize % SLOTS];
            let earlier = jobs[..kept]
                .get(slot.1 as usize)
                .filter(|earlier| slot.0 == hash as u32 && earlier.samples == job.samples);
            if let Some(earlier) = earlier
                && let Some(original) = split(dialect, earlier.bytes)
                && original.header == parts.header
                && original.stream == parts.stream
            {
                let xor = original.first_value ^ parts.first_value;
                twins.push(Twin { original: earlier.rows(), first_row: job.first_row, xor });
                continue;
            }
            *slot = (hash as u32, kept as u32);
        }
        jobs[kept] = job;
        kept += 1;
    }
    jobs.truncate(kept);
    twins
}

#[inline(always)]
fn fingerprint(parts: &Parts<'_>) -> u64 {
    let tail = |bytes: &[u8]| bytes.last_chunk().map_or(0, |word| u64::from_le_bytes(*word));
    let middle = &parts.stream[..parts.stream.len() / 2];
    let mixed = tail(parts.header) ^ tail(middle).rotate_left(19) ^ tail(parts.stream).rotate_left(41);
    let product = u128::from(mixed.wrapping_add(parts.stream.len() as u64)) * 0x9e37_79b9_7f4a_7c15;
    product as u64 ^ (product >> 64) as u64
}

impl Twin {
    /// Fills this chunk's rows, once the original's are decoded.
    #[inline(always)]
    pub(super) fn copy<S: Simd, const XOR2: bool>(&self, simd: S, out: &mut RowsMut<'_>) {
        let len = self.original.len();
        let (earlier, later) = bytemuck::cast_slice_mut(out.times).split_at_mut(self.first_row);
        copy_xor(simd, &earlier[self.original.clone()], std::hint::black_box(0), &mut later[..len]);
        let (earlier, later) = out.words.split_at_mut(self.first_row);
        let (originals, words) = (&earlier[self.original.clone()], &mut later[..len]);
        copy_xor(simd, originals, self.xor, words);
        if XOR2 && originals.iter().fold(false, |any, &word| any | (word == STALE_BITS)) {
            words
                .iter_mut()
                .zip(originals)
                .filter(|(_, original)| **original == STALE_BITS)
                .for_each(|(word, _)| *word = STALE_BITS);
        }
        if XOR2 && self.original.start < out.extras.starts.len() {
            out.extras.starts_mut(self.first_row..self.first_row + len);
            out.extras.starts.copy_within(self.original.clone(), self.first_row);
        }
    }
}

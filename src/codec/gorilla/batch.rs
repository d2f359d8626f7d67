//! Decodes many chunks at once, sending each the fastest way: copied from a twin, skipped through as
//! runs, or in a SIMD lane.

use std::ops::Range;

use fearless_simd::Simd;

use super::dialect::{Dialect, sample_count};
use super::kernel::Staging;
use super::lanes;
use super::scalar::Stream;
use super::twins;
use crate::series::{Extras, RowsMut};
use crate::simd::vectorized;
use crate::{Damage, Fault, SimdLevel};

/// Damage in one chunk of a batch.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("chunk {chunk}: {damage}")]
pub struct ChunkError {
    /// The chunk's position in the batch.
    pub chunk: usize,
    /// What is wrong, and where in the chunk.
    pub damage: Damage,
}

/// A chunk and the rows that it fills. The jobs of a batch come in row order and do not overlap.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Job<'a> {
    /// What errors call the chunk.
    pub(crate) id: usize,
    pub(crate) bytes: &'a [u8],
    pub(crate) first_row: usize,
    pub(crate) samples: usize,
}

impl<'a> Job<'a> {
    #[inline(always)]
    pub(super) fn rows(&self) -> Range<usize> {
        self.first_row..self.first_row + self.samples
    }

    #[inline(always)]
    pub(super) fn open<const XOR2: bool>(
        &self,
        dialect: Dialect,
        out: &mut RowsMut<'_>,
    ) -> Result<Stream<'a, XOR2>, ChunkError> {
        Stream::open(dialect, self.bytes, self.rows(), out).map_err(|damage| ChunkError { chunk: self.id, damage })
    }
}

/// Decodes batches of chunks. It is fastest on a hundred or more at a time, and worth reusing.
pub struct BatchDecoder {
    dialect: Dialect,
    level: SimdLevel,
    staging: Box<Staging>,
    extras: Extras,
}

impl BatchDecoder {
    /// A decoder on the best SIMD level.
    pub fn new(dialect: Dialect) -> Self {
        let staging = Box::new([0; size_of::<Staging>()]);
        Self { dialect, level: SimdLevel::default(), staging, extras: Extras::default() }
    }

    /// Uses another SIMD level.
    #[must_use]
    pub fn with_level(self, level: SimdLevel) -> Self {
        Self { level, ..self }
    }

    /// Replaces the contents of `times` and `values` with the samples of `chunks`, one chunk after another.
    ///
    /// Bytes after a chunk's last sample are ignored. After an error the vectors hold nothing of use.
    pub fn decode(
        &mut self,
        chunks: &[impl AsRef<[u8]>],
        times: &mut Vec<i64>,
        values: &mut Vec<f64>,
    ) -> Result<(), ChunkError> {
        let mut rows = 0;
        let mut jobs = Vec::with_capacity(chunks.len());
        for (id, chunk) in chunks.iter().enumerate() {
            let (bytes, samples) = (chunk.as_ref(), sample_count(chunk.as_ref()));
            // A sample takes at least a bit, so a short chunk cannot ask for much memory.
            if samples > bytes.len() * 8 {
                return Err(ChunkError { chunk: id, damage: Fault::Truncated.at(bytes.len()) });
            }
            jobs.push(Job { id, bytes, first_row: rows, samples });
            rows += samples;
        }
        times.resize(rows, 0);
        values.resize(rows, 0.0);
        let mut extras = std::mem::take(&mut self.extras);
        extras.truncate(0);
        let mut out = RowsMut { times, words: bytemuck::cast_slice_mut(values), extras: &mut extras };
        let outcome = self.decode_jobs(self.dialect, self.level, &mut jobs, &mut out);
        self.extras = extras;
        outcome
    }

    /// The start timestamp of a row of the last batch, or 0. Only XOR2 chunks have them.
    pub fn start(&self, row: usize) -> i64 {
        self.extras.start(row)
    }

    /// Decodes `jobs` into their rows of `out`, and leaves the list in no particular state.
    pub(crate) fn decode_jobs(
        &mut self,
        dialect: Dialect,
        level: SimdLevel,
        jobs: &mut Vec<Job<'_>>,
        out: &mut RowsMut<'_>,
    ) -> Result<(), ChunkError> {
        let staging = &mut *self.staging;
        match dialect {
            Dialect::Xor2 => vectorized!(level, simd => decode::<_, true>(simd, dialect, jobs, staging, out)),
            _ => vectorized!(level, simd => decode::<_, false>(simd, dialect, jobs, staging, out)),
        }
    }
}

#[inline(always)]
fn decode<S: Simd, const XOR2: bool>(
    simd: S,
    dialect: Dialect,
    jobs: &mut Vec<Job<'_>>,
    staging: &mut Staging,
    out: &mut RowsMut<'_>,
) -> Result<(), ChunkError> {
    let twins = twins::separate(dialect, jobs);
    if simd.level().is_fallback() {
        for job in jobs.iter() {
            job.open::<XOR2>(dialect, out)?.finish(out).map_err(|damage| ChunkError { chunk: job.id, damage })?;
        }
    } else {
        lanes::decode::<S, S::u64s, XOR2>(simd, dialect, jobs, staging, out)?;
    }
    for twin in &twins {
        twin.copy::<S, XOR2>(simd, out);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use fearless_simd::{Fallback, u64x2, u64x8};

    use super::*;
    use crate::gorilla::Appender;

    /// The kernel at AVX-512's width and at NEON's, on any CPU.
    #[test]
    fn every_vector_width_decodes_alike() {
        let mut random = fastrand::Rng::with_seed(7);
        let (mut times, mut words, mut chunks) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..150 {
            let (mut appender, mut time) = (Appender::new(Dialect::Prometheus), 0);
            for _ in 0..random.usize(..500) {
                time += random.i64(..=i64::MAX) >> if random.u8(..40) == 0 { 30 } else { 50 };
                let word = random.u64(..) >> random.u32(..64);
                appender.append(time, f64::from_bits(word)).unwrap();
                times.push(time);
                words.push(word);
            }
            chunks.push(appender.finish());
        }
        let mut first_row = 0;
        let job = |(id, bytes)| {
            let samples = sample_count(bytes);
            first_row += samples;
            Job { id, bytes, first_row: first_row - samples, samples }
        };
        let jobs: Vec<_> = chunks.iter().map(Vec::as_slice).enumerate().map(job).collect();
        for kernel in [lanes::decode::<Fallback, u64x2<_>, false>, lanes::decode::<Fallback, u64x8<_>, false>] {
            let mut decoded = (vec![0; times.len()], vec![0; times.len()]);
            let mut out = RowsMut { times: &mut decoded.0, words: &mut decoded.1, extras: &mut Extras::default() };
            kernel(Fallback::new(), Dialect::Prometheus, &jobs, &mut [0; size_of::<Staging>()], &mut out).unwrap();
            assert!(decoded.0 == times && decoded.1 == words);
        }
    }
}

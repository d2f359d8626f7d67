//! Decodes chunks straight into their rows. Gorilla chunks wait until the end, so that many decode together in lanes.

use std::cell::RefCell;
use std::ops::Range;

use super::{Chunk, Store};
use crate::gorilla::{BatchDecoder, Dialect, Job};
use crate::series::{RowsMut, Samples};
use crate::{Result, SimdLevel};

const DIALECTS: [Dialect; 2] = [Dialect::Prometheus, Dialect::Xor2];

thread_local! {
    static GORILLA: RefCell<BatchDecoder> = RefCell::new(BatchDecoder::new(Dialect::Prometheus));
}

/// Which columns a caller will look at. The others may hold anything.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Needs {
    pub times: bool,
    pub values: bool,
    /// Whether `values` takes in texts and histograms, or only that a row is one.
    pub tables: bool,
}

impl Needs {
    /// Everything.
    pub const ALL: Self = Self { times: true, values: true, tables: true };
    /// Only how many rows each series has.
    pub const NONE: Self = Self { times: false, values: false, tables: false };
}

/// The rows that stores fill, one chunk after another.
pub(crate) struct Decoding<'a, 'r> {
    pub(crate) rows: RowsMut<'r>,
    pub(crate) level: SimdLevel,
    needs: Needs,
    /// Whether the caller takes a constant chunk's value from the chunk, and not from its rows.
    skips_constants: bool,
    next_row: usize,
    /// How many chunks have been given rows.
    chunk_count: usize,
    /// The waiting chunks of each of the [`DIALECTS`].
    deferred: [Vec<Job<'a>>; 2],
}

impl<'a, 'r> Decoding<'a, 'r> {
    pub(crate) fn new(rows: RowsMut<'r>, first_row: usize, needs: Needs, level: SimdLevel) -> Self {
        let deferred = Default::default();
        Self { rows, level, needs, skips_constants: false, next_row: first_row, chunk_count: 0, deferred }
    }

    pub(crate) fn skipping_constants(self, skips_constants: bool) -> Self {
        Self { skips_constants, ..self }
    }

    /// The columns to fill for `chunk`. One that may have stale markers must fill its values in any case.
    #[inline(always)]
    pub(crate) fn needs(&self, chunk: &Chunk) -> Needs {
        Needs {
            times: self.needs.times | chunk.is_merged | chunk.is_clipped,
            values: self.needs.values & !(self.skips_constants & chunk.is_constant) | chunk.is_merged,
            tables: self.needs.tables | chunk.is_merged,
        }
    }

    /// The rows for the next chunk. A store calls this once for each.
    #[inline(always)]
    pub(crate) fn take_rows(&mut self, chunk: &Chunk) -> Range<usize> {
        self.chunk_count += 1;
        self.next_row += chunk.samples as usize;
        self.next_row - chunk.samples as usize..self.next_row
    }

    /// Leaves the latest chunk's `rows` to be filled from these Gorilla bytes.
    #[inline(always)]
    pub(crate) fn defer(&mut self, dialect: Dialect, bytes: &'a [u8], rows: Range<usize>) {
        let job = Job { id: self.chunk_count - 1, bytes, first_row: rows.start, samples: rows.len() };
        self.deferred[usize::from(dialect == Dialect::Xor2)].push(job);
    }

    fn read(&mut self, chunks: &[Chunk], store_of: impl Fn(&Chunk) -> &'a dyn Store) -> Result<()> {
        chunks
            .chunk_by(|a, b| a.store == b.store)
            .try_for_each(|neighbours| store_of(&neighbours[0]).read(neighbours, self))
    }

    /// The bytes of those of `chunks` that are Prometheus XOR chunks.
    pub(crate) fn xor_chunks(
        mut self,
        chunks: &[Chunk],
        store_of: impl Fn(&Chunk) -> &'a dyn Store,
    ) -> Result<Vec<&'a [u8]>> {
        self.read(chunks, store_of).map(|()| self.deferred[0].iter().map(|job| job.bytes).collect())
    }

    /// Decodes `chunks`, each from the store that `store_of` gives.
    pub(crate) fn run(mut self, chunks: &[Chunk], store_of: impl Fn(&Chunk) -> &'a dyn Store) -> Result<()> {
        self.read(chunks, &store_of)?;
        for (dialect, jobs) in DIALECTS.into_iter().zip(&mut self.deferred).filter(|(_, jobs)| !jobs.is_empty()) {
            let outcome =
                GORILLA.with_borrow_mut(|decoder| decoder.decode_jobs(dialect, self.level, jobs, &mut self.rows));
            outcome.map_err(|error| store_of(&chunks[error.chunk]).locate(&chunks[error.chunk], error.damage))?;
        }
        Ok(())
    }
}

impl dyn Store + '_ {
    /// Decodes one of its chunks, whole.
    pub(crate) fn decode(&self, chunk: Chunk) -> Result<Samples> {
        let len = chunk.samples as usize;
        let mut samples = Samples { times: vec![0; len], words: vec![0; len], ..Samples::default() };
        let rows = RowsMut { times: &mut samples.times, words: &mut samples.words, extras: &mut samples.extras };
        Decoding::new(rows, 0, Needs::ALL, SimdLevel::default()).run(&[chunk], |_| self)?;
        Ok(samples)
    }
}

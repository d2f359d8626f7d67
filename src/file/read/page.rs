//! An open page, and the decoding of its chunks.

use std::hint::black_box;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::directory::{Directory, Entry};
use super::timelines::Timelines;
use super::{Archive, bases};
use crate::bits::Cursor;
use crate::codec::{Scratch, histogram, text, words};
use crate::file::directory::{Coding, Slice, Tag};
use crate::file::layout::PageRecord;
use crate::file::limits::expansion;
use crate::gorilla::Dialect;
use crate::series::{Kind, Kinds, Span};
use crate::simd::vectorized;
use crate::source::{Chunk, Decoding, Needs, Selection, Store};
use crate::{Damage, Error, Fault, Result, SimdLevel, bulk};

/// The decoded bytes of texts and histograms that weigh as much as a row: a task holds about 13 MB of them.
const BYTES_A_ROW: u32 = 128;

/// Its alignment keeps the count of references off the lines that all threads read.
#[repr(align(64))]
pub(super) struct Page {
    archive: Arc<Archive>,
    record: PageRecord,
    pub(super) directory: Directory,
    /// Read and checked by the first thread that decodes from it.
    payload: OnceLock<Bytes>,
}

/// The position of each chunk that later ones refer to, and the row at which its words have just been decoded.
type Decoded = Vec<(u32, usize)>;

#[inline(always)]
fn can_be_trimmed(entry: &Entry) -> bool {
    entry.tag.holds_numbers() & !entry.tag.has_starts() & !entry.tag.is(Coding::Gorilla)
}

#[inline(always)]
fn weight(entry: &Entry) -> u32 {
    if entry.tag.holds_numbers() {
        return entry.samples;
    }
    let table_bytes = (entry.word as u32).max(entry.payload().len() as u32);
    entry.samples * (1 + u32::from(entry.tag.kind() == Kind::Histogram)) + table_bytes / BYTES_A_ROW
}

impl Page {
    pub(super) fn open(archive: &Arc<Archive>, record: PageRecord) -> Result<Self> {
        let directory = record.directory.parse(&*archive.blob, "page directory", |bytes| Directory::parse(&bytes))?;
        if !Kinds(archive.footer.summary.kinds).has(directory.kinds) {
            return Err(archive.invalid(record.directory, "value type of a chunk"));
        } else if directory.entries.is_empty() {
            return Err(archive.invalid(record.directory, "page without chunks"));
        }
        Ok(Self { archive: archive.clone(), record, directory, payload: OnceLock::new() })
    }

    /// The position of a series' first chunk, or of where that would be. It is mostly `guess`.
    #[inline(always)]
    fn position_of(&self, series: u32, guess: usize) -> usize {
        let (entries, is_earlier) = (&self.directory.entries, |entry: &Entry| u32::from(entry.series) < series);
        let is_right = entries[..guess].last().is_none_or(is_earlier) && !entries.get(guess).is_some_and(is_earlier);
        if is_right { guess } else { entries.partition_point(is_earlier) }
    }

    /// Adds a series' wanted chunks, which mostly start at position `guess`. Returns where they end.
    #[inline(always)]
    pub(super) fn push_chunks(
        &self,
        series: u32,
        guess: usize,
        store: u32,
        selection: &Selection,
        chunks: &mut Vec<Chunk>,
    ) -> Result<usize> {
        let mut position = self.position_of(series, guess);
        while self.directory.entries.get(position).is_some_and(|entry| u32::from(entry.series) == series) {
            let mut chunk = self.chunk(position, store);
            position += 1;
            if chunk.is_constant && selection.values.as_ref().is_some_and(|values| !values.contains(chunk.value)) {
                continue;
            }
            if chunk.span.intersect(selection.span) == chunk.span
                || self.with_timelines(SimdLevel::default(), |timelines| {
                    self.trim(&mut chunk, selection.span, timelines)
                })?
            {
                chunks.push(chunk);
            }
        }
        Ok(position)
    }

    /// As [`ChunkCursor::push_single_chunks`], for series whose chunks mostly start at `next`, which it moves on.
    ///
    /// [`ChunkCursor::push_single_chunks`]: crate::source::ChunkCursor::push_single_chunks
    pub(super) fn push_single_chunks(
        &self,
        series: &[u32],
        (next, store): (&mut usize, u32),
        (span, mut room): (Span, usize),
        chunks: &mut Vec<Chunk>,
    ) -> Result<usize> {
        let (entries, first) = (&self.directory.entries[..], chunks.len());
        let is_whole = self.record.span.get().intersect(span) == self.record.span.get();
        let mut position = series.first().map_or(*next, |&series| self.position_of(series, *next));

        self.with_timelines(SimdLevel::default(), |timelines| {
            for &series in series {
                while entries.get(position).is_some_and(|entry| u32::from(entry.series) < series) {
                    position += 1;
                }
                let is_of_series =
                    |position: usize| entries.get(position).is_some_and(|it| u32::from(it.series) == series);
                if !is_of_series(position)
                    || is_of_series(position + 1)
                    || !(is_whole || can_be_trimmed(&entries[position]))
                {
                    break;
                }
                let mut chunk = self.chunk(position, store);
                if !is_whole {
                    self.trim(&mut chunk, span, timelines)?;
                }
                let Some(left) = room.checked_sub(chunk.weight as usize) else { break };
                (room, position) = (left, position + 1);
                chunks.push(chunk);
            }
            Ok(())
        })?;

        *next = position;
        Ok(chunks.len() - first)
    }

    #[inline(always)]
    pub(super) fn chunk(&self, position: usize, store: u32) -> Chunk {
        let entry = &self.directory.entries[position];
        let (word, tag) = (entry.word, entry.tag);
        Chunk {
            span: self.record.span.get(),
            value: if tag.numbers().1 == Kind::Float as u8 {
                f64::from_bits(word)
            } else {
                tag.kind().to_f64(word).unwrap_or(0.0)
            },
            store,
            address: position as u32,
            samples: entry.samples,
            weight: weight(entry),
            is_constant: tag.is(Coding::Constant) & !tag.has_stale(),
            may_be_stale: tag.has_stale(),
            ..Chunk::default()
        }
    }

    /// Narrows a chunk of plain numbers to its samples in `span`, going by its timelines. Returns whether any are left.
    #[inline(always)]
    fn trim(&self, chunk: &mut Chunk, span: Span, timelines: &mut Timelines<'_>) -> Result<bool> {
        let entry = &self.directory.entries[chunk.address as usize];
        if !can_be_trimmed(entry) {
            return Ok(true);
        }
        let (mut before, mut inside) = (0, 0);
        for &slice in self.directory.slices_of(entry) {
            let positions = timelines.positions_in(slice, span)?;
            (before, inside) = (before + positions.start, inside + positions.len() as u32);
        }
        (chunk.skipped, chunk.samples, chunk.weight) = (before as u16, inside, inside);
        chunk.span = chunk.span.intersect(span);
        Ok(inside > 0)
    }

    #[inline(always)]
    fn with_timelines<T>(&self, level: SimdLevel, read: impl FnOnce(&mut Timelines<'_>) -> Result<T>) -> Result<T> {
        Timelines::with(&self.archive, self.record.directory, level, read)
    }

    fn payload(&self) -> Result<&[u8]> {
        if let Some(payload) = self.payload.get() {
            return Ok(payload);
        }
        let whole = |bytes: Bytes| {
            if bytes.len() == self.payload_len() { Ok(bytes) } else { Err(Fault::Invalid("size of a page").at(0)) }
        };
        let payload = self.record.payload().parse(&*self.archive.blob, "page", whole)?;
        Ok(self.payload.get_or_init(|| payload))
    }

    /// The size of its payload, unpacked.
    fn payload_len(&self) -> usize {
        self.directory.entries.last().map_or(0, |last| last.payload().end)
    }

    /// A cursor at the chunk's bytes. It runs on to the end of the page, which lets vector loads overshoot.
    fn cursor(&self, entry: &Entry) -> Result<Cursor<'_>> {
        Ok(Cursor::new(if entry.payload().is_empty() { &[] } else { &self.payload()?[entry.payload().start..] }))
    }

    fn damaged(&self, damage: Damage) -> Error {
        self.record.payload().locate(&*self.archive.blob, damage)
    }

    fn base_key(&self, position: u32) -> bases::Key {
        (self.archive.serial, self.record.directory.offset.get(), self.record.directory.len.get(), position)
    }

    /// Decodes all the words of a chunk of numbers, and returns the cursor behind them.
    /// Its base may be among the `decoded` chunks, in `earlier_rows`.
    fn decode_words(
        &self,
        level: SimdLevel,
        position: u32,
        (decoded, earlier_rows): (&Decoded, &[u64]),
        out: &mut [u64],
    ) -> Result<Cursor<'_>> {
        let entry = &self.directory.entries[position as usize];
        let mut cursor = self.cursor(entry)?;
        if entry.tag.is(Coding::Constant) {
            bulk::fill(level, out, entry.word);
        } else if !entry.tag.is(Coding::Copy) {
            words::decode(level, &mut cursor, out).map_err(|damage| self.damaged(damage))?;
        }
        if !entry.tag.has_base() {
            return Ok(cursor);
        }
        let base = entry.word as u32;
        let apply = |base_words: &[u64], out: &mut [u64]| match entry.tag.is(Coding::Copy) {
            true => bulk::copy(level, base_words, out),
            false => words::difference::add(level, base_words, out),
        };
        let latest = decoded.last().filter(|(latest, _)| *latest == base);
        let search =
            || decoded.binary_search_by_key(&base, |&(position, _)| position).ok().map(|found| &decoded[found]);
        if let Some(&(_, row)) = latest.or_else(search) {
            apply(&earlier_rows[row..row + out.len()], out);
            return Ok(cursor);
        }
        let base_words = match bases::take(self.base_key(base)) {
            Some(words) => words,
            None => {
                let mut words = Scratch::new(out.len());
                self.decode_words(level, base, (decoded, earlier_rows), &mut words)?;
                words
            }
        };
        apply(&base_words, out);
        if u32::from(self.directory.entries[base as usize].last_user) != position {
            bases::keep(self.base_key(base), base_words);
        }
        Ok(cursor)
    }

    /// Fills in all but the times of a chunk's `rows`.
    fn read_values(
        &self,
        chunk: &Chunk,
        rows: Range<usize>,
        needs: Needs,
        decoded: &mut Decoded,
        decoding: &mut Decoding<'_, '_>,
    ) -> Result<()> {
        let (entry, level) = (&self.directory.entries[chunk.address as usize], decoding.level);
        let (extras, (earlier_rows, out)) =
            (&mut *decoding.rows.extras, decoding.rows.words[..rows.end].split_at_mut(rows.start));
        extras.set_kind(rows.clone(), entry.tag.kind());
        let mut cursor = if entry.tag.holds_numbers() && chunk.samples < entry.samples {
            let mut whole = Scratch::new(entry.samples as usize);
            self.decode_words(level, chunk.address, (decoded, earlier_rows), &mut whole)?;
            bulk::copy(level, &whole[chunk.skipped.into()..], out);
            if entry.last_user != 0 {
                bases::keep(self.base_key(chunk.address), whole);
            }
            return Ok(());
        } else if entry.tag.holds_numbers() {
            let cursor = self.decode_words(level, chunk.address, (decoded, earlier_rows), out)?;
            decoded.extend((entry.last_user != 0).then_some((chunk.address, rows.start)));
            cursor
        } else if needs.tables || entry.tag.has_stale() || entry.tag.has_starts() {
            let mut cursor = self.cursor(entry)?;
            match entry.tag.kind() {
                Kind::Text => text::decode(level, &mut cursor, &mut extras.texts, out),
                _ => histogram::decode(level, &mut cursor, &mut extras.histograms, out),
            }
            .map_err(|damage| self.damaged(damage))?;
            if out.iter().map(|&word| expansion(extras.value(entry.tag.kind(), word))).sum::<usize>()
                != entry.word as usize
            {
                return Err(self.damaged(Fault::Invalid("decoded size of a chunk").at(0)));
            }
            cursor
        } else {
            bulk::fill(level, out, 0);
            return Ok(());
        };
        if entry.tag.has_starts() {
            let starts = bytemuck::cast_slice_mut(extras.starts_mut(rows));
            words::decode(level, &mut cursor, starts).map_err(|damage| self.damaged(damage))?;
        }
        Ok(())
    }
}

impl Store for Page {
    fn read<'a>(&'a self, chunks: &[Chunk], decoding: &mut Decoding<'a, '_>) -> Result<()> {
        let (level, mut decoded) = (decoding.level, Decoded::new());
        self.with_timelines(level, |timelines| {
            vectorized!(level, simd => {
                // A mask that the compiler cannot see keeps it from turning copies back into `memcpy`.
                let (mask, plain_constant) = (black_box(0), Tag::new(Coding::Constant, Kind::Float, false, false));
                for chunk in chunks {
                    let entry = &self.directory.entries[chunk.address as usize];
                    let (needs, rows) = (decoding.needs(chunk), decoding.take_rows(chunk));
                    if entry.tag.is(Coding::Gorilla) {
                        let bytes = &self.payload()?[entry.payload()];
                        decoding.defer(Dialect::Prometheus, bytes, rows);
                        continue;
                    }
                    if needs.times {
                        let (mut times, mut skipped) = (&mut decoding.rows.times[rows.clone()], u32::from(chunk.skipped));
                        for slice in self.directory.slices_of(entry) {
                            let passed = skipped.min(slice.len);
                            let len = times.len().min((slice.len - passed) as usize);
                            let part = Slice { start: slice.start + passed, len: len as u32, ..*slice };
                            let out = times.split_off_mut(..len).unwrap_or_default();
                            match timelines.recent(part) {
                                Some(found) => bulk::copy_xor(simd, bytemuck::cast_slice(found), mask, bytemuck::cast_slice_mut(out)),
                                None => timelines.read(part, out)?,
                            }
                            skipped -= passed;
                        }
                    }
                    if needs.values | entry.tag.has_stale() {
                        if entry.tag == plain_constant {
                            bulk::fill_inline(&mut decoding.rows.words[rows.clone()], entry.word);
                            decoding.rows.extras.set_kind(rows, Kind::Float);
                        } else {
                            self.read_values(chunk, rows, needs, &mut decoded, decoding)?;
                        }
                    }
                }
                Ok(())
            })
        })?;
        // The rows are about to change hands, so chunks that come after these need a copy.
        let last = chunks.last().map_or(0, |last| last.address);
        for (position, row) in decoded {
            let entry = &self.directory.entries[position as usize];
            if u32::from(entry.last_user) > last {
                let mut words = Scratch::new(entry.samples as usize);
                bulk::copy(level, &decoding.rows.words[row..], &mut words);
                bases::keep(self.base_key(position), words);
            }
        }
        Ok(())
    }

    fn locate(&self, _: &Chunk, damage: Damage) -> Error {
        self.damaged(damage)
    }

    fn codec(&self, chunk: &Chunk) -> &'static str {
        let entry = &self.directory.entries[chunk.address as usize];
        match entry.tag.kind() {
            _ if entry.tag.is(Coding::Constant) => "constant",
            _ if entry.tag.is(Coding::Copy) => "copy",
            _ if entry.tag.is(Coding::Difference) => "difference",
            _ if entry.tag.is(Coding::Gorilla) => "gorilla",
            Kind::Text => "text",
            Kind::Histogram => "histogram",
            _ => self.cursor(entry).map_or("damaged", |cursor| words::form_name(cursor.rest())),
        }
    }

    /// The parts are compressed whole, so a chunk is charged its share of each.
    fn size(&self, chunk: &Chunk) -> u32 {
        let entries = &self.directory.entries;
        let of_payload = self.record.payload_len.get() as f32 / self.payload_len().max(1) as f32;
        let of_directory = self.record.directory.len.get() as f32 / entries.len() as f32;
        (entries[chunk.address as usize].payload().len() as f32 * of_payload + of_directory + 0.5) as u32
    }
}

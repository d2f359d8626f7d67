//! An open page, and the decoding of its chunks.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::{Arc, OnceLock};

use bytes::Bytes;
use foldhash::HashMap;

use super::Archive;
use crate::bits::Cursor;
use crate::codec::{Scratch, histogram, text, words};
use crate::file::directory::{Coding, Directory, Entry};
use crate::file::layout::PageRecord;
use crate::file::limits::expansion;
use crate::series::{Chunk, Kind, RowsMut, Store, Stored, Wanted};
use crate::{Damage, Error, Fault, Result, SimdLevel, bulk};

/// The decoded bytes of texts and histograms that weigh as much as a row: a task holds about 13 MB of them.
const BYTES_A_ROW: u32 = 128;

/// Its alignment keeps the count of references, which every chunk changes, off the lines that all threads read.
#[repr(align(64))]
pub(super) struct Page {
    archive: Arc<Archive>,
    record: PageRecord,
    pub(super) directory: Directory,
    /// For each chunk, the last that refers to it, or 0.
    last_users: Vec<u16>,
    /// The parts are compressed whole, so a chunk is charged this for each byte of its payload, and this for its entry.
    shares: (f32, f32),
    /// Read and checked by the first thread that decodes from it.
    payload: OnceLock<Bytes>,
}

impl Page {
    pub(super) fn open(archive: &Arc<Archive>, record: PageRecord) -> Result<Arc<Self>> {
        let directory = record.directory.parse(&*archive.blob, "page directory", |bytes| Directory::parse(&bytes))?;
        let mut last_users = vec![0; directory.entries.len()];
        for (position, entry) in directory.entries.iter().enumerate() {
            if !archive.holds(entry) {
                return Err(record.directory.locate(&*archive.blob, Fault::Invalid("value type of a chunk").at(0)));
            }
            if let Some(base) = entry.coding.base() {
                last_users[base] = position as u16;
            }
        }
        let Some(last) = directory.entries.last() else {
            return Err(record.directory.locate(&*archive.blob, Fault::Invalid("page without chunks").at(0)));
        };
        let shares = (
            record.payload_len.get() as f32 / last.payload.end.max(1) as f32,
            record.directory.len.get() as f32 / directory.entries.len() as f32,
        );
        Ok(Arc::new(Self { archive: archive.clone(), record, directory, last_users, shares, payload: OnceLock::new() }))
    }

    /// The positions of the chunks of the group's series at `series`. They mostly start at `guess`.
    #[inline]
    pub(super) fn positions_of(&self, series: usize, guess: usize) -> Range<usize> {
        let (entries, is_earlier) = (&self.directory.entries, |entry: &Entry| (entry.series as usize) < series);
        let is_right = entries[..guess].last().is_none_or(is_earlier) && !entries.get(guess).is_some_and(is_earlier);
        let first = if is_right { guess } else { entries.partition_point(is_earlier) };
        first..first + entries[first..].iter().take_while(|entry| entry.series as usize == series).count()
    }

    #[inline]
    pub(super) fn chunk(self: &Arc<Self>, position: usize) -> Chunk {
        let entry = &self.directory.entries[position];
        let table_bytes = if entry.holds_numbers() { 0 } else { entry.expansion.max(entry.payload.len() as u32) };
        Chunk {
            store: self.clone(),
            address: position as u64,
            span: self.record.span.get(),
            clipped: false,
            samples: entry.samples,
            load: entry.samples * (1 + u32::from(entry.kind == Kind::Histogram)) + table_bytes / BYTES_A_ROW,
            may_be_stale: entry.has_stale,
            constant: match entry.coding {
                Coding::Constant(word) if !entry.has_stale => entry.kind.to_f64(word),
                _ => None,
            },
            bytes: (entry.payload.len() as f32 * self.shares.0 + self.shares.1 + 0.5) as u32,
        }
    }

    fn payload(&self) -> Result<&[u8]> {
        if let Some(payload) = self.payload.get() {
            return Ok(payload);
        }
        let expected = self.directory.entries.last().map_or(0, |last| last.payload.end as usize);
        let whole = |bytes: Bytes| {
            if bytes.len() == expected { Ok(bytes) } else { Err(Fault::Invalid("size of a page").at(0)) }
        };
        let payload = self.record.payload().parse(&*self.archive.blob, "page", whole)?;
        Ok(self.payload.get_or_init(|| payload))
    }

    /// A cursor at the chunk's bytes. It runs on to the end of the page, which lets vector loads overshoot.
    fn cursor(&self, entry: &Entry) -> Result<Cursor<'_>> {
        Ok(Cursor::new(if entry.payload.is_empty() { &[] } else { &self.payload()?[entry.payload.start as usize..] }))
    }

    fn damaged(&self, damage: Damage) -> Error {
        self.record.payload().locate(&*self.archive.blob, damage)
    }

    /// Decodes the words of a chunk of numbers, and returns the cursor behind them.
    fn decode_words(&self, level: SimdLevel, position: usize, out: &mut [u64]) -> Result<Cursor<'_>> {
        let entry = &self.directory.entries[position];
        let mut cursor = self.cursor(entry)?;
        if let Coding::Constant(word) = entry.coding {
            bulk::fill(level, out, word);
            return Ok(cursor);
        }
        let Some(base) = entry.coding.base() else {
            words::decode(level, &mut cursor, out).map_err(|damage| self.damaged(damage))?;
            return Ok(cursor);
        };
        let base_words = match BASES.with_borrow_mut(|bases| bases.take(self.key(base))) {
            Some(words) => words,
            None => {
                let mut words = Scratch::new(out.len());
                self.decode_words(level, base, &mut words)?;
                words
            }
        };
        if matches!(entry.coding, Coding::Copy(_)) {
            bulk::copy(level, &base_words, out);
        } else {
            words::decode(level, &mut cursor, out).map_err(|damage| self.damaged(damage))?;
            words::difference::add(level, &base_words, out);
        }
        if usize::from(self.last_users[base]) != position {
            BASES.with_borrow_mut(|bases| bases.insert(self.key(base), base_words));
        }
        Ok(cursor)
    }

    fn key(&self, position: usize) -> BaseKey {
        (self.archive.serial, self.record.directory.offset.get(), self.record.directory.len.get(), position as u32)
    }
}

impl Store for Page {
    fn read(&self, chunk: &Chunk, rows: &mut RowsMut<'_>, at: usize, wanted: Wanted) -> Result<Stored<'_>> {
        let position = chunk.address as usize;
        let entry = &self.directory.entries[position];
        let range = at..at + entry.samples as usize;
        if entry.coding == Coding::Gorilla {
            return Ok(Stored::Xor(&self.payload()?[entry.payload.start as usize..entry.payload.end as usize]));
        }
        if wanted.times {
            let mut times = &mut rows.times[range.clone()];
            for &slice in self.directory.slices_of(entry) {
                let out = times.split_off_mut(..slice.len as usize).unwrap_or_default();
                self.archive.read_times(wanted.level, slice, self.record.directory.offset.get(), out)?;
            }
        }
        if wanted.values && !(wanted.tables || entry.holds_numbers() || entry.has_stale || entry.has_starts) {
            bulk::fill(wanted.level, &mut rows.words[range.clone()], 0);
            rows.extras.set_kind(range, entry.kind);
        } else if wanted.values || entry.has_stale {
            let out = &mut rows.words[range.clone()];
            let (mut cursor, extras) = (self.cursor(entry)?, &mut *rows.extras);
            match entry.kind {
                Kind::Text => text::decode(wanted.level, &mut cursor, &mut extras.texts, out),
                Kind::Histogram => histogram::decode(wanted.level, &mut cursor, &mut extras.histograms, out),
                _ => self.decode_words(wanted.level, position, out).map(|behind| cursor = behind).map(Ok)?,
            }
            .map_err(|damage| self.damaged(damage))?;
            if !entry.holds_numbers()
                && out.iter().map(|&word| expansion(extras.value(entry.kind, word))).sum::<usize>()
                    != entry.expansion as usize
            {
                return Err(self.damaged(Fault::Invalid("decoded size of a chunk").at(0)));
            }
            if self.last_users[position] != 0 {
                let mut words = Scratch::new(out.len());
                bulk::copy(wanted.level, out, &mut words);
                BASES.with_borrow_mut(|bases| bases.insert(self.key(position), words));
            }
            rows.extras.set_kind(range.clone(), entry.kind);
            if entry.has_starts {
                let starts = bytemuck::cast_slice_mut(rows.extras.starts_mut(range));
                words::decode(wanted.level, &mut cursor, starts).map_err(|damage| self.damaged(damage))?;
            }
        }
        Ok(Stored::Decoded)
    }

    fn locate(&self, _: &Chunk, damage: Damage) -> Error {
        self.damaged(damage)
    }

    fn codec(&self, chunk: &Chunk) -> &'static str {
        let entry = &self.directory.entries[chunk.address as usize];
        match (entry.coding, entry.kind) {
            (Coding::Constant(_), _) => "constant",
            (Coding::Copy(_), _) => "copy",
            (Coding::Difference(_), _) => "difference",
            (Coding::Gorilla, _) => "gorilla",
            (Coding::Values, Kind::Text) => "text",
            (Coding::Values, Kind::Histogram) => "histogram",
            (Coding::Values, _) => self.cursor(entry).map_or("damaged", |cursor| words::form_name(cursor.rest())),
        }
    }
}

/// The file's serial number, the offset and length of the page's directory, and the chunk's position.
type BaseKey = (u64, u64, u32, u32);

/// The words of chunks that later ones still refer to, so that a scan decodes each once.
#[derive(Default)]
struct Bases {
    words: HashMap<BaseKey, Scratch>,
    capacity: usize,
}

thread_local! {
    static BASES: RefCell<Bases> = RefCell::default();
}

impl Bases {
    /// A scan that skips a chunk's last user leaves the chunk here, so there has to be a bound.
    const MAX_CAPACITY: usize = 1 << 19;

    fn take(&mut self, key: BaseKey) -> Option<Scratch> {
        self.words.remove(&key).inspect(|words| self.capacity -= words.capacity())
    }

    fn insert(&mut self, key: BaseKey, words: Scratch) {
        self.take(key);
        if self.capacity > Self::MAX_CAPACITY {
            self.words.clear();
            self.capacity = 0;
        }
        self.capacity += words.capacity();
        self.words.insert(key, words);
    }
}

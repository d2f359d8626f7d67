//! Reads a page's [directory](crate::file::directory).
//!
//! Constant chunks and others follow each other at random, so a branch on which is next would often be mispredicted.
//! Instead each column is read whole, and every chunk looks at all of them but moves on only in those that it uses.

use std::ops::Range;

use crate::bits::{Cursor, unzigzag};
use crate::codec::{MAX_VALUES, words};
use crate::file::directory::{Coding, Slice, Tag};
use crate::file::limits::{PAGE_CHUNKS, PAGE_EXPANSION, PART_BYTES, SERIES_CHUNKS};
use crate::series::{Kind, Kinds};
use crate::{Damage, Fault};

/// What the directory says of one chunk.
#[derive(Debug, Clone, Copy)]
pub(super) struct Entry {
    /// Its constant, the position of its base, or the decoded size of its texts or histograms.
    pub(super) word: u64,
    pub(super) samples: u32,
    /// Its timestamps, as a position among the clocks.
    clock: u32,
    payload_start: u32,
    payload_end: u32,
    /// The position of its series in the group.
    pub(super) series: u16,
    /// The position of the last chunk that refers to it, or 0.
    pub(super) last_user: u16,
    pub(super) tag: Tag,
    /// How many references lie between it and a chunk that stands alone.
    depth: u8,
}

impl Entry {
    #[inline(always)]
    pub(super) fn payload(&self) -> Range<usize> {
        self.payload_start as usize..self.payload_end as usize
    }
}

/// The timestamps of some chunks, as a range of the page's slices. A Gorilla chunk's is empty.
#[derive(Debug, Clone, Copy)]
struct Clock {
    samples: u32,
    start: u32,
    end: u32,
}

/// The chunks of a page, by series and then by time.
#[derive(Debug, Default)]
pub(super) struct Directory {
    pub(super) entries: Vec<Entry>,
    clocks: Vec<Clock>,
    slices: Vec<Slice>,
    /// The kinds of its chunks.
    pub(super) kinds: Kinds,
}

fn invalid() -> Damage {
    Fault::Invalid("chunk in a page's directory").at(0)
}

/// The first `count` items of a column, and a zero behind them for the chunks that only look.
#[inline(always)]
fn read_column(
    mut column: Cursor<'_>,
    count: usize,
    item: impl Fn(&mut Cursor<'_>) -> Result<u64, Damage>,
) -> Result<Vec<u64>, Damage> {
    let mut items = vec![0; count + 1];
    items[..count].iter_mut().try_for_each(|slot| item(&mut column).map(|item| *slot = item))?;
    Ok(items)
}

impl Directory {
    #[inline(always)]
    pub(super) fn slices_of(&self, entry: &Entry) -> &[Slice] {
        let Clock { start, end, .. } = self.clocks[entry.clock as usize];
        &self.slices[start as usize..end as usize]
    }

    /// What it counts for in [`SERIES_CHUNKS`].
    pub(super) fn size(&self) -> usize {
        self.entries.len() + self.slices.len()
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Damage> {
        let mut cursor = Cursor::new(bytes);
        let count = PAGE_CHUNKS.check(cursor.varint()?)?;
        let tags = cursor.take(count)?;
        let mut column = || cursor.str().map(Cursor::new);
        let (mut steps, mut clock_codes, clocks) = (column()?, column()?, column()?);
        let (constants, mut distances, sizes) = (column()?, column()?, column()?);
        let count_of = |test: fn(Tag) -> bool| tags.iter().map(|&tag| u32::from(test(Tag(tag)))).sum::<u32>() as usize;
        let constants = read_column(constants, count_of(|tag| tag.is(Coding::Constant)), words::read_literal)?;
        let sizes_count = count_of(Tag::has_payload) + count_of(|tag| !tag.holds_numbers());
        let sizes = read_column(sizes, sizes_count, |column| column.varint_of_any_size())?;

        let mut this = Self { kinds: kinds_of(tags)?, entries: Vec::with_capacity(count), ..Self::default() };
        this.parse_clocks(clocks)?;
        let (mut clock_count, mut constant, mut size) = (0, 0, 0);
        let (mut series, mut payload_end, mut expansion) = (0u64, 0u64, 0u64);
        for tag in tags.iter().map(|&tag| Tag(tag)) {
            series = series.saturating_add(steps.varint()?);
            let code = clock_codes.varint()?;
            let clock = if code == 0 { clock_count } else { code - 1 };
            clock_count += u64::from(code == 0);
            let Clock { samples, start, end } =
                *this.clocks.get(clock as usize).filter(|_| clock < clock_count).ok_or_else(invalid)?;
            let payload_start = payload_end as u32;
            payload_end = payload_end.saturating_add(sizes[size] & u64::from(tag.has_payload()).wrapping_neg());
            size += usize::from(tag.has_payload());
            let (mut word, mut depth) = (constants[constant], 0);
            constant += usize::from(tag.is(Coding::Constant));
            if tag.has_base() {
                let position = this.entries.len();
                word = (position - distances.count("a reference", position)?) as u64;
                let base = this
                    .entries
                    .get_mut(word as usize)
                    .filter(|it| it.tag.can_be_base(it.depth) && it.samples == samples);
                let base = base.ok_or_else(invalid)?;
                (base.last_user, depth) = (position as u16, base.depth + 1);
            } else if !tag.holds_numbers() {
                (word, size) = (sizes[size], size + 1);
                expansion = expansion.saturating_add(word);
            }
            if (start == end) != tag.is(Coding::Gorilla) {
                return Err(invalid());
            }
            let (series, clock, payload_end) = (series as u16, clock as u32, payload_end as u32);
            this.entries.push(Entry {
                word,
                samples,
                clock,
                payload_start,
                payload_end,
                series,
                last_user: 0,
                tag,
                depth,
            });
        }
        PART_BYTES.check(payload_end)?;
        PAGE_EXPANSION.check(expansion)?;
        if series > u16::MAX.into() { Err(invalid()) } else { Ok(this) }
    }

    fn parse_clocks(&mut self, mut column: Cursor<'_>) -> Result<(), Damage> {
        const SAMPLES: &str = "the count of samples in a chunk";
        let (likely, mut timeline) = ((column.rest().len() / 4).min(PAGE_CHUNKS.most), 0u64);
        (self.clocks, self.slices) = (Vec::with_capacity(likely), Vec::with_capacity(likely));
        while !column.is_empty() && self.clocks.len() < PAGE_CHUNKS.most {
            // Most are the start of one timeline that is near the one before.
            if let Some(&[1, step @ ..0x80, 0, low @ 1..=0xff, high]) = column.rest().first_chunk()
                && low & high < 0x80
                && (low, high) != (0x80, 0)
            {
                let (is_long, start) = (low >> 7, self.slices.len() as u32);
                let len = u32::from(low & 0x7f) | u32::from(high * is_long) << 7;
                timeline = timeline.wrapping_add_signed(unzigzag(step.into()));
                self.slices.push(Slice { timeline, start: 0, len });
                self.clocks.push(Clock { samples: len, start, end: start + 1 });
                column.take(4 + usize::from(is_long))?;
                continue;
            }
            let (start, slices) = (self.slices.len() as u32, column.count("the count of slices", MAX_VALUES)?);
            let mut samples = if slices == 0 { column.count(SAMPLES, MAX_VALUES)? as u64 } else { 0 };
            SERIES_CHUNKS.check(self.slices.len() + slices)?;
            for _ in 0..slices {
                timeline = timeline.wrapping_add_signed(column.signed()?);
                let (start, len) = (column.varint()?, column.varint_of_any_size()?);
                if start > MAX_VALUES as u64 || !(1..=MAX_VALUES as u64 - samples).contains(&len) {
                    return Err(column.invalid("slice of a timeline"));
                }
                self.slices.push(Slice { timeline, start: start as u32, len: len as u32 });
                samples += len;
            }
            if samples == 0 {
                return Err(invalid());
            }
            self.clocks.push(Clock { samples: samples as u32, start, end: self.slices.len() as u32 });
        }
        Ok(())
    }
}

/// Checks each tag that occurs, and returns the kinds that they name.
fn kinds_of(tags: &[u8]) -> Result<Kinds, Damage> {
    let (mut occurs, mut kinds) = ([false; 256], Kinds::default());
    tags.iter().for_each(|&tag| occurs[usize::from(tag)] = true);
    for tag in (0..=u8::MAX).filter(|&tag| occurs[usize::from(tag)]).map(Tag) {
        let (codec, kind) = tag.numbers();
        if codec > Coding::Gorilla as u8 {
            return Err(Fault::Unknown { what: "chunk codec", id: codec.into() }.at(0));
        } else if usize::from(kind) >= Kind::ALL.len() {
            return Err(Fault::Unknown { what: "value type", id: kind.into() }.at(0));
        }
        let is_plain_floats = tag.kind() == Kind::Float && !tag.has_starts();
        if !if tag.is(Coding::Gorilla) { is_plain_floats } else { tag.holds_numbers() || tag.is(Coding::Values) } {
            return Err(invalid());
        }
        kinds = kinds | tag.kind().into() | if tag.has_starts() { Kinds::STARTS } else { kinds };
    }
    Ok(kinds)
}

//! A page's list of chunks, stored as columns so that a constant chunk costs about two bytes.

use std::ops::Range;

use foldhash::HashMap;

use super::limits::{MAX_REFERENCE_DEPTH, PAGE_CHUNKS, PAGE_EXPANSION, PART_BYTES, SERIES_CHUNKS};
use crate::bits::{Cursor, put_signed, put_str, put_varint};
use crate::codec::{MAX_VALUES, words};
use crate::series::{Kind, Kinds};
use crate::{Damage, Fault};

const HAS_STARTS: u8 = 1 << 6;
const HAS_STALE: u8 = 1 << 7;

/// How a chunk's values are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Coding {
    /// This word throughout.
    Constant(u64),
    /// In the payload, in the form for its kind.
    Values,
    /// The same words as the chunk at this position.
    Copy(u32),
    /// In the payload, as differences from the chunk at this position.
    Difference(u32),
    /// In the payload, as a Prometheus XOR chunk with its own timestamps.
    Gorilla,
}

impl Coding {
    pub(super) fn base(self) -> Option<usize> {
        match self {
            Self::Copy(base) | Self::Difference(base) => Some(base as usize),
            _ => None,
        }
    }
}

/// Part of a timeline.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(super) struct Slice {
    pub(super) timeline: u64,
    pub(super) start: u32,
    pub(super) len: u32,
}

/// One chunk of a page.
#[derive(Debug, Clone)]
pub(super) struct Entry {
    /// The position of its series in the group.
    pub(super) series: u32,
    pub(super) kind: Kind,
    pub(super) coding: Coding,
    pub(super) has_starts: bool,
    pub(super) has_stale: bool,
    pub(super) samples: u32,
    /// Its timestamps: a range of the page's slices, empty for a Gorilla chunk.
    pub(super) slices: Range<u32>,
    pub(super) payload: Range<u32>,
    /// The decoded size of its texts or histograms.
    pub(super) expansion: u32,
    /// How many references lie between it and a chunk that stands alone.
    pub(super) depth: u8,
    /// The position of the last chunk that refers to it, or 0. Only a reader sets this.
    pub(super) last_user: u16,
}

impl Entry {
    fn has_payload(&self) -> bool {
        self.has_starts || !matches!(self.coding, Coding::Constant(_) | Coding::Copy(_))
    }

    pub(super) fn holds_numbers(&self) -> bool {
        !self.kind.has_table()
    }

    /// Whether other chunks may refer to it.
    pub(super) fn can_be_base(&self) -> bool {
        self.holds_numbers() && self.coding != Coding::Gorilla && self.depth < MAX_REFERENCE_DEPTH
    }
}

/// The chunks of a page, by series and then by time.
#[derive(Debug, Default)]
pub(super) struct Directory {
    pub(super) entries: Vec<Entry>,
    pub(super) slices: Vec<Slice>,
    /// The kinds of its chunks. Only a reader sets this.
    pub(super) kinds: Kinds,
}

impl Directory {
    pub(super) fn slices_of(&self, entry: &Entry) -> &[Slice] {
        &self.slices[entry.slices.start as usize..entry.slices.end as usize]
    }

    /// What it counts for in [`SERIES_CHUNKS`].
    pub(super) fn size(&self) -> usize {
        self.entries.len() + self.slices.len()
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let [mut steps, mut types, mut clock_codes, mut clocks, mut constants, mut distances, mut sizes] =
            [const { Vec::new() }; 7];
        let (mut known_clocks, mut series, mut timeline) = (HashMap::default(), 0, 0u64);
        for (position, entry) in self.entries.iter().enumerate() {
            put_varint(&mut steps, (entry.series - std::mem::replace(&mut series, entry.series)).into());
            let coding = match entry.coding {
                Coding::Constant(word) => {
                    words::write_literal(word, &mut constants);
                    0
                }
                Coding::Values => 1,
                Coding::Copy(_) => 2,
                Coding::Difference(_) => 3,
                Coding::Gorilla => 4,
            };
            let flags = if entry.has_starts { HAS_STARTS } else { 0 } | if entry.has_stale { HAS_STALE } else { 0 };
            types.push(coding | (entry.kind as u8) << 3 | flags);
            if let Some(base) = entry.coding.base() {
                put_varint(&mut distances, (position - base) as u64);
            }
            if entry.has_payload() {
                put_varint(&mut sizes, entry.payload.len() as u64);
            }
            if entry.kind.has_table() {
                put_varint(&mut sizes, entry.expansion.into());
            }

            let (slices, fresh) = (self.slices_of(entry), known_clocks.len() as u64);
            let clock = *known_clocks.entry((slices, entry.samples)).or_insert(fresh);
            put_varint(&mut clock_codes, if clock == fresh { 0 } else { clock + 1 });
            if clock == fresh {
                put_varint(&mut clocks, slices.len() as u64);
                if slices.is_empty() {
                    put_varint(&mut clocks, entry.samples.into());
                }
                for slice in slices {
                    put_signed(
                        &mut clocks,
                        slice.timeline.wrapping_sub(std::mem::replace(&mut timeline, slice.timeline)) as i64,
                    );
                    put_varint(&mut clocks, slice.start.into());
                    put_varint(&mut clocks, slice.len.into());
                }
            }
        }
        let mut out = Vec::new();
        [types, steps, clock_codes, clocks, constants, distances, sizes]
            .iter()
            .for_each(|column| put_str(&mut out, column));
        out
    }

    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Damage> {
        let mut cursor = Cursor::new(bytes);
        let count = PAGE_CHUNKS.check(cursor.varint()?)?;
        let types = cursor.take(count)?;
        let mut column = || cursor.str().map(Cursor::new);
        let (mut steps, mut clock_codes, mut clock_column) = (column()?, column()?, column()?);
        let (mut constants, mut distances, mut sizes) = (column()?, column()?, column()?);
        let mut directory = Self { entries: Vec::with_capacity(count), ..Self::default() };
        let (mut clocks, mut series, mut payload_end, mut expansion) = (Vec::new(), 0, 0, 0u64);
        for (position, &byte) in types.iter().enumerate() {
            series += steps.count("a step between series", usize::from(u16::MAX) - series)?;
            let mut base = || distances.count("a reference", position).map(|distance| (position - distance) as u32);
            let coding = match byte & 7 {
                0 => Coding::Constant(words::read_literal(&mut constants)?),
                1 => Coding::Values,
                2 => Coding::Copy(base()?),
                3 => Coding::Difference(base()?),
                4 => Coding::Gorilla,
                id => return Err(Fault::Unknown { what: "chunk codec", id: id.into() }.at(0)),
            };
            let kind = byte >> 3 & 7;
            let kind = *Kind::ALL
                .get(usize::from(kind))
                .ok_or(Fault::Unknown { what: "value type", id: kind.into() }.at(0))?;
            let clock = match clock_codes.count("a clock code", clocks.len())? {
                0 => {
                    clocks.push(directory.parse_clock(&mut clock_column)?);
                    clocks.len() - 1
                }
                code => code - 1,
            };
            let (samples, slices) = clocks[clock].clone();
            let mut entry = Entry {
                series: series as u32,
                kind,
                coding,
                has_starts: byte & HAS_STARTS != 0,
                has_stale: byte & HAS_STALE != 0,
                samples,
                slices,
                payload: payload_end..payload_end,
                expansion: 0,
                depth: 0,
                last_user: 0,
            };
            if entry.has_payload() {
                payload_end = PART_BYTES.check(sizes.varint()?.saturating_add(payload_end.into()))? as u32;
                entry.payload.end = payload_end;
            }
            if kind.has_table() {
                entry.expansion = PAGE_EXPANSION.check(sizes.varint()?)? as u32;
                expansion += u64::from(entry.expansion);
                PAGE_EXPANSION.check(expansion)?;
            }
            entry.depth = directory.check(&entry).ok_or(Fault::Invalid("chunk in a page's directory").at(0))?;
            directory.kinds =
                directory.kinds | kind.into() | if entry.has_starts { Kinds::STARTS } else { kind.into() };
            if let Some(base) = coding.base() {
                directory.entries[base].last_user = position as u16;
            }
            directory.entries.push(entry);
        }
        Ok(directory)
    }

    /// Returns the clock's sample count and its range of slices.
    fn parse_clock(&mut self, column: &mut Cursor<'_>) -> Result<(u32, Range<u32>), Damage> {
        const SAMPLES: &str = "the count of samples in a chunk";
        let (first, slices) = (self.slices.len() as u32, column.count("the count of slices", MAX_VALUES)?);
        let mut samples = if slices == 0 { column.count(SAMPLES, MAX_VALUES)? } else { 0 };
        SERIES_CHUNKS.check(self.slices.len() + slices)?;
        for _ in 0..slices {
            let timeline = self.slices.last().map_or(0, |last| last.timeline).wrapping_add_signed(column.signed()?);
            let (start, len) =
                (column.count("a timeline offset", MAX_VALUES)?, column.count(SAMPLES, MAX_VALUES - samples)?);
            if len == 0 {
                return Err(column.invalid("slice of a timeline"));
            }
            self.slices.push(Slice { timeline, start: start as u32, len: len as u32 });
            samples += len;
        }
        Ok((samples as u32, first..self.slices.len() as u32))
    }

    /// Returns the depth of the next entry, if its fields fit together.
    fn check(&self, entry: &Entry) -> Option<u8> {
        let is_sound = match entry.coding {
            Coding::Gorilla => entry.slices.is_empty() && entry.kind == Kind::Float && !entry.has_starts,
            Coding::Values => !entry.slices.is_empty(),
            _ => !entry.slices.is_empty() && entry.holds_numbers(),
        };
        let depth = match entry.coding.base() {
            Some(base) => {
                self.entries.get(base).filter(|base| base.can_be_base() && base.samples == entry.samples)?.depth + 1
            }
            None => 0,
        };
        (is_sound && entry.samples > 0).then_some(depth)
    }
}

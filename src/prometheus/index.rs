//! A block's `index`: symbols, postings lists and series entries, each checked when it is read.

use std::ops::Range;

use bytes::Bytes;

use crate::bits::{Cursor, check_crc};
use crate::series::{Field, MAX_LABEL_BYTES, SeriesList, Span};
use crate::{Damage, Fault};

const MAGIC: u32 = 0xBAAA_D700;
const CONTENTS_BYTES: usize = 52;

pub(super) struct Index {
    bytes: Bytes,
    /// In version 1, references are file offsets.
    is_v1: bool,
    symbol_table: Range<usize>,
    /// Each symbol's start and length.
    symbols: Vec<(u32, u32)>,
    /// Whether a symbol may hold a byte that a key cannot take as it is.
    needs_escapes: bool,
    names: Vec<NameRun>,
}

/// Consecutive entries of the postings offset table that share a label name.
struct NameRun {
    name: Range<usize>,
    first_entry: usize,
    entries: usize,
}

/// An entry of the postings offset table.
pub(super) struct Posting<'a> {
    pub(super) value: &'a [u8],
    pub(super) list: u64,
}

impl Index {
    pub(super) fn parse(bytes: Bytes, force_v2: bool) -> Result<Self, Damage> {
        let mut header = Cursor::new(&bytes);
        if header.be_u32() != Ok(MAGIC) || bytes.len() < 5 + CONTENTS_BYTES {
            return Err(Fault::Magic("a Prometheus index").at(0));
        }
        let version = header.byte()?;
        if !matches!(version, 1..=3) {
            return Err(Fault::Unknown { what: "index version", id: version.into() }.at(4));
        }
        let contents_at = bytes.len() - CONTENTS_BYTES;
        let mut contents = checked(Cursor::at(&bytes, contents_at as u64)?, CONTENTS_BYTES - 4, "table of contents")?;
        let mut offsets = [0; 6];
        for offset in &mut offsets {
            *offset = contents.be_u64()?;
        }

        let mut table = section(&bytes, offsets[0], "symbol table")?;
        let count = table.be_u32()? as usize;
        let symbol_table = table.position()..table.position() + table.rest().len();
        let mut symbols = Vec::with_capacity(count.min(symbol_table.len()));
        let mut low_bytes = memchr::memchr2_iter(0, 1, table.rest()).count();
        for _ in 0..count {
            let before = table.rest();
            let len = table.str()?.len();
            // Only the last byte of a length can be that low.
            low_bytes -= usize::from(before[before.len() - table.rest().len() - len - 1] <= 1);
            symbols.push(((table.position() - len - symbol_table.start) as u32, len as u32));
        }

        let mut table = section(&bytes, offsets[5], "postings offset table")?;
        let mut names = Vec::<NameRun>::new();
        for _ in 0..table.be_u32()? {
            let first_entry = table.position();
            let (name, _) = posting_entry(&mut table)?;
            match names.last_mut() {
                Some(run) if bytes[run.name.clone()] == bytes[name.clone()] => run.entries += 1,
                _ => names.push(NameRun { name, first_entry, entries: 1 }),
            }
        }
        let is_v1 = version == 1 && !force_v2;
        Ok(Self { is_v1, needs_escapes: is_v1 || low_bytes > 0, symbol_table, symbols, names, bytes })
    }

    pub(super) fn label_names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(|run| &self.bytes[run.name.clone()])
    }

    /// Every value of the label, in no promised order. The empty name has one, which lists all series.
    pub(super) fn postings(&self, name: &[u8]) -> Result<Vec<Posting<'_>>, Damage> {
        let mut postings = Vec::new();
        for run in self.names.iter().filter(|run| self.bytes[run.name.clone()] == *name) {
            let mut table = Cursor::at(&self.bytes, run.first_entry as u64)?;
            for _ in 0..run.entries {
                postings.push(posting_entry(&mut table)?.1);
            }
        }
        Ok(postings)
    }

    /// The series ids of the postings list at `offset`.
    pub(super) fn series_ids(&self, offset: u64) -> Result<impl ExactSizeIterator<Item = u32>, Damage> {
        let mut list = section(&self.bytes, offset, "postings list")?;
        let count = list.be_u32()? as usize;
        Ok(list.take(count.saturating_mul(4))?.as_chunks().0.iter().map(|id| u32::from_be_bytes(*id)))
    }

    /// The length of that list, unchecked.
    pub(super) fn series_count(&self, offset: u64) -> usize {
        Cursor::at(&self.bytes, offset.saturating_add(4)).and_then(|mut list| list.be_u32()).unwrap_or(0) as usize
    }

    /// Adds the labels of a series to `list`, and returns where in its entry the chunks are listed.
    /// `pairs` is working memory.
    #[inline]
    pub(super) fn labels<'a>(
        &'a self,
        id: u32,
        pairs: &mut Vec<[Field<'a>; 2]>,
        list: &mut SeriesList,
    ) -> Result<u32, Damage> {
        let mut entry = Cursor::at(&self.bytes, self.series_offset(id))?;
        let len = entry.count("the size of a series entry", i32::MAX as usize)?;
        let mut body = checked(entry, len, "series entry")?;
        let mut label_bytes = 0;
        pairs.clear();
        for _ in 0..body.count("the count of a series' labels", MAX_LABEL_BYTES / 2)? {
            let (name, value) = (body.varint()?, body.varint()?);
            let pair = self.symbol(name).zip(self.symbol(value)).ok_or_else(|| body.invalid("symbol reference"))?;
            label_bytes += pair.0.bytes().len() + pair.1.bytes().len();
            pairs.push(pair.into());
        }
        if label_bytes > MAX_LABEL_BYTES {
            let (found, limit) = (label_bytes as u64, MAX_LABEL_BYTES as u64);
            return Err(Fault::Limit { what: "the size of a series' labels", found, limit }.at(body.position()));
        }
        if self.needs_escapes {
            list.push_sorted(&pairs.iter().map(|[name, value]| (name.bytes(), value.bytes())).collect::<Vec<_>>());
        } else {
            list.push_fields(pairs);
        }
        Ok((body.position() as u64 - self.series_offset(id)) as u32)
    }

    /// Calls `visit` with the span and reference of each chunk. `place` is what [`labels`](Self::labels) returned.
    #[inline]
    pub(super) fn chunks<E>(
        &self,
        id: u32,
        place: u32,
        locate: impl Fn(Damage) -> E,
        mut visit: impl FnMut(Span, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let mut list = Cursor::at(&self.bytes, self.series_offset(id) + u64::from(place)).map_err(&locate)?;
        let mut previous = None;
        for _ in 0..list.varint().map_err(&locate)? {
            let (span, reference) = *previous.insert(chunk_entry(&mut list, previous).map_err(&locate)?);
            visit(span, reference)?;
        }
        Ok(())
    }

    fn series_offset(&self, id: u32) -> u64 {
        u64::from(id) * if self.is_v1 { 1 } else { 16 }
    }

    #[inline(always)]
    fn symbol(&self, reference: u64) -> Option<Field<'_>> {
        let (start, len) = if self.is_v1 {
            let mut cursor = Cursor::at(&self.bytes[..self.symbol_table.end], reference).ok()?;
            let len = cursor.str().ok()?.len();
            (cursor.position() - len, len)
        } else {
            let &(start, len) = self.symbols.get(reference as usize)?;
            (self.symbol_table.start + start as usize, len as usize)
        };
        Some(Field::within(&self.bytes, start, len))
    }
}

/// The body of the section at `offset`: a length, the body, a checksum.
fn section<'a>(bytes: &'a [u8], offset: u64, part: &'static str) -> Result<Cursor<'a>, Damage> {
    let mut cursor = Cursor::at(bytes, offset)?;
    let len = cursor.be_u32()? as usize;
    checked(cursor, len, part)
}

/// The next `len` bytes, if they match the checksum behind them.
#[inline]
pub(super) fn checked<'a>(mut cursor: Cursor<'a>, len: usize, part: &'static str) -> Result<Cursor<'a>, Damage> {
    let body = cursor.part(len)?;
    check_crc(part, body.rest(), cursor.be_u32()?).map_err(|fault| fault.at(body.position()))?;
    Ok(body)
}

#[inline(always)]
fn posting_entry<'a>(table: &mut Cursor<'a>) -> Result<(Range<usize>, Posting<'a>), Damage> {
    if table.varint()? != 2 {
        return Err(table.invalid("postings offset entry"));
    }
    let name_len = table.str()?.len();
    Ok((table.position() - name_len..table.position(), Posting { value: table.str()?, list: table.varint()? }))
}

#[inline(always)]
fn chunk_entry(list: &mut Cursor<'_>, previous: Option<(Span, u64)>) -> Result<(Span, u64), Damage> {
    let min = match previous {
        Some((span, _)) => span.max.wrapping_add_unsigned(list.varint()?),
        None => list.signed()?,
    };
    let span = Span { min, max: min.wrapping_add_unsigned(list.varint()?) };
    match previous {
        Some((_, reference)) => Ok((span, reference.wrapping_add_signed(list.signed()?))),
        None => Ok((span, list.varint()?)),
    }
}

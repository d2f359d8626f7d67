//! A block's `index`: symbols, postings lists and series entries, each checked when it is read.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;

use crate::bits::{Cursor, check_crc};
use crate::series::{BUCKET, Field, MAX_LABEL_BYTES, METRIC_NAME, Span, is_bare};
use crate::{Damage, Fault};

const MAGIC: u32 = 0xBAAA_D700;
const CONTENTS_BYTES: usize = 52;

pub(super) struct Index {
    bytes: Bytes,
    /// In version 1, references are file offsets.
    is_v1: bool,
    symbol_table: Range<usize>,
    /// From there to the end of the file.
    symbol_text: Bytes,
    /// Each symbol's start and length.
    symbols: Vec<(u32, u32)>,
    /// Whether a symbol may hold a byte that a key cannot take as it is.
    pub(super) needs_escapes: bool,
    pub(super) longest_symbol: usize,
    names: Vec<NameRun>,
    /// Whether no label's name needs quotes in a selector.
    pub(super) has_bare_names: bool,
    /// The postings lists of the labels by which the index orders a metric's series otherwise than a scan does: `le`,
    /// those whose names come before the metric name's, and those with an empty value, which a scan takes as absent.
    pub(super) disordering_lists: Vec<u64>,
    pub(super) has_empty_values: bool,
    are_symbols_sorted: OnceLock<bool>,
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
        let (mut names, mut disordering_lists, mut has_empty_values) = (Vec::<NameRun>::new(), Vec::new(), false);
        for _ in 0..table.be_u32()? {
            let first_entry = table.position();
            let (name, Posting { value, list }) = posting_entry(&mut table)?;
            let text = &bytes[name.clone()];
            if !text.is_empty() && (value.is_empty() || text == BUCKET || text < METRIC_NAME.as_bytes()) {
                disordering_lists.push(list);
                has_empty_values |= value.is_empty();
            }
            match names.last_mut() {
                Some(run) if bytes[run.name.clone()] == bytes[name.clone()] => run.entries += 1,
                _ => names.push(NameRun { name, first_entry, entries: 1 }),
            }
        }
        let is_v1 = version == 1 && !force_v2;
        Ok(Self {
            is_v1,
            needs_escapes: low_bytes > 0 || is_v1,
            longest_symbol: symbols.iter().map(|&(_, len)| len as usize).max().unwrap_or(0),
            has_bare_names: names.iter().all(|run| run.name.is_empty() || is_bare(&bytes[run.name.clone()], false)),
            disordering_lists,
            has_empty_values,
            are_symbols_sorted: OnceLock::new(),
            symbol_text: bytes.slice(symbol_table.start..),
            symbol_table,
            symbols,
            names,
            bytes,
        })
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

    /// The postings list at `offset`.
    pub(super) fn list(&self, offset: u64) -> Result<PostingsList, Damage> {
        let mut list = section(&self.bytes, offset, "postings list")?;
        let count = list.be_u32()? as usize;
        Ok(PostingsList(self.bytes.slice_ref(list.take(count.saturating_mul(4))?)))
    }

    /// Keeps some of its bytes without copying them.
    pub(super) fn share(&self, part: &[u8]) -> Bytes {
        self.bytes.slice_ref(part)
    }

    /// Every series id is below this.
    pub(super) fn id_limit(&self) -> usize {
        self.bytes.len() / self.series_offset(1) as usize
    }

    /// The length of that list, unchecked.
    pub(super) fn series_count(&self, offset: u64) -> usize {
        Cursor::at(&self.bytes, offset.saturating_add(4)).and_then(|mut list| list.be_u32()).unwrap_or(0) as usize
    }

    /// A series' checked entry, and the count of its labels, which come next.
    #[inline(always)]
    fn entry(&self, id: u32) -> Result<(Cursor<'_>, usize), Damage> {
        let mut entry = Cursor::at(&self.bytes, self.series_offset(id))?;
        let len = entry.count("the size of a series entry", i32::MAX as usize)?;
        let mut body = checked(entry, len, "series entry")?;
        let labels = body.count("the count of a series' labels", MAX_LABEL_BYTES / 2)?;
        Ok((body, labels))
    }

    /// Replaces `pairs` with the names and values of a series, not yet escaped.
    #[inline(always)]
    pub(super) fn labels<'a>(&'a self, id: u32, pairs: &mut Vec<[Field<'a>; 2]>) -> Result<(), Damage> {
        let ((mut body, labels), mut label_bytes) = (self.entry(id)?, 0);
        pairs.clear();
        for _ in 0..labels {
            let (name, value) = (body.varint()?, body.varint()?);
            let pair = self.symbol(name).zip(self.symbol(value)).ok_or_else(|| body.invalid("symbol reference"))?;
            label_bytes += pair.0.len() + pair.1.len();
            pairs.push(pair.into());
        }
        if label_bytes > MAX_LABEL_BYTES {
            let (found, limit) = (label_bytes as u64, MAX_LABEL_BYTES as u64);
            return Err(Fault::Limit { what: "the size of a series' labels", found, limit }.at(body.position()));
        }
        Ok(())
    }

    /// Whether references to symbols compare as the symbols do, and no label has an empty value.
    pub(super) fn has_ordered_symbols(&self) -> bool {
        let is_sorted = || self.symbols.is_sorted_by(|a, b| self.text_of(a) < self.text_of(b));
        !self.is_v1 && !self.has_empty_values && *self.are_symbols_sorted.get_or_init(is_sorted)
    }

    fn text_of(&self, &(start, len): &(u32, u32)) -> &[u8] {
        &self.symbol_text[start as usize..][..len as usize]
    }

    /// The reference to a symbol, among ordered ones.
    pub(super) fn reference_to(&self, text: &[u8]) -> Option<u32> {
        self.symbols.binary_search_by(|symbol| self.text_of(symbol).cmp(text)).ok().map(|position| position as u32)
    }

    /// Visits the references to each of a series' names and values.
    #[inline(always)]
    pub(super) fn for_each_reference(&self, id: u32, mut visit: impl FnMut(u32, u32)) -> Result<(), Damage> {
        let (mut body, labels) = self.entry(id)?;
        (0..labels).try_for_each(|_| Ok(visit(body.varint()? as u32, body.varint()? as u32)))
    }

    /// A series' value of one label, with the reference to its symbol.
    #[inline(always)]
    pub(super) fn value(&self, id: u32, label: &[u8]) -> Result<Option<(u64, &[u8])>, Damage> {
        let (mut body, labels) = self.entry(id)?;
        for _ in 0..labels {
            let (name, value) = (body.varint()?, body.varint()?);
            let symbol =
                |reference| self.symbol(reference).map(Field::bytes).ok_or_else(|| body.invalid("symbol reference"));
            if symbol(name)? == label {
                return Ok(Some((value, symbol(value)?)));
            }
        }
        Ok(None)
    }

    /// Calls `visit` with the span and reference of each of a series' chunks.
    #[inline(always)]
    pub(super) fn chunks<E>(
        &self,
        id: u32,
        locate: impl Fn(Damage) -> E,
        mut visit: impl FnMut(Span, u64) -> Result<(), E>,
    ) -> Result<(), E> {
        let (mut list, labels) = self.entry(id).map_err(&locate)?;
        list.skip_varints(2 * labels).map_err(&locate)?;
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
    pub(super) fn symbol(&self, reference: u64) -> Option<Field<'_>> {
        if self.is_v1 {
            return Cursor::at(&self.bytes[..self.symbol_table.end], reference)
                .and_then(|mut it| it.str())
                .ok()
                .map(Field::of);
        }
        let &(start, len) = self.symbols.get(reference as usize)?;
        Some(Field::within(&self.symbol_text, start, len))
    }
}

/// The rising ids of the series that have some label and value.
pub(super) struct PostingsList(Bytes);

impl PostingsList {
    pub(super) fn ids(&self) -> impl ExactSizeIterator<Item = u32> {
        self.0.as_chunks().0.iter().map(|id| u32::from_be_bytes(*id))
    }

    /// Whether it has an id from `first` to `last`.
    pub(super) fn has_any(&self, first: u32, last: u32) -> bool {
        let ids = self.0.as_chunks().0;
        ids.get(ids.partition_point(|id| u32::from_be_bytes(*id) < first))
            .is_some_and(|id| u32::from_be_bytes(*id) <= last)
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

//! A block's `index`: its symbols, and the postings lists that lead from a label to its series.

use std::ops::Range;
use std::sync::OnceLock;

use bytes::Bytes;

use super::index_file::{IndexFile, Section};
use crate::bits::Cursor;
use crate::series::{BUCKET, Field, METRIC_NAME, is_bare};
use crate::storage::off_heap;
use crate::{Damage, Result};

pub(super) struct Index {
    pub(super) file: IndexFile,
    /// In version 1, references are file offsets.
    is_v1: bool,
    symbol_table: Section,
    /// Each symbol's start and length in its table, as two `u32`.
    symbols: Bytes,
    /// Whether a symbol may hold a byte that a key cannot take as it is.
    pub(super) needs_escapes: bool,
    pub(super) longest_symbol: usize,
    /// Has an entry for each label and value.
    offset_table: Section,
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
    /// Where the next entry's list starts, which is likely where this one ends.
    next_list: u64,
}

impl Index {
    pub(super) fn read(file: IndexFile, force_v2: bool) -> Result<Self> {
        let is_v1 = file.start()? == 1 && !force_v2;
        let symbol_table = file.section(file.symbols, "symbol table", true)?;
        let (symbols, has_low_bytes) = find_symbols(&symbol_table.bytes).map_err(file.locate(symbol_table.offset))?;
        let longest_symbol = symbols.iter().map(|&[_, len]| len as usize).max().unwrap_or(0);
        let mut symbols = Bytes::copy_from_slice(bytemuck::cast_slice(&symbols));
        if !file.is_resident() {
            symbols = off_heap(symbols.len() as u64, [Ok(symbols)].into_iter())?;
        }
        let mut index = Self {
            is_v1,
            symbol_table,
            symbols,
            needs_escapes: has_low_bytes || is_v1,
            longest_symbol,
            offset_table: file.section(file.postings_offsets, "postings offset table", true)?,
            names: Vec::new(),
            has_bare_names: false,
            disordering_lists: Vec::new(),
            has_empty_values: false,
            are_symbols_sorted: OnceLock::new(),
            file,
        };
        index.find_names().map_err(|damage| index.file.locate(index.offset_table.offset)(damage))?;
        let has_bare_names = index.label_names().all(|name| name.is_empty() || is_bare(name, false));
        Ok(Self { has_bare_names, ..index })
    }

    fn find_names(&mut self) -> Result<(), Damage> {
        let bytes = &self.offset_table.bytes;
        let mut table = Cursor::new(bytes);
        for _ in 0..table.be_u32()? {
            let first_entry = table.position();
            let (name, Posting { value, list, .. }) = posting_entry(&mut table)?;
            let text = &bytes[name.clone()];
            if !text.is_empty() && (value.is_empty() || text == BUCKET || text < METRIC_NAME.as_bytes()) {
                self.disordering_lists.push(list);
                self.has_empty_values |= value.is_empty();
            }
            match self.names.last_mut() {
                Some(run) if bytes[run.name.clone()] == *text => run.entries += 1,
                _ => self.names.push(NameRun { name, first_entry, entries: 1 }),
            }
        }
        Ok(())
    }

    pub(super) fn label_names(&self) -> impl Iterator<Item = &[u8]> {
        self.names.iter().map(|run| &self.offset_table.bytes[run.name.clone()])
    }

    /// Every value of the label, in no promised order. The empty name has one, which lists all series.
    pub(super) fn postings(&self, name: &[u8]) -> Result<Vec<Posting<'_>>> {
        let (Section { bytes, offset }, mut postings) = (&self.offset_table, Vec::new());
        for run in self.names.iter().filter(|run| bytes[run.name.clone()] == *name) {
            let mut table = Cursor::at(bytes, run.first_entry as u64).map_err(self.file.locate(*offset))?;
            for _ in 0..run.entries {
                postings.push(posting_entry(&mut table).map_err(self.file.locate(*offset))?.1);
            }
            let mut next = posting_entry(&mut table).map_or(self.file.postings_offsets, |(_, next)| next.list);
            for posting in postings.iter_mut().rev().take(run.entries) {
                posting.next_list = std::mem::replace(&mut next, posting.list);
            }
        }
        Ok(postings)
    }

    /// The offset of the list of all series, if it has one.
    pub(super) fn all_series(&self) -> Result<Option<u64>> {
        Ok(self.postings(b"")?.pop().map(|all| all.list))
    }

    /// The postings of the metric names. An empty name is none.
    pub(super) fn metrics(&self) -> Result<Vec<Posting<'_>>> {
        let mut metrics = self.postings(METRIC_NAME.as_bytes())?;
        metrics.retain(|metric| !metric.value.is_empty());
        Ok(metrics)
    }

    /// Says that these lists are about to be read.
    pub(super) fn announce_lists(&self, postings: &[Posting<'_>]) {
        if !self.file.is_resident() {
            self.file.blob.prefetch(&postings.iter().map(|it| it.list..it.next_list).collect::<Vec<_>>());
        }
    }

    /// The postings list at `offset`.
    pub(super) fn list(&self, offset: u64) -> Result<PostingsList> {
        let Section { bytes, offset } = self.file.section(offset, "postings list", false)?;
        let mut list = Cursor::new(&bytes);
        let ids = list.be_u32().and_then(|count| list.take((count as usize).saturating_mul(4)));
        Ok(PostingsList(bytes.slice_ref(ids.map_err(self.file.locate(offset))?)))
    }

    /// The length of that list, unchecked.
    pub(super) fn series_count(&self, offset: u64) -> Result<usize> {
        Ok(self.file.number(offset.saturating_add(4))? as usize)
    }

    /// Keeps a [`Posting`]'s value without copying it.
    pub(super) fn share(&self, value: &[u8]) -> Bytes {
        self.offset_table.bytes.slice_ref(value)
    }

    /// Every series id is below this.
    pub(super) fn id_limit(&self) -> usize {
        (self.file.blob.size() / self.series_offset(1)) as usize
    }

    #[inline(always)]
    pub(super) fn series_offset(&self, id: u32) -> u64 {
        u64::from(id) * if self.is_v1 { 1 } else { 16 }
    }

    /// Whether references to symbols compare as the symbols do, and no label has an empty value.
    pub(super) fn has_ordered_symbols(&self) -> bool {
        let is_sorted = || self.symbols().is_sorted_by(|a, b| self.text_of(a).bytes() < self.text_of(b).bytes());
        !self.is_v1 && !self.has_empty_values && *self.are_symbols_sorted.get_or_init(is_sorted)
    }

    #[inline(always)]
    fn symbols(&self) -> &[[u8; 8]] {
        self.symbols.as_chunks().0
    }

    #[inline(always)]
    fn text_of(&self, symbol: &[u8; 8]) -> Field<'_> {
        let [start, len]: [u32; 2] = bytemuck::cast(*symbol);
        Field::within(&self.symbol_table.bytes, start, len)
    }

    /// The reference to a symbol, among ordered ones.
    pub(super) fn reference_to(&self, text: &[u8]) -> Option<u32> {
        self.symbols().binary_search_by(|it| self.text_of(it).bytes().cmp(text)).ok().map(|position| position as u32)
    }

    #[inline(always)]
    pub(super) fn symbol(&self, reference: u64) -> Option<Field<'_>> {
        if self.is_v1 {
            let Section { bytes, offset } = &self.symbol_table;
            return Cursor::at(bytes, reference.checked_sub(*offset)?).and_then(|mut it| it.str()).ok().map(Field::of);
        }
        self.symbols().get(reference as usize).map(|symbol| self.text_of(symbol))
    }
}

/// Each symbol's start and length, and whether any has a byte of 0 or 1.
fn find_symbols(table: &[u8]) -> Result<(Vec<[u32; 2]>, bool), Damage> {
    let mut cursor = Cursor::new(table);
    let count = cursor.be_u32()? as usize;
    let mut symbols = Vec::with_capacity(count.min(table.len()));
    let mut low_bytes = memchr::memchr2_iter(0, 1, cursor.rest()).count();
    for _ in 0..count {
        let len = cursor.str()?.len();
        let start = cursor.position() - len;
        // Only the last byte of a length can be that low.
        low_bytes = low_bytes.wrapping_sub(usize::from(table[start - 1] <= 1));
        symbols.push([start as u32, len as u32]);
    }
    Ok((symbols, low_bytes > 0))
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

#[inline(always)]
fn posting_entry<'a>(table: &mut Cursor<'a>) -> Result<(Range<usize>, Posting<'a>), Damage> {
    if table.varint()? != 2 {
        return Err(table.invalid("postings offset entry"));
    }
    let name_len = table.str()?.len();
    let name = table.position() - name_len..table.position();
    Ok((name, Posting { value: table.str()?, list: table.varint()?, next_list: 0 }))
}

//! An index's series entries: each has references to a series' labels, then to its chunks.

use std::ops::Range;

use bytes::Bytes;

use super::index::Index;
use super::index_file::checked;
use crate::bits::Cursor;
use crate::bulk::prefetch;
use crate::series::{Field, MAX_LABEL_BYTES, Span};
use crate::{Damage, Fault, Result};

/// An index that is not resident is read in pages of this size.
const PAGE_BYTES: u64 = 4096;
/// Nothing gives an entry's length ahead of it. Longer ones still read.
const LIKELY_ENTRY_BYTES: u64 = 1024;

const PREFETCHED_BYTES: usize = 256;

pub(super) struct Entries<'a> {
    index: &'a Index,
    /// Some of the file, and where that starts. Of a resident file it is all.
    window: Bytes,
    start: u64,
    is_resident: bool,
}

fn pages_around(offset: u64, len: u64) -> Range<u64> {
    offset - offset % PAGE_BYTES..offset.saturating_add(len).min(u64::MAX / 2).next_multiple_of(PAGE_BYTES)
}

impl Index {
    /// A reader of any entries, which is soon to read those of `ids`.
    pub(super) fn entries(&self, ids: &[u32]) -> Entries<'_> {
        let window = self.file.blob.resident().cloned();
        if window.is_none() && !ids.is_empty() {
            let mut pages = Vec::new();
            self.add_pages_of(ids, &mut pages);
            self.file.blob.prefetch(&pages);
        }
        Entries { index: self, is_resident: window.is_some(), window: window.unwrap_or_default(), start: 0 }
    }

    /// Adds where the entries of `ids` are likely to lie.
    pub(super) fn add_pages_of(&self, ids: &[u32], pages: &mut Vec<Range<u64>>) {
        for next in ids.iter().map(|&id| pages_around(self.series_offset(id), LIKELY_ENTRY_BYTES)) {
            match pages.last_mut() {
                Some(last) if (last.start..=last.end).contains(&next.start) => last.end = last.end.max(next.end),
                _ => pages.push(next),
            }
        }
    }
}

impl<'a> Entries<'a> {
    /// The size of the entry at `offset`, if the window has enough of it to tell.
    fn size_at(&self, offset: u64) -> Option<u64> {
        let mut entry = Cursor::new(self.window.get(offset.checked_sub(self.start)? as usize..)?);
        Some(entry.varint().ok()?.min(i32::MAX as u64) + entry.position() as u64 + 4)
    }

    #[inline(never)]
    fn move_to(&mut self, offset: u64) -> Result<()> {
        // The first read tells the entry's size, if it does not hold it.
        for _ in 0..2 {
            let size = self.size_at(offset);
            if size.is_some_and(|size| offset + size <= self.start + self.window.len() as u64) {
                break;
            }
            let pages = pages_around(offset, size.unwrap_or(LIKELY_ENTRY_BYTES));
            (self.start, self.window) = (pages.start, self.index.file.read(pages)?);
        }
        Ok(())
    }

    /// Calls `read` with a series' checked entry, and the count of its labels, which come next.
    #[inline(always)]
    fn with_entry<T>(&mut self, id: u32, read: impl FnOnce(Cursor<'_>, usize) -> Result<T, Damage>) -> Result<T> {
        let offset = self.index.series_offset(id);
        if !self.is_resident {
            self.move_to(offset)?;
        }
        let ahead = (offset - self.start) as usize + PREFETCHED_BYTES;
        prefetch(&self.window, ahead..ahead + 128);
        let outcome = entry(&self.window, offset - self.start).and_then(
            #[inline(always)]
            |(body, labels)| read(body, labels),
        );
        outcome.map_err(self.index.file.locate(self.start))
    }

    /// Replaces `pairs` with the names and values of a series, not yet escaped.
    #[inline(always)]
    pub(super) fn labels(&mut self, id: u32, pairs: &mut Vec<[Field<'a>; 2]>) -> Result<()> {
        let index = self.index;
        pairs.clear();
        self.with_entry(
            id,
            #[inline(always)]
            |mut body, labels| {
                let mut label_bytes = 0;
                for _ in 0..labels {
                    let (name, value) = (body.varint()?, body.varint()?);
                    let pair = index.symbol(name).zip(index.symbol(value));
                    let pair = pair.ok_or_else(|| body.invalid("symbol reference"))?;
                    label_bytes += pair.0.len() + pair.1.len();
                    // Among many blocks each value is a cache miss. Asking now lets a series' misses overlap.
                    prefetch(pair.1.bytes(), 0..pair.1.len().min(PREFETCHED_BYTES));
                    pairs.push(pair.into());
                }
                if label_bytes > MAX_LABEL_BYTES {
                    let (found, limit) = (label_bytes as u64, MAX_LABEL_BYTES as u64);
                    return Err(Fault::Limit { what: "the size of a series' labels", found, limit }.at(body.position()));
                }
                Ok(())
            },
        )
    }

    /// Visits the references to each of a series' names and values.
    #[inline(always)]
    pub(super) fn for_each_reference(&mut self, id: u32, mut visit: impl FnMut(u32, u32)) -> Result<()> {
        self.with_entry(id, |mut body, labels| {
            for _ in 0..labels {
                visit(body.varint()? as u32, body.varint()? as u32);
            }
            Ok(())
        })
    }

    /// A series' value of one label, with the reference to its symbol.
    #[inline(always)]
    pub(super) fn value(&mut self, id: u32, label: &[u8]) -> Result<Option<(u64, &'a [u8])>> {
        let index = self.index;
        self.with_entry(id, |mut body, labels| {
            for _ in 0..labels {
                let (name, value) = (body.varint()?, body.varint()?);
                let symbol = |it| index.symbol(it).map(Field::bytes).ok_or_else(|| body.invalid("symbol reference"));
                if symbol(name)? == label {
                    return Ok(Some((value, symbol(value)?)));
                }
            }
            Ok(None)
        })
    }

    /// Calls `visit` with the span and reference of each of a series' chunks.
    #[inline(always)]
    pub(super) fn chunks(&mut self, id: u32, mut visit: impl FnMut(Span, u64) -> Result<()>) -> Result<()> {
        self.with_entry(
            id,
            #[inline(always)]
            |mut list, labels| {
                list.skip_varints(2 * labels)?;
                let mut previous = None;
                for _ in 0..list.varint()? {
                    let (span, reference) = *previous.insert(chunk_entry(&mut list, previous)?);
                    if let Err(error) = visit(span, reference) {
                        return Ok(Err(error));
                    }
                }
                Ok(Ok(()))
            },
        )?
    }
}

#[inline(always)]
fn entry(bytes: &[u8], offset: u64) -> Result<(Cursor<'_>, usize), Damage> {
    let mut entry = Cursor::at(bytes, offset)?;
    let len = entry.count("the size of a series entry", i32::MAX as usize)?;
    let mut body = checked(entry, len, "series entry")?;
    let labels = body.count("the count of a series' labels", MAX_LABEL_BYTES / 2)?;
    Ok((body, labels))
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

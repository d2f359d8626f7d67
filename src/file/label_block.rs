//! The labels of one group of series: a dictionary and a column for each label.
//!
//! A series has a *shape*, the list of its labels, and takes one code from each of their columns.
//! Text and codes are compressed apart, since they look nothing alike.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;
use foldhash::{HashMap, HashMapExt};

use super::limits::{GROUP_LABELS, GROUP_SERIES, LABEL_NAMES, SERIES_LABELS};
use super::packed::{Effort, pack, unpack};
use crate::bits::{Cursor, put_str, put_varint};
use crate::series::{Field, Selector, SeriesList, unescape};
use crate::{Damage, Fault, Result};

/// Codes for a column's next unused entry, the entry it had last, and the one after that. Others are `3 + index`.
const NEW: u64 = 0;
const SAME: u64 = 1;
const NEXT: u64 = 2;
const INDEXED: u64 = 3;

/// Builds a dictionary and a column of codes into it.
struct Column<Key> {
    places: HashMap<Key, u64>,
    entries: Vec<Key>,
    last: u64,
    codes: Vec<u8>,
}

impl<Key: Clone + Eq + std::hash::Hash> Column<Key> {
    fn new() -> Self {
        Self { places: HashMap::new(), entries: Vec::new(), last: 0, codes: Vec::new() }
    }

    fn push(&mut self, key: Key) {
        let fresh = self.entries.len() as u64;
        let is_same = self.entries.get(self.last as usize) == Some(&key);
        let place = if is_same { self.last } else { *self.places.entry(key.clone()).or_insert(fresh) };
        let code = match place.wrapping_sub(self.last) {
            _ if place == fresh => {
                self.entries.push(key);
                NEW
            }
            0 => SAME,
            1 => NEXT,
            _ => INDEXED + place,
        };
        put_varint(&mut self.codes, code);
        self.last = place;
    }
}

/// Encodes the series, calling `on_pair` with each distinct name and value.
pub(super) fn encode(
    series: &SeriesList,
    from_prometheus: &[bool],
    mut on_pair: impl FnMut(&[u8], &[u8]),
) -> Result<Vec<u8>> {
    let (mut label_ids, mut labels) = (HashMap::new(), Vec::new());
    let (mut shapes, mut shape) = (Column::new(), Vec::new());
    for (series, &from_prometheus) in series.iter().zip(from_prometheus) {
        shape.clear();
        shape.push(from_prometheus.into());
        for (name, value) in series.fields() {
            let id = *label_ids.entry(name).or_insert_with(|| {
                labels.push((name, Column::new()));
                labels.len() - 1
            });
            labels[id].1.push(value);
            put_varint(&mut shape, id as u64);
        }
        shapes.push(shape.clone());
    }
    let (mut text, mut codes) = (Vec::new(), Vec::new());
    put_varint(&mut codes, series.len() as u64);
    put_varint(&mut codes, labels.len() as u64);
    for (name, column) in &labels {
        for field in std::iter::once(name).chain(&column.entries) {
            text.extend_from_slice(field);
            text.push(0);
        }
        column.entries.iter().for_each(|value| on_pair(&unescape(name), &unescape(value)));
        put_varint(&mut codes, column.entries.len() as u64);
        put_str(&mut codes, &column.codes);
    }
    put_varint(&mut codes, shapes.entries.len() as u64);
    put_str(&mut codes, &shapes.codes);
    shapes.entries.iter().for_each(|shape| put_str(&mut codes, shape));
    let mut out = Vec::new();
    put_str(&mut out, &pack(&text, Effort::Thorough)?);
    out.extend(pack(&codes, Effort::Thorough)?);
    Ok(out)
}

/// Follows a column's codes.
struct ColumnReader<'a> {
    codes: Cursor<'a>,
    entries: u64,
    used: u64,
    last: u64,
}

impl<'a> ColumnReader<'a> {
    fn open(cursor: &mut Cursor<'a>) -> Result<Self, Damage> {
        let entries = cursor.count("the size of a label dictionary", GROUP_SERIES.most)? as u64;
        Ok(Self { entries, codes: Cursor::new(cursor.str()?), used: 0, last: 0 })
    }

    #[inline(always)]
    fn next(&mut self) -> Result<u32, Damage> {
        let code = self.codes.varint()?;
        let near = if code == NEW { self.used } else { self.last + u64::from(code == NEXT) };
        self.last = if code >= INDEXED { code - INDEXED } else { near };
        self.used += u64::from(code == NEW);
        if self.last < self.entries { Ok(self.last as u32) } else { Err(self.codes.invalid("label code")) }
    }
}

/// A label and one of its values, as ranges of the text.
struct Pair {
    name: Range<u32>,
    value: Range<u32>,
}

/// A group's labels, ready for matching and for random access.
pub(super) struct LabelBlock {
    text: Bytes,
    pairs: Vec<Pair>,
    /// Each label's name and its stretch of `pairs`.
    labels: Vec<(Range<u32>, Range<usize>)>,
    /// The pairs of every series, one series after another.
    cells: Vec<u32>,
    /// Where each series starts in `cells`, and where the last ends.
    starts: Vec<u32>,
    from_prometheus: Vec<bool>,
}

impl LabelBlock {
    pub(super) fn parse(bytes: Bytes) -> Result<Self, Damage> {
        let mut parts = Cursor::new(&bytes);
        let text = unpack(bytes.slice_ref(parts.str()?))?;
        let codes = unpack(bytes.slice_ref(parts.rest()))?;
        let mut cursor = Cursor::new(&codes);
        let series = GROUP_SERIES.check(cursor.varint()?)?;

        let (mut ends, mut start) = (memchr::memchr_iter(0, &text), 0);
        let mut field = || {
            let end = ends.next().filter(|&end| end > start).ok_or(Fault::Invalid("label text").at(0))?;
            Ok(std::mem::replace(&mut start, end + 1) as u32..end as u32)
        };
        let (mut pairs, mut labels, mut columns) = (Vec::new(), Vec::new(), Vec::new());
        for _ in 0..LABEL_NAMES.check(cursor.varint()?)? {
            let (name, column, first) = (field()?, ColumnReader::open(&mut cursor)?, pairs.len());
            GROUP_LABELS.check(first as u64 + column.entries)?;
            for _ in 0..column.entries {
                pairs.push(Pair { name: name.clone(), value: field()? });
            }
            labels.push((name, first..pairs.len()));
            columns.push((first as u32, column));
        }

        let mut shape_codes = ColumnReader::open(&mut cursor)?;
        let (mut shapes, mut shape_labels) = (Vec::new(), 0usize);
        for _ in 0..shape_codes.entries {
            let mut shape = Cursor::new(cursor.str()?);
            let (from_prometheus, mut ids) = (shape.count("a shape's flag", 1)? == 1, Vec::new());
            while !shape.is_empty() {
                shape_labels = GROUP_LABELS.check(shape_labels + 1)?;
                let id = Some(shape.varint()? as usize).filter(|&id| id < columns.len());
                ids.push(id.ok_or_else(|| shape.invalid("shape"))?);
            }
            shapes.push((from_prometheus, ids));
        }

        let mut cells = Vec::with_capacity(codes.len().min(GROUP_LABELS.most));
        let mut starts = Vec::with_capacity(series + 1);
        let mut from_prometheus = Vec::with_capacity(series);
        for _ in 0..series {
            let (flag, ids) = &shapes[shape_codes.next()? as usize];
            GROUP_LABELS.check(cells.len() + ids.len())?;
            starts.push(cells.len() as u32);
            from_prometheus.push(*flag);
            for &id in ids {
                let (first, column) = &mut columns[id];
                cells.push(*first + column.next()?);
            }
        }
        starts.push(cells.len() as u32);
        Ok(Self { text, pairs, labels, cells, starts, from_prometheus })
    }

    pub(super) fn len(&self) -> usize {
        self.from_prometheus.len()
    }

    /// Roughly the memory that it takes.
    pub(super) fn size(&self) -> usize {
        self.text.len()
            + size_of_val(&*self.pairs)
            + size_of_val(&*self.labels)
            + (self.cells.len() + self.starts.len()) * 4
    }

    /// Each distinct name and value.
    pub(super) fn pairs(&self) -> impl Iterator<Item = (Cow<'_, [u8]>, Cow<'_, [u8]>)> {
        self.pairs.iter().map(|pair| (unescape(self.field(&pair.name)), unescape(self.field(&pair.value))))
    }

    pub(super) fn is_from_prometheus(&self, series: usize) -> bool {
        self.from_prometheus[series]
    }

    fn field(&self, range: &Range<u32>) -> &[u8] {
        &self.text[range.start as usize..range.end as usize]
    }

    fn cells(&self, series: usize) -> &[u32] {
        &self.cells[self.starts[series] as usize..self.starts[series + 1] as usize]
    }

    /// Adds the labels of each of `series` to `list`.
    pub(super) fn push_labels(&self, series: &[u32], list: &mut SeriesList) -> Result<(), Damage> {
        let mut fields = Vec::with_capacity(16);
        for &series in series {
            fields.clear();
            let pairs = self.cells(series as usize).iter().map(|&cell| &self.pairs[cell as usize]);
            let field = |range: &Range<u32>| {
                Field::within(&self.text, range.start as usize, (range.end - range.start) as usize)
            };
            fields.extend(pairs.map(|pair| [field(&pair.name), field(&pair.value)]));
            SERIES_LABELS.check(fields.as_flattened().iter().map(|field| field.bytes().len()).sum::<usize>())?;
            list.push_fields(&fields);
        }
        Ok(())
    }

    /// The series that match any of `selectors`. Each matcher runs once for each entry of its label's dictionary.
    pub(super) fn select(&self, selectors: &[Selector]) -> Vec<u32> {
        let mut is_selected = vec![false; self.len()];
        for selector in selectors {
            // A pair scores 1 for each matcher that needs it to be there, and far more if any rejects it.
            const REJECTED: u64 = 1 << 32;
            let (mut scores, mut needed) = (vec![0; self.pairs.len()], 0);
            for matcher in &selector.matchers {
                let is_needed = u64::from(!matcher.accepts(b""));
                needed += is_needed;
                let label = self.labels.iter().find(|(name, _)| *unescape(self.field(name)) == *matcher.label());
                for pair in label.map_or(0..0, |(_, pairs)| pairs.clone()) {
                    let is_accepted = matcher.accepts(&unescape(self.field(&self.pairs[pair].value)));
                    scores[pair] = if is_accepted { scores[pair] + is_needed } else { REJECTED };
                }
            }
            let score = |series| self.cells(series).iter().map(|&cell| scores[cell as usize]).sum::<u64>();
            for (series, is_selected) in is_selected.iter_mut().enumerate() {
                *is_selected |= selector.matchers.is_empty() || score(series) == needed;
            }
        }
        (0..self.len() as u32).filter(|&series| is_selected[series as usize]).collect()
    }
}

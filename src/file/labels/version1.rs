//! Version 1's labels: each group has its own dictionary and a column for each label.
//!
//! A series has a *shape*, the list of its labels, and takes one code from each of their columns.

use std::borrow::Cow;
use std::ops::Range;

use bytes::Bytes;

use super::ABSENT;
use super::column::ColumnReader;
use crate::bits::Cursor;
use crate::file::limits::{GROUP_LABELS, GROUP_SERIES, LABEL_NAMES};
use crate::file::packed::unpack;
use crate::series::{Field, Selector, unescape};
use crate::{Damage, Fault};

/// Returns a column, and the size of its dictionary.
fn column<'a>(cursor: &mut Cursor<'a>) -> Result<(ColumnReader<'a>, usize), Damage> {
    let entries = cursor.count("the size of a label dictionary", GROUP_SERIES.most)?;
    Ok((ColumnReader::new(cursor.str()?, 0, entries as u32), entries))
}

/// A label and one of its values, as ranges of the text.
struct Pair {
    name: Range<u32>,
    value: Range<u32>,
}

/// A group's labels, ready for matching and for random access.
pub(in crate::file) struct LabelBlock {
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
    pub(in crate::file) fn parse(bytes: Bytes) -> Result<Self, Damage> {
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
            let (name, (column, entries), first) = (field()?, column(&mut cursor)?, pairs.len());
            GROUP_LABELS.check(first + entries)?;
            for _ in 0..entries {
                pairs.push(Pair { name: name.clone(), value: field()? });
            }
            labels.push((name, first..pairs.len()));
            columns.push((first as u32, column));
        }

        let (mut shape_codes, shape_count) = column(&mut cursor)?;
        let (mut shapes, mut shape_labels) = (Vec::new(), 0usize);
        for _ in 0..shape_count {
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

    pub(in crate::file) fn len(&self) -> usize {
        self.from_prometheus.len()
    }

    /// Roughly the memory that it takes.
    pub(in crate::file) fn size(&self) -> usize {
        self.text.len()
            + size_of_val(&*self.pairs)
            + size_of_val(&*self.labels)
            + (self.cells.len() + self.starts.len()) * 4
    }

    /// Each distinct name and value.
    pub(in crate::file) fn pairs(&self) -> impl Iterator<Item = (Cow<'_, [u8]>, Cow<'_, [u8]>)> {
        self.pairs.iter().map(|pair| (unescape(self.field(&pair.name)), unescape(self.field(&pair.value))))
    }

    pub(in crate::file) fn is_from_prometheus(&self, series: usize) -> bool {
        self.from_prometheus[series]
    }

    fn field(&self, range: &Range<u32>) -> &[u8] {
        &self.text[range.start as usize..range.end as usize]
    }

    fn cells(&self, series: usize) -> &[u32] {
        &self.cells[self.starts[series] as usize..self.starts[series + 1] as usize]
    }

    /// A series' names and values: `__name__` first, `le` last, and the rest in the order of their names.
    pub(in crate::file) fn fields(&self, series: usize) -> impl Iterator<Item = [Field<'_>; 2]> {
        let field = |range: &Range<u32>| Field::within(&self.text, range.start, range.end - range.start);
        let pairs = self.cells(series).iter().map(|&cell| &self.pairs[cell as usize]);
        pairs.map(move |pair| [field(&pair.name), field(&pair.value)])
    }

    /// The pairs of the label with this name.
    fn pairs_of(&self, label: &[u8]) -> Range<usize> {
        let found = self.labels.iter().find(|(name, _)| *unescape(self.field(name)) == *label);
        found.map_or(0..0, |(_, pairs)| pairs.clone())
    }

    /// Every value of a label.
    pub(in crate::file) fn values(&self, label: &[u8]) -> impl Iterator<Item = Cow<'_, [u8]>> {
        self.pairs[self.pairs_of(label)].iter().map(|pair| unescape(self.field(&pair.value)))
    }

    /// For each of `series`, a code for its value of a label.
    pub(in crate::file) fn codes<'a>(&'a self, series: &'a [u32], label: &[u8]) -> impl Iterator<Item = u32> + use<'a> {
        let pairs = self.pairs_of(label);
        let find =
            move |&series: &u32| self.cells(series as usize).iter().find(|&&cell| pairs.contains(&(cell as usize)));
        series.iter().map(find).map(|cell| cell.map_or(ABSENT, |cell| cell + 1))
    }

    /// The value that a code stands for.
    pub(in crate::file) fn value(&self, code: u32) -> Cow<'_, [u8]> {
        code.checked_sub(1).map_or(Cow::default(), |cell| unescape(self.field(&self.pairs[cell as usize].value)))
    }

    /// The series that match any of `selectors`. Each matcher runs once for each entry of its label's dictionary.
    pub(in crate::file) fn select(&self, selectors: &[Selector]) -> Vec<u32> {
        let mut is_selected = vec![false; self.len()];
        for selector in selectors {
            // A pair scores 1 for each matcher that needs it to be there, and far more if any rejects it.
            const REJECTED: u64 = 1 << 32;
            let (mut scores, mut needed) = (vec![0; self.pairs.len()], 0);
            for matcher in &selector.matchers {
                let is_needed = u64::from(!matcher.accepts(b""));
                needed += is_needed;
                for pair in self.pairs_of(matcher.label()) {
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

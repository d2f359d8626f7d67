//! Values, sets and series tables, and version 1's label blocks.

use super::bytes::{Bytes, unpack};
use super::{Labels, require};

/// The numbers that a column's codes pick. Those below `unused` were first picked elsewhere.
fn picks(codes: &[u8], unused: usize) -> Option<std::vec::IntoIter<usize>> {
    let (mut fresh, mut last) = (unused.., 0);
    let picks = Bytes(codes).all(|codes| {
        last = match codes.count(1 << 33)? {
            0 => fresh.next()?,
            1 => last,
            2 => last + 1,
            code => code - 3,
        };
        Some(last)
    });
    Some(picks?.into_iter())
}

/// Each field of a text, without its escapes.
fn fields(text: &[u8]) -> impl Iterator<Item = Option<Vec<u8>>> {
    let unescape = |field: &mut Bytes<'_>| match field.fixed(1)? {
        1 => field.fixed(1).filter(|byte| matches!(byte, 1 | 2)).map(|byte| byte as u8 - 1),
        byte => Some(byte as u8),
    };
    text.split_inclusive(|&byte| byte == 0).map(move |field| {
        Bytes(field.strip_suffix(&[0]).filter(|field| (1..1 << 12).contains(&field.len()))?).all(unescape)
    })
}

/// A file's label names, each one's values, and the sets.
pub struct Dictionary {
    names: Vec<Vec<u8>>,
    values: Vec<Vec<Vec<u8>>>,
    pub sets: Vec<Labels>,
}

impl Dictionary {
    pub fn new(names: &[&[u8]], blocks: &[Vec<u8>], mut pieces: Bytes<'_>) -> Option<Self> {
        let mut values = vec![Vec::new(); names.len()];
        for block in blocks {
            let (mut fields, mut total) = (fields(block), 0);
            let steps: Vec<_> =
                (0..pieces.count(names.len())?).map(|_| pieces.count(names.len())).collect::<Option<_>>()?;
            for piece in 0..steps.len() {
                let (label, count) = (steps[..=piece].iter().sum::<usize>(), pieces.count((1 << 17) - total)?);
                require(label < names.len())?;
                values[label].extend((0..count).map(|_| fields.next()?).collect::<Option<Vec<_>>>()?);
                total += Some(count).filter(|&count| count > 0)?;
            }
            require(fields.next().is_none() && block.len() <= 1 << 22)?;
        }
        let is_distinct = |(position, name): (usize, &&[u8])| !name.is_empty() && !names[..position].contains(name);
        require(pieces.0.is_empty() && names.iter().enumerate().all(is_distinct))?;
        Some(Self { names: names.iter().map(|name| name.to_vec()).collect(), values, sets: Vec::new() })
    }

    /// Adds a block of sets.
    pub fn add_sets(&mut self, block: &[u8]) -> Option<()> {
        let mut block = Bytes(block);
        let (sets, mut heads, mut label) = (block.count(1 << 14).filter(|&sets| sets > 0)?, Vec::new(), 0usize);
        for _ in 0..block.count(self.names.len())? {
            label = label.wrapping_add(block.signed()? as usize);
            require(label < self.names.len() && heads.iter().all(|&(other, _, _)| other != label))?;
            heads.push((label, block.count(u32::MAX as usize)?, block.count(usize::MAX)?));
        }
        let column = |(label, unused, len)| Some((label, picks(block.take(len)?, unused)?));
        let mut columns: Vec<_> = heads.into_iter().map(column).collect::<Option<_>>()?;
        let mut shapes = Vec::new();
        for _ in 0..block.count(sets)? {
            let shape = block.str().filter(|shape| shape.len() <= 128)?;
            shapes.push(Bytes(shape).all(|shape| shape.count(columns.len().checked_sub(1)?))?);
        }
        let mut shape_picks = picks(block.0, 0)?;
        for _ in 0..sets {
            let pair = |&column: &usize| {
                let (label, picks) = &mut columns[column];
                Some((self.names[*label].clone(), self.values[*label].get(picks.next()?)?.clone()))
            };
            let set: Labels = shapes.get(shape_picks.next()?)?.iter().map(pair).collect::<Option<_>>()?;
            require(
                set.is_sorted_by(|a, b| a.0 < b.0) && set.iter().all(|(name, _)| name != b"__name__" && name != b"le"),
            )?;
            self.sets.push(set);
        }
        Some(())
    }

    /// The label with this name and value number, counted from 1. Number 0 is none.
    fn label(&self, name: &[u8], number: usize) -> Option<Labels> {
        let Some(position) = number.checked_sub(1) else { return Some(Vec::new()) };
        let values = &self.values[self.names.iter().position(|known| known == name)?];
        Some(vec![(name.to_vec(), values.get(position)?.clone())])
    }

    /// Each series' labels, the number of its set, and whether it is said to have only stale markers.
    pub fn series(&self, table: &[u8]) -> Option<Vec<(Labels, (usize, bool))>> {
        let mut steps = Bytes(table);
        let (mut runs, mut bounds) = (Bytes(steps.str()?), Bytes(steps.str()?));
        let (mut series, mut tag, mut set) = (Vec::new(), 0u64, 0u64);
        while !runs.0.is_empty() {
            tag = tag.wrapping_add(runs.signed()?);
            let metric = self.label(b"__name__", (tag / 4) as usize)?;
            for _ in 0..runs.count((1 << 14) - series.len())? {
                let bound = self.label(b"le", if bounds.0.is_empty() { 0 } else { bounds.count(usize::MAX)? })?;
                set = set.wrapping_add(steps.signed()?);
                series
                    .push(([&metric[..], self.sets.get(set as usize)?, &bound].concat(), (set as usize, tag & 2 != 0)));
            }
        }
        (steps.0.is_empty() && bounds.0.is_empty()).then_some(series)
    }
}

/// The size of a version 1 column's dictionary, and the entries that it picks.
fn column(codes: &mut Bytes<'_>) -> Option<(usize, std::vec::IntoIter<usize>)> {
    Some((codes.count(1 << 14)?, picks(codes.str()?, 0)?))
}

/// The series of a group in version 1.
pub fn label_block(block: &[u8]) -> Option<Vec<Labels>> {
    let mut block = Bytes(block);
    let (text, codes) = (unpack(block.str()?)?, unpack(block.0)?);
    let mut fields = fields(&text);
    let mut field = || fields.next()?;
    let mut codes = Bytes(&codes);
    let (series, mut labels) = (codes.count(1 << 14)?, Vec::new());
    for _ in 0..codes.varint()? {
        let (name, (entries, picks)) = (field()?, column(&mut codes)?);
        labels.push((name, (0..entries).map(|_| field()).collect::<Option<Vec<_>>>()?, picks));
    }
    let (entries, mut picks) = column(&mut codes)?;
    let mut shapes = Vec::new();
    for _ in 0..entries {
        let (_, ids) = codes.str()?.split_first().filter(|(flag, ids)| **flag <= 1 && ids.len() <= 128)?;
        shapes.push(Bytes(ids).all(|ids| ids.count(labels.len().checked_sub(1)?))?);
    }
    let next_series = |_| {
        let pair = |&id: &usize| {
            let (name, values, picks) = &mut labels[id];
            Some((name.clone(), values.get(picks.next()?)?.clone()))
        };
        let pairs: Labels = shapes.get(picks.next()?)?.iter().map(pair).collect::<Option<_>>()?;
        let place = |(name, _): &(Vec<u8>, _)| (name != b"__name__", name == b"le", name.clone());
        pairs.is_sorted_by(|a, b| place(a) < place(b)).then_some(pairs)
    };
    (0..series).map(next_series).collect()
}

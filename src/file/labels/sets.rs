//! A block of label sets. A set has a *shape*, the list of its labels, and takes a value from each of their columns.

use foldhash::HashMap;

use super::ABSENT;
use super::column::{ColumnReader, ColumnWriter};
use crate::Damage;
use crate::bits::{Cursor, put_signed, put_str, put_varint};
use crate::file::limits::{BLOCK_SETS, GROUP_LABELS};
use crate::series::Interner;

#[derive(Default)]
pub(in crate::file) struct SetWriter {
    /// Each column's label, and how many values that had before this block.
    columns: Vec<(u32, u32, ColumnWriter)>,
    positions: HashMap<u32, usize>,
    shapes: Interner,
    shape_column: ColumnWriter,
    shape: Vec<u8>,
    pub(in crate::file) sets: usize,
    pub(in crate::file) labels: usize,
}

impl SetWriter {
    /// Adds a label to the next set. `known` is how many values it had before this one was looked up.
    pub(in crate::file) fn push_label(&mut self, label: u32, known: u32, value: u32) {
        let position = *self.positions.entry(label).or_insert_with(|| {
            self.columns.push((label, known, ColumnWriter::new(known)));
            self.columns.len() - 1
        });
        self.columns[position].2.push(value);
        put_varint(&mut self.shape, position as u64);
        self.labels += 1;
    }

    pub(in crate::file) fn end_set(&mut self) {
        self.shape_column.push(self.shapes.number(&self.shape));
        self.shape.clear();
        self.sets += 1;
    }

    pub(in crate::file) fn into_bytes(self) -> Vec<u8> {
        let mut out = Vec::new();
        [self.sets, self.columns.len()].into_iter().for_each(|count| put_varint(&mut out, count as u64));
        let mut last = 0;
        for &(label, known, ref column) in &self.columns {
            put_signed(&mut out, i64::from(label) - std::mem::replace(&mut last, label.into()));
            put_varint(&mut out, known.into());
            put_varint(&mut out, column.bytes.len() as u64);
        }
        self.columns.iter().for_each(|(.., column)| out.extend_from_slice(&column.bytes));
        put_varint(&mut out, self.shapes.len() as u64);
        self.shapes.iter().for_each(|shape| put_str(&mut out, shape));
        out.extend(self.shape_column.bytes);
        out
    }
}

/// A block whose columns have not been read yet.
pub(in crate::file) struct SetBlock<'a> {
    columns: Vec<(u32, ColumnReader<'a>)>,
    /// Positions of columns.
    shapes: Vec<Vec<u32>>,
    /// The shape of each set.
    sets: Vec<u16>,
}

impl<'a> SetBlock<'a> {
    /// The file has `labels` label names.
    pub(in crate::file) fn parse(bytes: &'a [u8], labels: usize) -> Result<Self, Damage> {
        let mut cursor = Cursor::new(bytes);
        let (sets, mut heads, mut label) = (BLOCK_SETS.check(cursor.varint()?)?, Vec::new(), 0u32);
        for _ in 0..cursor.count("the count of columns", labels)? {
            let next = i64::from(label).saturating_add(cursor.signed()?);
            label = u32::try_from(next)
                .ok()
                .filter(|&it| (it as usize) < labels)
                .ok_or_else(|| cursor.invalid("label number"))?;
            let unused = cursor.count("a value's number", u32::MAX as usize)? as u32;
            heads.push((label, unused, cursor.count("the size of a column", bytes.len())?));
        }
        let column = |(label, unused, len)| Ok((label, ColumnReader::new(cursor.take(len)?, unused, u32::MAX)));
        let columns = heads.into_iter().map(column).collect::<Result<Vec<_>, Damage>>()?;
        let (mut shapes, mut total) = (Vec::new(), 0usize);
        for _ in 0..cursor.count("the count of shapes", sets)? {
            let (mut shape, mut positions) = (Cursor::new(cursor.str()?), Vec::new());
            while !shape.is_empty() {
                total = GROUP_LABELS.check(total + 1)?;
                let position = Some(shape.varint()?).filter(|&position| position < columns.len() as u64);
                positions.push(position.ok_or_else(|| shape.invalid("shape"))? as u32);
            }
            shapes.push(positions);
        }
        let mut shape_column = ColumnReader::new(cursor.rest(), 0, shapes.len() as u32);
        let sets = (0..sets).map(|_| Ok(shape_column.next()? as u16)).collect::<Result<_, Damage>>()?;
        Ok(Self { columns, shapes, sets })
    }

    /// Each set's value of one label.
    pub(in crate::file) fn column(mut self, label: u32) -> Result<Vec<u32>, Damage> {
        let mut values = vec![ABSENT; self.sets.len()];
        let Some(position) = self.columns.iter().position(|(its, _)| *its == label) else { return Ok(values) };
        let has_label: Vec<_> = self.shapes.iter().map(|shape| shape.contains(&(position as u32))).collect();
        let mut column = self.columns.swap_remove(position).1;
        for (value, _) in values.iter_mut().zip(&self.sets).filter(|(_, shape)| has_label[usize::from(**shape)]) {
            *value = column.next()? + 1;
        }
        Ok(values)
    }

    pub(in crate::file) fn rows(mut self) -> Result<SetRows, Damage> {
        let total =
            GROUP_LABELS.check(self.sets.iter().map(|&shape| self.shapes[usize::from(shape)].len()).sum::<usize>())?;
        let (mut sets, mut values) = (Vec::with_capacity(self.sets.len()), Vec::with_capacity(total));
        for &shape in &self.sets {
            sets.push((values.len() as u32, shape));
            for &position in &self.shapes[usize::from(shape)] {
                values.push(self.columns[position as usize].1.next()? + 1);
            }
        }
        self.shapes.iter_mut().flatten().for_each(|position| *position = self.columns[*position as usize].0);
        Ok(SetRows { shapes: self.shapes, sets, values })
    }
}

/// A block with all its columns read.
pub(in crate::file) struct SetRows {
    /// Labels, in the order of their names.
    shapes: Vec<Vec<u32>>,
    /// Where each set's values start, and its shape.
    sets: Vec<(u32, u16)>,
    values: Vec<u32>,
}

impl SetRows {
    pub(in crate::file) fn len(&self) -> usize {
        self.sets.len()
    }

    /// The labels of the set at `position`, and their values.
    #[inline(always)]
    pub(in crate::file) fn get(&self, position: usize) -> (&[u32], &[u32]) {
        let (start, shape) = self.sets[position];
        let labels = &self.shapes[usize::from(shape)];
        (labels, &self.values[start as usize..][..labels.len()])
    }

    /// Roughly the memory that it takes.
    pub(in crate::file) fn size(&self) -> usize {
        size_of_val(&*self.sets) + 4 * (self.values.len() + self.shapes.iter().map(|it| it.len() + 8).sum::<usize>())
    }
}

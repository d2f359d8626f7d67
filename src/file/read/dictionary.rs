//! Sets and values by their numbers, read a block at a time.

use std::ops::Range;
use std::sync::Arc;

use super::cache::Part;
use super::{Archive, announce};
use crate::file::labels::ABSENT;
use crate::file::labels::sets::{SetBlock, SetRows};
use crate::file::labels::values::{Piece, ValueBlock};
use crate::file::layout::NumberedPart;
use crate::series::{Field, STRIDE, escape, is_bare, unescape};
use crate::{Damage, Error, Result};

/// A set's labels each keep their latest piece of values, up to this many.
pub(super) const FINDERS: usize = 32;

impl Archive {
    fn set_block<T: Send + Sync + 'static>(
        &self,
        (block, part): (usize, Part),
        read: impl FnOnce(SetBlock<'_>) -> Result<(T, usize), Damage>,
    ) -> Result<Arc<T>> {
        self.caches.get_or_load((self.serial, part), || {
            announce::labels(self)?;
            let parse = |bytes: bytes::Bytes| read(SetBlock::parse(&bytes, self.footer.label_names.len())?);
            self.tables()?.set_blocks[block].extent.parse(&*self.blob, "block of label sets", parse)
        })
    }

    pub(super) fn set_rows(&self, block: usize) -> Result<Arc<SetRows>> {
        self.set_block((block, Part::SetRows { block }), |sets| {
            let rows = sets.rows()?;
            let size = rows.size();
            Ok((rows, size))
        })
    }

    /// The value of one label for each set in a block.
    pub(super) fn set_column(&self, block: usize, label: u32) -> Result<Arc<Vec<u32>>> {
        self.set_block((block, Part::SetColumn { block, label }), |sets| {
            let column = sets.column(label)?;
            let size = size_of_val(&*column);
            Ok((column, size))
        })
    }

    pub(super) fn value_block(&self, block: u32) -> Result<Arc<ValueBlock>> {
        self.caches.get_or_load((self.serial, Part::Values { block }), || {
            announce::labels(self)?;
            let tables = self.tables()?;
            let parse = |text: bytes::Bytes| ValueBlock::parse(&text, tables.pieces.block_values[block as usize]);
            let values = tables.value_blocks[block as usize].parse(&*self.blob, "block of label values", parse)?;
            let size = values.size();
            Ok((values, size))
        })
    }

    /// Visits the values in a piece.
    pub(super) fn for_each_value(&self, piece: &Piece, mut visit: impl FnMut(&[u8])) -> Result<()> {
        let block = self.value_block(piece.block)?;
        (piece.position..piece.position + piece.count)
            .for_each(|position| visit(&unescape(block.get(position).bytes())));
        Ok(())
    }

    /// The error for a number that is of no set or value.
    #[cold]
    pub(super) fn missing_label(&self) -> Error {
        self.invalid(self.footer_extent, "reference to a label")
    }
}

/// The names of labels, ready to be spelled.
pub(super) struct LabelFields {
    text: Vec<u8>,
    /// Each one's start and length.
    places: Vec<(u32, u32)>,
    /// Whether none of them needs quotes in a selector.
    pub(super) are_bare: bool,
}

impl LabelFields {
    pub(super) fn new(names: &[Box<[u8]>]) -> Self {
        let (mut text, mut places) = (Vec::new(), Vec::new());
        for name in names.iter().map(|name| escape(name)) {
            places.push((text.len() as u32, name.len() as u32));
            text.extend_from_slice(&name);
        }
        text.extend([0; STRIDE]);
        Self { text, places, are_bare: names.iter().all(|name| is_bare(name, false)) }
    }

    #[inline(always)]
    pub(super) fn get(&self, label: u32) -> Field<'_> {
        let (start, len) = self.places[label as usize];
        Field::within(&self.text, start, len)
    }
}

/// Something about each set in a block.
pub(super) trait OfSets {
    fn set_count(&self) -> usize;
}

impl OfSets for SetRows {
    fn set_count(&self) -> usize {
        self.len()
    }
}

impl<T> OfSets for Vec<T> {
    fn set_count(&self) -> usize {
        self.len()
    }
}

/// Finds sets, and holds on to the latest blocks. A metric's series mostly take turns among a few.
pub(super) struct SetFinder<'a, T> {
    archive: &'a Archive,
    /// Each with its sets, the latest first.
    blocks: Vec<(Range<u64>, Arc<T>)>,
}

impl<'a, T: OfSets> SetFinder<'a, T> {
    const MOST_BLOCKS: usize = 8;

    pub(super) fn new(archive: &'a Archive) -> Self {
        Self { archive, blocks: Vec::new() }
    }

    /// What `load` gives for the set's block, and the set's position in that.
    #[inline(always)]
    pub(super) fn find(&mut self, set: u32, load: impl FnOnce(usize) -> Result<Arc<T>>) -> Result<(&T, usize)> {
        if !self.blocks.first().is_some_and(|(sets, _)| sets.contains(&set.into())) {
            self.turn_to(set.into(), load)?;
        }
        let (sets, block) = &self.blocks[0];
        Ok((block, (u64::from(set) - sets.start) as usize))
    }

    #[inline(never)]
    fn turn_to(&mut self, set: u64, load: impl FnOnce(usize) -> Result<Arc<T>>) -> Result<()> {
        if let Some(position) = self.blocks.iter().position(|(sets, _)| sets.contains(&set)) {
            self.blocks.swap(0, position);
            return Ok(());
        }
        let parts = &self.archive.tables()?.set_blocks;
        let position = NumberedPart::find(parts, set).ok_or_else(|| self.archive.missing_label())?;
        let (first, block) = (parts[position].first.get(), load(position)?);
        let sets = first..first.saturating_add(block.set_count() as u64);
        if !sets.contains(&set) {
            return Err(self.archive.missing_label());
        }
        self.blocks.truncate(Self::MOST_BLOCKS - 1);
        self.blocks.insert(0, (sets, block));
        Ok(())
    }
}

/// Finds the text of values, and holds on to the latest piece.
#[derive(Default)]
pub(super) struct ValueFinder {
    label: u32,
    piece: Piece,
    block: Option<Arc<ValueBlock>>,
}

impl ValueFinder {
    #[inline(always)]
    pub(super) fn find(&mut self, archive: &Archive, label: u32, value: u32) -> Result<Field<'_>> {
        if self.label != label || value.wrapping_sub(self.piece.first) >= self.piece.count {
            if value == ABSENT {
                return Ok(Field::default());
            }
            self.turn_to(archive, label, value)?;
        }
        let position = self.piece.position + (value - self.piece.first);
        Ok(self.block.as_ref().map_or_else(Field::default, |block| block.get(position)))
    }

    #[inline(never)]
    fn turn_to(&mut self, archive: &Archive, label: u32, value: u32) -> Result<()> {
        let pieces = &archive.tables()?.pieces;
        let position = pieces.find(label, value).ok_or_else(|| archive.missing_label())?;
        let piece = pieces.by_label[label as usize][position];
        if self.block.is_none() || self.piece.block != piece.block {
            self.block = Some(archive.value_block(piece.block)?);
        }
        (self.label, self.piece) = (label, piece);
        Ok(())
    }
}

//! The text of label values. A block holds *pieces*, each some consecutive values of one label.

use crate::bits::Cursor;
use crate::file::limits::{BLOCK_VALUES, VALUE_BLOCK_BYTES};
use crate::series::{Field, STRIDE};
use crate::{Damage, Fault};

/// Values, escaped as in a key, each ended by a zero byte.
pub(in crate::file) struct ValueBlock {
    /// With room behind the last for a copy to overshoot.
    text: Vec<u8>,
    /// Where each starts, and where another would.
    starts: Vec<u32>,
}

impl ValueBlock {
    /// The block must have `count` values.
    pub(in crate::file) fn parse(text: &[u8], count: u32) -> Result<Self, Damage> {
        VALUE_BLOCK_BYTES.check(text.len())?;
        let mut starts = Vec::with_capacity(count as usize + 1);
        starts.push(0);
        starts.extend(memchr::memchr_iter(0, text).take(count as usize).map(|end| end as u32 + 1));
        let is_whole = starts.len() == count as usize + 1 && starts.last() == Some(&(text.len() as u32));
        if !is_whole || starts.array_windows().any(|[start, next]| start + 1 == *next) {
            return Err(Fault::Invalid("label text").at(0));
        }
        Ok(Self { text: [text, &[0; STRIDE]].concat(), starts })
    }

    #[inline(always)]
    pub(in crate::file) fn get(&self, position: u32) -> Field<'_> {
        let (start, next) = (self.starts[position as usize], self.starts[position as usize + 1]);
        Field::within(&self.text, start, next - 1 - start)
    }

    pub(in crate::file) fn size(&self) -> usize {
        self.text.len() + size_of_val(&*self.starts)
    }
}

#[derive(Debug, Clone, Copy, Default)]
pub(in crate::file) struct Piece {
    /// Its first value, counted from 1, and how many it has.
    pub(in crate::file) first: u32,
    pub(in crate::file) count: u32,
    pub(in crate::file) block: u32,
    /// The position in the block of its first value.
    pub(in crate::file) position: u32,
}

/// Where every value is.
#[derive(Debug, Default)]
pub(in crate::file) struct Pieces {
    /// For each label, its pieces in order.
    pub(in crate::file) by_label: Vec<Vec<Piece>>,
    /// How many values each block has.
    pub(in crate::file) block_values: Vec<u32>,
}

impl Pieces {
    /// Reads, for each of `blocks`, a count of pieces, then the step to each one's label, then each one's count of values.
    pub(in crate::file) fn parse(bytes: &[u8], labels: usize, blocks: usize) -> Result<Self, Damage> {
        let mut cursor = Cursor::new(bytes);
        let mut pieces = Self { by_label: vec![Vec::new(); labels], block_values: Vec::new() };
        for block in 0..blocks as u32 {
            let (mut position, mut label, mut own_labels) = (0, 0, Vec::new());
            for _ in 0..cursor.count("the count of pieces", labels)? {
                label += cursor.count("the step to a label's number", labels - 1 - label)?;
                own_labels.push(label);
            }
            for label in own_labels {
                let of_label = &mut pieces.by_label[label];
                let first = of_label.last().map_or(1, |last| last.first + last.count);
                let count = cursor.count("the count of a label's values", (u32::MAX - first) as usize)? as u32;
                if count == 0 {
                    return Err(cursor.invalid("piece without values"));
                }
                of_label.push(Piece { first, count, block, position });
                position = BLOCK_VALUES.check(u64::from(position) + u64::from(count))? as u32;
            }
            pieces.block_values.push(position);
        }
        Ok(pieces)
    }

    /// The position, among its label's, of the piece that holds `value`.
    #[inline]
    pub(in crate::file) fn find(&self, label: u32, value: u32) -> Option<usize> {
        let pieces = self.by_label.get(label as usize)?;
        let position = pieces.partition_point(|piece| piece.first <= value).checked_sub(1)?;
        (value - pieces[position].first < pieces[position].count).then_some(position)
    }
}

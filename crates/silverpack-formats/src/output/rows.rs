//! Several columns as a CSV record or a JSON object.

use arrow_array::ArrayRef;
use arrow_schema::ArrowError;

use super::cells::{Cells, Style};
use super::text::push_json;

pub(super) struct Row<'a> {
    /// Each column, after its key if this is JSON.
    columns: Vec<(Vec<u8>, Cells<'a>)>,
    is_json: bool,
}

impl<'a> Row<'a> {
    pub(super) fn new<'n>(
        names: impl Iterator<Item = &'n str>,
        arrays: &'a [ArrayRef],
        style: Style,
    ) -> Result<Self, ArrowError> {
        let column = |(name, array): (&str, &'a ArrayRef)| {
            let mut key = Vec::new();
            push_json(name, &mut key);
            key.push(b':');
            Cells::new(array, style).map(|cells| (key, cells))
        };
        Ok(Self { columns: names.zip(arrays).map(column).collect::<Result<_, _>>()?, is_json: style == Style::Json })
    }

    #[inline]
    pub(super) fn push(&mut self, row: usize, out: &mut Vec<u8>) -> Result<(), ArrowError> {
        if self.is_json {
            out.push(b'{');
        }
        for (position, (key, cells)) in self.columns.iter_mut().enumerate() {
            if position > 0 {
                out.push(b',');
            }
            if self.is_json {
                out.extend_from_slice(key);
            }
            cells.push(row, out)?;
        }
        if self.is_json {
            out.push(b'}');
        }
        Ok(())
    }
}

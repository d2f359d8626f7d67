//! Aligned columns for people. Rows stream out in blocks, and a column widens when a later block needs it.

use std::io::{BufWriter, Write};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use unicode_width::UnicodeWidthStr;

use super::cells::{Cells, Style};
use super::text::printable;
use super::{Error, Result};

const BLOCK_ROWS: usize = 1000;
/// One huge cell should not pad every other row.
const MAX_WIDTH: usize = 200;

/// Each cell's lines.
type Row = Vec<Vec<String>>;

struct Table<W> {
    out: W,
    /// The width of each column, and whether it aligns to the right.
    columns: Vec<(usize, bool)>,
    waiting: Vec<Row>,
    has_rule: bool,
}

pub(super) fn write<E: From<Error>>(
    schema: &Schema,
    batches: impl Iterator<Item = Result<RecordBatch, E>>,
    out: &mut dyn Write,
) -> Result<(), E> {
    let mut table = Table {
        out: BufWriter::new(out),
        columns: schema.fields().iter().map(|field| (0, field.data_type().is_numeric())).collect(),
        waiting: vec![schema.fields().iter().map(|field| vec![printable(field.name())]).collect()],
        has_rule: false,
    };
    for batch in batches {
        table.add(&batch?)?;
    }
    Ok(table.flush()?)
}

/// A line break stays one, marked so that it cannot pass for a new row.
fn lines(cell: &[u8]) -> Vec<String> {
    let show = |line: &str| line.strip_suffix('\n').map_or_else(|| printable(line), |line| printable(line) + "↵");
    String::from_utf8_lossy(cell).split_inclusive('\n').map(show).collect()
}

impl<W: Write> Table<W> {
    fn add(&mut self, batch: &RecordBatch) -> Result<()> {
        let columns = batch.columns().iter().map(|array| Cells::new(array, Style::Plain));
        let (mut columns, mut text) = (columns.collect::<Result<Vec<_>, _>>()?, Vec::new());
        for row in 0..batch.num_rows() {
            text.clear();
            let cell = |cells: &mut Cells<'_>| cells.push_entry(row, &mut text).map(|place| lines(&text[place]));
            self.waiting.push(columns.iter_mut().map(cell).collect::<Result<_, _>>()?);
            if self.waiting.len() > BLOCK_ROWS {
                self.flush()?;
            }
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        let rows = std::mem::take(&mut self.waiting);
        for (position, (width, _)) in self.columns.iter_mut().enumerate() {
            let widest = rows.iter().flat_map(|row| &row[position]).map(|line| line.width()).max();
            *width = widest.unwrap_or(0).clamp(*width, MAX_WIDTH);
        }
        for row in rows {
            self.write_row(&row)?;
            if !std::mem::replace(&mut self.has_rule, true) {
                self.write_row(&self.columns.iter().map(|&(width, _)| vec!["─".repeat(width)]).collect())?;
            }
        }
        Ok(self.out.flush()?)
    }

    fn write_row(&mut self, row: &Row) -> Result<()> {
        for line in 0..row.iter().map(Vec::len).max().unwrap_or(0).max(1) {
            // Blanks wait for the next text, so that no line ends in them.
            let mut blanks = 0;
            for (cell, &(width, is_right)) in row.iter().zip(&self.columns) {
                let text = cell.get(line).map_or("", String::as_str);
                let padding = width.saturating_sub(text.width());
                blanks += if is_right { padding } else { 0 };
                if !text.is_empty() {
                    write!(self.out, "{}{text}", " ".repeat(std::mem::take(&mut blanks)))?;
                }
                blanks += 2 + if is_right { 0 } else { padding };
            }
            writeln!(self.out)?;
        }
        Ok(())
    }
}

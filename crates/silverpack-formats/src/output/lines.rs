//! The formats with a line for each row. Batches become text on many threads, and are written in order.

use std::io::Write;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::Schema;
use rayon::prelude::*;
use silverpack::Plan;
use silverpack::scan::BatchLayout;
use silverpack::series::Tally;

use super::cells::Style;
use super::rows::Row;
use super::{Error, Format, Result, gather, guard, openmetrics};
use crate::formula::guarded;

/// The text made ahead for one batch. Very long labels would otherwise make it any size.
const MAX_TEXT_BYTES: usize = 32 << 20;

#[derive(Clone)]
pub(super) struct LineFormat {
    format: Format,
    header: Vec<u8>,
    tally: Tally,
    /// Written buffers: touching fresh pages would cost more than filling them.
    spare: Arc<Mutex<Vec<Vec<u8>>>>,
}

/// A batch as text, but for any rows that did not fit.
struct Lines {
    text: Vec<u8>,
    rest: Option<RecordBatch>,
}

impl LineFormat {
    /// Returns `None` for a format of another kind.
    pub(super) fn new(format: Format, schema: &Schema, tally: &Tally) -> Result<Option<Self>> {
        let mut header = Vec::new();
        match format {
            Format::Csv | Format::RawCsv => {
                for name in schema.fields().iter().map(|field| field.name()) {
                    let shown = if format == Format::Csv { guarded(name) } else { name.into() };
                    tally.add(guard::GUARDED, u64::from(shown != **name));
                    Style::Csv.push_text(&shown, &mut header);
                    header.push(b',');
                }
                if let Some(last) = header.last_mut() {
                    *last = b'\n';
                }
            }
            Format::OpenMetrics => openmetrics::check(schema)?,
            Format::Jsonl => {}
            _ => return Ok(None),
        }
        Ok(Some(Self { format, header, tally: tally.clone(), spare: Arc::default() }))
    }

    /// Each task's rows become text on the thread that decoded them.
    pub(super) fn write_scan(
        &self,
        plan: &Plan,
        layout: BatchLayout,
        out: &mut dyn Write,
        mut progress: impl FnMut(u64),
    ) -> Result<()> {
        out.write_all(&self.header)?;
        let format = self.clone();
        for done in plan.map_tasks(move |task| layout.batch(task).map(|rows| (rows.num_rows(), format.start(&rows)))) {
            let (rows, lines) = done?;
            self.write(lines?, out)?;
            progress(rows as u64);
        }
        self.finish(out)
    }

    pub(super) fn write_batches<E: From<Error>>(
        &self,
        mut batches: impl Iterator<Item = Result<RecordBatch, E>>,
        out: &mut dyn Write,
    ) -> Result<(), E> {
        let mut next_group = || gather(&mut batches, rayon::current_num_threads() << 15);
        // A query that fails at once should leave no header.
        let mut group = next_group()?;
        out.write_all(&self.header).map_err(Error::from)?;
        while !group.is_empty() {
            let rendered: Vec<_> = group.par_iter().map(|batch| self.start(batch)).collect();
            rendered.into_iter().try_for_each(|lines| self.write(lines?, out))?;
            group = next_group()?;
        }
        Ok(self.finish(out)?)
    }

    /// As [`render`](Self::render), for rows that have not been guarded yet.
    fn start(&self, batch: &RecordBatch) -> Result<Lines> {
        if self.format != Format::Csv || batch.num_columns() == 0 {
            return self.render(batch);
        }
        let names = batch.schema_ref().fields().iter().map(|field| field.name());
        let columns = batch.columns().iter().map(|array| guard::column(array, &self.tally));
        self.render(&RecordBatch::try_from_iter(names.zip(columns.collect::<Result<Vec<_>, _>>()?))?)
    }

    fn render(&self, batch: &RecordBatch) -> Result<Lines> {
        let text = self.spare.lock().unwrap_or_else(PoisonError::into_inner).pop().unwrap_or_default();
        if self.format == Format::OpenMetrics {
            let mut samples = openmetrics::Samples::new(batch, &self.tally)?;
            return fill(text, batch, |row, out| samples.push(row, out));
        }
        let names = batch.schema_ref().fields().iter().map(|field| field.name().as_str());
        let style = if self.format == Format::Jsonl { Style::Json } else { Style::Csv };
        let mut record = Row::new(names, batch.columns(), style)?;
        fill(text, batch, |row, out| Ok(record.push(row, out)?))
    }

    fn write(&self, mut lines: Lines, out: &mut dyn Write) -> Result<()> {
        loop {
            out.write_all(&lines.text)?;
            lines.text.clear();
            self.spare.lock().unwrap_or_else(PoisonError::into_inner).push(lines.text);
            let Some(rest) = lines.rest else { return Ok(()) };
            lines = self.render(&rest)?;
        }
    }

    fn finish(&self, out: &mut dyn Write) -> Result<()> {
        if self.format == Format::OpenMetrics {
            out.write_all(b"# EOF\n")?;
        }
        Ok(out.flush()?)
    }
}

#[inline]
fn fill(
    mut text: Vec<u8>,
    batch: &RecordBatch,
    mut push: impl FnMut(usize, &mut Vec<u8>) -> Result<()>,
) -> Result<Lines> {
    let rows = batch.num_rows();
    for row in 0..rows {
        if text.len() >= MAX_TEXT_BYTES {
            return Ok(Lines { text, rest: Some(batch.slice(row, rows - row)) });
        }
        push(row, &mut text)?;
        text.push(b'\n');
    }
    Ok(Lines { text, rest: None })
}

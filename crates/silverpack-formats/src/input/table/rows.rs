//! Rows, as samples.

use std::borrow::Cow;

use silverpack::ingest::sort::{Batch, KeyId};
use silverpack::{Labels, Time};

use super::Cell;
use super::layout::{Layout, Metric};
use super::values::ValueReader;
use crate::input::Problem;
use crate::input::error::{Outcome, shown};

pub(super) struct RowReader<'a> {
    layout: &'a Layout,
    key: Vec<u8>,
    pub(super) values: ValueReader,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        Self { layout, key: Vec::new(), values: ValueReader::default() }
    }

    /// Adds all of a row's samples, or none.
    #[inline]
    pub(super) fn read(&mut self, cells: &[Cell<'_>], batch: &mut Batch) -> Outcome {
        let len = batch.len();
        self.add_samples(cells, batch).inspect_err(|_| batch.truncate(len))
    }

    #[inline(always)]
    fn add_samples(&mut self, cells: &[Cell<'_>], batch: &mut Batch) -> Outcome {
        let layout = self.layout;
        // A row with no values needs neither a time nor labels.
        let mut identity = None;
        for (position, metric) in layout.metrics.iter().enumerate() {
            let value = self.values.read(cells[metric.column], &metric.values);
            let Some(value) = value.map_err(|problem| layout.locate(metric.column, problem))? else { continue };
            let (time, key) = match identity {
                Some(known) => known,
                None => *identity.insert((layout.time(cells)?, layout.key(cells, &mut self.key, batch)?)),
            };
            let position = if layout.scanned.is_some() { 0 } else { position };
            let series = batch.series_in_column(key, position, || layout.labels(cells, metric))?;
            let Some(scanned) = &layout.scanned else {
                batch.push(series, time, value)?;
                continue;
            };
            let is_filled = |&column: &usize| !matches!(cells[column], Cell::Null | Cell::Bare([]) | Cell::Quoted([]));
            let Some(column) = scanned.start.filter(is_filled) else { return Ok(batch.push(series, time, value)?) };
            let start = layout.clock.read(cells[column]).map_err(|problem| layout.locate(column, problem))?;
            return Ok(batch.push_with_start(series, time, value, start)?);
        }
        Ok(())
    }
}

impl Layout {
    #[cold]
    fn locate(&self, column: usize, problem: Box<Problem>) -> Box<Problem> {
        problem.in_column(&self.header.names[column])
    }

    #[inline(always)]
    fn time(&self, cells: &[Cell<'_>]) -> Outcome<Time> {
        let time = match self.time_of_day {
            _ if cells[self.time].is_absent() => return Err(Problem::Missing("time").into()),
            None => self.clock.read(cells[self.time]),
            Some(column) if cells[column].is_absent() => return Err(Problem::Missing("time of day").into()),
            Some(column) => self.clock.read_text(&[cells[self.time].bytes()?, cells[column].bytes()?].join(&b' ')),
        };
        time.map_err(|problem| self.locate(self.time, problem))
    }

    #[inline(always)]
    pub(super) fn key(&self, cells: &[Cell<'_>], key: &mut Vec<u8>, batch: &mut Batch) -> Outcome<KeyId> {
        key.clear();
        if let Some(column) = self.scanned.as_ref().and_then(|scanned| scanned.series) {
            cells[column].write_key(column, key)?;
        }
        for label in &self.labels {
            let cell = cells[label.column];
            if label.is_guess && matches!(cell, Cell::Digits(_)) {
                return Err(self.locate(label.column, Problem::MixedTypes(shown(&cell.bytes()?)).into()));
            }
            cell.write_key(label.column, key).map_err(|problem| self.locate(label.column, problem))?;
        }
        Ok(batch.key(key))
    }

    #[cold]
    pub(super) fn labels(&self, cells: &[Cell<'_>], metric: &Metric) -> Outcome<Labels> {
        let text = |column: usize| cells[column].text().map_err(|problem| self.locate(column, problem));
        let texts = self.labels.iter().map(|label| text(label.column)).collect::<Outcome<Vec<Cow<'_, str>>>>()?;
        let pairs = self.labels.iter().zip(&texts).map(|(label, text)| (&*label.name, &**text));
        let Some(scanned) = &self.scanned else {
            return Ok(Labels::new(pairs.chain(metric.labels.iter().map(|(name, text)| (name.as_bytes(), &**text))))?);
        };
        let series = scanned.series.map(text).transpose()?.filter(|series| !series.is_empty());
        if series.is_none() && scanned.series.is_some() {
            return Err(Problem::Missing("series").into());
        }
        Ok(Batch::labels_of_row(series.as_deref(), pairs).map_err(Problem::Series)?)
    }
}

//! Rows, as samples.

use std::borrow::Cow;

use silverpack::ingest::sort::{Batch, KeyId};
use silverpack::series::{Tally, Value};
use silverpack::{Labels, Time};

use super::Cell;
use super::layout::{Layout, Metric, Scanned};
use super::values::{ValueReader, Values};
use crate::input::Problem;
use crate::input::error::{Outcome, shown};

pub(super) struct RowReader<'a> {
    layout: &'a Layout,
    key: Vec<u8>,
    values: ValueReader,
    /// For the schema of a scan, one for each metric, since all their values are held at once.
    scanned_values: Vec<ValueReader>,
}

impl<'a> RowReader<'a> {
    pub(super) fn new(layout: &'a Layout) -> Self {
        let scanned_values = layout.metrics.iter().filter(|_| layout.scanned.is_some()).map(|_| ValueReader::default());
        Self { layout, key: Vec::new(), values: ValueReader::default(), scanned_values: scanned_values.collect() }
    }

    pub(super) fn report(&self, tally: &Tally) {
        self.scanned_values.iter().chain([&self.values]).for_each(|values| values.report(tally));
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
        if let Some(scanned) = &layout.scanned {
            return self.add_scanned(scanned, cells, batch);
        }
        // A row with no values needs neither a time nor labels.
        let mut identity = None;
        for (position, metric) in layout.metrics.iter().enumerate() {
            let value = self.values.read(cells[metric.column], &metric.values);
            let Some(value) = value.map_err(|problem| layout.locate(metric.column, problem))? else { continue };
            let (time, key) = match identity {
                Some(known) => known,
                None => *identity.insert((layout.time(cells)?, layout.key(cells, &mut self.key, batch)?)),
            };
            let series = batch.series_in_column(key, position, || layout.labels(cells, metric))?;
            batch.push(series, time, value)?;
        }
        Ok(())
    }

    /// A row in the schema of a scan is one sample.
    #[inline(always)]
    fn add_scanned(&mut self, scanned: &Scanned, cells: &[Cell<'_>], batch: &mut Batch) -> Outcome {
        let layout = self.layout;
        let (mut float, mut exact) = (None, [None; 2]);
        for (metric, reader) in layout.metrics.iter().zip(&mut self.scanned_values) {
            let value = reader
                .read(cells[metric.column], &metric.values)
                .map_err(|problem| layout.locate(metric.column, problem))?;
            match (&metric.values, value) {
                (Values::Numbers(_), _) => float = Some(value),
                (_, Some(_)) => exact[usize::from(exact[0].is_some())] = value,
                (_, None) => {}
            }
        }
        let value = match exact {
            [None, _] => float.flatten(),
            _ => Batch::value_of_row(float.map(|cell| cell.and_then(Value::to_f64)), exact.into_iter().flatten())?,
        };
        let Some(value) = value else { return Ok(()) };
        let (time, key) = (layout.time(cells)?, layout.key(cells, &mut self.key, batch)?);
        let series = batch.series_in_column(key, 0, || layout.labels(cells, &layout.metrics[0]))?;
        let is_filled = |&column: &usize| !matches!(cells[column], Cell::Null | Cell::Bare([]) | Cell::Quoted([]));
        let Some(column) = scanned.start.filter(is_filled) else { return Ok(batch.push(series, time, value)?) };
        let start = layout.clock.read(cells[column]).map_err(|problem| layout.locate(column, problem))?;
        Ok(batch.push_with_start(series, time, value, start)?)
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
        Batch::labels_of_row(series.as_deref(), pairs).map_err(|error| match error {
            silverpack::Error::Sort(_) => error.into(),
            _ => Problem::Series(error).into(),
        })
    }
}

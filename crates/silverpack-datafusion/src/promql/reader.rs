//! Turns one partition's tasks into points on a grid, holding no more than a task and a window of samples.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Float64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::buffer::NullBuffer;
use silverpack::Result;
use silverpack::scan::{BatchLayout, Column, Needs, SeriesBatch, Task, histogram_array};
use silverpack::series::{Kind, Omission, Run, Samples, Tally};

use super::counter::Counter;
use super::grid::{Function, Grid, Position, push_float};
use crate::scan::{Batches, Claims};

const BATCH_POINTS: usize = 32 << 10;
const TEXT: Omission = Omission("text samples left out of rate, increase and resample");

/// Points of consecutive series.
#[derive(Default)]
pub(crate) struct Points {
    pub series: SeriesBatch,
    /// Those of each series.
    pub rows: Vec<Range<usize>>,
    pub samples: Samples,
}

impl Points {
    fn batch(&self, layout: &BatchLayout) -> Result<RecordBatch> {
        let Samples { times, words, extras } = &self.samples;
        let rows: Vec<_> = self.rows.iter().map(Range::len).collect();
        let is_float = |row: usize| extras.kind(row) == Kind::Float;
        let finish = |(array, column): (Option<ArrayRef>, &Column)| match (array, column) {
            (Some(array), _) => Ok(array),
            (None, Column::Timestamp) => Ok(layout.time_column(times.clone().into(), None)),
            (None, Column::Value) => {
                let nulls = (!extras.kinds.is_empty()).then(|| (0..words.len()).map(is_float).collect::<NullBuffer>());
                Ok(Arc::new(Float64Array::new(words.iter().copied().map(f64::from_bits).collect(), nulls)) as ArrayRef)
            }
            (None, _) => histogram_array(
                (0..words.len()).map(|row| (!is_float(row)).then(|| &extras.histograms[words[row] as usize])),
            ),
        };
        let arrays = self.series.columns(layout.columns(), &rows)?.into_iter().zip(layout.columns()).map(finish);
        let options = RecordBatchOptions::new().with_row_count(Some(times.len()));
        Ok(RecordBatch::try_new_with_options(layout.schema(), arrays.collect::<Result<_>>()?, &options)?)
    }
}

pub(crate) struct GridReader {
    grid: Grid,
    claims: Claims,
    /// The latest task, its samples, and the position and rows of each series that still has points to give.
    task: Option<Task>,
    samples: Samples,
    waiting: VecDeque<(usize, Range<usize>)>,
    /// Set once the first waiting series has begun. It outlasts the task if the series does.
    position: Option<Position>,
    counter: Counter,
    is_prepared: bool,
    points: Points,
}

impl GridReader {
    pub(crate) fn new(mut grid: Grid, claims: Claims) -> Self {
        if claims.is_repeat() {
            grid.tally = Tally::default();
        }
        let (task, samples, waiting, position, counter, points) = Default::default();
        Self { grid, claims, task, samples, waiting, position, counter, is_prepared: false, points }
    }

    pub(crate) fn into_batches(mut self, layout: BatchLayout) -> Batches {
        Box::new(std::iter::from_fn(move || self.step().transpose().map(|points| points?.batch(&layout))))
    }

    /// The next points, which may be none. `None` is the end.
    pub(crate) fn step(&mut self) -> Result<Option<&Points>> {
        if self.waiting.is_empty() && !self.load()? {
            return Ok(None);
        }
        let Some(task) = &self.task else { return Ok(None) };
        let points = &mut self.points;
        points.series = SeriesBatch::default();
        points.rows.clear();
        points.samples.clear();
        while let Some((series, rows)) = self.waiting.front().cloned() {
            if !std::mem::replace(&mut self.is_prepared, true) && self.grid.function != Function::Resample {
                self.counter.prepare(&self.samples, rows.clone());
            }
            // The next task may repeat this one's last timestamp, so the points from there on wait for it.
            let goes_on = self.claims.is_mid_series() && series + 1 == task.series().len();
            let until = if goes_on { self.samples.times[rows.end - 1].saturating_sub(1) } else { i64::MAX };
            let from_prometheus = task.series().are_from_prometheus()?[series];
            let position = self.position.get_or_insert_with(|| self.grid.start(rows.start, from_prometheus));
            let (first, out) = (points.samples.len(), (&mut points.samples, BATCH_POINTS));
            let is_done = self.grid.evaluate((&self.samples, rows.end), &mut self.counter, position, until, out);
            if points.samples.len() > first {
                points.series.extend(task.series(), &[series as u32]);
                points.rows.push(first..points.samples.len());
            }
            if !is_done {
                break;
            }
            self.waiting.pop_front();
            self.is_prepared = false;
            self.position.take_if(|_| !goes_on);
        }
        Ok(Some(&self.points))
    }

    /// Decodes the next task behind what its first series still needs of the last one.
    fn load(&mut self) -> Result<bool> {
        let Some(task) = self.claims.next().transpose()? else { return Ok(false) };
        let mut carried = Samples::default();
        if let Some(position) = &mut self.position {
            let first = self.grid.first_needed(&self.samples.times, position).min(self.samples.len() - 1);
            self.samples.runs(first..self.samples.len()).for_each(|run| carried.extend(run));
            position.window = 0..0;
            self.waiting.push_back((0, 0..carried.len()));
        }
        self.samples.clear();
        carried.runs(0..carried.len()).for_each(|run| self.samples.extend(run));
        task.for_each_run(Needs::ALL, |series, run| self.append(series, run))?;
        self.task = Some(task);
        Ok(true)
    }

    /// Adds a run as floats or histograms. Of samples that share a timestamp it keeps the last.
    fn append(&mut self, series: usize, run: Run<'_>) {
        if run.kind == Kind::Text || run.is_empty() {
            return self.grid.tally.add(TEXT, run.len() as u64);
        }
        let samples = &mut self.samples;
        let start = self.waiting.pop_back_if(|(last, _)| *last == series).map_or(samples.len(), |(_, rows)| rows.start);
        if samples.times[start..].last() == run.times.first() {
            samples.times.pop();
            samples.words.pop();
            samples.extras.truncate(samples.times.len());
        }
        let run = Run { starts: &[], ..run };
        let has_repeats = run.times.windows(2).fold(false, |any, pair| any | (pair[0] == pair[1]));
        if matches!(run.kind, Kind::Float | Kind::Histogram) && !has_repeats {
            samples.extend(run);
        } else {
            for row in (0..run.len()).filter(|&row| run.times.get(row + 1) != Some(&run.times[row])) {
                match run.kind.to_f64(run.words[row]) {
                    Some(value) => push_float(samples, run.times[row], value),
                    None => samples.push(run.times[row], run.value(row), 0),
                }
            }
        }
        self.waiting.push_back((series, start..samples.len()));
    }
}

//! The table of partial aggregates that takes the place of a scan of samples.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Float64Array, Int64Array, RecordBatch, StringArray};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableType};
use datafusion::physical_plan::ExecutionPlan;
use silverpack::scan::{BatchLayout, Column, Stretch};
use silverpack::series::{Kind, order_key};

use super::cells::{Cell, Cells, Shape};
use super::totals::Totals;
use crate::SamplesTable;
use crate::promql::GridReader;
use crate::scan::{Batches, Claims, Share};
use crate::tables::listed;

/// A guess, for the join planner.
const SAMPLES_A_CELL: u64 = 1_000;

/// What is known of the samples in one group and bucket.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Partial {
    Rows,
    Count,
    Sum,
    Min,
    Max,
    First,
    Last,
}

impl Partial {
    pub(super) fn name(self) -> &'static str {
        match self {
            Self::Rows => "count(*)",
            Self::Count => "count(value)",
            Self::Sum => "sum(value)",
            Self::Min => "min(value)",
            Self::Max => "max(value)",
            Self::First => "min(timestamp)",
            Self::Last => "max(timestamp)",
        }
    }

    fn field(self, time: &Field) -> Field {
        match self {
            Self::Rows | Self::Count => Field::new(self.name(), DataType::Int64, false),
            Self::Sum | Self::Min | Self::Max => Field::new(self.name(), DataType::Float64, true),
            Self::First | Self::Last => time.clone().with_name(self.name()),
        }
    }

    fn array(self, cells: &[Cell], layout: &BatchLayout) -> ArrayRef {
        let totals = || cells.iter().map(|cell| &cell.totals);
        let integers = |get: fn(&Totals) -> i64| totals().map(get).collect();
        let doubles = |get: fn(&Totals) -> f64| -> ArrayRef {
            Arc::new(totals().map(|totals| (totals.count > 0).then(|| get(totals))).collect::<Float64Array>())
        };
        match self {
            Self::Rows => Arc::new(Int64Array::new(integers(|totals| totals.rows as i64), None)),
            Self::Count => Arc::new(Int64Array::new(integers(|totals| totals.count as i64), None)),
            Self::Sum => doubles(|totals| totals.sum),
            Self::Min => doubles(|totals| f64::from_bits(order_key(totals.min as u64) as u64)),
            Self::Max => doubles(|totals| f64::from_bits(order_key(totals.max as u64) as u64)),
            Self::First => layout.time_column(integers(|totals| totals.span.min), None),
            Self::Last => layout.time_column(integers(|totals| totals.span.max), None),
        }
    }
}

/// Its columns are the keys, then any `value_text`, then each bucket's start as `timestamp` if there are buckets, then the partials.
/// A group may have several rows for one bucket.
#[derive(Debug, Clone)]
pub(super) struct PartialsTable {
    pub samples: SamplesTable,
    /// The conditions on labels and time, and those on values that the shape's filter stands for.
    pub filters: Vec<Expr>,
    pub value_filters: Vec<Expr>,
    pub shape: Shape,
    pub partials: Vec<Partial>,
    /// Whether the query asks only which groups have samples. Each series then counts as one row.
    pub only_lists: bool,
}

#[async_trait]
impl TableProvider for PartialsTable {
    fn schema(&self) -> SchemaRef {
        let unit = self.samples.plan.dataset.unit();
        let time = Column::Timestamp.field(unit);
        let keys = self.shape.keys.iter().chain(self.shape.by_text.then_some(&Column::Exact(Kind::Text)));
        let keys = keys.map(|key| key.field(unit)).chain(self.shape.buckets.map(|_| time.clone()));
        Schema::new(keys.chain(self.partials.iter().map(|partial| partial.field(&time))).collect::<Vec<_>>()).into()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        _: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let selection = self.samples.select(session, &self.filters)?;
        let whole = self.schema();
        let projection = projection.map_or_else(|| (0..whole.fields().len()).collect(), <[_]>::to_vec);
        let schema = Arc::new(whole.project(&projection)?);
        let (table, grid) = (Arc::new(self.clone()), selection.grid.clone());
        let read = move |claims: Claims| -> Batches {
            let input = match &grid {
                Some(grid) => Input::Grid(Box::new(GridReader::new(grid.clone(), claims))),
                None => Input::Samples(claims),
            };
            let cells = Cells::new(table.shape.clone(), table.samples.plan.level);
            let (mut reader, projection) =
                (Reader { table: table.clone(), input: Some(input), cells }, projection.clone());
            let empty = whole.project(&projection).map(|schema| RecordBatch::new_empty(schema.into())).ok();
            Box::new(std::iter::from_fn(move || {
                reader.input.as_ref()?;
                match reader.step() {
                    Ok(Some(batch)) => Some(batch.project(&projection).map_err(Into::into)),
                    Ok(None) => empty.clone().map(Ok),
                    Err(error) => Some(Err(error)),
                }
            }))
        };
        let mut scan = selection.scan(session, "SilverpackAggregate", schema, SAMPLES_A_CELL, read);
        if self.only_lists {
            (scan.plan.lists_series_only, scan.share) = (true, Share::WholeSeries);
        }
        scan.plan.in_any_order = selection.grid.is_none() && !self.shape.keys.contains(&Column::Series);
        let unit = self.samples.plan.dataset.unit();
        scan.details.push(("values", listed(&self.value_filters)));
        scan.details.push(("bucket", listed(self.shape.buckets.map(|buckets| format!("{} {unit}", buckets.width)))));
        Ok(scan.into_exec())
    }
}

enum Input {
    Samples(Claims),
    Grid(Box<GridReader>),
}

/// One partition.
struct Reader {
    table: Arc<PartialsTable>,
    /// Gone once it has been read.
    input: Option<Input>,
    cells: Cells,
}

impl Reader {
    /// Takes in one task, and hands on the totals if they are many or there is no more.
    fn step(&mut self) -> silverpack::Result<Option<RecordBatch>> {
        if !self.take_in()? {
            self.input = None;
        }
        (self.input.is_none() || self.cells.is_full()).then(|| self.batch()).transpose()
    }

    fn take_in(&mut self) -> silverpack::Result<bool> {
        let cells = &mut self.cells;
        match &mut self.input {
            Some(Input::Samples(claims)) if self.table.only_lists => {
                let Some(series) = claims.next_series()? else { return Ok(false) };
                let row = Stretch::Constant { value: 0.0, times: &[0] };
                cells.groups.number(&series)?.into_iter().for_each(|group| cells.add(group, row));
            }
            Some(Input::Samples(claims)) => {
                let Some(task) = claims.next().transpose()? else { return Ok(false) };
                let groups = cells.groups.number(task.series())?;
                task.for_each_stretch(self.table.shape.needs(), |series, stretch| cells.add(groups[series], stretch))?;
            }
            Some(Input::Grid(reader)) => {
                let Some(points) = reader.step()? else { return Ok(false) };
                for (group, rows) in cells.groups.number(&points.series)?.into_iter().zip(&points.rows) {
                    points.samples.runs(rows.clone()).for_each(|run| cells.add(group, Stretch::Run(run)));
                }
            }
            None => return Ok(false),
        }
        Ok(true)
    }

    fn batch(&mut self) -> silverpack::Result<RecordBatch> {
        let PartialsTable { samples: SamplesTable { layout, .. }, shape, partials, .. } = &*self.table;
        let (groups, texts, cells) = self.cells.take();
        let by_group = cells.chunk_by(|a, b| a.group == b.group);
        let (numbers, rows): (Vec<_>, Vec<_>) = by_group.map(|cells| (cells[0].group, cells.len())).unzip();
        let starts = shape.buckets.map(|_| layout.time_column(cells.iter().map(|cell| cell.start).collect(), None));
        let texts = cells.iter().map(|cell| cell.text.checked_sub(1).map(|position| &*texts[position as usize]));
        let texts = shape.by_text.then(|| Arc::new(texts.collect::<StringArray>()) as ArrayRef);
        let keys = groups.into_columns(&shape.keys, &numbers, &rows)?.into_iter().chain(texts).chain(starts);
        let columns = keys.chain(partials.iter().map(|partial| partial.array(&cells, layout))).collect();
        Ok(RecordBatch::try_new(self.table.schema(), columns)?)
    }
}

//! The `series` table.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Array, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::ExecutionPlan;
use silverpack::Plan;
use silverpack::scan::{BatchLayout, Column, SeriesBatch, SeriesSummary};

use super::SamplesTable;
use super::ordering::orderings;
use crate::scan::{Batches, Claims, Scan, Share};

/// A guess, for the join planner.
const SAMPLES_A_SERIES: u64 = 1_000;
/// A batch ends once it has this many rows, or has taken this many tasks.
const BATCH_ROWS: usize = 4096;
const BATCH_TASKS: usize = 32;

/// One row a series that has samples: `series`, `first_timestamp`, `last_timestamp`, `sample_count`,
/// `stored_bytes`, and a column for each label.
#[derive(Debug, Clone)]
pub struct SeriesTable {
    samples: SamplesTable,
    facts: Vec<Fact>,
    schema: SchemaRef,
}

#[derive(Debug, Clone, PartialEq, Eq)]
enum Fact {
    Labels(Column),
    First,
    Last,
    Samples,
    Bytes,
}

impl SeriesTable {
    /// The series that `plan` reads.
    pub fn new(plan: Plan) -> Result<Self> {
        SamplesTable::new(plan).map(Self::of)
    }

    pub(crate) fn of(samples: SamplesTable) -> Self {
        let time = samples.layout.time_column(Vec::new().into(), None).data_type().clone();
        let own = [
            (Fact::First, Field::new("first_timestamp", time.clone(), false)),
            (Fact::Last, Field::new("last_timestamp", time, false)),
            (Fact::Samples, Field::new("sample_count", DataType::Int64, false)),
            (Fact::Bytes, Field::new("stored_bytes", DataType::Int64, false)),
        ];
        let (mut facts, mut fields) = (Vec::new(), Vec::new());
        for (column, field) in samples.layout.columns().iter().zip(samples.layout.schema().fields()) {
            if matches!(column, Column::Series | Column::Label(_)) {
                facts.push(Fact::Labels(column.clone()));
                fields.push(field.clone());
            }
        }
        facts.splice(1..1, own.iter().map(|(fact, _)| fact.clone()));
        fields.splice(1..1, own.map(|(_, field)| field.into()));
        Self { samples, facts, schema: Schema::new(fields).into() }
    }
}

#[async_trait]
impl TableProvider for SeriesTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        self.samples.supports_filters_pushdown(filters)
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let selection = self.samples.select(session, filters)?;
        let projection = projection.map_or_else(|| (0..self.facts.len()).collect(), <[_]>::to_vec);
        let schema = Arc::new(self.schema.project(&projection)?);
        let listing = Arc::new(Listing {
            facts: projection.iter().map(|&index| self.facts[index].clone()).collect(),
            schema: schema.clone(),
            layout: self.samples.layout.clone(),
        });
        let lists_series_only = listing.shows_only_labels();
        let read = move |mut claims: Claims| -> Batches {
            let listing = listing.clone();
            Box::new(std::iter::from_fn(move || listing.next_batch(&mut claims).transpose()))
        };
        let orderings = if limit.is_none() { orderings(&selection, &schema)? } else { Vec::new() };
        let mut scan = selection.scan(session, "SilverpackSeries", schema, SAMPLES_A_SERIES, read);
        scan.plan.lists_series_only = lists_series_only;
        Ok(Scan { share: Share::WholeSeries, orderings, limit, ..scan }.into_exec())
    }
}

struct Listing {
    facts: Vec<Fact>,
    schema: SchemaRef,
    layout: BatchLayout,
}

impl Listing {
    fn shows_only_labels(&self) -> bool {
        self.facts.iter().all(|fact| matches!(fact, Fact::Labels(_)))
    }

    fn next_batch(&self, claims: &mut Claims) -> silverpack::Result<Option<RecordBatch>> {
        if self.shows_only_labels() {
            return claims.next_series()?.map(|series| self.batch(&series, &[])).transpose();
        }
        let (mut series, mut summaries) = (SeriesBatch::default(), Vec::<SeriesSummary>::new());
        let mut tasks = 0;
        while (claims.is_mid_series() || series.len() < BATCH_ROWS && tasks < BATCH_TASKS)
            && let Some(task) = claims.next().transpose()?
        {
            tasks += 1;
            let with_spans = self.facts.contains(&Fact::First) || self.facts.contains(&Fact::Last);
            let mut found = task.summarize(with_spans)?.into_iter();
            if let Some(last) = summaries.last_mut().filter(|_| task.continues_previous()) {
                last.add(found.next().unwrap_or_default());
            }
            let new = task.series().len() - found.len()..task.series().len();
            series.extend(task.series(), &new.map(|position| position as u32).collect::<Vec<_>>());
            summaries.extend(found);
        }
        let (present, summaries): (Vec<_>, Vec<_>) = (0..).zip(summaries).filter(|(_, it)| it.samples > 0).unzip();
        (tasks > 0).then(|| self.batch(&series.pick(&present), &summaries)).transpose()
    }

    fn batch(&self, series: &SeriesBatch, summaries: &[SeriesSummary]) -> silverpack::Result<RecordBatch> {
        let labels = |fact: &Fact| if let Fact::Labels(column) = fact { Some(column.clone()) } else { None };
        let labels: Vec<_> = self.facts.iter().filter_map(labels).collect();
        let mut labels = series.columns(&labels, &vec![1; series.len()])?.into_iter().flatten();
        let each = |get: fn(&SeriesSummary) -> i64| summaries.iter().map(get).collect();
        let counts = |get| Arc::new(Int64Array::new(each(get), None)) as ArrayRef;
        let arrays = self.facts.iter().filter_map(|fact| match fact {
            Fact::Labels(_) => labels.next(),
            Fact::First => Some(self.layout.time_column(each(|summary| summary.span.min), None)),
            Fact::Last => Some(self.layout.time_column(each(|summary| summary.span.max), None)),
            Fact::Samples => Some(counts(|summary| summary.samples as i64)),
            Fact::Bytes => Some(counts(|summary| summary.bytes as i64)),
        });
        let options = RecordBatchOptions::new().with_row_count(Some(series.len()));
        Ok(RecordBatch::try_new_with_options(self.schema.clone(), arrays.collect(), &options)?)
    }
}

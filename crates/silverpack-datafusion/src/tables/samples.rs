//! The `samples` table, and the tables that `rate`, `increase` and `resample` make of it.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::{Session, TableProvider};
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, TableProviderFilterPushDown, TableType};
use datafusion::physical_plan::{ExecutionPlan, Partitioning};
use silverpack::scan::{BatchLayout, Column};
use silverpack::series::{Kind, Kinds, METRIC_NAME};
use silverpack::{Plan, Selector};

use super::Selection;
use super::ordering::{ascending, orderings};
use crate::error::external;
use crate::narrow::{self, TimeBounds, ValueSet};
use crate::promql::{Grid, GridReader};
use crate::scan::{Batches, Claims, Scan, Share};
use crate::window::{Numbering, SERIES_NUMBER};

/// One task gives this many rows, so more partitions would only read in vain.
const SMALL_LIMIT: usize = 50_000;

/// One row a sample: `series`, `timestamp`, `value`, the exact values, and a column for each label.
#[derive(Debug, Clone)]
pub struct SamplesTable {
    pub(crate) plan: Plan,
    pub(crate) layout: BatchLayout,
    pub(crate) grid: Option<Grid>,
    /// The layout's columns, and perhaps [`SERIES_NUMBER`] after them.
    schema: SchemaRef,
}

impl SamplesTable {
    /// The samples that `plan` reads.
    pub fn new(plan: Plan) -> Result<Self> {
        let mut labels = plan.dataset.label_names().map_err(external)?;
        labels.remove(METRIC_NAME.as_bytes());
        let labels = [METRIC_NAME.as_bytes().into()].into_iter().chain(labels).map(Column::Label);
        Ok(Self::with_columns(plan, Column::defaults(Kinds::ALL).into_iter().chain(labels).collect(), None))
    }

    fn with_columns(plan: Plan, columns: Vec<Column>, grid: Option<Grid>) -> Self {
        let layout = BatchLayout::new(columns, plan.dataset.unit());
        Self { plan, schema: layout.schema(), layout, grid }
    }

    /// The points of `grid` for the series that match.
    pub(crate) fn on_grid(&self, selector: &Selector, grid: Grid) -> Self {
        let mut plan = self.plan.clone();
        selector.matchers.iter().for_each(|matcher| narrow::require(&mut plan, matcher.clone()));
        plan.keeps_stale = grid.needs_stale_markers();
        let is_kept = |column: &&Column| match column {
            Column::Exact(kind) => *kind == Kind::Histogram,
            other => **other != Column::StartTimestamp,
        };
        Self::with_columns(plan, self.layout.columns().iter().filter(is_kept).cloned().collect(), Some(grid))
    }

    /// This table with [`SERIES_NUMBER`] as its last column, unless it has a column of that name.
    pub(crate) fn numbered(&self) -> Option<Self> {
        let number = Arc::new(Field::new(SERIES_NUMBER, DataType::UInt64, false));
        let schema = Schema::new(self.schema.fields().iter().cloned().chain([number]).collect::<Vec<_>>());
        self.schema.fields().find(SERIES_NUMBER).is_none().then(|| Self { schema: schema.into(), ..self.clone() })
    }

    pub(crate) fn pushdown(&self, filter: &Expr) -> TableProviderFilterPushDown {
        match TimeBounds::of(filter, self.plan.dataset.unit()) {
            _ if narrow::is_on_labels(filter, &self.layout) => TableProviderFilterPushDown::Exact,
            Some(bounds) if bounds.is_exact => TableProviderFilterPushDown::Exact,
            Some(_) => TableProviderFilterPushDown::Inexact,
            None if self.grid.is_none() && ValueSet::of(filter).is_some() => TableProviderFilterPushDown::Inexact,
            None => TableProviderFilterPushDown::Unsupported,
        }
    }

    /// Applies those of `filters` that can be pushed down.
    pub(crate) fn select(&self, session: &dyn Session, filters: &[Expr]) -> Result<Selection> {
        let (mut plan, mut grid, unit) = (self.plan.clone(), self.grid.clone(), self.plan.dataset.unit());
        let (label_filters, time_filters): (Vec<_>, Vec<_>) =
            filters.iter().cloned().partition(|filter| narrow::is_on_labels(filter, &self.layout));
        let (value_filters, time_filters): (Vec<_>, Vec<_>) =
            time_filters.into_iter().partition(|filter| ValueSet::of(filter).is_some());
        let values = value_filters.iter().filter_map(ValueSet::of).reduce(|all, set| all.and(&set));
        plan.value_hint = values.and_then(|values| values.hint()).filter(|_| grid.is_none());
        let each = time_filters.iter().filter_map(|filter| TimeBounds::of(filter, unit));
        let mut bounds = each.fold(TimeBounds::ALL, |all, bounds| all.and(&bounds));
        if let Some(grid) = &mut grid {
            bounds.range = grid.restrict(&bounds.range);
        }
        plan.time_range = plan.time_range.start.max(bounds.range.start)..plan.time_range.end.min(bounds.range.end);
        narrow::select_series(&mut plan, &self.layout, &label_filters, session)?;
        Ok(Selection { plan, grid, label_filters, time_filters })
    }
}

#[async_trait]
impl TableProvider for SamplesTable {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    fn table_type(&self) -> TableType {
        TableType::Base
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        Ok(filters.iter().map(|filter| self.pushdown(filter)).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        limit: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let selection = self.select(session, filters)?;
        let projection = projection.map_or_else(|| (0..self.schema.fields().len()).collect(), <[_]>::to_vec);
        let schema = Arc::new(self.schema.project(&projection)?);
        let columns: Vec<_> = projection.iter().map(|&index| self.layout.columns().get(index).cloned()).collect();
        let number_place = columns.iter().position(Option::is_none);
        let numbering = number_place.map(|place| Numbering::new(schema.clone(), place));
        let layout = BatchLayout::new(columns.into_iter().flatten().collect(), self.plan.dataset.unit());
        let layout = if numbering.is_some() { Numbering::input(&layout, self.plan.dataset.unit()) } else { layout };
        let grid = selection.grid.clone();
        let read = move |claims: Claims| {
            let layout = layout.clone();
            let batches: Batches = match &grid {
                Some(grid) => GridReader::new(grid.clone(), claims).into_batches(layout),
                None => Box::new(claims.map(move |task| layout.batch(task?))),
            };
            match &numbering {
                Some(numbering) => numbering.apply(batches),
                None => batches,
            }
        };
        let mut scan = Scan { limit, ..selection.scan(session, "SilverpackScan", schema.clone(), 1, read) };
        if let Some(rows) = selection.plan.exact_samples().filter(|_| selection.grid.is_none()) {
            scan.statistics.num_rows = Precision::Exact((rows as usize).min(limit.unwrap_or(usize::MAX)));
        } else if let Some(samples) = selection.few_samples()? {
            scan.statistics.num_rows = Precision::Inexact(samples);
        }
        if limit.is_some_and(|limit| limit <= SMALL_LIMIT) {
            scan.partitioning = Partitioning::UnknownPartitioning(1);
        } else if limit.is_some() {
            // Each partition stops at the limit by itself.
            scan.statistics = scan.statistics.to_inexact();
        }
        match ascending(&schema, SERIES_NUMBER).filter(|_| number_place.is_some()) {
            Some(by_number) => {
                scan.share = Share::WholeSeries;
                // With fewer partitions than it wants, DataFusion would shuffle the rows and sort them again.
                scan.partitioning =
                    Partitioning::Hash(vec![by_number.expr.clone()], session.config().target_partitions());
                scan.orderings = vec![[by_number].into_iter().chain(ascending(&schema, "timestamp")).collect()];
            }
            None if limit.is_none() => scan.orderings = orderings(&selection, &schema)?,
            None => {}
        }
        Ok(scan.into_exec())
    }
}

//! Spares windows over `PARTITION BY series ORDER BY timestamp` their sort.
//!
//! A scan gives each series' rows together and in time order, but DataFusion can only be told of sorted
//! columns, and the text of `series` is not sorted. So the scan numbers the series, and windows use the number.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use datafusion::arrow::array::{Array, AsArray, RecordBatch, UInt64Array};
use datafusion::arrow::datatypes::{Int32Type, SchemaRef};
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::logical_expr::{Expr, LogicalPlan, Projection, TableScanBuilder, Window, ident};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use silverpack::TimeUnit;
use silverpack::scan::{BatchLayout, Column};

use crate::SamplesTable;
use crate::lineage::Lineage;
use crate::narrow::is_column;
use crate::scan::Batches;

/// A column that differs between series, and rises within a partition.
pub(crate) const SERIES_NUMBER: &str = "series#";

#[derive(Debug)]
pub(crate) struct NumberSeries;

impl OptimizerRule for NumberSeries {
    fn name(&self) -> &str {
        "silverpack_number_series"
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Window(window) = &plan else { return Ok(Transformed::no(plan)) };
        let Some((table, functions)) = by_number(window) else { return Ok(Transformed::no(plan)) };
        let numbered = LogicalPlan::Window(Window::try_new(functions, with_number(&window.input, table)?.into())?);
        let columns = window.schema.columns().into_iter().map(Expr::Column).collect();
        Ok(Transformed::yes(LogicalPlan::Projection(Projection::try_new(columns, numbered.into())?)))
    }
}

/// The numbered table and the functions over it, if each is partitioned by `series` alone.
fn by_number(window: &Window) -> Option<(SamplesTable, Vec<Expr>)> {
    let lineage = Lineage::of(&window.input)?;
    let renumber = |expr: &Expr| {
        let Expr::WindowFunction(mut function) = expr.clone().unalias() else { return None };
        let [key] = &mut function.params.partition_by[..] else { return None };
        is_column(&lineage.resolve(key)?, "series").then(|| *key = ident(SERIES_NUMBER))?;
        let (qualifier, name) = expr.qualified_name();
        Some(Expr::WindowFunction(function).alias_qualified(qualifier, name))
    };
    let functions = window.window_expr.iter().map(renumber).collect::<Option<_>>()?;
    Some((lineage.table.numbered()?, functions))
}

/// A plan that has a [`Lineage`], over `table` and with the number as one more column.
fn with_number(plan: &LogicalPlan, table: SamplesTable) -> Result<LogicalPlan> {
    let LogicalPlan::TableScan(scan) = plan else {
        let mut expressions = plan.expressions();
        expressions.extend(matches!(plan, LogicalPlan::Projection(_)).then(|| ident(SERIES_NUMBER)));
        return plan.with_new_exprs(expressions, vec![with_number(plan.inputs()[0], table)?]);
    };
    let number = table.layout.columns().len();
    let projection = scan.projection.as_ref().map(|projection| [projection.as_slice(), &[number]].concat());
    let source = provider_as_source(Arc::new(table));
    let numbered = TableScanBuilder::new(scan.table_name.clone(), source).with_projection(projection);
    numbered.with_filters(scan.filters.clone()).build().map(LogicalPlan::TableScan)
}

/// Adds [`SERIES_NUMBER`] to the batches of a scan's partitions.
pub(crate) struct Numbering {
    schema: SchemaRef,
    /// Where the number goes among the columns.
    place: usize,
    next: Arc<AtomicU64>,
}

impl Numbering {
    pub(crate) fn new(schema: SchemaRef, place: usize) -> Self {
        Self { schema, place, next: Arc::default() }
    }

    /// The layout to read so as to give `wanted` and the number: it has `series` in any case.
    pub(crate) fn input(wanted: &BatchLayout, unit: TimeUnit) -> BatchLayout {
        let missing = (!wanted.columns().contains(&Column::Series)).then_some(Column::Series);
        BatchLayout::new(wanted.columns().iter().cloned().chain(missing).collect(), unit)
    }

    pub(crate) fn apply(&self, batches: Batches) -> Batches {
        let (schema, place, next) = (self.schema.clone(), self.place, self.next.clone());
        let mut open = (String::new(), 0);
        Box::new(batches.map(move |batch| {
            let batch = batch?;
            // The dictionary lists the batch's series in order, and the first may have begun in the batch before.
            let series = batch["series"].as_dictionary::<Int32Type>();
            let texts = series.values().as_string::<i32>();
            let base = next.fetch_add(texts.len() as u64, Ordering::Relaxed);
            let first = if texts.iter().next().flatten() == Some(&open.0) { open.1 } else { base };
            let number = |key: usize| if key == 0 { first } else { base + key as u64 };
            let numbers = UInt64Array::from_iter_values(series.keys().values().iter().map(|&key| number(key as usize)));
            if let Some(last) = texts.len().checked_sub(1) {
                open = (texts.value(last).to_owned(), number(last));
            }
            let mut columns = batch.columns()[..schema.fields().len() - 1].to_vec();
            columns.insert(place, Arc::new(numbers));
            Ok(RecordBatch::try_new(schema.clone(), columns)?)
        }))
    }
}

//! The rows of a table that pass its filters.

use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::Session;
use datafusion::common::Statistics;
use datafusion::common::stats::Precision;
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::physical_plan::Partitioning;
use silverpack::Plan;
use silverpack::scan::Task;

use super::listed;
use crate::error::external;
use crate::promql::Grid;
use crate::scan::{Batches, Claims, Scan, Share};

/// Waking another thread takes longer than reading this many samples.
const SAMPLES_A_PARTITION: u64 = 200_000;
/// A guess at how many series there are for each that a selector keeps.
const SELECTIVITY: u64 = 20;
const FEW_TASKS: usize = 8;

pub(crate) struct Selection {
    pub plan: Plan,
    /// Set if the rows are a function's points, and not the samples themselves.
    pub grid: Option<Grid>,
    pub label_filters: Vec<Expr>,
    pub time_filters: Vec<Expr>,
}

impl Selection {
    /// The stored samples that it reads, if they are few enough to count at once. Joins hash their smaller side.
    pub(super) fn few_samples(&self) -> Result<Option<usize>> {
        // A filter may have to see every series before it finds a few.
        if self.grid.is_some() || self.plan.filter.is_some() {
            return Ok(None);
        }
        let tasks = self.plan.tasks().and_then(|tasks| tasks.take(FEW_TASKS).collect::<Result<Vec<_>, _>>());
        let tasks = tasks.map_err(external)?;
        Ok((tasks.len() < FEW_TASKS).then(|| tasks.iter().map(Task::stored_samples).sum()))
    }

    /// A scan of these rows that promises no order, and guesses that it gives a row for every `samples_a_row`.
    pub(crate) fn scan(
        &self,
        session: &dyn Session,
        name: &'static str,
        schema: SchemaRef,
        samples_a_row: u64,
        read: impl Fn(Claims) -> Batches + Send + Sync + 'static,
    ) -> Scan {
        let stored = self.plan.dataset.stored_samples();
        let partitions = session.config().target_partitions().min(1 + (stored / SAMPLES_A_PARTITION) as usize);
        let is_narrowed = !self.plan.selectors.is_empty() || self.plan.filter.is_some();
        let rows = stored / samples_a_row / if is_narrowed { SELECTIVITY } else { 1 };
        Scan {
            name,
            details: vec![
                ("function", listed(&self.grid)),
                ("columns", listed(schema.fields().iter().map(|field| field.name()))),
                ("labels", listed(&self.label_filters)),
                ("time", listed(&self.time_filters)),
            ],
            plan: self.plan.clone(),
            share: if self.grid.is_some() { Share::WholeSeries } else { Share::Task },
            read: Box::new(read),
            partitioning: Partitioning::UnknownPartitioning(partitions),
            orderings: Vec::new(),
            statistics: Statistics::new_unknown(&schema).with_num_rows(Precision::Inexact(rows.max(1) as usize)),
            schema,
            limit: None,
        }
    }
}

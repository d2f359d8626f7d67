//! The orders that hold within a partition, in SQL's own collation.
//!
//! The text of `series` is in no such order: `le` sorts last and by number, and `a_b` comes before `a{`.

use std::sync::Arc;

use datafusion::arrow::compute::SortOptions;
use datafusion::arrow::datatypes::Schema;
use datafusion::error::Result;
use datafusion::physical_expr::PhysicalSortExpr;
use datafusion::physical_expr::expressions::Column;
use silverpack::scan::Task;
use silverpack::series::METRIC_NAME;

use super::Selection;
use crate::error::external;
use crate::narrow::pinned_text;

pub(super) fn orderings(selection: &Selection, schema: &Schema) -> Result<Vec<Vec<PhysicalSortExpr>>> {
    let is_pinned = |name| selection.label_filters.iter().any(|filter| pinned_text(filter, name).is_some());
    if is_pinned("series") {
        return Ok(ascending(schema, "timestamp").map(|time| vec![time]).into_iter().collect());
    }
    let Some(mut by_name) = ascending(schema, METRIC_NAME) else { return Ok(Vec::new()) };
    if !is_pinned(METRIC_NAME) {
        // Bytes that are no UTF-8 show as `\xNN`, which sorts elsewhere.
        let names = selection.plan.label_values(METRIC_NAME.as_bytes()).map_err(external)?;
        if names.iter().any(|name| str::from_utf8(name).is_err()) {
            return Ok(Vec::new());
        }
        // Series without a name come first, where `ORDER BY` puts nulls last.
        let first = selection.plan.tasks().and_then(|mut tasks| tasks.next().transpose()).map_err(external)?;
        let is_nameless =
            |task: Task| task.series().pick(&[0]).labels().map(|labels| labels.get(0).metric().is_empty());
        by_name.options.nulls_first = first.map_or(Ok(false), is_nameless).map_err(external)?;
    }
    Ok(vec![vec![by_name]])
}

pub(super) fn ascending(schema: &Schema, name: &str) -> Option<PhysicalSortExpr> {
    let column = Column::new(name, schema.fields().find(name)?.0);
    Some(PhysicalSortExpr::new(Arc::new(column), SortOptions { descending: false, nulls_first: false }))
}

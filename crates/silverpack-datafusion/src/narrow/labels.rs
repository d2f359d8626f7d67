//! Conditions on labels alone. One on a single label runs once for each of that label's values and becomes a
//! matcher, which lets sources use their indexes. Any other runs once a series.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, AsArray, DictionaryArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{DataType, Int32Type};
use datafusion::arrow::error::ArrowError;
use datafusion::catalog::Session;
use datafusion::common::DFSchema;
use datafusion::error::Result;
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::conjunction;
use datafusion::logical_expr::{Expr, Operator};
use datafusion::physical_expr::PhysicalExpr;
use silverpack::scan::{BatchLayout, Column, SeriesBatch};
use silverpack::series::{Matcher, label_text};
use silverpack::{Labels, Plan, Selector};

use super::{comparison, is_column, is_pure};
use crate::error::external;
use crate::tables::column_named;

/// Whether `expr` is the same for all rows of a series.
pub(crate) fn is_on_labels(expr: &Expr, layout: &BatchLayout) -> bool {
    let is_label = |name: &str| matches!(column_named(layout, name), Some(Column::Series | Column::Label(_)));
    is_pure(expr) && expr.column_refs().iter().all(|column| is_label(&column.name))
}

/// The text that `condition` requires the column `name` to equal.
pub(crate) fn pinned_text<'a>(condition: &'a Expr, name: &str) -> Option<&'a str> {
    let (subject, Operator::Eq, literal) = comparison(condition)? else { return None };
    let subject = match subject {
        Expr::Cast(cast) if cast.field.data_type().is_string() => &cast.expr,
        other => other,
    };
    literal.try_as_str().flatten().filter(|_| is_column(subject, name))
}

/// Narrows `plan` to the series that meet `conditions`, each of which [`is_on_labels`].
pub(crate) fn select_series(
    plan: &mut Plan,
    layout: &BatchLayout,
    conditions: &[Expr],
    session: &dyn Session,
) -> Result<()> {
    // Equalities go first: they shorten the search for other labels' values.
    let mut rest = Vec::new();
    for condition in conditions {
        match equality(condition, layout) {
            Some(matcher) => require(plan, matcher),
            None => rest.push(condition),
        }
        if let Some(labels) = pinned_text(condition, "series").and_then(|text| text.parse::<Labels>().ok()) {
            labels.as_ref().iter().for_each(|(name, value)| require(plan, Matcher::equal(name, value)));
        }
    }
    let mut per_series = Vec::new();
    for condition in rest {
        match Condition::new(condition, layout, session)?.to_matcher(plan)? {
            Some(matcher) => require(plan, matcher),
            None => per_series.push(condition.clone()),
        }
    }
    if let Some(condition) = conjunction(per_series) {
        let (condition, earlier) = (Condition::new(&condition, layout, session)?, plan.filter.take());
        plan.filter = Some(Arc::new(move |series| {
            let mut kept = condition.test_series(series)?;
            if let Some(earlier) = &earlier {
                kept.iter_mut().zip(earlier(series)?).for_each(|(kept, was_kept)| *kept &= was_kept);
            }
            Ok(kept)
        }));
    }
    Ok(())
}

fn equality(condition: &Expr, layout: &BatchLayout) -> Option<Matcher> {
    let name = &condition.column_refs().into_iter().next()?.name;
    let Column::Label(label) = column_named(layout, name)? else { return None };
    // No label is empty in SQL, and `\xNN` may stand for a byte that is no UTF-8.
    let text = pinned_text(condition, name).filter(|text| !text.is_empty() && !text.contains("\\x"))?;
    Some(Matcher::equal(label, text))
}

/// Adds a condition that every series of `plan` must meet.
pub(crate) fn require(plan: &mut Plan, matcher: Matcher) {
    if plan.selectors.is_empty() {
        plan.selectors.push(Selector::default());
    }
    plan.selectors.iter_mut().for_each(|selector| selector.matchers.push(matcher.clone()));
}

/// A condition, compiled for just the columns that it uses.
struct Condition {
    layout: BatchLayout,
    expr: Arc<dyn PhysicalExpr>,
}

impl Condition {
    fn new(condition: &Expr, table: &BatchLayout, session: &dyn Session) -> Result<Self> {
        let condition = unnormalize_col(condition.clone());
        let used = condition.column_refs().into_iter().filter_map(|column| column_named(table, &column.name).cloned());
        let layout = BatchLayout::new(used.collect(), Default::default());
        Ok(Self { expr: session.create_physical_expr(condition, &DFSchema::try_from(layout.schema())?)?, layout })
    }

    fn to_matcher(&self, plan: &Plan) -> Result<Option<Matcher>> {
        let [Column::Label(label)] = self.layout.columns() else { return Ok(None) };
        let mut values = plan.label_values(label).map_err(external)?;
        values.push(Box::default());
        let texts: Vec<_> = values.iter().map(|value| (!value.is_empty()).then(|| label_text(value))).collect();
        let column: DictionaryArray<Int32Type> = texts.iter().map(Option::as_deref).collect();
        // A value that makes the condition fail may belong to no series that is read, so the series decide.
        let Ok(kept) = self.test(vec![Arc::new(column)], values.len()) else { return Ok(None) };
        Ok(Some(Matcher::one_of(label, values.iter().zip(kept).filter_map(|(value, kept)| kept.then_some(value)))))
    }

    fn test_series(&self, series: &SeriesBatch) -> silverpack::Result<Vec<bool>> {
        let columns = series.columns(self.layout.columns(), &vec![1; series.len()])?.into_iter().flatten().collect();
        Ok(self.test(columns, series.len()).map_err(ArrowError::from)?)
    }

    fn test(&self, columns: Vec<ArrayRef>, rows: usize) -> Result<Vec<bool>> {
        let options = RecordBatchOptions::new().with_row_count(Some(rows));
        let batch = RecordBatch::try_new_with_options(self.layout.schema(), columns, &options)?;
        let holds = self.expr.evaluate(&batch)?.cast_to(&DataType::Boolean, None)?;
        Ok(holds.into_array(rows)?.as_boolean().iter().map(|holds| holds == Some(true)).collect())
    }
}

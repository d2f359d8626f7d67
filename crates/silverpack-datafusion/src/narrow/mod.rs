//! Turns SQL conditions into what a scan can apply: matchers on labels, a time range, and ranges of values.

mod labels;
mod time;
mod value;

use datafusion::common::tree_node::TreeNode;
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;

pub(crate) use labels::{is_on_labels, pinned_text, require, select_series};
pub(crate) use time::{TimeBounds, instant, timestamp_zone};
pub(crate) use value::ValueSet;

/// Reads `subject OP literal`, written either way round.
fn comparison(expr: &Expr) -> Option<(&Expr, Operator, &ScalarValue)> {
    let Expr::BinaryExpr(BinaryExpr { left, op, right }) = expr else { return None };
    match (&**left, &**right) {
        (subject, Expr::Literal(literal, _)) => Some((subject, *op, literal)),
        (Expr::Literal(literal, _), subject) => Some((subject, op.swap()?, literal)),
        _ => None,
    }
}

/// Whether `expr` is the column with this name.
pub(crate) fn is_column(expr: &Expr, name: &str) -> bool {
    matches!(expr, Expr::Column(column) if column.name == name)
}

/// Whether `expr` gives the same result whenever its columns are the same.
pub(crate) fn is_pure(expr: &Expr) -> bool {
    let reaches_out = |expr: &Expr| {
        Ok(matches!(
            expr,
            Expr::ScalarSubquery(_)
                | Expr::InSubquery(_)
                | Expr::SetComparison(_)
                | Expr::Exists(_)
                | Expr::OuterReferenceColumn(..)
                | Expr::Placeholder(_)
                | Expr::GroupingSet(_)
        ))
    };
    !expr.is_volatile() && !expr.exists(reaches_out).unwrap_or(true)
}

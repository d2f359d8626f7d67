//! Sees through the projections, aliases and filters between an operator and a [`SamplesTable`].

use std::sync::Arc;

use datafusion::catalog::default_table_source::DefaultTableSource;
use datafusion::common::tree_node::{Transformed, TreeNode};
use datafusion::common::{Column, DFSchemaRef};
use datafusion::logical_expr::expr_rewriter::unnormalize_col;
use datafusion::logical_expr::utils::split_conjunction_owned;
use datafusion::logical_expr::{Expr, LogicalPlan, TableScan};

use crate::SamplesTable;
use crate::narrow::is_pure;

/// A plan's rows in terms of the table's own columns, without qualifiers.
pub(crate) struct Lineage<'a> {
    pub table: &'a SamplesTable,
    pub scan: &'a TableScan,
    /// Every condition on the way, in the scan or above it.
    pub filters: Vec<Expr>,
    schema: DFSchemaRef,
    /// What each column of `schema` holds.
    columns: Vec<Expr>,
}

impl<'a> Lineage<'a> {
    pub(crate) fn of(plan: &'a LogicalPlan) -> Option<Self> {
        let schema = Arc::clone(plan.schema());
        match plan {
            LogicalPlan::TableScan(scan) if scan.fetch.is_none() && scan.skip.is_none() => {
                let table = scan.source.downcast_ref::<DefaultTableSource>()?.table_provider.downcast_ref()?;
                let columns =
                    schema.fields().iter().map(|field| Column::new_unqualified(field.name()).into()).collect();
                let filters = scan.filters.iter().cloned().map(unnormalize_col).collect();
                Some(Self { table, scan, filters, schema, columns })
            }
            LogicalPlan::SubqueryAlias(alias) => Some(Self { schema, ..Self::of(&alias.input)? }),
            LogicalPlan::Projection(projection) => {
                let input = Self::of(&projection.input)?;
                let columns = projection.expr.iter().map(|expr| input.resolve(expr)).collect::<Option<_>>()?;
                Some(Self { schema, columns, ..input })
            }
            LogicalPlan::Filter(filter) => {
                let mut input = Self::of(&filter.input)?;
                for condition in split_conjunction_owned(input.resolve(&filter.predicate)?) {
                    if !input.filters.contains(&condition) {
                        input.filters.push(condition);
                    }
                }
                Some(input)
            }
            _ => None,
        }
    }

    /// Rewrites an expression over the plan's columns as one over the table's, if it is safe to move.
    pub(crate) fn resolve(&self, expr: &Expr) -> Option<Expr> {
        let inline = |expr: Expr| match expr {
            Expr::Column(column) => Ok(Transformed::yes(self.columns[self.schema.index_of_column(&column)?].clone())),
            Expr::Alias(alias) => Ok(Transformed::yes(*alias.expr)),
            other => Ok(Transformed::no(other)),
        };
        is_pure(expr).then(|| expr.clone().transform_up(inline).ok())?.map(|inlined| inlined.data)
    }
}

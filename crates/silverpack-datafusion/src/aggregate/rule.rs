//! The optimizer rule that splits an aggregate in two, and moves the first half into the scan.

use std::sync::Arc;

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::Transformed;
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::functions_aggregate::average::Avg;
use datafusion::functions_aggregate::count::Count;
use datafusion::functions_aggregate::expr_fn::{max, min, sum};
use datafusion::functions_aggregate::min_max::{Max, Min};
use datafusion::functions_aggregate::sum::Sum;
use datafusion::logical_expr::expr::{AggregateFunction, Case};
use datafusion::logical_expr::{
    Aggregate, AggregateUDFImpl, Expr, LogicalPlan, LogicalPlanBuilder, TableProviderFilterPushDown, cast, ident, lit,
};
use datafusion::optimizer::{ApplyOrder, OptimizerConfig, OptimizerRule};
use silverpack::scan::Column;
use silverpack::series::Kind;

use super::buckets::Buckets;
use super::cells::Shape;
use super::partials::{Partial, PartialsTable};
use super::totals::Wanted;
use crate::lineage::Lineage;
use crate::narrow::{ValueSet, is_column};
use crate::promql::HistogramQuantile;
use crate::tables::column_named;

/// Computes `count`, `sum`, `min`, `max` and `avg` from chunks, without building rows.
///
/// [`register`](crate::register) adds it. `SessionContext::remove_optimizer_rule` takes it out by its [`NAME`](Self::NAME).
#[derive(Debug)]
pub struct AggregateInScan;

impl AggregateInScan {
    /// The rule's name.
    pub const NAME: &str = "silverpack_aggregate_in_scan";
}

impl OptimizerRule for AggregateInScan {
    fn name(&self) -> &str {
        Self::NAME
    }

    fn apply_order(&self) -> Option<ApplyOrder> {
        Some(ApplyOrder::BottomUp)
    }

    fn rewrite(&self, plan: LogicalPlan, _: &dyn OptimizerConfig) -> Result<Transformed<LogicalPlan>> {
        let LogicalPlan::Aggregate(aggregate) = &plan else { return Ok(Transformed::no(plan)) };
        match split(aggregate) {
            Some(split) => split.map(Transformed::yes),
            None => Ok(Transformed::no(plan)),
        }
    }
}

/// The same result from partial aggregates, if they can give it.
fn split(aggregate: &Aggregate) -> Option<Result<LogicalPlan>> {
    let lineage = Lineage::of(&aggregate.input)?;
    let samples = lineage.table;
    let mut finish = Finish::default();
    let groups = aggregate.group_expr.iter().map(|expr| lineage.resolve(expr)).collect::<Option<Vec<_>>>()?;
    let mut results: Vec<_> = groups.into_iter().map(|expr| finish.group(expr)).collect();
    for expr in &aggregate.aggr_expr {
        let Expr::AggregateFunction(call) = lineage.resolve(expr)? else { return None };
        results.push(finish.result(call)?);
    }
    if results.len() != aggregate.schema.fields().len() {
        return None;
    }

    let (mut filters, mut value_filters, mut filter, mut later) = (Vec::new(), Vec::new(), None, Vec::new());
    for condition in &lineage.filters {
        let pushdown = samples.pushdown(condition);
        filters.extend((pushdown != TableProviderFilterPushDown::Unsupported).then(|| condition.clone()));
        if let Some(set) = ValueSet::of(condition) {
            filter = Some(filter.unwrap_or_else(ValueSet::all).and(&set));
            value_filters.push(condition.clone());
        } else if pushdown != TableProviderFilterPushDown::Exact {
            later.push(condition.clone());
        }
    }
    finish.constants.extend(later.iter().cloned());

    let (mut keys, mut by_text) = (Vec::new(), false);
    for column in finish.constants.iter().flat_map(Expr::column_refs) {
        match column_named(&samples.layout, &column.name)? {
            key @ (Column::Series | Column::Label(_)) if !keys.contains(key) => keys.push(key.clone()),
            Column::Series | Column::Label(_) | Column::Timestamp => {}
            Column::Exact(Kind::Text) => by_text = true,
            _ => return None,
        }
    }
    keys.sort_by_key(Column::name);
    let buckets = Buckets::of(&finish.constants, &samples.plan.dataset);
    // A bucket for each timestamp saves work only where series share them, as on a grid.
    let saves_nothing =
        buckets.is_some_and(|buckets| buckets.width == 1) && (samples.grid.is_none() || keys.contains(&Column::Series));
    let mut partials = std::mem::take(&mut finish.partials);
    let only_lists = partials.is_empty() && buckets.is_none() && !by_text && filter.is_none() && samples.grid.is_none();
    partials.extend(partials.is_empty().then_some(Partial::Rows));
    let is_in_statistics = partials == [Partial::Rows]
        && finish.constants.is_empty()
        && lineage.filters.is_empty()
        && samples.grid.is_none()
        && samples.plan.exact_samples().is_some();
    if saves_nothing
        || is_in_statistics
        || partials.iter().any(|partial| column_named(&samples.layout, partial.name()).is_some())
    {
        return None;
    }
    let has = |partial| partials.contains(&partial);
    let wanted = Wanted {
        count: has(Partial::Count),
        sum: has(Partial::Sum),
        extremes: has(Partial::Min) || has(Partial::Max),
        span: has(Partial::First) || has(Partial::Last),
        filter,
    };
    let shape = Shape { keys, by_text, buckets, wanted };
    let table = PartialsTable { samples: samples.clone(), filters, value_filters, shape, partials, only_lists };
    let named = results.into_iter().zip(aggregate.schema.iter());
    let results = named.map(|(result, (qualifier, field))| result.alias_qualified(qualifier.cloned(), field.name()));
    let build = || {
        let scan =
            LogicalPlanBuilder::scan(lineage.scan.table_name.clone(), provider_as_source(Arc::new(table)), None)?;
        let filtered = later.into_iter().try_fold(scan, LogicalPlanBuilder::filter)?;
        filtered.aggregate(finish.groups, finish.aggregates)?.project(results)?.build()
    };
    Some(build())
}

/// The second half of an aggregate, over the rows of a [`PartialsTable`].
#[derive(Default)]
struct Finish {
    groups: Vec<Expr>,
    aggregates: Vec<Expr>,
    partials: Vec<Partial>,
    /// What has to be the same for all samples behind one row.
    constants: Vec<Expr>,
}

impl Finish {
    fn group(&mut self, expr: Expr) -> Expr {
        self.constants.push(expr.clone());
        add_named(&mut self.groups, "group", expr)
    }

    fn aggregate(&mut self, expr: Expr) -> Expr {
        add_named(&mut self.aggregates, "total", expr)
    }

    fn partial(&mut self, partial: Partial) -> Expr {
        self.partials.extend((!self.partials.contains(&partial)).then_some(partial));
        ident(partial.name())
    }

    /// What `call` gives, in terms of this aggregate's columns.
    fn result(&mut self, call: AggregateFunction) -> Option<Expr> {
        let AggregateFunction { func, params } = &call;
        if !params.order_by.is_empty() {
            return None;
        }
        let function: &dyn AggregateUDFImpl = func.inner().as_ref();
        let condition = params.filter.as_deref();
        self.constants.extend(condition.cloned());
        let is_value = |expr: &Expr| is_column(expr, "value") && !params.distinct;
        let is_time = |expr: &Expr| is_column(expr, "timestamp");
        let (is_count, is_min, is_max) = (is::<Count>(function), is::<Min>(function), is::<Max>(function));
        let mut total = |merge: fn(Expr) -> Expr, partial| {
            let merged = filtered(merge(self.partial(partial)), condition);
            self.aggregate(merged)
        };
        Some(match &params.args[..] {
            [arg] if is_value(arg) && is_count => or_zero(total(sum, Partial::Count)),
            [arg] if is_value(arg) && is::<Sum>(function) => total(sum, Partial::Sum),
            [arg] if is_value(arg) && is_min => total(min, Partial::Min),
            [arg] if is_value(arg) && is_max => total(max, Partial::Max),
            [arg] if is_value(arg) && is::<Avg>(function) => {
                total(sum, Partial::Sum) / cast(total(sum, Partial::Count), DataType::Float64)
            }
            [arg] if is_time(arg) && is_min => total(min, Partial::First),
            [arg] if is_time(arg) && is_max => total(max, Partial::Last),
            [arg] if is_count && !params.distinct => {
                let is_always_set = is_time(arg) || arg.as_literal().is_some_and(|literal| !literal.is_null());
                if is_always_set {
                    return Some(or_zero(total(sum, Partial::Rows)));
                }
                self.constants.push(arg.clone());
                let counts = condition.into_iter().cloned().fold(arg.clone().is_not_null(), Expr::and);
                let rows = filtered(sum(self.partial(Partial::Rows)), Some(&counts));
                or_zero(self.aggregate(rows))
            }
            // It adds up each bucket's values in any case.
            [quantile, bound, arg] if is_value(arg) && is::<HistogramQuantile>(function) => {
                self.constants.extend([quantile.clone(), bound.clone()]);
                let args = vec![quantile.clone(), bound.clone(), self.partial(Partial::Sum)];
                self.aggregate(filtered(func.call(args), condition))
            }
            // Repeated rows make no difference to these.
            args if is_min || is_max || is_count && params.distinct => {
                self.constants.extend(args.iter().cloned());
                self.aggregate(Expr::AggregateFunction(call.clone()))
            }
            _ => return None,
        })
    }
}

/// A function is known by its type, since a session may give a name to another.
fn is<Function: 'static>(function: &dyn AggregateUDFImpl) -> bool {
    (function as &dyn std::any::Any).is::<Function>()
}

/// Adds `expr` under a name of its own, unless it is there already, and returns its column.
fn add_named(exprs: &mut Vec<Expr>, prefix: &str, expr: Expr) -> Expr {
    let place = exprs.iter().position(|named| matches!(named, Expr::Alias(alias) if *alias.expr == expr));
    let name = format!("{prefix}#{}", place.unwrap_or(exprs.len()));
    exprs.extend(place.is_none().then(|| expr.alias(&name)));
    ident(name)
}

fn filtered(mut aggregate: Expr, condition: Option<&Expr>) -> Expr {
    if let Expr::AggregateFunction(call) = &mut aggregate {
        call.params.filter = condition.cloned().map(Box::new);
    }
    aggregate
}

/// The sum of no counts is null, where their count is zero.
fn or_zero(count: Expr) -> Expr {
    Expr::Case(Case::new(None, vec![(count.clone().is_not_null().into(), count.into())], Some(lit(0_i64).into())))
}

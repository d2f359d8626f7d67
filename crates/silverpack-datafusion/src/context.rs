//! Adds silverpack's tables, functions and rules to a `SessionContext`.

use std::sync::Arc;

use datafusion::catalog::TableProvider;
use datafusion::error::Result;
use datafusion::optimizer::OptimizerRule;
use datafusion::prelude::SessionContext;
use silverpack::{OpenOptions, Plan};

use crate::AggregateInScan;
use crate::promql::{self, Function, GridFunction};
use crate::tables::{Factory, SamplesTable, SeriesTable, labels_table};
use crate::window::NumberSeries;

const FORMAT: &str = "SILVERPACK";

/// Registers what `plan` reads as the tables `samples`, `series` and `labels`, in place of any of those names.
/// It also does what [`install`] does, unless that has been done.
pub fn register(context: &SessionContext, plan: Plan) -> Result<()> {
    if context.table_factory(FORMAT).is_none() {
        install(context, OpenOptions::default());
    }
    let samples = SamplesTable::new(plan)?;
    for function in Function::ALL {
        context.register_udtf(function.name(), Arc::new(GridFunction::new(function, samples.clone())));
    }
    let (series, labels) = (Arc::new(SeriesTable::of(samples.clone())), labels_table(samples.clone())?);
    for (name, table) in
        [("samples", Arc::new(samples) as Arc<dyn TableProvider>), ("series", series), ("labels", labels)]
    {
        context.deregister_table(name)?;
        context.register_table(name, table)?;
    }
    Ok(())
}

/// Adds `histogram_quantile`, the optimizer rules, and `CREATE EXTERNAL TABLE ... STORED AS SILVERPACK`,
/// which opens its locations with `options`.
pub fn install(context: &SessionContext, options: OpenOptions) {
    context.state_ref().write().table_factories_mut().insert(FORMAT.to_owned(), Arc::new(Factory(options)));
    context.register_udaf(promql::histogram_quantile());
    for rule in [Arc::new(AggregateInScan) as Arc<dyn OptimizerRule + Send + Sync>, Arc::new(NumberSeries)] {
        context.remove_optimizer_rule(rule.name());
        context.add_optimizer_rule(rule);
    }
}

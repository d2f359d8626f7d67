//! `CREATE EXTERNAL TABLE name STORED AS SILVERPACK LOCATION '...' OPTIONS (...)`.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::catalog::{Session, TableProvider, TableProviderFactory};
use datafusion::common::plan_err;
use datafusion::error::Result;
use datafusion::logical_expr::CreateExternalTable;
use silverpack::{Dataset, OpenOptions, Plan};

use super::{SamplesTable, SeriesTable, labels_table};
use crate::error::external;

pub(crate) struct Factory(pub OpenOptions);

#[async_trait]
impl TableProviderFactory for Factory {
    async fn create(&self, _: &dyn Session, command: &CreateExternalTable) -> Result<Arc<dyn TableProvider>> {
        if !command.schema.fields().is_empty()
            || !command.table_partition_cols.is_empty()
            || !command.order_exprs.is_empty()
        {
            return plan_err!("a SILVERPACK table takes its columns and order from its source; leave them out");
        }
        let (mut options, mut table, mut keeps_stale) = (self.0.clone(), "samples", false);
        for (key, value) in &command.options {
            match (key.trim_start_matches("format."), value.as_str()) {
                ("table", "samples" | "series" | "labels") => table = value,
                ("keep_stale", "true" | "false") => keeps_stale = value == "true",
                ("merge", "true" | "false") => options.merge = value == "true",
                ("source_label", _) => options.source_label = Some(value.clone()),
                (key, _) => {
                    return plan_err!(
                        "cannot set {key} to '{value}'; the options are table ('samples', 'series' or 'labels'), \
                         keep_stale and merge ('true' or 'false'), and source_label"
                    );
                }
            }
        }
        // The session's own options need not apply to every table.
        let sources = Dataset::find_sources(&command.locations, &options).map_err(external)?;
        let own = OpenOptions { source_label: options.source_label.clone(), ..OpenOptions::default() };
        own.check_against(&sources).map_err(external)?;
        let mut plan = Plan::new(Dataset::from_sources(sources, &options).map_err(external)?);
        plan.keeps_stale = keeps_stale;
        match table {
            "series" => Ok(Arc::new(SeriesTable::new(plan)?)),
            "labels" => labels_table(SamplesTable::new(plan)?),
            _ => Ok(Arc::new(SamplesTable::new(plan)?)),
        }
    }
}

impl std::fmt::Debug for Factory {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("Factory").finish_non_exhaustive()
    }
}

//! The `labels` table. Each partition counts the series that it meets, and DataFusion adds up their counts.

use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::array::{ArrayRef, Int64Builder, RecordBatch, StringBuilder};
use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::catalog::view::ViewTable;
use datafusion::catalog::{Session, TableProvider};
use datafusion::datasource::provider_as_source;
use datafusion::error::Result;
use datafusion::functions_aggregate::expr_fn::sum;
use datafusion::logical_expr::utils::split_binary;
use datafusion::logical_expr::{Expr, LogicalPlanBuilder, Operator, TableProviderFilterPushDown, TableType, ident};
use datafusion::physical_plan::ExecutionPlan;
use silverpack::scan::{Column, LabelCounts};
use silverpack::series::label_text;

use super::SamplesTable;
use crate::narrow::{is_column, pinned_text};
use crate::scan::{Batches, Claims, Share};

/// A guess, for the join planner.
const SAMPLES_A_ROW: u64 = 10_000;
/// Past this a partition hands on its counts, which bounds its memory.
const MOST_BYTES: usize = 32 << 20;

/// One row for each label and value: `name`, `value`, and how many rows of the `series` table have them.
pub(crate) fn labels_table(samples: SamplesTable) -> Result<Arc<dyn TableProvider>> {
    let counts = LogicalPlanBuilder::scan("labels", provider_as_source(Arc::new(PartialCounts(samples))), None)?;
    let totals = counts.aggregate([ident("name"), ident("value")], [sum(ident("series")).alias("series")])?;
    Ok(Arc::new(ViewTable::new(totals.build()?, None)))
}

#[derive(Debug)]
struct PartialCounts(SamplesTable);

/// The names of which `condition` requires one.
fn required_names(condition: &Expr) -> Option<Vec<&str>> {
    if let Expr::InList(list) = condition
        && !list.negated
        && is_column(&list.expr, "name")
    {
        return list.list.iter().map(|item| item.as_literal()?.try_as_str().flatten()).collect();
    }
    split_binary(condition, Operator::Or).into_iter().map(|each| pinned_text(each, "name")).collect()
}

#[async_trait]
impl TableProvider for PartialCounts {
    fn schema(&self) -> SchemaRef {
        let fields = [("name", DataType::Utf8), ("value", DataType::Utf8), ("series", DataType::Int64)];
        Schema::new(fields.map(|(name, data_type)| Field::new(name, data_type, false)).to_vec()).into()
    }

    fn table_type(&self) -> TableType {
        TableType::Temporary
    }

    fn supports_filters_pushdown(&self, filters: &[&Expr]) -> Result<Vec<TableProviderFilterPushDown>> {
        use TableProviderFilterPushDown::{Inexact, Unsupported};
        Ok(filters.iter().map(|filter| if required_names(filter).is_some() { Inexact } else { Unsupported }).collect())
    }

    async fn scan(
        &self,
        session: &dyn Session,
        projection: Option<&[usize]>,
        filters: &[Expr],
        _: Option<usize>,
    ) -> Result<Arc<dyn ExecutionPlan>> {
        let labels = self
            .0
            .layout
            .columns()
            .iter()
            .filter_map(|it| if let Column::Label(name) = it { Some(name) } else { None });
        let is_wanted =
            |name: &[u8]| filters.iter().filter_map(required_names).all(|names| names.contains(&&*label_text(name)));
        let names: Vec<_> = labels.filter(|name| is_wanted(name)).cloned().collect();
        let (whole, projection) = (self.schema(), projection.map_or_else(|| vec![0, 1, 2], <[_]>::to_vec));
        let schema = Arc::new(whole.project(&projection)?);
        let read = move |claims: Claims| -> Batches {
            let (names, whole, projection, mut claims) =
                (names.clone(), whole.clone(), projection.clone(), Some(claims));
            let mut counts = LabelCounts::new(Some(&names));
            let mut step = move || {
                let Some(series) = claims.as_mut().map(Claims::next_series).transpose()? else { return Ok(None) };
                match series {
                    Some(series) => counts.add(&series)?,
                    None => claims = None,
                }
                let is_due = claims.is_none() || counts.size() > MOST_BYTES;
                let done = is_due.then(|| std::mem::replace(&mut counts, LabelCounts::new(Some(&names))));
                Ok(Some(RecordBatch::try_new(whole.clone(), columns(done))?.project(&projection)?))
            };
            Box::new(std::iter::from_fn(move || step().transpose()))
        };
        let mut scan = self.0.select(session, &[])?.scan(session, "SilverpackLabels", schema, SAMPLES_A_ROW, read);
        (scan.plan.lists_series_only, scan.share) = (true, Share::WholeSeries);
        Ok(scan.into_exec())
    }
}

fn columns(counts: Option<LabelCounts>) -> Vec<ArrayRef> {
    let (mut names, mut values, mut series) = (StringBuilder::new(), StringBuilder::new(), Int64Builder::new());
    if let Some(counts) = counts {
        counts.for_each(|name, value, count| {
            names.append_value(label_text(name));
            values.append_value(label_text(value));
            series.append_value(count as i64);
        });
    }
    vec![Arc::new(names.finish()), Arc::new(values.finish()), Arc::new(series.finish())]
}

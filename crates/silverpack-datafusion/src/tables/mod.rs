//! The tables.

mod factory;
mod labels;
mod ordering;
mod samples;
mod selection;
mod series;

use silverpack::scan::{BatchLayout, Column};

pub(crate) use factory::Factory;
pub(crate) use labels::labels_table;
pub use samples::SamplesTable;
pub(crate) use selection::Selection;
pub use series::SeriesTable;

pub(crate) fn column_named<'a>(layout: &'a BatchLayout, name: &str) -> Option<&'a Column> {
    layout.schema().fields().iter().position(|field| field.name() == name).map(|index| &layout.columns()[index])
}

/// Items as `EXPLAIN` lists them.
pub(crate) fn listed(items: impl IntoIterator<Item = impl ToString>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

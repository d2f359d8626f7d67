//! What the fuzz targets share. Much of it is the integration tests' own.

#[path = "../../tests/it/bridge.rs"]
pub mod bridge;
#[path = "../../tests/it/files.rs"]
mod files;
#[path = "../../tests/it/generate.rs"]
pub mod generate;
#[path = "../../tests/it/reference/mod.rs"]
pub mod reference;
mod seeds;

use std::sync::Arc;

pub use files::Files;
pub use seeds::seed;
use silverpack::{Dataset, OpenOptions, ReaderBuilder, Result};

impl Files {
    /// Opens `root` in a tree of these files.
    pub fn open<'a>(root: &str, files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Dataset> {
        Dataset::open_with([root], &OpenOptions { storage: Arc::new(Self::new(files)), ..OpenOptions::default() })
    }
}

/// Scans on this thread, with label columns too, and checks that every batch is valid Arrow.
pub fn scan(dataset: &Dataset) -> Result<()> {
    use silverpack::scan::{BatchLayout, Column};
    let mut columns = Column::defaults(silverpack::Plan::new(dataset.clone()).kinds()?);
    columns.extend(dataset.label_names()?.into_iter().take(8).map(Column::Label));
    let layout = BatchLayout::new(columns, dataset.unit());
    // A few bytes can rightly stand for a great many samples.
    for task in ReaderBuilder::new(dataset.clone()).plan().tasks()?.take(4) {
        layout.batch(task?)?.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    Ok(())
}

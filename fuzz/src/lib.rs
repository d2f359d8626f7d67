//! What the fuzz targets share.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use silverpack::storage::{Blob, Entry, Resident, Storage};
use silverpack::{Dataset, Error, OpenOptions, ReaderBuilder, Result};

/// A tree of files in memory.
pub struct Files(BTreeMap<PathBuf, Bytes>);

impl Files {
    /// Opens `root` in a tree of these files.
    pub fn open<'a>(root: &str, files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Result<Dataset> {
        let files = files.into_iter().map(|(path, bytes)| (path.into(), Bytes::copy_from_slice(bytes)));
        Dataset::open_with([root], &OpenOptions { storage: Arc::new(Self(files.collect())), ..OpenOptions::default() })
    }
}

impl Storage for Files {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        let children = self.0.keys().filter_map(|file| file.ancestors().find(|ancestor| ancestor.parent() == Some(path)));
        let entry = |path: &Path| Entry { path: path.to_owned(), is_folder: !self.0.contains_key(path) };
        Ok((!self.0.contains_key(path)).then(|| children.collect::<BTreeSet<_>>().into_iter().map(entry).collect()))
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        Ok(Arc::new(Resident::new(path, self.read(path)?)))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        self.0.get(path).cloned().ok_or_else(|| Error::io(path)(std::io::ErrorKind::NotFound.into()))
    }
}

/// Scans on this thread, with label columns too, and checks that every batch is valid Arrow.
pub fn scan(dataset: &Dataset) -> Result<()> {
    use silverpack::scan::{BatchLayout, Column};
    let mut columns = Column::defaults(dataset.kinds()?);
    columns.extend(dataset.label_names()?.into_iter().take(8).map(Column::Label));
    let layout = BatchLayout::new(columns, dataset.unit());
    // A few bytes can rightly stand for a great many samples.
    for task in ReaderBuilder::new(dataset.clone()).plan().tasks()?.take(4) {
        layout.batch(task?)?.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
    }
    Ok(())
}

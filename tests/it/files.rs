//! Storage for tests that damage files by the thousand.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use silverpack::storage::{Blob, Entry, Resident, Storage};
use silverpack::{Error, Result};

/// A tree of files in memory.
pub struct Files(BTreeMap<PathBuf, Bytes>);

impl Files {
    pub fn new<'a>(files: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        Self(files.into_iter().map(|(path, bytes)| (path.into(), Bytes::copy_from_slice(bytes))).collect())
    }
}

impl Storage for Files {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        let children =
            self.0.keys().filter_map(|file| file.ancestors().find(|ancestor| ancestor.parent() == Some(path)));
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

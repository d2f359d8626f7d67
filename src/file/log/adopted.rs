//! Sources that someone else put in an append folder, and that a writer has found there since.
//!
//! A writer stores only what the folder lacks, so its archives fill the gaps in those sources, and would seem to
//! disagree with them. It therefore lists them in a file, and from then on they count as parts of the folder.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::FileName;

use crate::source::Source;
use crate::storage::{MappedFiles, OutputFile, Storage};
use crate::{Error, Result};

const FILE_NAME: &str = ".silverpack-adopted";

/// Without the file nothing is joined, which can only lead to an error about a conflict.
fn read(storage: &dyn Storage, folder: &Path) -> Vec<u128> {
    let text = storage.read(&folder.join(FILE_NAME)).unwrap_or_default();
    String::from_utf8_lossy(&text).lines().filter_map(|line| u128::from_str_radix(line, 16).ok()).collect()
}

/// Adds the sources with these fingerprints to the folder's list.
pub(crate) fn adopt(folder: &Path, fingerprints: impl Iterator<Item = u128>) -> Result<()> {
    let all = read(&MappedFiles, folder).into_iter().chain(fingerprints);
    let mut file = OutputFile::create(folder.join(FILE_NAME), true)?;
    file.write_all(all.map(|it| format!("{it:032x}\n")).collect::<String>().as_bytes()).map_err(Error::Write)?;
    file.commit()
}

/// Marks the sources that were adopted by one of `folders`, or by the folder of a writer's file among them.
pub(crate) fn join_adopted(storage: &dyn Storage, folders: Vec<PathBuf>, sources: &mut [Source]) {
    let numbered = sources.iter().map(|source| source.info()).filter(|info| FileName::of(&info.path).is_some());
    for folder in numbered.map(|info| info.origin.clone()).chain(folders).collect::<BTreeSet<_>>() {
        let mut adopted = None;
        for source in sources.iter_mut().filter(|source| source.info().origin != folder) {
            let adopted = adopted.get_or_insert_with(|| read(storage, &folder));
            if source.info().fingerprint.is_some_and(|fingerprint| adopted.contains(&fingerprint)) {
                source.info.joined_to = Some(folder.clone());
            }
        }
    }
}

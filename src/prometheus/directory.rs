//! Finds the blocks of a data directory.

use std::path::Path;
use std::sync::Arc;

use rayon::prelude::*;

use super::block::Block;
use super::meta;
use crate::series::Source;
use crate::storage::{Entry, Storage};
use crate::{Fault, Result};

/// Why a directory cannot be read.
#[derive(Debug, thiserror::Error)]
pub enum Error {}

/// How to read a directory.
#[derive(Debug, Clone, Default)]
pub struct Options {}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) storage: &'a dyn Storage,
    pub(crate) options: &'a Options,
    pub(crate) tally: &'a crate::series::Tally,
}

/// Whether a folder with these entries is a block.
pub(crate) fn is_block(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.name() == meta::FILE_NAME)
        && entries.iter().any(|entry| matches!(entry.name(), "index" | "chunks"))
}

/// Opens a block that was named on its own.
pub(crate) fn open_block(
    Context { storage, .. }: Context,
    path: &Path,
    entries: &[Entry],
) -> Result<Vec<Arc<dyn Source>>> {
    Ok(vec![Arc::new(Block::open(storage, path, entries, path.parent().unwrap_or(path))?)])
}

/// Opens what Prometheus keeps in the folder `path`, and removes that from `entries`.
pub(crate) fn open_directory(
    Context { storage, .. }: Context,
    path: &Path,
    entries: &mut Vec<Entry>,
) -> Result<Vec<Arc<dyn Source>>> {
    if let Some(log) = entries.iter().find(|entry| entry.name() == "wal") {
        return Err(Fault::Invalid("source: write-ahead logs are not read").in_file(&log.path, 0));
    }
    let blocks: Vec<_> =
        entries.extract_if(.., |entry| entry.is_folder && ulid::Ulid::from_string(entry.name()).is_ok()).collect();
    let open = |block: &Entry| {
        let entries = storage.list(&block.path)?.unwrap_or_default();
        Ok(Arc::new(Block::open(storage, &block.path, &entries, path)?) as Arc<dyn Source>)
    };
    blocks.par_iter().with_min_len(8).map(open).collect()
}

//! Remembers which Prometheus blocks a folder holds in full, so that adding them again costs nothing.
//!
//! One block's samples may lie in several archives, so no archive can say this for itself. The ledger is only a
//! cache: it counts while every archive that it was written for is still there.

use std::collections::BTreeSet;
use std::io::Write;

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_64;
use ulid::Ulid;

use super::folder::Folder;
use crate::series::Source;
use crate::storage::OutputFile;
use crate::{Error, Result};

const FILE_NAME: &str = ".silverpack-blocks.json";

#[derive(Default, Serialize, Deserialize)]
struct Ledger {
    archives: BTreeSet<String>,
    blocks: BTreeSet<String>,
}

/// What the ledger calls a source, if that is one whole block. Read with other labels, a block has other series.
pub(super) fn key(source: &dyn Source) -> Result<Option<String>> {
    let info = source.info();
    // An archive lists blocks too, but may hold more than them.
    let id = info.path.file_name().and_then(|name| Ulid::from_string(name.to_str()?).ok());
    let Some(id) = id.filter(|&id| info.blocks == [u128::from(id)]) else { return Ok(None) };
    let names: Vec<_> = source.label_names()?.into_iter().collect::<BTreeSet<_>>().into_iter().collect();
    Ok(Some(format!("{id}-{:016x}", XxHash3_64::oneshot(&names.join(&0)))))
}

impl Folder {
    pub(super) fn held_blocks(&self) -> Result<BTreeSet<String>> {
        let present = self.archive_names()?;
        let ledger = std::fs::read(self.path.join(FILE_NAME)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Ok(ledger.filter(|ledger: &Ledger| ledger.archives.is_subset(&present)).unwrap_or_default().blocks)
    }

    pub(super) fn record_blocks(&self, blocks: BTreeSet<String>) -> Result<()> {
        if blocks.is_empty() {
            return Ok(());
        }
        let json = serde_json::to_vec(&Ledger { archives: self.archive_names()?, blocks });
        let mut file = OutputFile::create(self.path.join(FILE_NAME), true)?;
        json.map_err(Into::into).and_then(|json| file.write_all(&json)).map_err(Error::Write)?;
        file.commit()
    }

    fn archive_names(&self) -> Result<BTreeSet<String>> {
        let sources = self.sources()?;
        let paths = sources.iter().map(|source| &source.info().path);
        Ok(paths.map(|path| path.strip_prefix(&self.path).unwrap_or(path).display().to_string()).collect())
    }
}

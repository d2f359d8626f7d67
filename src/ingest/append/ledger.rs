//! Remembers which Prometheus blocks a folder holds in full, so that adding them again takes no decoding.
//!
//! One block's samples may lie in several archives, so no archive can say this for itself. The ledger is only a
//! cache: a block counts as held while every byte of the archives that cover its time is what it was.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{self, BufRead, BufReader, Write};
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};
use twox_hash::XxHash3_128;

use crate::source::SourceInfo;
use crate::storage::OutputFile;
use crate::{Dataset, Error, Result};

const FILE_NAME: &str = ".silverpack-blocks.json";

#[derive(Default, Serialize, Deserialize)]
pub(super) struct Ledger {
    /// The hash of each archive, by its path in the folder.
    archives: BTreeMap<String, String>,
    /// The archives that each block's samples are in.
    blocks: BTreeMap<String, BTreeSet<String>>,
    #[serde(skip)]
    folder: PathBuf,
    /// The archives whose hashes have been brought up to date since it was read.
    #[serde(skip)]
    checked: BTreeSet<String>,
}

/// What the ledger calls a source, if that is one whole block. Read with other labels, a block has other series.
pub(super) fn key(info: &SourceInfo) -> Option<String> {
    let (fingerprint, id) = info.fingerprint.zip(info.blocks.first()).filter(|_| info.is_of_prometheus)?;
    Some(format!("{}-{fingerprint:032x}", ulid::Ulid::from(*id)))
}

impl Ledger {
    pub(super) fn of(folder: &Path) -> Self {
        let stored = std::fs::read(folder.join(FILE_NAME)).ok().and_then(|json| serde_json::from_slice(&json).ok());
        Self { folder: folder.to_owned(), ..stored.unwrap_or_default() }
    }

    /// Whether the folder holds the block now. It is an error if an archive that held it has been damaged.
    pub(super) fn holds(&mut self, block: &str) -> Result<bool> {
        self.blocks.get(block).cloned().unwrap_or_default().iter().try_for_each(|archive| self.check(archive))?;
        Ok(self.blocks.contains_key(block))
    }

    /// Notes that a block's samples have just been seen among `archives`.
    pub(super) fn add<'a>(&mut self, block: String, archives: impl Iterator<Item = &'a Path>) -> Result<()> {
        let names: BTreeSet<_> = archives.map(|path| self.name_of(path)).collect();
        names.iter().try_for_each(|archive| self.check(archive))?;
        // A source that is a folder has no hash.
        if names.iter().all(|name| self.archives.contains_key(name)) {
            self.blocks.insert(block, names);
        }
        Ok(())
    }

    /// Notes that `merged` holds all that `parts` do. Those must still be there.
    pub(super) fn replace(&mut self, parts: &[PathBuf], merged: &Path) -> Result<()> {
        let mut parts: BTreeSet<_> = parts.iter().map(|path| self.name_of(path)).collect();
        parts.retain(|part| self.archives.contains_key(part));
        let merged = self.name_of(merged);
        parts.iter().chain(parts.first().map(|_| &merged)).try_for_each(|archive| self.check(archive))?;
        for archives in self.blocks.values_mut().filter(|archives| !archives.is_disjoint(&parts)) {
            archives.retain(|archive| !parts.contains(archive));
            archives.insert(merged.clone());
        }
        Ok(())
    }

    pub(super) fn save(&mut self) -> Result<()> {
        let path = self.folder.join(FILE_NAME);
        self.archives.retain(|name, _| self.folder.join(name).exists());
        self.blocks.retain(|_, archives| archives.iter().all(|name| self.archives.contains_key(name)));
        if self.blocks.is_empty() && !path.exists() {
            return Ok(());
        }
        let mut file = OutputFile::create(path, true)?;
        serde_json::to_vec(self).map_err(Into::into).and_then(|json| file.write_all(&json)).map_err(Error::Write)?;
        file.commit()
    }

    fn name_of(&self, path: &Path) -> String {
        path.strip_prefix(&self.folder).unwrap_or(path).display().to_string()
    }

    /// Takes an archive's hash afresh. If that has changed, the blocks that were in it are forgotten.
    fn check(&mut self, name: &str) -> Result<()> {
        if !self.checked.insert(name.into()) {
            return Ok(());
        }
        let path = self.folder.join(name);
        let found = path.is_file().then(|| hash(&path)).transpose().map_err(Error::io(&path))?;
        let recorded = self.archives.remove(name);
        if recorded != found {
            self.blocks.retain(|_, archives| !archives.contains(name));
        }
        if recorded.is_some() && found.is_some() && recorded != found {
            Dataset::open([&path])?.verify(|_| ())?;
        }
        self.archives.extend(found.map(|hash| (name.into(), hash)));
        Ok(())
    }
}

fn hash(path: &Path) -> io::Result<String> {
    let (mut file, mut hasher) = (BufReader::with_capacity(256 << 10, File::open(path)?), XxHash3_128::new());
    while let bytes @ [_, ..] = file.fill_buf()? {
        hasher.write(bytes);
        let len = bytes.len();
        file.consume(len);
    }
    Ok(format!("{:032x}", hasher.finish_128()))
}

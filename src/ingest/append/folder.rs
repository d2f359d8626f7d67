//! The writer's hold on a folder. Files appear whole, and go only once another holds their samples.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::{Error, Options};
use crate::file::log::{FileName, Head, LOCK_NAME};
use crate::prometheus::{is_block, is_block_name};
use crate::series::Source;
use crate::storage::{Entry, MappedFiles, OutputFile, Storage};
use crate::{Dataset, Result};

pub(super) struct Folder {
    pub(super) path: PathBuf,
    lock: File,
}

impl Folder {
    /// Makes the folder if need be, and locks it. The system releases the lock if the process dies.
    pub(super) fn lock(path: &Path) -> Result<Self> {
        let io = crate::Error::io(path);
        if path.is_file() {
            return Err(Error::NotAFolder { path: path.to_owned() }.into());
        }
        create_durably(path).map_err(&io)?;
        let entries = MappedFiles.list(path)?.unwrap_or_default();
        let is_of_server = |entry: &Entry| entry.is_folder && (entry.name() == "wal" || is_block_name(entry.name()));
        if is_block(&entries) || entries.iter().any(is_of_server) {
            return Err(Error::OfPrometheus { path: path.to_owned() }.into());
        }
        let lock = File::options().create(true).append(true).open(path.join(LOCK_NAME)).map_err(&io)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(Error::Locked { path: path.to_owned() }.into()),
            Err(TryLockError::Error(error)) => return Err(io(error)),
        }
        let folder = Self { path: path.to_owned(), lock };
        MappedFiles.list(path)?.unwrap_or_default().iter().try_for_each(OutputFile::remove_abandoned)?;
        Ok(folder)
    }

    pub(super) fn path_of(&self, name: FileName) -> PathBuf {
        self.path.join(name.to_string())
    }

    /// The files that writers made, oldest first.
    pub(super) fn names(&self) -> Result<Vec<FileName>> {
        let entries = MappedFiles.list(&self.path)?.unwrap_or_default();
        let mut names: Vec<_> = entries.iter().filter_map(|entry| FileName::of(&entry.path)).collect();
        names.sort();
        Ok(names)
    }

    pub(super) fn next_name(&self, is_log: bool) -> Result<FileName> {
        Ok(FileName::new(self.names()?.last().map_or(1, |last| last.number.saturating_add(1)), is_log))
    }

    /// All that a reader would find, including archives that were put here by other means.
    pub(super) fn sources(&self) -> Result<Vec<Arc<dyn Source>>> {
        Ok(Dataset::open([&self.path])?.sources().cloned().collect())
    }

    pub(super) fn remove(&self, name: FileName) -> Result<()> {
        let path = self.path_of(name);
        fs::remove_file(&path).map_err(crate::Error::io(&path))
    }

    /// Turns a log into an archive.
    pub(super) fn seal(&self, log: FileName, head: Head, options: &Options) -> Result<()> {
        if !head.is_empty() {
            // After a crash between these two steps, the archive is there already and is made again.
            let archive = OutputFile::create(self.path_of(log.sealed()), true)?;
            head.write(archive, options.write, &options.tally)?.commit()?;
        }
        self.remove(log)
    }

    /// Seals the logs that a crash or a failed write has left.
    pub(super) fn recover(&self, options: &Options) -> Result<()> {
        self.names()?.into_iter().filter(|name| name.is_log).try_for_each(|log| {
            let path = self.path_of(log);
            self.seal(log, Head::replay(&path, &MappedFiles.read(&path)?)?, options)
        })
    }
}

impl Drop for Folder {
    /// Closing is not enough while a child process, between fork and exec, shares the file.
    fn drop(&mut self) {
        let _ = self.lock.unlock();
    }
}

/// A commit would not survive a power cut if the folder's own name did not.
fn create_durably(path: &Path) -> std::io::Result<()> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    let mut changed = path.ancestors().skip(1).take(if cfg!(unix) { missing } else { 0 });
    changed.try_for_each(|parent| File::open(parent)?.sync_all())
}

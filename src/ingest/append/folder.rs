//! The writer's hold on a folder. Files appear whole, and go only once another holds their samples.

use std::fs::{self, File, TryLockError};
use std::path::{Path, PathBuf};

use same_file::Handle;

use super::{Error, Options};
use crate::file::log::{self, FileName, Head, LOCK_NAME, Settings};
use crate::prometheus::{is_block, is_block_name};
use crate::scan::Needs;
use crate::series::covering;
use crate::source::{Source, SourceInfo};
use crate::storage::{Entry, MappedFiles, OutputFile, Storage};
use crate::{Dataset, OpenOptions, Plan, Result};

pub(super) struct Folder {
    pub(super) path: PathBuf,
    lock: File,
    /// How many folders were made for it, itself included.
    made: usize,
}

impl Folder {
    /// Makes the folder if need be, and locks it. The system releases the lock if the process dies.
    pub(super) fn lock(path: &Path) -> Result<Self> {
        let io = crate::Error::io(path);
        if path.is_file() {
            return Err(Error::NotAFolder { path: path.to_owned() }.into());
        }
        let made = create_durably(path).map_err(&io)?;
        let entries = MappedFiles.list(path)?.unwrap_or_default();
        let is_of_server = |entry: &Entry| entry.is_folder && (entry.name() == "wal" || is_block_name(entry.name()));
        if is_block(&entries) || entries.iter().any(is_of_server) {
            return Err(Error::OfPrometheus { path: path.to_owned() }.into());
        }
        let lock = File::options().create(true).append(true).open(path.join(LOCK_NAME)).map_err(&io)?;
        // A writer that abandons a new folder removes the file, and a lock on that one would keep nobody out.
        let is_current = || Ok(Handle::from_file(lock.try_clone()?)? == Handle::from_path(path.join(LOCK_NAME))?);
        match lock.try_lock() {
            Ok(()) if is_current().map_err(&io)? => {}
            Ok(()) | Err(TryLockError::WouldBlock) => return Err(Error::Locked { path: path.to_owned() }.into()),
            Err(TryLockError::Error(error)) => return Err(io(error)),
        }
        let folder = Self { path: path.to_owned(), lock, made };
        MappedFiles.list(path)?.unwrap_or_default().iter().try_for_each(OutputFile::remove_abandoned)?;
        Ok(folder)
    }

    /// Undoes the making of the folder, if it holds nothing but its lock. A failure to do so loses nothing.
    pub(super) fn remove_if_unused(&self) {
        if self.made > 0
            && fs::read_dir(&self.path).is_ok_and(|entries| entries.count() == 1)
            && let Ok(path) = fs::remove_file(self.path.join(LOCK_NAME)).and_then(|()| std::path::absolute(&self.path))
        {
            let _ = path.ancestors().take(self.made).try_for_each(fs::remove_dir);
        }
    }

    /// Makes those of its `sources` that no writer made count as its own, if a reader would find no conflict.
    pub(super) fn adopt(&self, sources: &[Source], options: &Options) -> Result<()> {
        let infos = || sources.iter().map(|source| source.info());
        let is_new = |info: &&SourceInfo| info.origin != self.path && info.joined_to.is_none();
        let Some(time_range) = covering(infos().filter(is_new).map(SourceInfo::time_range)) else { return Ok(()) };
        let mut plan = Plan::new(Dataset::from_sources(sources.into(), &OpenOptions::default())?);
        if !options.merge && plan.dataset.has_overlaps() {
            plan.time_range = time_range;
            plan.map_tasks(|task| task.for_each_run(Needs::NONE, |_, _| ())).collect::<Result<()>>()?;
        }
        log::adopt(&self.path, infos().filter(is_new).filter_map(|info| info.fingerprint))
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
    pub(super) fn sources(&self) -> Result<Vec<Source>> {
        Ok(Dataset::open([&self.path])?.sources().cloned().collect())
    }

    pub(super) fn remove(&self, name: FileName) -> Result<()> {
        let path = self.path_of(name);
        fs::remove_file(&path).map_err(crate::Error::io(&path))
    }

    /// Turns a log into an archive.
    pub(super) fn seal(&self, log: FileName, head: Head, options: &Options) -> Result<()> {
        if !head.is_empty() {
            // The archive of the log's own name hides the log, so it comes last. After a crash it is made again.
            let name = |is_last| if is_last { log.sealed() } else { FileName::new(log.number, false) };
            let settings = Settings { options: options.write, temp_dir: &options.temp_dir, tally: &options.tally };
            head.write(settings, |is_last| OutputFile::create(self.path_of(name(is_last)), true), OutputFile::commit)?;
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

/// A commit would not survive a power cut if the folder's own name did not. Returns how many folders it made.
fn create_durably(path: &Path) -> std::io::Result<usize> {
    let path = std::path::absolute(path)?;
    let missing = path.ancestors().take_while(|folder| !folder.exists()).count();
    fs::create_dir_all(&path)?;
    let mut changed = path.ancestors().skip(1).take(if cfg!(unix) { missing } else { 0 });
    changed.try_for_each(|parent| File::open(parent)?.sync_all()).map(|()| missing)
}

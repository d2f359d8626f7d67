//! Finds the sources under a path.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::OpenOptions;
use crate::file::{Caches, EXTENSION, log};
use crate::source::Source;
use crate::{Error, Result, prometheus};

/// Deep enough for `bucket/tenant/year/month/day`, and an end to loops of symbolic links.
const MAX_DEPTH: usize = 16;

pub(super) struct Discovery<'a> {
    options: &'a OpenOptions,
    caches: Arc<Caches>,
    /// These may rightly be empty.
    append_folders: Vec<PathBuf>,
    pub(super) sources: Vec<Source>,
    /// A path that leads only to empty append folders.
    pub(super) empty_folder: Option<PathBuf>,
}

impl<'a> Discovery<'a> {
    pub(super) fn of<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>, options: &'a OpenOptions) -> Result<Self> {
        let (caches, append_folders, sources) = Default::default();
        let mut this = Self { options, caches, append_folders, sources, empty_folder: None };
        let paths: Vec<_> = paths.into_iter().collect();
        // Several blocks of one folder, as `data/01*` names them, obey the rules for that folder.
        let mut blocks = BTreeMap::<_, Vec<_>>::new();
        for path in paths.iter().map(P::as_ref) {
            blocks.entry(folder_of_block(path)).or_default().push(path.to_owned());
        }
        for path in paths.iter().map(P::as_ref) {
            let (sources, append_folders) = (this.sources.len(), this.append_folders.len());
            match folder_of_block(path).map(|folder| (folder, blocks.remove(&Some(folder)))) {
                Some((folder, Some(siblings))) if siblings.len() > 1 => {
                    this.sources.extend(prometheus::open_blocks(this.context(), folder, &siblings)?);
                }
                Some((_, None)) => continue,
                _ => this.visit(path, 0)?,
            }
            match (this.sources.len() > sources, this.append_folders.len() > append_folders) {
                (true, _) => {}
                (false, true) => this.empty_folder = Some(path.to_owned()),
                (false, false) => return Err(Error::NoSource { path: path.to_owned() }),
            }
        }
        log::join_adopted(&*options.storage, std::mem::take(&mut this.append_folders), &mut this.sources);
        Ok(this)
    }

    fn context(&self) -> prometheus::Context<'a> {
        let OpenOptions { storage, prometheus, tally, .. } = self.options;
        prometheus::Context { storage: &**storage, options: prometheus, tally }
    }

    fn visit(&mut self, path: &Path, depth: usize) -> Result<()> {
        let storage = &*self.options.storage;
        if depth > MAX_DEPTH {
            return Err(Error::io(path)(std::io::Error::other("folders nest too deeply; is there a loop of links?")));
        }
        let Some(mut entries) = storage.list(path)? else { return self.add_archive(path) };
        let context = self.context();
        if prometheus::is_block(&entries) {
            self.sources.extend(prometheus::open_block(context, path, &entries)?);
            return Ok(());
        }
        if log::is_append_folder(&entries) {
            self.append_folders.push(path.to_owned());
            self.sources.extend(log::open_folder(storage, path, &self.caches, &self.options.tally)?);
        }
        entries.retain(|entry| !entry.name().starts_with('.') && log::FileName::of(&entry.path).is_none());
        self.sources.extend(prometheus::open_directory(context, path, &mut entries)?);
        for entry in entries {
            if entry.is_folder {
                self.visit(&entry.path, depth + 1)?;
            } else if entry.path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION)) {
                self.add_archive(&entry.path)?;
            }
        }
        Ok(())
    }

    fn add_archive(&mut self, path: &Path) -> Result<()> {
        self.sources.push(log::open_archive(self.options.storage.open(path)?, &self.caches)?);
        Ok(())
    }
}

/// The folder that `path` is in, if it is named as a block.
fn folder_of_block(path: &Path) -> Option<&Path> {
    path.parent().filter(|_| path.file_name().and_then(|name| name.to_str()).is_some_and(prometheus::is_block_name))
}

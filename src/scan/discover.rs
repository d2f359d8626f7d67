//! Finds the sources under a path.

use std::path::Path;
use std::sync::Arc;

use super::OpenOptions;
use crate::file::{Caches, EXTENSION, log};
use crate::series::Source;
use crate::{Error, Result, prometheus};

/// Deep enough for `bucket/tenant/year/month/day`, and an end to loops of symbolic links.
const MAX_DEPTH: usize = 16;

pub(super) struct Discovery<'a> {
    options: &'a OpenOptions,
    caches: Arc<Caches>,
    /// These may rightly be empty.
    append_folders: usize,
    pub(super) sources: Vec<Arc<dyn Source>>,
}

impl<'a> Discovery<'a> {
    pub(super) fn new(options: &'a OpenOptions) -> Self {
        Self { options, caches: Arc::default(), append_folders: 0, sources: Vec::new() }
    }

    /// Adds a path that the user named, which must hold something.
    pub(super) fn add(&mut self, path: &Path) -> Result<()> {
        let found = |this: &Self| this.sources.len() + this.append_folders;
        let before = found(self);
        self.visit(path, 0)?;
        if found(self) == before { Err(Error::NoSource { path: path.to_owned() }) } else { Ok(()) }
    }

    fn visit(&mut self, path: &Path, depth: usize) -> Result<()> {
        let storage = &*self.options.storage;
        if depth > MAX_DEPTH {
            return Err(Error::io(path)(std::io::Error::other("folders nest too deeply; is there a loop of links?")));
        }
        let Some(mut entries) = storage.list(path)? else { return self.add_archive(path) };
        let context = prometheus::Context { storage, options: &self.options.prometheus, tally: &self.options.tally };
        if prometheus::is_block(&entries) {
            self.sources.extend(prometheus::open_block(context, path, &entries)?);
            return Ok(());
        }
        if log::is_append_folder(&entries) {
            self.append_folders += 1;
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

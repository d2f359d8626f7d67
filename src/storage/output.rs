//! Output files that appear whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use super::Entry;
use crate::{Error, Result};

const PREFIX: &str = ".silverpack-";
const SUFFIX: &str = ".tmp";

/// A hidden temporary file beside its destination. Dropping it without [`commit`](Self::commit) removes it.
#[derive(Debug)]
pub struct OutputFile {
    file: NamedTempFile,
    path: PathBuf,
    replace: bool,
}

impl OutputFile {
    /// Starts writing `path`. Unless `replace` is set, an existing file is an error, now and at commit.
    /// A file that is replaced passes on its permissions.
    pub fn create(path: impl Into<PathBuf>, replace: bool) -> Result<Self> {
        let path = path.into();
        super::require_local(&path)?;
        let existing = path.metadata().ok();
        match &existing {
            Some(existing) if !existing.is_file() => {
                return Err(Error::io(&path)(io::Error::other("this is a folder or a device; name a file")));
            }
            Some(_) if !replace => return Err(Error::Exists { path }),
            _ => {}
        }
        // The file behind a link is replaced, not the link.
        let path = if path.is_symlink() { path.canonicalize().map_err(Error::io(&path))? } else { path };
        // `File::create_new` honours the umask, where the default temporary file is private.
        let file = tempfile::Builder::new()
            .prefix(PREFIX)
            .suffix(SUFFIX)
            .make_in(folder_of(&path), |temporary| File::create_new(temporary))
            .map_err(Error::io(&path))?;
        // The lock only keeps `remove_abandoned` away, so a file system without locks will do.
        let _ = file.as_file().try_lock();
        if let Some(existing) = existing {
            file.as_file().set_permissions(existing.permissions()).map_err(Error::io(&path))?;
        }
        Ok(Self { file, path, replace })
    }

    /// Removes `entry` if it is a temporary file whose writer has died.
    pub(crate) fn remove_abandoned(entry: &Entry) -> Result<()> {
        let is_temporary = entry.name().starts_with(PREFIX) && entry.name().ends_with(SUFFIX) && !entry.is_folder;
        if is_temporary && File::open(&entry.path).is_ok_and(|file| file.try_lock().is_ok()) {
            match std::fs::remove_file(&entry.path) {
                Err(error) if error.kind() != io::ErrorKind::NotFound => return Err(Error::io(&entry.path)(error)),
                _ => {}
            }
        }
        Ok(())
    }

    /// Flushes the file to disk and gives it its name.
    pub fn commit(self) -> Result<()> {
        let Self { file, path, replace } = self;
        file.as_file().sync_all().map_err(Error::io(&path))?;
        match if replace { file.persist(&path) } else { file.persist_noclobber(&path) } {
            Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => return Err(Error::Exists { path }),
            other => other.map_err(|failed| Error::io(&path)(failed.error))?,
        };
        #[cfg(unix)]
        File::open(folder_of(&path)).and_then(|folder| folder.sync_all()).map_err(Error::io(&path))?;
        Ok(())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.path.display()));
        self.file.as_file().write(bytes).map_err(named)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

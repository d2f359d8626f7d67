//! Output files that appear whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::NamedTempFile;

use crate::{Error, Result};

/// A hidden temporary file beside its destination. Dropping it without [`commit`](Self::commit) removes it.
#[derive(Debug)]
pub struct OutputFile {
    file: NamedTempFile,
    path: PathBuf,
    replace: bool,
}

impl OutputFile {
    /// Starts writing `path`. Unless `replace` is set, an existing file is an error, now and at commit.
    pub fn create(path: impl Into<PathBuf>, replace: bool) -> Result<Self> {
        let path = path.into();
        super::require_local(&path)?;
        if !replace && path.exists() {
            return Err(Error::Exists { path });
        }
        // `File::create_new` honours the umask, where the default temporary file is private.
        let file = tempfile::Builder::new()
            .prefix(".silverpack-")
            .suffix(".tmp")
            .make_in(folder_of(&path), |temporary| File::create_new(temporary))
            .map_err(Error::io(&path))?;
        Ok(Self { file, path, replace })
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

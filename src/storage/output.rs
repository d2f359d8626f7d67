//! Output files that appear whole or not at all.

use std::fs::File;
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use tempfile::{NamedTempFile, TempDir, TempPath};

use super::{Cleanup, Entry};
use crate::{Error, Result};

const PREFIX: &str = ".silverpack-";
const SUFFIX: &str = ".tmp";

/// A file that has no name, or a hidden one beside its destination, until it is [committed](Self::commit).
/// Dropping it before then removes it.
#[derive(Debug)]
pub struct OutputFile {
    file: File,
    /// Unset where the system has files without names, of which not even a killed process leaves any.
    hidden: Option<(TempPath, Cleanup)>,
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
        let (file, hidden) = match nameless::create(folder_of(&path)) {
            Some(file) => (file, None),
            // `File::create_new` honours the umask, where the default temporary file is private.
            None => hidden_beside(&path, |name| File::create_new(name)).map(|(file, hidden)| (file, Some(hidden)))?,
        };
        // The lock only keeps `remove_abandoned` away, so a file system without locks will do.
        let _ = file.try_lock();
        if let Some(existing) = existing {
            file.set_permissions(existing.permissions()).map_err(Error::io(&path))?;
        }
        Ok(Self { file, hidden, path, replace })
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
        let Self { file, hidden, path, replace } = self;
        file.sync_all().map_err(Error::io(&path))?;
        let (name, _cleanup) = match hidden {
            Some(hidden) => hidden,
            None => hidden_beside(&path, |name| nameless::link(&file, name))?.1,
        };
        match if replace { name.persist(&path) } else { name.persist_noclobber(&path) } {
            Err(failed) if failed.error.kind() == io::ErrorKind::AlreadyExists => return Err(Error::Exists { path }),
            other => other.map_err(|failed| Error::io(&path)(failed.error))?,
        };
        #[cfg(unix)]
        File::open(folder_of(&path)).and_then(|folder| folder.sync_all()).map_err(Error::io(&path))?;
        Ok(())
    }
}

fn hidden_names() -> tempfile::Builder<'static, 'static> {
    let mut names = tempfile::Builder::new();
    names.prefix(PREFIX).suffix(SUFFIX);
    names
}

/// Calls `make` with an unused hidden name beside `path`.
fn hidden_beside<T>(path: &Path, make: impl FnMut(&Path) -> io::Result<T>) -> Result<(T, (TempPath, Cleanup))> {
    let made = Cleanup::making(|| {
        let (made, name) = hidden_names().make_in(folder_of(path), make).map(NamedTempFile::into_parts)?;
        let copy = name.to_path_buf();
        Ok(((made, name), move || drop(std::fs::remove_file(copy))))
    });
    made.map(|((made, name), cleanup)| (made, (name, cleanup))).map_err(Error::io(path))
}

/// A hidden folder inside `parent`, which is removed when it is dropped or the process is told to stop.
pub(crate) fn hidden_folder(parent: &Path) -> io::Result<(TempDir, Cleanup)> {
    Cleanup::making(|| {
        let folder = hidden_names().tempdir_in(parent)?;
        let path = folder.path().to_owned();
        Ok((folder, move || Cleanup::remove_folder(&path)))
    })
}

#[cfg(target_os = "linux")]
mod nameless {
    use std::fs::File;
    use std::io;
    use std::os::fd::AsRawFd;
    use std::path::{Path, PathBuf};

    use rustix::fs::{AtFlags, CWD, Mode, OFlags};

    fn link_to(file: &File) -> PathBuf {
        format!("/proc/self/fd/{}", file.as_raw_fd()).into()
    }

    /// `None` if the file system has no such files, or there is no `/proc` through which to name one.
    pub(super) fn create(folder: &Path) -> Option<File> {
        let flags = OFlags::TMPFILE | OFlags::WRONLY | OFlags::CLOEXEC;
        let file = File::from(rustix::fs::open(folder, flags, Mode::from_raw_mode(0o666)).ok()?);
        link_to(&file).exists().then_some(file)
    }

    pub(super) fn link(file: &File, name: &Path) -> io::Result<()> {
        Ok(rustix::fs::linkat(CWD, link_to(file), CWD, name, AtFlags::SYMLINK_FOLLOW)?)
    }
}

#[cfg(not(target_os = "linux"))]
mod nameless {
    pub(super) fn create(_: &std::path::Path) -> Option<std::fs::File> {
        None
    }

    pub(super) fn link(_: &std::fs::File, _: &std::path::Path) -> std::io::Result<()> {
        Err(std::io::ErrorKind::Unsupported.into())
    }
}

fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

impl Write for OutputFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let named = |error: io::Error| io::Error::new(error.kind(), format!("{}: {error}", self.path.display()));
        self.file.write(bytes).map_err(named)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.file.flush()
    }
}

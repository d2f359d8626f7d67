//! Room for what does not fit in memory.

use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use tempfile::SpooledTempFile;

/// A file that stays in memory while it is small, and has no name. Its errors name its folder.
pub(crate) struct TempFile {
    file: SpooledTempFile,
    folder: PathBuf,
}

impl TempFile {
    /// It moves to `folder` once it has over `memory` bytes.
    pub(crate) fn new(memory: usize, folder: &Path) -> Self {
        Self { file: SpooledTempFile::new_in(memory, folder), folder: folder.to_owned() }
    }

    fn named(&self, error: io::Error) -> io::Error {
        io::Error::new(error.kind(), format!("a temporary file in {}: {error}", self.folder.display()))
    }
}

impl Read for TempFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        self.file.read(bytes).map_err(|error| self.named(error))
    }
}

impl Write for TempFile {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.file.write(bytes).map_err(|error| self.named(error))
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl Seek for TempFile {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        self.file.seek(to).map_err(|error| self.named(error))
    }
}

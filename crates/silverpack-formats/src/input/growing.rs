//! Local files that another program may be writing while they are read.

use std::cell::RefCell;
use std::fs::{File, Metadata};
use std::io::{self, Read, Seek};
use std::path::Path;
use std::time::Duration;

use crc_fast::{CrcAlgorithm, Digest};
use same_file::Handle;

/// A logger that has written part of a line writes the rest within this time.
const QUIET_TIME: Duration = Duration::from_secs(5 * 60);
/// Unless it buffers its output, which then stops wherever a buffer does, and for as long as the next takes to fill.
const BUFFER_BYTES: u64 = 4096;
const BUFFERED_QUIET_TIME: Duration = Duration::from_secs(7 * 86_400);

/// Whether the file at `path`, or behind standard input for `-`, may still be in the middle of a line.
pub(super) fn may_be_growing(path: &Path) -> bool {
    let of_stdin = || Handle::stdin()?.as_file().metadata();
    let found = if path == Path::new("-") { of_stdin() } else { path.metadata() };
    found.is_ok_and(|file| {
        let quiet_time = if file.len().is_multiple_of(BUFFER_BYTES) { BUFFERED_QUIET_TIME } else { QUIET_TIME };
        file.is_file() && file.modified().is_ok_and(|time| time.elapsed().unwrap_or_default() < quiet_time)
    })
}

/// A file that remembers a checksum of what has been read from it, to tell growing from being overwritten.
pub(super) struct LocalFile {
    file: File,
    opened: Metadata,
    digest: RefCell<Digest>,
}

fn digest() -> Digest {
    Digest::new(CrcAlgorithm::Crc64Nvme)
}

impl LocalFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        Ok(Self { opened: file.metadata()?, file, digest: digest().into() })
    }

    /// Fails unless the file still starts with all that has been read, and is no shorter than it was.
    pub(super) fn check(&self) -> io::Result<()> {
        let (mut file, now) = (&self.file, self.file.metadata()?);
        if (now.len(), now.modified().ok()) == (self.opened.len(), self.opened.modified().ok()) {
            return Ok(());
        }
        let (len, mut again) = (file.stream_position()?, digest());
        file.rewind()?;
        io::copy(&mut file.take(len), &mut again)?;
        let is_kept = now.len() >= self.opened.len() && again.finalize() == self.digest.borrow().finalize();
        if is_kept { Ok(()) } else { Err(silverpack::storage::replaced()) }
    }
}

impl Read for &LocalFile {
    fn read(&mut self, bytes: &mut [u8]) -> io::Result<usize> {
        (&self.file).read(bytes).inspect(|&len| self.digest.borrow_mut().update(&bytes[..len]))
    }
}

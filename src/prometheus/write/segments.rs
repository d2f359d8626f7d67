//! Writes a block's `chunks/`.

use std::fs::File;
use std::io::{self, BufWriter, Read, Write};
use std::path::{Path, PathBuf};

use crate::prometheus::segment::HEADER;

pub(super) const BUFFER_BYTES: usize = 128 << 10;

pub(super) struct Segments {
    folder: PathBuf,
    limit: u64,
    /// How many files there are, and the size of the last, which is open.
    count: u64,
    bytes: u64,
    open: BufWriter<File>,
    record: Vec<u8>,
}

impl Segments {
    /// A file ends before it would have over `limit` bytes.
    pub(super) fn create(folder: PathBuf, limit: u64) -> io::Result<Self> {
        std::fs::create_dir(&folder)?;
        Ok(Self { open: start(&folder, 1)?, folder, limit, count: 1, bytes: HEADER.len() as u64, record: Vec::new() })
    }

    /// Copies a record of `len` bytes from `source`, and returns the reference to it.
    pub(super) fn copy(&mut self, source: &mut impl Read, len: u64) -> io::Result<u64> {
        if self.bytes > HEADER.len() as u64 && self.bytes + len > self.limit {
            self.sync()?;
            self.count += 1;
            (self.open, self.bytes) = (start(&self.folder, self.count)?, HEADER.len() as u64);
        }
        self.record.resize(len as usize, 0);
        source.read_exact(&mut self.record)?;
        self.open.write_all(&self.record)?;
        self.bytes += len;
        Ok((self.count - 1) << 32 | (self.bytes - len))
    }

    pub(super) fn sync(&mut self) -> io::Result<()> {
        self.open.flush()?;
        self.open.get_ref().sync_all()
    }
}

fn start(folder: &Path, number: u64) -> io::Result<BufWriter<File>> {
    let mut file = BufWriter::with_capacity(BUFFER_BYTES, File::create_new(folder.join(format!("{number:06}")))?);
    file.write_all(&HEADER).map(|()| file)
}

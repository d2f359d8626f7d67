//! A byte stream that knows its length and describes each part written to it.

use std::io::{self, Seek, Write};
use std::path::Path;

use crate::file::layout::Extent;
use crate::storage::TempFile;
use crate::{Error, Result};

pub(super) struct Sink<W> {
    out: W,
    len: u64,
}

/// Holds parts that belong at the end of the file, in memory while they are small.
pub(super) type Spool = Sink<TempFile>;

impl Spool {
    pub(super) fn spool(folder: &Path) -> Self {
        Self::new(TempFile::new(8 << 20, folder))
    }
}

impl<W: Write> Sink<W> {
    pub(super) fn new(out: W) -> Self {
        Self { out, len: 0 }
    }

    pub(super) fn put(&mut self, bytes: &[u8]) -> Result<Extent> {
        self.out.write_all(bytes).map_err(Error::Write)?;
        let extent = Extent::of(self.len, bytes);
        self.len += bytes.len() as u64;
        Ok(extent)
    }

    /// Copies a spool here, and moves the extents that it gave out along with it.
    pub(super) fn append<'a>(&mut self, mut spool: Spool, extents: impl Iterator<Item = &'a mut Extent>) -> Result<()> {
        spool.out.rewind().and_then(|()| io::copy(&mut spool.out, &mut self.out)).map_err(Error::Write)?;
        extents.for_each(|extent| extent.offset += self.len);
        self.len += spool.len;
        Ok(())
    }

    pub(super) fn finish(mut self) -> Result<W> {
        self.out.flush().map_err(Error::Write)?;
        Ok(self.out)
    }
}

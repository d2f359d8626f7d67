//! What a sorter makes of one input.

use std::io::Write;
use std::sync::Arc;

use super::spool::Region;
use crate::source::Source;
use crate::storage::Blob;
use crate::{Error, Result};

/// One input, as a finished archive in temporary storage.
#[derive(Clone)]
pub struct Sorted {
    pub(super) source: Source,
    pub(super) bytes: Arc<Region>,
    pub(super) repeats: u64,
}

impl Sorted {
    /// It as a source, to filter or to combine with others in a [`Dataset`](crate::Dataset).
    pub fn source(&self) -> Source {
        self.source.clone()
    }

    /// How many samples have the timestamp of the one before them in their series.
    pub fn repeats(&self) -> u64 {
        self.repeats
    }

    /// Copies the archive, which is much faster than packing its source.
    pub fn write_to<W: Write>(&self, mut out: W) -> Result<W> {
        const STEP: u64 = 1 << 20;
        let size = self.bytes.size();
        for start in (0..size).step_by(STEP as usize) {
            out.write_all(&self.bytes.read(start, STEP.min(size - start))?).map_err(Error::Write)?;
        }
        out.flush().map_err(Error::Write)?;
        Ok(out)
    }
}

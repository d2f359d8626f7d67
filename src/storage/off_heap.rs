//! Keeps bytes that were fetched from afar in a mapped temporary file, which the system can page out.

use std::io::Write;

use bytes::Bytes;
use memmap2::Mmap;

use crate::{Error, Result};

/// Less than this is not worth a file.
const LEAST_BYTES: u64 = 256 << 10;

/// Joins `pieces`, which have `len` bytes in all. Where no temporary file can be made, they stay on the heap.
pub(crate) fn off_heap(len: u64, pieces: impl Iterator<Item = Result<Bytes>>) -> Result<Bytes> {
    let Some(mut file) = (len >= LEAST_BYTES).then(tempfile::tempfile).and_then(Result::ok) else {
        return Ok(pieces.collect::<Result<Vec<_>>>()?.concat().into());
    };
    let folder = std::env::temp_dir();
    for piece in pieces {
        file.write_all(&piece?).map_err(Error::io(&folder))?;
    }
    // SAFETY: the file has no name and its only handle is dropped here, so nothing can change it.
    Ok(Bytes::from_owner(unsafe { Mmap::map(&file) }.map_err(Error::io(&folder))?))
}

//! Copies of mapped bytes. Large ones reuse their memory, which the allocator would give back to the system:
//! writing to fresh pages costs as much as the copy.

use std::ops::RangeInclusive;
use std::sync::Mutex;

use bytes::Bytes;

use crate::{Error, Result, bulk};

const REUSED_SIZES: RangeInclusive<usize> = 64 << 10..=2 << 20;
const MOST_SPARES: usize = 16;

static SPARES: Mutex<Vec<Vec<u8>>> = Mutex::new(Vec::new());

pub(super) fn of(bytes: &[u8]) -> Result<Bytes> {
    let is_reused = REUSED_SIZES.contains(&bytes.len());
    let mut copy = is_reused.then(|| spare_for(bytes.len())).flatten().unwrap_or_default();
    copy.try_reserve_exact(bytes.len()).map_err(|error| Error::Memory(error.into()))?;
    bulk::extend(&mut copy, bytes);
    Ok(if is_reused { Bytes::from_owner(Reused(copy)) } else { copy.into() })
}

/// Neither this nor `drop` waits for the lock, which a fork may have left held for good.
fn spare_for(len: usize) -> Option<Vec<u8>> {
    // A copy may be kept for long, so it must not hold much more memory than it needs.
    SPARES.try_lock().ok()?.pop().filter(|spare| spare.capacity() <= 2 * len)
}

struct Reused(Vec<u8>);

impl AsRef<[u8]> for Reused {
    fn as_ref(&self) -> &[u8] {
        &self.0
    }
}

impl Drop for Reused {
    fn drop(&mut self) {
        if let Some(mut spares) = SPARES.try_lock().ok().filter(|spares| spares.len() < MOST_SPARES) {
            self.0.clear();
            spares.push(std::mem::take(&mut self.0));
        }
    }
}

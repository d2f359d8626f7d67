//! CRC-32C, the checksum of both Prometheus's files and ours.

use crate::Fault;

#[inline]
pub(crate) fn crc(bytes: &[u8]) -> u32 {
    crc_fast::crc32_iscsi(bytes)
}

/// Fuzz builds accept any checksum, so that mutations reach the decoders.
#[inline]
pub(crate) fn check_crc(part: &'static str, bytes: &[u8], stored: u32) -> Result<(), Fault> {
    let computed = crc(bytes);
    if computed == stored || cfg!(fuzzing) { Ok(()) } else { Err(Fault::Checksum { part, stored, computed }) }
}

//! CRC-32C, the checksum of both Prometheus's files and ours.

use crate::Fault;

#[cfg(target_arch = "x86_64")]
const SHORT: usize = 1024;

#[inline]
pub(crate) fn crc(bytes: &[u8]) -> u32 {
    #[cfg(target_arch = "x86_64")]
    if bytes.len() < SHORT && std::arch::is_x86_feature_detected!("sse4.2") {
        // SAFETY: the CPU has SSE 4.2.
        return unsafe { short_crc(bytes) };
    }
    crc_fast::crc32_iscsi(bytes)
}

/// A block has a checksum for each series and chunk. On so few bytes the library takes longer to choose a method than
/// the CPU's instruction does to finish.
#[cfg(target_arch = "x86_64")]
#[target_feature(enable = "sse4.2")]
fn short_crc(bytes: &[u8]) -> u32 {
    use std::arch::x86_64::{_mm_crc32_u8, _mm_crc32_u64};
    let (words, rest) = bytes.as_chunks();
    let crc = words.iter().fold(u32::MAX.into(), |crc, word| _mm_crc32_u64(crc, u64::from_le_bytes(*word)));
    !rest.iter().fold(crc as u32, |crc, &byte| _mm_crc32_u8(crc, byte))
}

/// Fuzz builds accept any checksum, so that mutations reach the decoders.
#[inline]
pub(crate) fn check_crc(part: &'static str, bytes: &[u8], stored: u32) -> Result<(), Fault> {
    let computed = crc(bytes);
    if computed == stored || cfg!(fuzzing) { Ok(()) } else { Err(Fault::Checksum { part, stored, computed }) }
}

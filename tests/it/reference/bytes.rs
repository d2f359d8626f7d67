//! The spec's conventions.

use super::require;

/// Far below the format's limits, to keep a fuzzer quick.
const MAX_UNPACKED: usize = 1 << 24;

pub struct Bytes<'a>(pub &'a [u8]);

impl<'a> Bytes<'a> {
    pub fn take(&mut self, len: usize) -> Option<&'a [u8]> {
        self.0.split_off(..len)
    }

    /// A little-endian integer of `len` bytes.
    pub fn fixed(&mut self, len: usize) -> Option<u64> {
        Some(self.take(len)?.iter().rev().fold(0, |value, &byte| value << 8 | u64::from(byte)))
    }

    pub fn varint(&mut self) -> Option<u64> {
        varint(|| self.fixed(1))
    }

    pub fn signed(&mut self) -> Option<u64> {
        self.varint().map(from_zigzag)
    }

    pub fn count(&mut self, limit: usize) -> Option<usize> {
        usize::try_from(self.varint()?).ok().filter(|&count| count <= limit)
    }

    pub fn str(&mut self) -> Option<&'a [u8]> {
        let len = self.count(usize::MAX)?;
        self.take(len)
    }

    pub fn span(&mut self) -> Option<(i64, i64)> {
        Some((self.fixed(8)? as i64, self.fixed(8)? as i64))
    }

    /// Reads items to the end.
    pub fn all<T>(mut self, mut item: impl FnMut(&mut Self) -> Option<T>) -> Option<Vec<T>> {
        std::iter::from_fn(|| (!self.0.is_empty()).then(|| item(&mut self))).collect()
    }
}

pub fn varint(mut next_byte: impl FnMut() -> Option<u64>) -> Option<u64> {
    let mut value = 0u128;
    for shift in (0..70).step_by(7) {
        let byte = next_byte()?;
        value += u128::from(byte % 128) << shift;
        if byte < 128 {
            return value.try_into().ok();
        }
    }
    None
}

pub fn from_zigzag(code: u64) -> u64 {
    if code.is_multiple_of(2) { code / 2 } else { !(code / 2) }
}

pub fn unpack(packed: &[u8]) -> Option<Vec<u8>> {
    let mut bytes = Bytes(packed);
    match bytes.count(MAX_UNPACKED)? {
        0 => Some(bytes.0.to_vec()),
        len => zstd::bulk::decompress(bytes.0, len).ok().filter(|content| content.len() == len),
    }
}

pub fn crc(bytes: &[u8]) -> u32 {
    let shift = |crc: u32, _| if crc & 1 == 1 { crc >> 1 ^ 0x82f6_3b78 } else { crc >> 1 };
    !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift))
}

/// The file, and which of its bytes have been read.
pub struct Parts<'a> {
    file: &'a [u8],
    unread: Vec<bool>,
}

impl<'a> Parts<'a> {
    pub fn new(file: &'a [u8]) -> Self {
        Self { file, unread: vec![true; file.len()] }
    }

    pub fn claim(&mut self, offset: u64, len: u64) -> Option<&'a [u8]> {
        let range = offset as usize..offset.checked_add(len)? as usize;
        require(self.unread.get_mut(range.clone())?.iter_mut().all(std::mem::take))?;
        self.file.get(range)
    }

    pub fn checked(&mut self, offset: u64, len: u64, stored: u64) -> Option<&'a [u8]> {
        self.claim(offset, len).filter(|bytes| cfg!(fuzzing) || u64::from(crc(bytes)) == stored)
    }

    pub fn extent(&mut self, record: &mut Bytes<'_>) -> Option<&'a [u8]> {
        self.checked(record.fixed(8)?, record.fixed(4)?, record.fixed(4)?)
    }

    pub fn is_covered(&self) -> bool {
        !self.unread.contains(&true)
    }
}

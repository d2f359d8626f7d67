//! Byte-aligned fields: fixed-width integers, LEB128 varints and length-prefixed strings.

use crate::{Damage, Fault};

/// Reads fields from a buffer. Every read is checked, and errors carry the position.
#[derive(Debug, Clone)]
pub(crate) struct Cursor<'a> {
    rest: &'a [u8],
    end: usize,
}

impl<'a> Cursor<'a> {
    pub(crate) fn new(bytes: &'a [u8]) -> Self {
        Self { rest: bytes, end: bytes.len() }
    }

    /// Starts at `position`, so that errors count from the start of `bytes`.
    #[inline]
    pub(crate) fn at(bytes: &'a [u8], position: u64) -> Result<Self, Damage> {
        let rest = usize::try_from(position).ok().and_then(|position| bytes.get(position..));
        Ok(Self { rest: rest.ok_or_else(|| Fault::Truncated.at(bytes.len()))?, end: bytes.len() })
    }

    #[inline]
    pub(crate) fn position(&self) -> usize {
        self.end - self.rest.len()
    }

    #[inline]
    pub(crate) fn rest(&self) -> &'a [u8] {
        self.rest
    }

    #[inline]
    pub(crate) fn is_empty(&self) -> bool {
        self.rest.is_empty()
    }

    #[cold]
    pub(crate) fn invalid(&self, what: &'static str) -> Damage {
        Fault::Invalid(what).at(self.position())
    }

    #[inline]
    pub(crate) fn take(&mut self, len: usize) -> Result<&'a [u8], Damage> {
        self.rest.split_off(..len).ok_or_else(|| Fault::Truncated.at(self.position()))
    }

    /// Takes `len` bytes as a cursor that still counts positions from this one's start.
    #[inline]
    pub(crate) fn part(&mut self, len: usize) -> Result<Self, Damage> {
        Ok(Self { rest: self.take(len)?, end: self.position() })
    }

    #[inline]
    pub(crate) fn array<const N: usize>(&mut self) -> Result<[u8; N], Damage> {
        let (head, rest) = self.rest.split_first_chunk().ok_or_else(|| Fault::Truncated.at(self.position()))?;
        self.rest = rest;
        Ok(*head)
    }

    #[inline]
    pub(crate) fn byte(&mut self) -> Result<u8, Damage> {
        self.array().map(|[byte]| byte)
    }

    #[inline]
    pub(crate) fn be_u32(&mut self) -> Result<u32, Damage> {
        self.array().map(u32::from_be_bytes)
    }

    #[inline]
    pub(crate) fn be_u64(&mut self) -> Result<u64, Damage> {
        self.array().map(u64::from_be_bytes)
    }

    #[inline(always)]
    pub(crate) fn varint(&mut self) -> Result<u64, Damage> {
        let mut value = 0;
        for (index, &byte) in self.rest.iter().enumerate().take(10) {
            value |= u64::from(byte & 0x7f) << (7 * index);
            if byte < 0x80 {
                self.rest = &self.rest[index + 1..];
                return Ok(value);
            }
        }
        Err(if self.rest.len() < 10 { Fault::Truncated.at(self.position()) } else { self.invalid("varint") })
    }

    /// As [`varint`](Self::varint), without a branch on its length: for fields whose size cannot be foreseen.
    #[inline(always)]
    pub(crate) fn varint_of_any_size(&mut self) -> Result<u64, Damage> {
        let word = self.rest.first_chunk().map_or(u64::MAX, |word| u64::from_le_bytes(*word));
        let Some((value, len)) = short_varint(word) else { return self.varint() };
        self.rest = &self.rest[len..];
        Ok(value)
    }

    /// Passes over `count` varints, a word at a time: each ends at a byte whose top bit is clear.
    #[inline(always)]
    pub(crate) fn skip_varints(&mut self, mut count: usize) -> Result<(), Damage> {
        while let Some((word, rest)) = self.rest.split_first_chunk().filter(|_| count > 0) {
            let mut ends = !u64::from_le_bytes(*word) & 0x8080_8080_8080_8080;
            let found = ((ends >> 7).wrapping_mul(0x0101_0101_0101_0101) >> 56) as usize;
            if found >= count {
                (1..count).for_each(|_| ends &= ends - 1);
                self.rest = &self.rest[ends.trailing_zeros() as usize / 8 + 1..];
                return Ok(());
            }
            (self.rest, count) = (rest, count - found);
        }
        (0..count).try_for_each(|_| self.varint().map(drop))
    }

    /// A zigzag varint.
    #[inline(always)]
    pub(crate) fn signed(&mut self) -> Result<i64, Damage> {
        self.varint().map(unzigzag)
    }

    /// A varint of at most `limit`: the form for anything that sizes an allocation or a loop.
    #[inline(always)]
    pub(crate) fn count(&mut self, what: &'static str, limit: usize) -> Result<usize, Damage> {
        match self.varint()? {
            found if found <= limit as u64 => Ok(found as usize),
            found => Err(Fault::Limit { what, found, limit: limit as u64 }.at(self.position())),
        }
    }

    /// A varint length, then that many bytes.
    #[inline]
    pub(crate) fn str(&mut self) -> Result<&'a [u8], Damage> {
        let len = self.varint()?;
        self.take(usize::try_from(len).unwrap_or(usize::MAX))
    }

    pub(crate) fn text(&mut self) -> Result<&'a str, Damage> {
        std::str::from_utf8(self.str()?).map_err(|_| self.invalid("UTF-8"))
    }
}

/// The varint that starts at the low byte of `word` and its length, if that is at most seven bytes.
#[inline(always)]
pub(super) fn short_varint(word: u64) -> Option<(u64, usize)> {
    let ends = !word & 0x0080_8080_8080_8080;
    let groups = word & (ends ^ ends.wrapping_sub(1));
    let pairs = groups & 0x007f_007f_007f_007f | (groups & 0x7f00_7f00_7f00_7f00) >> 1;
    let quads = pairs & 0x0000_3fff_0000_3fff | (pairs & 0x3fff_0000_3fff_0000) >> 2;
    (ends != 0).then(|| (quads & 0x0fff_ffff | (quads >> 32) << 28, ends.trailing_zeros() as usize / 8 + 1))
}

#[inline(always)]
pub(crate) fn zigzag(value: i64) -> u64 {
    ((value << 1) ^ (value >> 63)) as u64
}

#[inline(always)]
pub(crate) fn unzigzag(value: u64) -> i64 {
    (value >> 1) as i64 ^ -((value & 1) as i64)
}

#[inline]
pub(crate) fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

#[inline]
pub(crate) fn put_signed(out: &mut Vec<u8>, value: i64) {
    put_varint(out, zigzag(value));
}

pub(crate) fn put_str(out: &mut Vec<u8>, bytes: &[u8]) {
    put_varint(out, bytes.len() as u64);
    out.extend_from_slice(bytes);
}

//! A bit reader that refills a whole word with one unaligned load.

use super::cursor::short_varint;
use super::unzigzag;
use crate::{Damage, Fault};

/// Reads fields, most significant bit first.
///
/// Reads never fail: past the end the stream is all zeros. Call [`check`](Self::check) once after a
/// batch of reads to learn whether any of them went there.
#[derive(Debug, Clone, Copy)]
pub struct BitReader<'a> {
    bytes: &'a [u8],
    position: usize,
}

impl<'a> BitReader<'a> {
    /// How many of the top bits of [`peek`](Self::peek) are always from the stream.
    pub(crate) const PEEK_BITS: u32 = 57;

    /// Starts `position` bits into `bytes`.
    #[inline(always)]
    pub fn new(bytes: &'a [u8], position: usize) -> Self {
        Self { bytes, position }
    }

    /// Bits consumed, counted from the start of the buffer.
    #[inline(always)]
    pub fn position(&self) -> usize {
        self.position
    }

    /// Bits left before the end.
    pub(crate) fn remaining(&self) -> usize {
        (self.bytes.len() * 8).saturating_sub(self.position)
    }

    /// The coming bits, left-aligned.
    #[inline(always)]
    pub fn peek(&self) -> u64 {
        let at = self.position / 8;
        let word = match self.bytes.get(at..at + 8) {
            Some(&[a, b, c, d, e, f, g, h]) => u64::from_be_bytes([a, b, c, d, e, f, g, h]),
            _ => self.tail(at),
        };
        word << (self.position % 8)
    }

    #[inline(always)]
    fn tail(&self, at: usize) -> u64 {
        match self.bytes.last_chunk() {
            _ if at >= self.bytes.len() => 0,
            Some(last) => u64::from_be_bytes(*last) << (8 * (at + 8 - self.bytes.len())),
            None => (self.bytes[at..].iter().zip((0..8).rev())).map(|(&byte, i)| u64::from(byte) << (8 * i)).sum(),
        }
    }

    /// Moves on by `bits`.
    #[inline(always)]
    pub fn skip(&mut self, bits: u32) {
        self.position += bits as usize;
    }

    /// Reads a field of 0 to 64 bits.
    #[inline(always)]
    pub fn read(&mut self, bits: u32) -> u64 {
        if bits > Self::PEEK_BITS {
            return self.read_short(32) << (bits - 32) | self.read_short(bits - 32);
        }
        self.read_short(bits)
    }

    #[inline(always)]
    fn read_short(&mut self, bits: u32) -> u64 {
        let field = self.peek() >> 1 >> (63 - bits);
        self.skip(bits);
        field
    }

    /// Reads a LEB128 varint that starts at any bit.
    #[inline(always)]
    pub fn varint(&mut self) -> Result<u64, Damage> {
        // Seven bytes hold any timestamp in milliseconds, so that case needs no loop.
        if let Some((value, len)) = short_varint(self.peek().swap_bytes()) {
            self.skip(8 * len as u32);
            return Ok(value);
        }
        let mut value = 0;
        for shift in (0..64).step_by(7) {
            let byte = self.read_short(8);
            value |= (byte & 0x7f) << shift;
            if byte < 0x80 {
                return Ok(value);
            }
        }
        Err(self.fault(Fault::Invalid("varint")))
    }

    /// Reads a zigzag varint that starts at any bit.
    #[inline(always)]
    pub fn signed_varint(&mut self) -> Result<i64, Damage> {
        self.varint().map(unzigzag)
    }

    /// Fails if any read so far went past the end.
    #[inline(always)]
    pub fn check(&self) -> Result<(), Damage> {
        if self.position <= self.bytes.len() * 8 { Ok(()) } else { Err(self.fault(Fault::Truncated)) }
    }

    /// Places `fault` at the current byte.
    #[inline(always)]
    pub fn fault(&self, fault: Fault) -> Damage {
        fault.at((self.position / 8).min(self.bytes.len()))
    }
}

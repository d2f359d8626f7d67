//! A bit writer that gathers a word before it touches memory.

use super::zigzag;

/// Writes fields, most significant bit first.
#[derive(Debug, Clone, Default)]
pub struct BitWriter {
    bytes: Vec<u8>,
    /// Bits not yet in `bytes`, left-aligned.
    pending: u64,
    /// How many there are: always below 64.
    used: u32,
}

impl BitWriter {
    /// Continues after `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { bytes, pending: 0, used: 0 }
    }

    /// Bits written, counting the bytes given to [`new`](Self::new).
    pub fn position(&self) -> usize {
        self.bytes.len() * 8 + self.used as usize
    }

    /// Writes the low `bits` of `field`, for `bits` of 0 to 64.
    #[inline(always)]
    pub fn write(&mut self, field: u64, bits: u32) {
        let aligned = field.unbounded_shl(64 - bits);
        self.pending |= aligned >> self.used;
        if self.used + bits >= 64 {
            self.bytes.extend_from_slice(&self.pending.to_be_bytes());
            self.pending = aligned << 1 << (63 - self.used);
        }
        self.used = (self.used + bits) % 64;
    }

    /// Writes a LEB128 varint at the current bit.
    pub fn varint(&mut self, mut value: u64) {
        while value >= 0x80 {
            self.write(value | 0x80, 8);
            value >>= 7;
        }
        self.write(value, 8);
    }

    /// Writes a zigzag varint at the current bit.
    pub fn signed_varint(&mut self, value: i64) {
        self.varint(zigzag(value));
    }

    /// Pads the last byte with zeros and returns the buffer.
    pub fn finish(mut self) -> Vec<u8> {
        self.bytes.extend_from_slice(&self.pending.to_be_bytes()[..self.used.div_ceil(8) as usize]);
        self.bytes
    }
}

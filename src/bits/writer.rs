//! A bit writer that stores a whole word at each write, so that it has no branch for a full one.

use super::zigzag;

/// Writes fields, most significant bit first.
#[derive(Debug, Clone, Default)]
pub struct BitWriter {
    /// The stream, and spare bytes behind it.
    bytes: Vec<u8>,
    position: usize,
    /// The bits of the unfinished byte, left-aligned.
    pending: u64,
}

impl BitWriter {
    /// Continues after `bytes`.
    pub fn new(bytes: Vec<u8>) -> Self {
        Self { position: bytes.len() * 8, bytes, pending: 0 }
    }

    /// Bits written, counting the bytes given to [`new`](Self::new).
    pub fn position(&self) -> usize {
        self.position
    }

    /// Writes the low `bits` of `field`, for `bits` of 0 to 64.
    #[inline(always)]
    pub fn write(&mut self, field: u64, bits: u32) {
        if bits > 56 {
            self.write_short(field >> 32, bits - 32);
            return self.write_short(field, 32);
        }
        self.write_short(field, bits);
    }

    /// As [`write`](Self::write), for at most 56 bits.
    #[inline(always)]
    pub(crate) fn write_short(&mut self, field: u64, bits: u32) {
        let (at, used) = (self.position / 8, self.position as u32 % 8);
        let word = self.pending | (field << 1 << (63 - bits)) >> used;
        if self.bytes.len() < at + 8 {
            self.bytes = grown(std::mem::take(&mut self.bytes), at);
        }
        self.bytes[at..at + 8].copy_from_slice(&word.to_be_bytes());
        self.pending = word << ((used + bits) & 56);
        self.position += bits as usize;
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
        self.bytes.truncate(self.position.div_ceil(8));
        self.bytes
    }
}

/// Takes and returns the buffer by value, so that the writer's other fields can stay in registers.
#[cold]
fn grown(mut bytes: Vec<u8>, used: usize) -> Vec<u8> {
    bytes.resize(used + (used / 2).clamp(320, 4096), 0);
    bytes
}

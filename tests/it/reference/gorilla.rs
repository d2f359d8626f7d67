//! Gorilla chunks, a bit at a time. XOR2 and the paper's dialect are here too, for the decoder's fuzz target.

use super::bytes::{from_zigzag, varint};
use super::require;

const STALE: u64 = 0x7ff0_0000_0000_0002;

pub struct Bits<'a> {
    bytes: &'a [u8],
    pub position: usize,
    /// Leading zeros and length.
    window: (u64, u64),
}

impl<'a> Bits<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, position: 0, window: (0, 64) }
    }

    pub fn field(&mut self, width: u64) -> Option<u64> {
        (0..width).try_fold(0, |field, _| {
            let bit = self.bytes.get(self.position / 8)? >> (7 - self.position % 8) & 1;
            self.position += 1;
            Some(field << 1 | u64::from(bit))
        })
    }

    fn ones(&mut self, most: usize) -> Option<usize> {
        let mut ones = 0;
        while ones < most && self.field(1)? == 1 {
            ones += 1;
        }
        Some(ones)
    }

    fn skewed(&mut self, width: u64) -> Option<u64> {
        let field = self.field(width)?;
        Some(if (1..64).contains(&width) && field > 1 << (width - 1) { field.wrapping_sub(1 << width) } else { field })
    }

    fn varint(&mut self) -> Option<u64> {
        varint(|| self.field(8))
    }

    fn window_bits(&mut self, is_new: bool) -> Option<u64> {
        if is_new {
            self.window = (self.field(5)?, (self.field(6)? + 63) % 64 + 1);
        }
        let (lead, len) = self.window;
        Some(self.field(len)? << 64u64.checked_sub(lead + len)?)
    }

    pub fn value_code(&mut self) -> Option<u64> {
        match self.ones(2)? {
            0 => Some(0),
            ones => self.window_bits(ones == 2),
        }
    }
}

/// Timestamps and value bits, from Prometheus's dialect or the paper's.
pub fn xor(chunk: &[u8], is_paper: bool) -> Option<Vec<(i64, u64)>> {
    let widths = if is_paper { [0, 7, 9, 12, 32] } else { [0, 14, 17, 20, 64] };
    let (mut bits, mut samples) = (Bits::new(chunk), Vec::new());
    let (mut time, mut delta, mut value) = (0u64, 0u64, 0);
    for index in 0..bits.field(16)? {
        match index {
            0 if is_paper => (time, delta) = (bits.field(64)?, bits.field(14)?),
            0 => time = from_zigzag(bits.varint()?),
            1 if !is_paper => delta = bits.varint()?,
            _ => {
                let width = widths[bits.ones(4)?];
                delta = delta.wrapping_add(bits.skewed(width)?);
            }
        }
        time = time.wrapping_add(delta);
        value ^= if index == 0 { bits.field(64)? } else { bits.value_code()? };
        samples.push((time as i64, value));
    }
    Some(samples)
}

/// Timestamps, value bits and start timestamps.
pub fn xor2(chunk: &[u8]) -> Option<Vec<(i64, u64, i64)>> {
    let (mut bits, mut samples) = (Bits::new(chunk), Vec::new());
    let (count, has_first_start, starts_from) = (bits.field(16)?, bits.field(1)? == 1, bits.field(7)?);
    let (mut time, mut delta, mut baseline, mut start, mut distance) = (0u64, 0u64, 0, 0, 0u64);
    for index in 0..count {
        let (previous, prefix) = (time, if index < 2 { 2 } else { bits.ones(5)? });
        match (index, prefix) {
            (0, _) => time = from_zigzag(bits.varint()?),
            (1, _) => delta = bits.varint()?,
            (_, 2..=4) => {
                let unused = [51, 44, 0][prefix - 2];
                delta = delta.wrapping_add(((bits.field(64 - unused)? as i64) << unused >> unused) as u64);
            }
            _ => {}
        }
        time = time.wrapping_add(delta);
        let code = match (index, prefix) {
            (0, _) | (_, 0) => 0,
            (_, 1) => 1 + bits.field(1)? as usize,
            (_, 5) => 3,
            _ => bits.ones(3)?,
        };
        let value = match code {
            0 if index == 0 => bits.field(64)?,
            0 => baseline,
            3 => STALE,
            _ => baseline ^ bits.window_bits(code == 2)?,
        };
        // Only its own code may spell a stale marker.
        require(value != STALE || index == 0 || code == 3)?;
        baseline = if value == STALE { baseline } else { value };
        if index == 0 && has_first_start {
            start = time.wrapping_sub(from_zigzag(bits.varint()?));
        } else if starts_from > 0 && index >= starts_from {
            let width = [0, 3, 6, 9, 12, 18, 25, 56, 64][bits.ones(8)?];
            distance = distance.wrapping_add(bits.skewed(width)?);
            start = previous.wrapping_sub(distance);
        }
        samples.push((time as i64, value, start as i64));
    }
    Some(samples)
}

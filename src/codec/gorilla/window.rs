//! The value code. Each value is XORed with the one before, and the result is written as `0` (none),
//! `10` + bits (inside the last window) or `11` + lead:5 + len:6 + bits (a new window).

use crate::bits::{BitReader, BitWriter};
use crate::{Damage, Fault};

/// Which bits of an XOR are written out. A decoder starts with all 64; an encoder starts with no window.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Window {
    /// Bits left out, leading and trailing together: below 64.
    pub(super) dropped: u32,
    /// The trailing ones among them.
    pub(super) trailing: u32,
}

impl Window {
    /// Reads one value code and returns the XOR.
    #[inline(always)]
    pub(crate) fn read(&mut self, reader: &mut BitReader<'_>) -> Result<u64, Damage> {
        self.read_peeked(reader, reader.peek())
    }

    /// As [`read`](Self::read), where `code` holds the reader's next 13 bits at its top.
    #[inline(always)]
    pub(super) fn read_peeked(&mut self, reader: &mut BitReader<'_>, code: u64) -> Result<u64, Damage> {
        if code >> 63 == 0 {
            reader.skip(1);
            return Ok(0);
        }
        reader.skip(2);
        self.read_changed(reader, code >> 62 == 0b11, code << 2)
    }

    /// Reads what follows the prefix of a changed value. `next` holds the reader's next 11 bits at its top.
    #[inline(always)]
    pub(super) fn read_changed(&mut self, reader: &mut BitReader<'_>, is_new: bool, next: u64) -> Result<u64, Damage> {
        if is_new {
            // A length of 0 means 64.
            let (lead, dropped) = ((next >> 59) as u32, ((next >> 53) as u32).wrapping_neg() & 63);
            if lead > dropped {
                return Err(reader.fault(Fault::Window { lead: lead as u8, len: 64 - dropped as u8 }));
            }
            *self = Self { dropped, trailing: dropped - lead };
            reader.skip(11);
        }
        Ok(reader.read(64 - self.dropped) << self.trailing)
    }

    /// Writes one value code.
    #[inline(always)]
    pub(crate) fn write(window: &mut Option<Self>, writer: &mut BitWriter, xor: u64) {
        match xor {
            0 => writer.write(0, 1),
            _ => Self::write_changed(window, writer, xor, (0b10, 2), (0b11, 2)),
        }
    }

    /// Writes a non-zero XOR behind the prefix for a reused window or the one for a new window.
    #[inline(always)]
    pub(super) fn write_changed(
        window: &mut Option<Self>,
        writer: &mut BitWriter,
        xor: u64,
        reused: (u64, u32),
        new: (u64, u32),
    ) {
        // Five bits cannot count more than 31 leading zeros.
        let (lead, trailing) = (xor.leading_zeros().min(31), xor.trailing_zeros());
        let current = match *window {
            // Prometheus reuses a window whenever it fits, even where a new one would be shorter.
            Some(last) if lead >= last.dropped - last.trailing && trailing >= last.trailing => {
                writer.write(reused.0, reused.1);
                last
            }
            _ => {
                let dropped = lead + trailing;
                writer.write(new.0 << 11 | u64::from(lead << 6 | (64 - dropped) & 63), new.1 + 11);
                *window.insert(Self { dropped, trailing })
            }
        };
        writer.write(xor >> current.trailing, 64 - current.dropped);
    }
}

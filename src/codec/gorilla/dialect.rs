//! What differs between the dialects' timestamp codes, as tables that both decoders read.

/// A chunk layout. Each opens with its sample count, a big-endian `u16`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    /// The 2015 paper's: times in seconds, a 64-bit block start, a 14-bit first delta, then fields of
    /// 7, 9, 12 or 32 bits.
    Paper,
    /// Prometheus's XOR (encoding 1): times in milliseconds, with fields of 14, 17, 20 or 64 bits.
    Prometheus,
    /// Prometheus's XOR2 (encoding 4): a joint time and value prefix, and start timestamps.
    Xor2,
}

/// How many samples a chunk of any dialect declares.
pub fn sample_count(chunk: &[u8]) -> usize {
    chunk.first_chunk().map_or(0, |count| u16::from_be_bytes(*count).into())
}

pub(super) const PAPER_FIRST_DELTA_BITS: u32 = 14;

/// In [`TimeCode::lengths`], marks the prefix `1111`, which the fast paths leave to careful code.
pub(super) const ESCAPE: u8 = 0x80;

/// A dialect's timestamp code. The tables are indexed by the code's first four bits.
pub(super) struct TimeCode {
    /// Field widths after 0 to 4 leading ones.
    pub(super) fields: [u32; 5],
    /// Field widths again, but 0 for the escape.
    pub(super) widths: [u8; 16],
    /// Prefix and field together, less the one bit that a code has at least (in XOR2 it may have none).
    pub(super) lengths: [u8; 16],
}

impl TimeCode {
    const fn new(fields: [u32; 5], least_bits: u32) -> Self {
        let (mut widths, mut lengths) = ([0; 16], [ESCAPE; 16]);
        let mut nibble = 0;
        while nibble < 15 {
            let ones = ((nibble as u8) << 4).leading_ones();
            let width = fields[ones as usize];
            widths[nibble] = width as u8;
            lengths[nibble] = if width == 0 { 0 } else { (ones + 1 + width - least_bits) as u8 };
            nibble += 1;
        }
        Self { fields, widths, lengths }
    }
}

impl Dialect {
    #[inline(always)]
    pub(super) fn time_code(self) -> &'static TimeCode {
        match self {
            Self::Paper => &const { TimeCode::new([0, 7, 9, 12, 32], 1) },
            Self::Prometheus => &const { TimeCode::new([0, 14, 17, 20, 64], 1) },
            // `0` and `10` mean an unchanged delta, and are read as part of the value's code.
            Self::Xor2 => &const { TimeCode::new([0, 0, 13, 20, 64], 0) },
        }
    }

    pub(super) fn header_bytes(self) -> usize {
        if self == Self::Xor2 { 3 } else { 2 }
    }
}

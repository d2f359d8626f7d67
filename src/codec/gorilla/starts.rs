//! Start timestamps in Prometheus's newer chunks. A header byte says whether sample 0 has one (bit 7)
//! and from which sample on (bits 0 to 6; 0 for never) each ends with a field for it.

use crate::Damage;
use crate::bits::{BitReader, BitWriter};
use crate::codec::varbit;

const FIRST_IS_SET: u8 = 0x80;
/// The header cannot name a later sample, so fields start here at the latest.
const LAST_INDEX: usize = 0x7f;

/// The state of one chunk's start-timestamp code, for reading or for writing.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct StartCode {
    pub(crate) header: u8,
    start: i64,
    /// The previous sample's time minus the start.
    distance: i64,
}

/// Whether a chunk with this header byte surely has a start timestamp, surely has none, or must be decoded to tell.
pub(crate) fn has_starts(header: u8) -> Option<bool> {
    (usize::from(header) != LAST_INDEX).then_some(header != 0)
}

impl StartCode {
    pub(crate) fn new(header: u8) -> Self {
        Self { header, ..Self::default() }
    }

    /// The first sample after sample 0 that has a field.
    #[inline(always)]
    pub(super) fn fields_from(&self) -> usize {
        match usize::from(self.header & !FIRST_IS_SET) {
            0 => usize::MAX,
            index => index,
        }
    }

    /// The start of the last sample read.
    #[inline(always)]
    pub(super) fn current(&self) -> i64 {
        self.start
    }

    /// Reads the start of sample `index`. `reference` is the previous sample's time, or sample 0's own.
    #[inline(always)]
    pub(crate) fn read(&mut self, reader: &mut BitReader<'_>, index: usize, reference: i64) -> Result<i64, Damage> {
        if index == 0 && self.header & FIRST_IS_SET != 0 {
            self.start = reference.wrapping_sub(reader.signed_varint()?);
        } else if index >= self.fields_from() {
            self.distance = self.distance.wrapping_add(varbit::read_signed(reader));
            self.start = reference.wrapping_sub(self.distance);
        }
        Ok(self.start)
    }

    /// Writes the start of sample `index`, and updates the header.
    #[inline]
    pub(crate) fn write(&mut self, writer: &mut BitWriter, index: usize, reference: i64, start: i64) {
        let distance = reference.wrapping_sub(start);
        if index == 0 && start != 0 {
            self.header = FIRST_IS_SET;
            writer.signed_varint(distance);
        } else if index < self.fields_from() && (start != self.start || index == LAST_INDEX) {
            self.header |= index as u8;
        }
        if index >= self.fields_from() {
            varbit::write_signed(writer, distance.wrapping_sub(self.distance));
            self.distance = distance;
        }
        self.start = start;
    }
}

//! Prometheus's variable-width integers: up to eight `1` bits choose the width of the field that follows.

use crate::bits::{BitReader, BitWriter};

const WIDTHS: [u32; 9] = [0, 3, 6, 9, 12, 18, 25, 56, 64];

/// Whether `value` fits a *skewed* field, which holds one more above zero than below: -3 to 4 in 3 bits.
#[inline(always)]
pub(crate) fn fits_skewed(value: i64, width: u32) -> bool {
    let mask = !u64::MAX.unbounded_shl(width);
    (value as u64).wrapping_add(mask >> 1) <= mask
}

/// The value of the skewed field in the low `width` bits of `field`.
#[inline(always)]
pub(crate) fn from_skewed(field: u64, width: u32) -> i64 {
    let mask = !u64::MAX.unbounded_shl(width);
    (field.wrapping_add(mask >> 1) & mask).wrapping_sub(mask >> 1) as i64
}

#[inline(always)]
fn read_width(reader: &mut BitReader<'_>) -> u32 {
    let ones = reader.peek().leading_ones().min(8);
    reader.skip((ones + 1).min(8));
    WIDTHS[ones as usize]
}

#[inline(always)]
pub(crate) fn read_signed(reader: &mut BitReader<'_>) -> i64 {
    let width = read_width(reader);
    from_skewed(reader.read(width), width)
}

#[inline(always)]
pub(crate) fn read_unsigned(reader: &mut BitReader<'_>) -> u64 {
    let width = read_width(reader);
    reader.read(width)
}

fn write(writer: &mut BitWriter, field: u64, fits: impl Fn(u32) -> bool) {
    let ones = WIDTHS.iter().position(|&width| fits(width)).unwrap_or(8);
    if ones < 8 {
        writer.write(!1, ones as u32 + 1)
    } else {
        writer.write(!0, 8)
    }
    writer.write(field, WIDTHS[ones]);
}

pub(crate) fn write_signed(writer: &mut BitWriter, value: i64) {
    write(writer, value as u64, |width| fits_skewed(value, width));
}

pub(crate) fn write_unsigned(writer: &mut BitWriter, value: u64) {
    write(writer, value, |width| value.unbounded_shr(width) == 0);
}

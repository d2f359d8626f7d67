//! Integer sequences and word sequences.

use super::bytes::{Bytes, from_zigzag};
use super::gorilla::Bits;
use super::require;

fn bit(bytes: &[u8], index: usize) -> u64 {
    (bytes[index / 8] >> (index % 8) & 1).into()
}

fn tiers(bytes: &mut Bytes<'_>, count: usize, depth: usize) -> Option<Vec<u64>> {
    let head = bytes.fixed(1)? as usize;
    let (width, has_more) = (head % 128, head >= 128);
    require(depth <= 8 && (width <= 56 || head == 64))?;
    let packed = bytes.take((count * width).div_ceil(8))?;
    let mut codes: Vec<u64> =
        (0..count).map(|code| (0..width).map(|at| bit(packed, code * width + at) << at).sum()).collect();
    if has_more {
        let marks = bytes.count(2 * count + 1)?;
        let mut positions = Vec::new();
        if marks % 2 == 1 {
            for gap in tiers(bytes, marks / 2, depth + 1)? {
                positions.push(positions.last().map_or(0, |last| last + 1) + usize::from(u16::try_from(gap).ok()?));
            }
        } else {
            let bitmap = bytes.take(count.div_ceil(8))?;
            positions.extend((0..bitmap.len() * 8).filter(|&at| bit(bitmap, at) == 1));
            require(positions.len() == marks / 2)?;
        }
        for (position, high) in positions.into_iter().zip(tiers(bytes, marks / 2, depth + 1)?) {
            *codes.get_mut(position)? += high.wrapping_add(1) << width;
        }
    }
    Some(codes)
}

pub fn integers(bytes: &mut Bytes<'_>, count: usize) -> Option<Vec<u64>> {
    if count == 0 {
        return Some(Vec::new());
    }
    let header = bytes.fixed(1).filter(|&header| header < 32)?;
    let first = bytes.signed()?;
    let mut slope = if header % 4 >= 2 { bytes.signed()? } else { 0 };
    let factor = if header & 16 != 0 { bytes.varint()? } else { 1 };
    let mut values = vec![first];
    while values.len() < count {
        let center = if header & 8 != 0 { bytes.signed()? } else { 0 };
        for code in tiers(bytes, (count - values.len()).min(2048), 1)? {
            let residual =
                factor.wrapping_mul(center.wrapping_add(if header & 4 != 0 { from_zigzag(code) } else { code }));
            let previous = values[values.len() - 1];
            values.push(residual.wrapping_add(match header % 4 {
                0 => first,
                1 => previous,
                2 => {
                    let before = slope;
                    slope = slope.wrapping_add(residual);
                    previous.wrapping_add(before)
                }
                _ => first.wrapping_add(slope.wrapping_mul(values.len() as u64)),
            }));
        }
    }
    Some(values)
}

fn decimal(integer: u64, tens: u64, threes: u64) -> u64 {
    (integer as i64 as f64 / (10u128.pow(tens as u32) as f64 * 3u64.pow(threes as u32) as f64)).to_bits()
}

pub fn literal(bytes: &mut Bytes<'_>) -> Option<u64> {
    let tagged = bytes.varint()?;
    match tagged % 16 {
        15 => bytes.fixed(8),
        14 => Some(from_zigzag(tagged / 16)),
        tens => Some(decimal(from_zigzag(tagged / 16), tens, 0)),
    }
}

pub fn words(bytes: &mut Bytes<'_>, count: usize) -> Option<Vec<u64>> {
    nested_words(bytes, count, 1)
}

fn nested_words(bytes: &mut Bytes<'_>, count: usize, depth: usize) -> Option<Vec<u64>> {
    if count == 0 {
        return Some(Vec::new());
    }
    require(depth <= 3)?;
    match bytes.fixed(1)? {
        0 => Some(vec![literal(bytes)?; count]),
        1 => integers(bytes, count),
        form @ (2 | 3) => {
            let divisor = bytes.fixed(1).filter(|divisor| divisor % 32 <= 22 && divisor / 32 <= 3)?;
            let scaled = integers(bytes, count)?;
            let corrections = if form == 3 { integers(bytes, count)? } else { vec![0; count] };
            let word = |(integer, correction)| decimal(integer, divisor % 32, divisor / 32).wrapping_add(correction);
            Some(scaled.into_iter().zip(corrections).map(word).collect())
        }
        4 => {
            let runs = bytes.count(count)?;
            let extras = integers(bytes, runs.checked_sub(1)?)?;
            let (values, mut words) = (nested_words(bytes, runs, depth + 1)?, Vec::new());
            for (&value, extra) in values.iter().zip(extras) {
                require(extra < (count - words.len() - 1) as u64)?;
                words.extend(std::iter::repeat_n(value, extra as usize + 1));
            }
            words.resize(count, values[runs - 1]);
            Some(words)
        }
        5 => {
            let entries = bytes.count(count)?;
            let table = nested_words(bytes, entries, depth + 1)?;
            integers(bytes, count)?.into_iter().map(|index| table.get(index as usize).copied()).collect()
        }
        6 => {
            let (mut bits, mut words) = (Bits::new(bytes.0), Vec::new());
            for _ in 0..count {
                words.push(words.last().unwrap_or(&0) ^ bits.value_code()?);
            }
            bytes.take(bits.position.div_ceil(8)).map(|_| words)
        }
        _ => None,
    }
}

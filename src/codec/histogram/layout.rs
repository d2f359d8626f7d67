//! What all samples of a Prometheus histogram chunk share. It follows the header once.
//!
//! ```text
//! zero threshold   schema   positive spans   negative spans   [custom bounds]
//! ```

use std::sync::Arc;

use super::Indexes;
use crate::bits::{BitReader, BitWriter};
use crate::codec::varbit::{read_signed, read_unsigned, write_signed, write_unsigned};
use crate::series::Histogram;
use crate::{Damage, Fault};

/// A threshold byte `b` from 1 to 254 means `2^(b - 244)`, whose biased exponent is `b` plus this.
const THRESHOLD_BIAS: u64 = 1023 - 244;
const LONG_THRESHOLD: u64 = 255;
const MAX_SHORT_BOUND: f64 = 33_554_430.0;

/// Runs of consecutive bucket indexes: each one's distance from the end of the last, and its length.
pub(crate) type Spans = Vec<(i64, u64)>;

/// The indexes that `spans` cover, if they rise, fit 32 bits and are at most `limit`.
pub(crate) fn bucket_indexes(spans: &[(i64, u64)], limit: usize) -> Option<Vec<i32>> {
    let (mut indexes, mut next) = (Vec::new(), 0i64);
    for &(offset, len) in spans {
        if len > (limit - indexes.len()) as u64 {
            return None;
        }
        next = next.checked_add(offset)?;
        for _ in 0..len {
            indexes.push(i32::try_from(next).ok()?);
            next += 1;
        }
    }
    indexes.is_sorted_by(|a, b| a < b).then_some(indexes)
}

/// Returns an empty histogram of the chunk's shape, and its buckets.
pub(super) fn read(reader: &mut BitReader<'_>, is_float: bool) -> Result<(Histogram, Indexes), Damage> {
    let zero_threshold = f64::from_bits(match reader.read(8) {
        0 => 0,
        LONG_THRESHOLD => reader.read(64),
        short => (short + THRESHOLD_BIAS) << 52,
    });
    let schema = read_signed(reader);
    if !Histogram::is_known_schema(schema) {
        return Err(reader.fault(Fault::Invalid("histogram schema")));
    }
    let mut side = || {
        let spans = list(reader, |reader| {
            let len = read_unsigned(reader);
            (read_signed(reader), len)
        })?;
        // A bucket takes at least a bit, so a short chunk cannot ask for much memory.
        bucket_indexes(&spans, reader.remaining()).ok_or_else(|| reader.fault(Fault::Invalid("histogram spans")))
    };
    let indexes = Indexes([side()?, side()?]);
    let bound = |reader: &mut BitReader<'_>| match read_unsigned(reader) {
        0 => f64::from_bits(reader.read(64)),
        short => (short - 1) as f64 / 1000.0,
    };
    let schema = schema as i32;
    let custom_bounds = if schema == Histogram::CUSTOM_SCHEMA { list(reader, bound)?.into() } else { Arc::default() };
    Ok((Histogram { is_float, schema, zero_threshold, custom_bounds, ..Histogram::default() }, indexes))
}

fn list<T>(reader: &mut BitReader<'_>, item: impl Fn(&mut BitReader<'_>) -> T) -> Result<Vec<T>, Damage> {
    match read_unsigned(reader) {
        len if len > reader.remaining() as u64 => Err(reader.fault(Fault::Truncated)),
        len => Ok((0..len).map(|_| item(reader)).collect()),
    }
}

pub(super) fn write(writer: &mut BitWriter, shape: &Histogram, indexes: &Indexes) {
    let threshold = shape.zero_threshold.to_bits();
    match (threshold >> 52).wrapping_sub(THRESHOLD_BIAS) {
        _ if threshold == 0 => writer.write(0, 8),
        short @ 1..LONG_THRESHOLD if threshold << 12 == 0 => writer.write(short, 8),
        _ => {
            writer.write(LONG_THRESHOLD, 8);
            writer.write(threshold, 64);
        }
    }
    write_signed(writer, shape.schema.into());
    for side in &indexes.0 {
        let spans = || side.chunk_by(|&a, &b| i64::from(a) + 1 == i64::from(b));
        write_unsigned(writer, spans().count() as u64);
        let mut end = 0;
        for span in spans() {
            write_unsigned(writer, span.len() as u64);
            write_signed(writer, i64::from(span[0]) - end);
            end = i64::from(span[0]) + span.len() as i64;
        }
    }
    if shape.schema == Histogram::CUSTOM_SCHEMA {
        write_unsigned(writer, shape.custom_bounds.len() as u64);
        for bound in shape.custom_bounds.iter() {
            let short = (bound * 1000.0).round() as u64;
            if bound * 1000.0 <= MAX_SHORT_BOUND && (short as f64 / 1000.0).to_bits() == bound.to_bits() {
                write_unsigned(writer, short + 1);
            } else {
                write_unsigned(writer, 0);
                writer.write(bound.to_bits(), 64);
            }
        }
    }
}

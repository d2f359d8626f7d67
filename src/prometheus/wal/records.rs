//! A log record: a byte for its type, then entries up to its end.

use crate::bits::Cursor;
use crate::codec::histogram::{Spans, bucket_indexes};
use crate::series::{Bucket, Histogram, MetricMetadata, MetricType, Span};
use crate::{Damage, Fault, Labels};

/// The most labels in a series, or buckets in a histogram.
const MAX_LIST: usize = 1 << 20;

/// What an entry says about the series that its reference stands for.
pub(super) enum Entry {
    Series(Labels),
    Deleted(Span),
    Metadata(Box<MetricMetadata>),
}

/// A sample's series, time and start timestamp.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Stamp {
    pub(super) reference: u64,
    pub(super) time: i64,
    pub(super) start: i64,
}

/// A record's contents.
pub(super) enum Record {
    Entries(Vec<(u64, Entry)>),
    Floats(Vec<(Stamp, f64)>),
    Histograms(Vec<(Stamp, Histogram)>),
    /// Only their count is kept.
    Exemplars(usize),
}

/// An unknown type is an error, though Prometheus passes over it: a later version may keep samples there.
pub(super) fn parse(record: &[u8]) -> Result<Record, Damage> {
    let Some((&kind, rest)) = record.split_first() else { return Ok(Record::Entries(Vec::new())) };
    let cursor = &mut Cursor::new(rest);
    Ok(match kind {
        1 | 3 | 6 => {
            let mut entries = Vec::new();
            while !cursor.is_empty() {
                let reference = if kind == 6 { cursor.varint()? } else { cursor.be_u64()? };
                let entry = match kind {
                    1 => Entry::Series(Labels::new(pairs(cursor)?).map_err(|_| cursor.invalid("label set"))?),
                    3 => Entry::Deleted(Span { min: cursor.signed()?, max: cursor.signed()? }),
                    _ => Entry::Metadata(metadata(cursor)?.into()),
                };
                entries.push((reference, entry));
            }
            Record::Entries(entries)
        }
        2 | 11 => Record::Floats(samples(cursor, kind == 11, float)?),
        7..=10 | 12 | 13 => {
            Record::Histograms(samples(cursor, kind >= 12, |cursor| histogram(cursor, matches!(kind, 8 | 10 | 13)))?)
        }
        4 => Record::Exemplars(
            samples(cursor, false, |cursor| float(cursor).and_then(|_| pairs(cursor)).map(drop))?.len(),
        ),
        // These only point to saved chunks.
        5 => Record::Entries(Vec::new()),
        _ => return Err(Fault::Unknown { what: "log record type", id: kind.into() }.at(0)),
    })
}

/// A count, then that many items of at least a byte each.
fn list<'a, T>(
    cursor: &mut Cursor<'a>,
    mut item: impl FnMut(&mut Cursor<'a>) -> Result<T, Damage>,
) -> Result<Vec<T>, Damage> {
    (0..cursor.count("the length of a list", cursor.rest().len().min(MAX_LIST))?).map(|_| item(cursor)).collect()
}

type Pairs<'a> = Vec<(&'a [u8], &'a [u8])>;

fn pairs<'a>(cursor: &mut Cursor<'a>) -> Result<Pairs<'a>, Damage> {
    list(cursor, |cursor| Ok((cursor.str()?, cursor.str()?)))
}

#[inline]
fn float(cursor: &mut Cursor<'_>) -> Result<f64, Damage> {
    cursor.be_u64().map(f64::from_bits)
}

fn metadata(cursor: &mut Cursor<'_>) -> Result<MetricMetadata, Damage> {
    let (metric_type, fields) = (MetricType::from_id(cursor.byte()?), pairs(cursor)?);
    let field = |key: &[u8]| {
        fields
            .iter()
            .find(|(name, _)| *name == key)
            .map(|(_, text)| String::from_utf8_lossy(text).into())
            .unwrap_or_default()
    };
    Ok(MetricMetadata { metric_type, unit: field(b"UNIT"), help: field(b"HELP") })
}

/// Reads a list of samples, calling `payload` for each one's value.
#[inline]
fn samples<T>(
    cursor: &mut Cursor<'_>,
    has_starts: bool,
    mut payload: impl FnMut(&mut Cursor<'_>) -> Result<T, Damage>,
) -> Result<Vec<(Stamp, T)>, Damage> {
    // A float takes at least 10 bytes. Larger values get no more memory ahead than floats would.
    let mut samples =
        Vec::with_capacity(cursor.rest().len() / 10 * size_of::<(Stamp, f64)>() / size_of::<(Stamp, T)>());
    if cursor.is_empty() {
        return Ok(samples);
    }
    let first = match has_starts {
        true => Stamp { reference: cursor.signed()? as u64, time: cursor.signed()?, start: cursor.signed()? },
        false => Stamp { reference: cursor.be_u64()?, time: cursor.be_u64()? as i64, start: 0 },
    };
    if has_starts {
        samples.push((first, payload(cursor)?));
    }
    let mut last = first;
    while !cursor.is_empty() {
        let reference = if has_starts { last } else { first }.reference.wrapping_add_signed(cursor.signed()?);
        let time = first.time.wrapping_add(cursor.signed()?);
        let start = match if has_starts { cursor.byte()? } else { 0 } {
            0 => 0,
            1 => last.start,
            2 => first.start.wrapping_add(cursor.signed()?),
            _ => return Err(cursor.invalid("start timestamp marker")),
        };
        last = Stamp { reference, time, start };
        samples.push((last, payload(cursor)?));
    }
    Ok(samples)
}

fn histogram(cursor: &mut Cursor<'_>, is_float: bool) -> Result<Histogram, Damage> {
    let (hint, schema, zero_threshold) = (cursor.byte()?, cursor.signed()?, float(cursor)?);
    if !Histogram::is_known_schema(schema) {
        return Err(cursor.invalid("histogram schema"));
    }
    let mut number = || if is_float { cursor.be_u64() } else { cursor.varint() };
    let (zero_count, count, sum) = (number()?, number()?, float(cursor)?);
    let mut spans = || list(cursor, |cursor| Ok((cursor.signed()?, cursor.varint()?)));
    let (positive, negative) = (spans()?, spans()?);
    let (positive, negative) = (buckets(cursor, &positive, is_float)?, buckets(cursor, &negative, is_float)?);
    let schema = schema as i32;
    let custom_bounds =
        if schema == Histogram::CUSTOM_SCHEMA { list(cursor, float)?.into() } else { Default::default() };
    Ok(Histogram { is_float, hint, schema, zero_threshold, zero_count, count, sum, positive, negative, custom_bounds })
}

fn buckets(cursor: &mut Cursor<'_>, spans: &Spans, is_float: bool) -> Result<Vec<Bucket>, Damage> {
    let mut count = 0u64;
    let counts = list(cursor, |cursor| {
        count = if is_float { cursor.be_u64()? } else { count.wrapping_add_signed(cursor.signed()?) };
        Ok(count)
    })?;
    let indexes = bucket_indexes(spans, counts.len()).filter(|indexes| indexes.len() == counts.len());
    let indexes = indexes.ok_or_else(|| cursor.invalid("histogram spans"))?;
    Ok(indexes.into_iter().zip(counts).map(|(index, count)| Bucket { index, count }).collect())
}

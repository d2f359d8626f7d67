//! Rows in the schema of a scan, back into samples.

use arrow_array::cast::AsArray;
use arrow_array::types::{
    Float64Type, Int64Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType,
    TimestampSecondType, UInt64Type,
};
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, UInt64Array};
use arrow_schema::DataType;

use super::{Batch, Error, SeriesId, TextColumn};
use crate::scan::{Column, histogram_rows};
use crate::series::{Histogram, Kind, Run, Value, label_text};
use crate::{Labels, Result, Time, TimeUnit};

/// Never valid in UTF-8, so it can end a field of a key.
const SEPARATOR: u8 = 0xff;
/// Starts no key of a [`Labels`], in which 01 is followed by 01 or 02.
const KEY_PREFIX: [u8; 2] = [1, SEPARATOR];

/// A column of timestamps.
struct Times {
    counts: Int64Array,
    nanos: i64,
}

impl Times {
    fn new(array: &dyn Array) -> Option<Self> {
        use arrow_schema::TimeUnit::{Microsecond, Millisecond, Nanosecond, Second};
        let DataType::Timestamp(unit, _) = array.data_type() else { return None };
        let (counts, nanos) = match unit {
            Second => (array.as_primitive::<TimestampSecondType>().reinterpret_cast(), 1_000_000_000),
            Millisecond => (array.as_primitive::<TimestampMillisecondType>().reinterpret_cast(), 1_000_000),
            Microsecond => (array.as_primitive::<TimestampMicrosecondType>().reinterpret_cast(), 1_000),
            Nanosecond => (array.as_primitive::<TimestampNanosecondType>().reinterpret_cast(), 1),
        };
        Some(Self { counts, nanos })
    }

    #[inline]
    fn get(&self, row: usize) -> Option<Time> {
        self.counts.is_valid(row).then(|| Time::nanos(i128::from(self.counts.value(row)) * i128::from(self.nanos)))
    }

    /// The counts in milliseconds if that loses nothing, or else as they are. `None` if some are null or too large.
    fn whole(&self) -> Option<(Int64Array, TimeUnit)> {
        fn in_millis<const PER_MILLI: i64>(counts: &Int64Array, unit: TimeUnit) -> (Int64Array, TimeUnit) {
            match counts.values().iter().all(|count| count % PER_MILLI == 0) {
                true => (counts.unary(|count| count / PER_MILLI), TimeUnit::Millisecond),
                false => (counts.clone(), unit),
            }
        }
        let counts = Some(&self.counts).filter(|counts| counts.null_count() == 0)?;
        Some(match self.nanos {
            1 => in_millis::<1_000_000>(counts, TimeUnit::Nanosecond),
            1_000 => in_millis::<1_000>(counts, TimeUnit::Microsecond),
            1_000_000 => (counts.clone(), TimeUnit::Millisecond),
            _ => (counts.try_unary(|count| count.checked_mul(1_000).ok_or(())).ok()?, TimeUnit::Millisecond),
        })
    }
}

/// A column of timestamps as counts, in milliseconds if that loses nothing. `None` for any other column, or one with nulls.
pub fn whole_times(array: &dyn Array) -> Option<(Int64Array, TimeUnit)> {
    Times::new(array)?.whole()
}

#[derive(Default)]
struct Columns<'a> {
    /// `series`, without a name, and the labels.
    identity: Vec<(Option<Box<[u8]>>, TextColumn<'a>)>,
    times: Option<Times>,
    starts: Option<Times>,
    floats: Option<&'a Float64Array>,
    ints: Option<&'a Int64Array>,
    uints: Option<&'a UInt64Array>,
    bools: Option<&'a BooleanArray>,
    texts: Option<TextColumn<'a>>,
    histograms: Vec<Option<Histogram>>,
    /// Whether any row is more than a float.
    has_extras: bool,
}

impl<'a> Columns<'a> {
    fn add(&mut self, name: &str, array: &'a ArrayRef) -> Result<()> {
        let wrong = |expected| Error::ColumnType { name: name.into(), found: array.data_type().clone(), expected };
        let text = || TextColumn::new(array).ok_or_else(|| wrong("text"));
        let times = || Times::new(array).ok_or_else(|| wrong("timestamps"));
        let column = Column::named(name);
        if column != Column::Timestamp && array.logical_null_count() == array.len() {
            return Ok(());
        }
        self.has_extras |= matches!(column, Column::Exact(_) | Column::StartTimestamp);
        match column {
            Column::Series => self.identity.insert(0, (None, text()?)),
            Column::Label(label) => self.identity.push((Some(label), text()?)),
            Column::Timestamp => self.times = Some(times()?),
            Column::StartTimestamp => self.starts = Some(times()?),
            Column::Value | Column::Exact(Kind::Float) => {
                self.floats = Some(array.as_primitive_opt::<Float64Type>().ok_or_else(|| wrong("Float64"))?);
            }
            Column::Exact(Kind::Int) => {
                self.ints = Some(array.as_primitive_opt::<Int64Type>().ok_or_else(|| wrong("Int64"))?);
            }
            Column::Exact(Kind::Uint) => {
                self.uints = Some(array.as_primitive_opt::<UInt64Type>().ok_or_else(|| wrong("UInt64"))?);
            }
            Column::Exact(Kind::Bool) => self.bools = Some(array.as_boolean_opt().ok_or_else(|| wrong("Boolean"))?),
            Column::Exact(Kind::Text) => self.texts = Some(text()?),
            Column::Exact(Kind::Histogram) => self.histograms = histogram_rows(array)?,
        }
        Ok(())
    }

    /// The exact value if there is one, else the float.
    fn value(&self, row: usize) -> Option<Value<'_>> {
        let int = self.ints.filter(|ints| ints.is_valid(row)).map(|ints| Value::Int(ints.value(row)));
        int.or_else(|| self.uints.filter(|uints| uints.is_valid(row)).map(|uints| Value::Uint(uints.value(row))))
            .or_else(|| self.bools.filter(|bools| bools.is_valid(row)).map(|bools| Value::Bool(bools.value(row))))
            .or_else(|| self.texts.as_ref()?.get(row).map(Value::Text))
            .or_else(|| self.histograms.get(row)?.as_ref().map(Value::Histogram))
            .or_else(|| self.floats.filter(|floats| floats.is_valid(row)).map(|floats| Value::Float(floats.value(row))))
    }

    fn series(&self, row: usize, key: &mut Vec<u8>, batch: &mut Batch) -> Result<SeriesId> {
        let cells = || self.identity.iter().filter_map(|(name, column)| Some((name.as_deref(), column.get(row)?)));
        key.clear();
        key.extend(KEY_PREFIX);
        for (name, text) in cells() {
            if let Some(name) = name {
                key.extend_from_slice(name);
                key.push(SEPARATOR - 1);
            }
            key.extend_from_slice(text.as_bytes());
            key.push(SEPARATOR);
        }
        batch.series(key, || {
            cells().next().ok_or(Error::Null("series"))?;
            let series = cells().find(|(name, _)| name.is_none()).map(|(_, text)| text);
            Batch::labels_of_row(series, cells().filter_map(|(name, text)| Some((name?, text))))
        })
    }
}

impl Batch {
    /// Adds rows in the schema of a scan: `timestamp`, any of the value columns, and `series` or label columns.
    ///
    /// Text may have any layout, and timestamps any unit. A row with no value is no sample.
    pub fn extend_from_arrow(&mut self, rows: &RecordBatch) -> Result<()> {
        let (mut columns, schema) = (Columns::default(), rows.schema_ref());
        if !schema.fields().iter().any(|field| matches!(Column::named(field.name()), Column::Value | Column::Exact(_)))
        {
            return Err(Error::MissingColumn("value").into());
        }
        schema.fields().iter().zip(rows.columns()).try_for_each(|(field, array)| columns.add(field.name(), array))?;
        let times = columns.times.as_ref().ok_or(Error::MissingColumn("timestamp"))?;
        let floats = columns.floats.filter(|floats| !columns.has_extras && floats.null_count() == 0);
        let plain = floats.and_then(|floats| Some((floats.values(), times.whole()?)));
        let (mut start, mut key) = (0, Vec::new());
        while start < rows.num_rows() {
            // Looking only so far ahead keeps a column that seldom changes from being read again for each series.
            let reach = if columns.identity.len() > 1 { start + 256 } else { usize::MAX }.min(rows.num_rows());
            let end = columns.identity.iter().rev().fold(reach, |end, (_, column)| column.end_of_repeat(start, end));
            if let Some((floats, (counts, unit))) = &plain {
                let series = columns.series(start, &mut key, self)?;
                self.extend(series, *unit, Run::of_floats(&counts.values()[start..end], &floats[start..end]))?;
            } else if (start..end).any(|row| columns.value(row).is_some()) {
                let series = columns.series(start, &mut key, self)?;
                for (row, value) in (start..end).filter_map(|row| Some((row, columns.value(row)?))) {
                    let time = times.get(row).ok_or(Error::Null("timestamp"))?;
                    match columns.starts.as_ref().and_then(|starts| starts.get(row)) {
                        Some(since) => self.push_with_start(series, time, value, since)?,
                        None => self.push(series, time, value)?,
                    }
                }
            }
            start = end;
        }
        Ok(())
    }

    /// The labels of a scan's row, from its `series` and its label columns, which may repeat what that says.
    pub fn labels_of_row<'a>(
        series: Option<&str>,
        labels: impl Iterator<Item = (&'a [u8], &'a str)>,
    ) -> Result<Labels> {
        let own: Labels = series.unwrap_or("{}").parse()?;
        let is_news = |(name, text): &(&[u8], &str)| !text.is_empty() && label_text(&own.as_ref().get(name)) != *text;
        let more: Vec<_> = labels.filter(is_news).map(|(name, text)| (name.into(), text.as_bytes().into())).collect();
        if more.is_empty() { Ok(own) } else { Labels::new(own.as_ref().iter().chain(more)) }
    }
}

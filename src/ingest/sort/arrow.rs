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
use crate::series::{Histogram, Kind, METRIC_NAME, Run, Value, label_text};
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
    has_series: bool,
}

impl<'a> Columns<'a> {
    fn add(&mut self, name: &str, array: &'a ArrayRef) -> Result<()> {
        let wrong = |expected| Error::ColumnType { name: name.into(), found: array.data_type().clone(), expected };
        let text = || TextColumn::new(array).ok_or_else(|| wrong("text"));
        let times = || Times::new(array).ok_or_else(|| wrong("timestamps"));
        let column = Column::named(name);
        self.has_series |= column == Column::Series;
        // An empty `value` or label still says something about the other columns.
        let is_usable = matches!(column, Column::Label(_)) && TextColumn::new(array).is_some()
            || column == Column::Value && *array.data_type() == DataType::Float64;
        if column != Column::Timestamp && !is_usable && array.logical_null_count() == array.len() {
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
    fn value(&self, row: usize) -> Result<Option<Value<'_>>> {
        let exact = [
            self.ints.filter(|ints| ints.is_valid(row)).map(|ints| Value::Int(ints.value(row))),
            self.uints.filter(|uints| uints.is_valid(row)).map(|uints| Value::Uint(uints.value(row))),
            self.bools.filter(|bools| bools.is_valid(row)).map(|bools| Value::Bool(bools.value(row))),
            self.texts.as_ref().and_then(|texts| texts.get(row)).map(Value::Text),
            self.histograms.get(row).and_then(Option::as_ref).map(Value::Histogram),
        ];
        let float = self.floats.map(|floats| floats.is_valid(row).then(|| floats.value(row)));
        Batch::value_of_row(float, exact.into_iter().flatten())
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
            let series = cells().find(|(name, _)| name.is_none()).map(|(_, text)| text);
            if series.is_none() && (self.has_series || cells().next().is_none()) {
                return Err(Error::Null("series").into());
            }
            let labels = self
                .identity
                .iter()
                .filter_map(|(name, column)| Some((name.as_deref()?, column.get(row).unwrap_or_default())));
            Batch::labels_of_row(series, labels)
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
            } else {
                let mut series = None;
                for row in start..end {
                    let Some(value) = columns.value(row)? else { continue };
                    let series = *series.insert(series.map_or_else(|| columns.series(start, &mut key, self), Ok)?);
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

    /// The value of a scan's row. `float` is its `value` cell, if there is that column, and `exact` its other values.
    ///
    /// A scan says some things twice. If only one has been edited, there is no telling which, so that is an error.
    #[inline]
    pub fn value_of_row<'a>(
        float: Option<Option<f64>>,
        mut exact: impl Iterator<Item = Value<'a>>,
    ) -> Result<Option<Value<'a>>> {
        let Some(value) = exact.next() else { return Ok(float.flatten().map(Value::Float)) };
        let name = |value: Value<'_>| Column::Exact(value.kind()).name();
        if let Some(other) = exact.next() {
            return Err(Error::ValuesDiffer { first: name(value), second: name(other) }.into());
        }
        // Beside a text or a histogram `value` is null, which pandas turns into NaN.
        let agrees = |float: Option<f64>| float.filter(|float| !float.is_nan()) == value.to_f64();
        match float.is_none_or(agrees) {
            true => Ok(Some(value)),
            false => Err(Error::ValuesDiffer { first: Column::Value.name(), second: name(value) }.into()),
        }
    }

    /// The labels of a scan's row, from its `series` and all its label columns, with "" for an empty cell.
    ///
    /// A label column may repeat what `series` says, or add to it. With `__name__` among them, the columns name the
    /// series by themselves, so they must say just the same: else one that was dropped would live on in `series`.
    pub fn labels_of_row<'a>(
        series: Option<&str>,
        labels: impl Iterator<Item = (&'a [u8], &'a str)> + Clone,
    ) -> Result<Labels> {
        let Some(series) = series else { return Labels::new(labels) };
        let own: Labels = series.parse()?;
        let differs = |label: &[u8]| Err(Error::LabelsDiffer { label: Column::Label(label.into()).name() }.into());
        let (is_whole, mut more, mut repeated) =
            (labels.clone().any(|(name, _)| name == METRIC_NAME.as_bytes()), Vec::new(), 0);
        for (name, text) in labels.clone() {
            match &*own.as_ref().get(name) {
                value if label_text(value) == text => repeated += usize::from(!text.is_empty()),
                b"" if !is_whole => more.push((name.into(), text.as_bytes().into())),
                _ => return differs(name),
            }
        }
        if is_whole && repeated < own.as_ref().iter().count() {
            let has_column = |name: &[u8]| labels.clone().any(|(column, _)| *column == *label_text(name).as_bytes());
            if let Some((name, _)) = own.as_ref().iter().find(|(name, _)| !has_column(name)) {
                return differs(&name);
            }
        }
        if more.is_empty() { Ok(own) } else { Labels::new(own.as_ref().iter().chain(more)) }
    }
}

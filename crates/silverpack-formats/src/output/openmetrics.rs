//! OpenMetrics samples: `up{job="node"} 1 1735689600.000`.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type};
use arrow_array::{Array, ArrayRef, DictionaryArray, Float64Array, RecordBatch};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::{DataType, Schema, TimeUnit};
use silverpack::Labels;
use silverpack::series::{METRIC_NAME, Omission, STALE_BITS, Tally};

use super::cells::{Cells, LastFloat, Style, raw_times};
use super::text::{PLAIN_NAN_BITS, push_epoch_seconds, push_float};
use super::{Error, Result};

const PAYLOADS: Omission = Omission("NaN payloads left out (OpenMetrics has only one NaN)");
const STARTS: Omission = Omission("start timestamps left out (OpenMetrics samples have none)");

pub(super) fn check(schema: &Schema) -> Result<()> {
    Samples::new(&RecordBatch::new_empty(schema.clone().into()), &Tally::default()).map(drop)
}

pub(super) struct Samples<'a> {
    series: DictionaryArray<Int32Type>,
    /// The series of the row before, and its text.
    current: (Option<usize>, Vec<u8>),
    times: ScalarBuffer<i64>,
    unit: TimeUnit,
    values: Float64Array,
    last: LastFloat,
    /// The columns of integers, which a double might round.
    exact: Vec<(&'a dyn Array, Cells<'a>)>,
    /// Rows with a series, a time and a value.
    complete: Option<NullBuffer>,
    starts: Option<&'a ArrayRef>,
    batch: &'a RecordBatch,
    tally: &'a Tally,
}

impl<'a> Samples<'a> {
    pub(super) fn new(batch: &'a RecordBatch, tally: &'a Tally) -> Result<Self> {
        let column = |name| batch.column_by_name(name).ok_or(Error::MissingColumn(name));
        let (series, times, values) = (column("series")?, column("timestamp")?, column("value")?);
        let &DataType::Timestamp(unit, _) = times.data_type() else { return Err(Error::MissingColumn("timestamp")) };
        if !values.data_type().is_numeric() {
            return Err(Error::MissingColumn("value"));
        }
        let complete = [series, times, values]
            .iter()
            .fold(None, |all, array| NullBuffer::union(all.as_ref(), array.logical_nulls().as_ref()));
        let exact = ["value_int", "value_uint", "value"].into_iter().filter_map(|name| batch.column_by_name(name));
        let exact = exact.filter(|array| array.data_type().is_integer());
        let dictionary = DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into());
        Ok(Self {
            series: arrow_cast::cast(series, &dictionary)?.as_dictionary().clone(),
            current: (None, Vec::new()),
            times: raw_times(times),
            unit,
            values: arrow_cast::cast(values, &DataType::Float64)?.as_primitive::<Float64Type>().clone(),
            last: LastFloat::default(),
            exact: exact.map(|array| Ok((&**array, Cells::new(array, Style::Plain)?))).collect::<Result<_>>()?,
            complete,
            starts: batch.column_by_name("start_timestamp"),
            batch,
            tally,
        })
    }

    #[inline]
    pub(super) fn push(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        if self.complete.as_ref().is_some_and(|complete| complete.is_null(row)) {
            let has = |name| self.batch.column_by_name(name).is_some_and(|array| array.is_valid(row));
            let kinds = [("value_text", "text values"), ("histogram", "native histograms")];
            return Err(self.refuse(row, kinds.iter().find(|(name, _)| has(name)).map_or("a null", |kind| kind.1)));
        }
        if self.current.0 != self.series.key(row) {
            self.start_series(row)?;
        }
        out.extend_from_slice(&self.current.1);
        let value = self.values.value(row);
        if let Some((_, integers)) = self.exact.iter_mut().find(|(array, _)| array.is_valid(row)) {
            integers.push_entry(row, out)?;
        } else if !value.is_nan() {
            self.last.push(value, out, |value, out| push_float(value, false, out));
        } else if value.to_bits() == STALE_BITS {
            return Err(self.refuse(row, "stale markers"));
        } else {
            self.tally.add(PAYLOADS, (value.to_bits() != PLAIN_NAN_BITS).into());
            out.extend_from_slice(b"NaN");
        }
        out.push(b' ');
        push_epoch_seconds(self.times[row], self.unit, out);
        if self.starts.is_some_and(|starts| starts.is_valid(row)) {
            self.tally.add(STARTS, 1);
        }
        Ok(())
    }

    fn series_text(&self, row: usize) -> &str {
        self.series.key(row).map_or("null", |key| self.series.values().as_string::<i32>().value(key))
    }

    #[cold]
    fn refuse(&self, row: usize, what: &'static str) -> Error {
        Error::CannotHold { series: self.series_text(row).to_owned(), what }
    }

    fn start_series(&mut self, row: usize) -> Result<()> {
        let labels: Labels = self.series_text(row).parse()?;
        let labels = labels.as_ref();
        let metric = labels.metric();
        if metric.is_empty() {
            return Err(self.refuse(row, "a series without a name"));
        }
        let text = &mut self.current.1;
        text.clear();
        let mut is_open = !is_bare(&metric, b"_:");
        text.extend(is_open.then_some(b'{'));
        push_name(&metric, b"_:", text);
        for (name, value) in labels.iter().filter(|(name, _)| **name != *METRIC_NAME.as_bytes()) {
            text.push(if std::mem::replace(&mut is_open, true) { b',' } else { b'{' });
            push_name(&name, b"_", text);
            text.push(b'=');
            push_quoted(&value, text);
        }
        text.extend_from_slice(if is_open { b"} " } else { b" " });
        if std::str::from_utf8(text).is_err() {
            return Err(self.refuse(row, "labels that are not UTF-8"));
        }
        self.current.0 = self.series.key(row);
        Ok(())
    }
}

fn is_bare(name: &[u8], marks: &[u8]) -> bool {
    name.first().is_some_and(|first| !first.is_ascii_digit())
        && name.iter().all(|byte| byte.is_ascii_alphanumeric() || marks.contains(byte))
}

fn push_name(name: &[u8], marks: &[u8], out: &mut Vec<u8>) {
    if is_bare(name, marks) { out.extend_from_slice(name) } else { push_quoted(name, out) }
}

/// OpenMetrics has fewer escapes than a selector.
fn push_quoted(text: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    for &byte in text {
        match byte {
            b'"' | b'\\' => out.extend([b'\\', byte]),
            b'\n' => out.extend(b"\\n"),
            _ => out.push(byte),
        }
    }
    out.push(b'"');
}

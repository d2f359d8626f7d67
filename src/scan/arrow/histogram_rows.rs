//! Reads the [`histogram`](super::histogram) column back.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int8Type, Int32Type, UInt64Type};
use arrow_array::{Array, ArrowPrimitiveType, PrimitiveArray, StructArray};
use arrow_schema::ArrowError;

use super::histogram::data_type;
use crate::Result;
use crate::series::{Bucket, Histogram};

/// The histograms in a `histogram` column, bit for bit. Fields are found by name.
pub fn rows(column: &dyn Array) -> Result<Vec<Option<Histogram>>> {
    let invalid = |problem| ArrowError::InvalidArgumentError(format!("column `histogram`: {problem}"));
    let columns = Columns::of(column).ok_or_else(|| invalid(format!("its type is not {}", data_type())))?;
    let read = |row| {
        let histogram = columns.row(row).ok_or_else(|| invalid("a histogram has a null field or a bad side".into()))?;
        histogram.check().map_err(|error| invalid(error.to_string()))?;
        Ok(histogram)
    };
    (0..column.len()).map(|row| column.is_valid(row).then(|| read(row)).transpose()).collect()
}

/// A count, and its exact twin.
struct Counts<'a>(&'a PrimitiveArray<Float64Type>, &'a PrimitiveArray<UInt64Type>);

impl<'a> Counts<'a> {
    fn of(parent: &'a StructArray) -> Option<Self> {
        Some(Self(child(parent, "count")?, child(parent, "count_uint")?))
    }

    fn word(&self, at: usize, is_float: bool) -> Option<u64> {
        if is_float { get(self.0, at).map(f64::to_bits) } else { get(self.1, at) }
    }
}

struct Columns<'a> {
    counts: Counts<'a>,
    sum: &'a PrimitiveArray<Float64Type>,
    schema: &'a PrimitiveArray<Int32Type>,
    zero_threshold: &'a PrimitiveArray<Float64Type>,
    hint: &'a PrimitiveArray<Int8Type>,
    bound_offsets: &'a [i32],
    bounds: &'a PrimitiveArray<Float64Type>,
    bucket_offsets: &'a [i32],
    bucket_counts: Counts<'a>,
    side: &'a PrimitiveArray<Int8Type>,
    index: &'a PrimitiveArray<Int32Type>,
}

fn child<'a, T: ArrowPrimitiveType>(parent: &'a StructArray, name: &str) -> Option<&'a PrimitiveArray<T>> {
    parent.column_by_name(name)?.as_primitive_opt()
}

fn get<T: ArrowPrimitiveType>(column: &PrimitiveArray<T>, at: usize) -> Option<T::Native> {
    column.is_valid(at).then(|| column.value(at))
}

impl<'a> Columns<'a> {
    fn of(column: &'a dyn Array) -> Option<Self> {
        let top = column.as_struct_opt()?;
        let list = |name| top.column_by_name(name)?.as_list_opt::<i32>();
        let (bounds, buckets) = (list("custom_bounds")?, list("buckets")?);
        let bucket = buckets.values().as_struct_opt()?;
        Some(Self {
            counts: Counts::of(top)?,
            sum: child(top, "sum")?,
            schema: child(top, "schema")?,
            zero_threshold: child(top, "zero_threshold")?,
            hint: child(top, "hint")?,
            bound_offsets: bounds.value_offsets(),
            bounds: bounds.values().as_primitive_opt()?,
            bucket_offsets: buckets.value_offsets(),
            bucket_counts: Counts::of(bucket)?,
            side: child(bucket, "side")?,
            index: child(bucket, "index")?,
        })
    }

    fn row(&self, row: usize) -> Option<Histogram> {
        let items = |offsets: &[i32]| offsets[row] as usize..offsets[row + 1] as usize;
        let is_float = self.counts.1.is_null(row);
        let mut histogram = Histogram {
            is_float,
            hint: get(self.hint, row)? as u8,
            schema: get(self.schema, row)?,
            zero_threshold: get(self.zero_threshold, row)?,
            count: self.counts.word(row, is_float)?,
            sum: get(self.sum, row)?,
            custom_bounds: items(self.bound_offsets).map(|at| get(self.bounds, at)).collect::<Option<_>>()?,
            ..Histogram::default()
        };
        histogram.positive.reserve_exact(items(self.bucket_offsets).len());
        for at in items(self.bucket_offsets) {
            let bucket = Bucket { index: get(self.index, at)?, count: self.bucket_counts.word(at, is_float)? };
            match get(self.side, at)? {
                -1 => histogram.negative.push(bucket),
                0 => histogram.zero_count = bucket.count,
                1 => histogram.positive.push(bucket),
                _ => return None,
            }
        }
        histogram.negative.reverse();
        Some(histogram)
    }
}

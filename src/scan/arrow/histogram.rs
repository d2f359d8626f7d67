//! The `histogram` column. Counts are doubles, for arithmetic, and integer ones are also kept exactly.
//!
//! ```text
//! count, sum, buckets: [{lower, upper, count, count_uint, side, index}],
//! count_uint, schema, zero_threshold, zero_count, custom_bounds: [], hint
//! ```

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int8Type, Int32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, ListArray, PrimitiveArray, StructArray, new_null_array};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Fields};

use crate::Result;
use crate::series::{Bucket, Histogram};

/// Every field is nullable, since engines disagree on what lies under a null struct.
fn nullable<const N: usize>(fields: [(&str, DataType); N]) -> Fields {
    fields.into_iter().map(|(name, data_type)| Field::new(name, data_type, true)).collect()
}

fn bucket_fields() -> Fields {
    use DataType::{Float64, Int8, Int32, UInt64};
    nullable([
        ("lower", Float64),
        ("upper", Float64),
        ("count", Float64),
        ("count_uint", UInt64),
        ("side", Int8),
        ("index", Int32),
    ])
}

fn fields() -> Fields {
    use DataType::{Float64, Int8, Int32, Struct, UInt64};
    nullable([
        ("count", Float64),
        ("sum", Float64),
        ("buckets", DataType::new_list(Struct(bucket_fields()), true)),
        ("count_uint", UInt64),
        ("schema", Int32),
        ("zero_threshold", Float64),
        ("zero_count", Float64),
        ("custom_bounds", DataType::new_list(Float64, true)),
        ("hint", Int8),
    ])
}

/// The type of the `histogram` column.
pub fn data_type() -> DataType {
    DataType::Struct(fields())
}

fn primitive<T: ArrowPrimitiveType>(values: impl Iterator<Item = Option<T::Native>>) -> ArrayRef {
    Arc::new(values.collect::<PrimitiveArray<T>>())
}

fn list(lengths: impl Iterator<Item = usize>, values: ArrayRef, nulls: &NullBuffer) -> Result<ArrayRef> {
    i32::try_from(values.len()).map_err(|_| ArrowError::OffsetOverflowError(values.len()))?;
    let item = Field::new_list_field(values.data_type().clone(), true);
    Ok(Arc::new(ListArray::try_new(item.into(), OffsetBuffer::from_lengths(lengths), values, Some(nulls.clone()))?))
}

/// The buckets of all rows, and how many each row has.
fn bucket_array(rows: &[Option<&Histogram>]) -> Result<(ArrayRef, Vec<usize>)> {
    let most = rows.iter().flatten().map(|h| h.negative.len() + 1 + h.positive.len()).sum();
    let [mut lower, mut upper, mut count] = std::array::from_fn(|_| Vec::with_capacity(most));
    let (mut words, mut side, mut index) =
        (Vec::with_capacity(most), Vec::with_capacity(most), Vec::with_capacity(most));
    let (mut is_exact, mut lengths) = (NullBufferBuilder::new(most), vec![0; rows.len()]);
    for (histogram, len) in rows.iter().zip(&mut lengths).filter_map(|(row, len)| Some(((*row)?, len))) {
        histogram.buckets().for_each(|bucket| {
            lower.push(bucket.lower);
            upper.push(bucket.upper);
            count.push(histogram.to_f64(bucket.count));
            words.push(bucket.count);
            side.push(bucket.side as i8);
            index.push(bucket.index);
            *len += 1;
        });
        if histogram.is_float { is_exact.append_n_nulls(*len) } else { is_exact.append_n_non_nulls(*len) }
    }
    let floats = |values: Vec<f64>| Arc::new(PrimitiveArray::<Float64Type>::from(values)) as ArrayRef;
    let columns = vec![
        floats(lower),
        floats(upper),
        floats(count),
        Arc::new(PrimitiveArray::<UInt64Type>::new(words.into(), is_exact.finish())),
        Arc::new(PrimitiveArray::<Int8Type>::from(side)),
        Arc::new(PrimitiveArray::<Int32Type>::from(index)),
    ];
    Ok((Arc::new(StructArray::try_new(bucket_fields(), columns, None)?), lengths))
}

/// The `histogram` column of these rows.
pub fn array<'a>(rows: impl Iterator<Item = Option<&'a Histogram>> + Clone) -> Result<ArrayRef> {
    if rows.clone().all(|row| row.is_none()) {
        return Ok(new_null_array(&data_type(), rows.count()));
    }
    let rows: Vec<_> = rows.collect();
    let (each, present) = (|| rows.iter().copied(), || rows.iter().copied().flatten());
    let nulls: NullBuffer = each().map(|row| row.is_some()).collect();

    let (buckets, bucket_counts) = bucket_array(&rows)?;
    let bounds = primitive::<Float64Type>(present().flat_map(|h| h.custom_bounds.iter().copied().map(Some)));

    let columns = vec![
        primitive::<Float64Type>(each().map(|row| row.map(|h| h.to_f64(h.count)))),
        primitive::<Float64Type>(each().map(|row| row.map(|h| h.sum))),
        list(bucket_counts.into_iter(), buckets, &nulls)?,
        primitive::<UInt64Type>(each().map(|row| row.filter(|h| !h.is_float).map(|h| h.count))),
        primitive::<Int32Type>(each().map(|row| row.map(|h| h.schema))),
        primitive::<Float64Type>(each().map(|row| row.map(|h| h.zero_threshold))),
        primitive::<Float64Type>(each().map(|row| row.map(|h| h.to_f64(h.zero_count)))),
        list(each().map(|row| row.map_or(0, |h| h.custom_bounds.len())), bounds, &nulls)?,
        primitive::<Int8Type>(each().map(|row| row.map(|h| h.hint as i8))),
    ];
    Ok(Arc::new(StructArray::try_new(fields(), columns, Some(nulls))?))
}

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

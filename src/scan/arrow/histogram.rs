//! The `histogram` column. Counts are doubles, for arithmetic, and integer ones are also kept exactly.
//!
//! ```text
//! count, sum, buckets: [{lower, upper, count, count_uint, side, index}],
//! count_uint, schema, zero_threshold, zero_count, custom_bounds: [], hint
//! ```

use std::ops::Range;
use std::sync::Arc;

use arrow_array::types::{Float64Type, Int8Type, Int32Type, UInt64Type};
use arrow_array::{Array, ArrayRef, ArrowPrimitiveType, ListArray, PrimitiveArray, StructArray, new_null_array};
use arrow_buffer::{NullBuffer, NullBufferBuilder, OffsetBuffer};
use arrow_schema::{ArrowError, DataType, Field, Fields};

use crate::Result;
use crate::scan::buffers::Blank;
use crate::series::Histogram;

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
    let filled =
        |it: &Histogram| it.sides().map(Iterator::count).iter().sum::<usize>() + usize::from(it.zero_count != 0);
    let lengths: Vec<_> = rows.iter().map(|row| row.map_or(0, filled)).collect();
    let total = lengths.iter().sum();
    let (mut lower, mut upper, mut count) = (Blank::new(total)?, Blank::new(total)?, Blank::new(total)?);
    let (mut word, mut side, mut index) = (Blank::new(total)?, Blank::new(total)?, Blank::new(total)?);
    let (lowers, uppers, counts) = (lower.values(), upper.values(), count.values());
    let (words, sides, indexes) = (word.values(), side.values(), index.values());
    let (mut is_exact, mut end, mut previous) = (NullBufferBuilder::new(total), 0, None::<(&Histogram, Range<usize>)>);
    for &histogram in rows.iter().flatten() {
        let start = end;
        histogram.placed_buckets().for_each(|(side, bucket)| {
            (sides[end], indexes[end], words[end]) = (side as i8, bucket.index, bucket.count);
            counts[end] = histogram.to_f64(bucket.count);
            end += 1;
        });
        // A sample mostly fills the same buckets as the one before.
        let is_alike = |(before, place): &(&Histogram, Range<usize>)| {
            histogram.has_shape_of(before)
                && sides[place.clone()] == sides[start..end]
                && indexes[place.clone()] == indexes[start..end]
        };
        match previous.replace((histogram, start..end)).filter(is_alike) {
            Some((_, place)) => {
                [&mut *lowers, &mut *uppers].into_iter().for_each(|it| it.copy_within(place.clone(), start))
            }
            None => {
                (start..).zip(histogram.buckets()).for_each(|(at, it)| (lowers[at], uppers[at]) = (it.lower, it.upper))
            }
        }
        if histogram.is_float { is_exact.append_n_nulls(end - start) } else { is_exact.append_n_non_nulls(end - start) }
    }
    let floats = |values: Blank<f64>| Arc::new(PrimitiveArray::<Float64Type>::new(values.finish(), None)) as ArrayRef;
    let columns = vec![
        floats(lower),
        floats(upper),
        floats(count),
        Arc::new(PrimitiveArray::<UInt64Type>::new(word.finish(), is_exact.finish())),
        Arc::new(PrimitiveArray::<Int8Type>::new(side.finish(), None)),
        Arc::new(PrimitiveArray::<Int32Type>::new(index.finish(), None)),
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

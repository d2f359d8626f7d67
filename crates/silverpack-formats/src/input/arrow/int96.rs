//! Parquet's INT96, in which Spark, Hive and Impala write times: a day, and the nanoseconds within it, in UTC.
//!
//! No one Arrow type holds all of those, and the reader wraps around where they do not fit.

use arrow_array::cast::AsArray;
use arrow_array::types::Int64Type;
use arrow_schema::{DataType, TimeUnit};
use parquet::arrow::arrow_reader::{ArrowReaderMetadata, ParquetRecordBatchReaderBuilder};
use parquet::arrow::{ARROW_SCHEMA_META_KEY, ProjectionMask};
use parquet::basic::Type;
use parquet::errors::ParquetError;

use super::guarded;
use super::parquet::retyped;
use crate::input::bytes::RandomAccess;
use crate::input::{Problem, Result};

/// The type that holds all of a column exactly, if that is of INT96.
pub(super) fn exact_type(
    file: &RandomAccess,
    metadata: &ArrowReaderMetadata,
    column: usize,
) -> Result<Option<DataType>> {
    let stored = metadata.parquet_schema().root_schema().get_fields().get(column);
    let (field, about) = (metadata.schema().field(column), metadata.metadata().file_metadata());
    let DataType::Timestamp(_, zone) = field.data_type() else { return Ok(None) };
    if !stored.is_some_and(|stored| stored.is_primitive() && stored.get_physical_type() == Type::INT96) {
        return Ok(None);
    }
    // Arrow's own writers say whether the times have a zone.
    let is_arrows = about.key_value_metadata().is_some_and(|all| all.iter().any(|it| it.key == ARROW_SCHEMA_META_KEY));
    let in_unit = |unit| DataType::Timestamp(unit, if is_arrows { zone.clone() } else { Some("UTC".into()) });
    let counts = |unit| {
        let reader = guarded(|| {
            let metadata = retyped(metadata, |position| (position == column).then(|| in_unit(unit)))?;
            let only = ProjectionMask::roots(metadata.parquet_schema(), [column]);
            ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata).with_projection(only).build()
        });
        reader.map(|mut reader| std::iter::from_fn(move || guarded(|| next_counts(&mut reader)).transpose()))
    };
    let mut widest = 0;
    for millis in counts(TimeUnit::Millisecond)? {
        widest = millis?.iter().map(|count| count.unsigned_abs()).fold(widest, u64::max);
    }
    let fits = |per_milli: u64| widest < i64::MAX as u64 / per_milli - 1;
    if fits(1_000_000) {
        return Ok(Some(in_unit(TimeUnit::Nanosecond)));
    }
    // Nanoseconds that have wrapped around still show whether microseconds lose anything.
    for (nanos, micros) in counts(TimeUnit::Nanosecond)?.zip(counts(TimeUnit::Microsecond)?) {
        if !fits(1_000) || !nanos?.into_iter().eq(micros?.into_iter().map(|count| count.wrapping_mul(1_000))) {
            return Err(Box::new(Problem::Int96Range).in_column(field.name()).into());
        }
    }
    Ok(Some(in_unit(TimeUnit::Microsecond)))
}

fn next_counts(reader: &mut impl arrow_array::RecordBatchReader) -> Result<Option<Vec<i64>>, ParquetError> {
    let Some(batch) = reader.next().transpose()? else { return Ok(None) };
    Ok(Some(
        arrow_cast::cast(batch.column(0), &DataType::Int64)?.as_primitive::<Int64Type>().iter().flatten().collect(),
    ))
}

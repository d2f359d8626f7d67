//! The `histogram` column.

use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, StructArray};
use arrow_buffer::NullBuffer;
use arrow_schema::{DataType, Field, Fields};

use crate::Result;
use crate::series::Histogram;

fn fields() -> Fields {
    [Field::new("sum", DataType::Float64, true)].into_iter().collect()
}

pub(super) fn data_type() -> DataType {
    DataType::Struct(fields())
}

pub(super) fn array<'a>(rows: impl Iterator<Item = Option<&'a Histogram>> + Clone) -> Result<ArrayRef> {
    let sums: Float64Array = rows.clone().map(|row| row.map(|histogram| histogram.sum)).collect();
    let nulls: NullBuffer = rows.map(|row| row.is_some()).collect();
    Ok(Arc::new(StructArray::try_new(fields(), vec![Arc::new(sums)], Some(nulls))?))
}

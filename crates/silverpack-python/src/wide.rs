//! SQL's `resample`, turned into one column a series.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{ArrayRef, Float64Array, RecordBatch};
use arrow_buffer::{BooleanBufferBuilder, NullBuffer};
use arrow_schema::{DataType, Field, Schema};
use silverpack::scan::{BatchLayout, Column};
use silverpack::series::Span;
use silverpack::{Labels, Plan, Selector};
use silverpack_datafusion::Session;

use crate::failure::{Failure, Result};
use crate::rows::Recipe;
use crate::workers::Interrupt;

/// 16 GiB of doubles. Series that live at different times can make a frame far larger than its samples.
const MAX_CELLS: u128 = 1 << 31;

/// Resamples within the time range of `plan`.
pub(crate) fn resample(
    session: &Session,
    selector: &str,
    step: &str,
    plan: &Plan,
    interrupt: &Interrupt,
) -> Result<RecordBatch> {
    selector.parse::<Selector>()?;
    let (unit, span) = (plan.dataset.unit(), plan.span());
    let layout = BatchLayout::new(vec![Column::Timestamp], unit);
    let time_type = layout.schema().field(0).data_type().to_string();
    let bound = |operator, time: i64| format!(" AND timestamp {operator} arrow_cast({time}, {})", quoted(&time_type));
    let query = format!(
        "SELECT series, CAST(timestamp AS BIGINT), value FROM resample({}, {}) WHERE true{}{}",
        quoted(selector),
        quoted(step),
        if span.min > i64::MIN { bound(">=", span.min) } else { String::new() },
        if span.max < i64::MAX { bound("<=", span.max) } else { String::new() },
    );
    let batches = Recipe::Query(session.query(&query)?.into()).collect(interrupt)?;
    let step = silverpack_datafusion::parse_duration(step).unwrap_or_default() / i128::from(unit.nanos());
    pivot(&batches, step.max(1) as u64, &layout, interrupt)
}

fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Gives every step from the first point to the last a row.
fn pivot(batches: &[RecordBatch], step: u64, layout: &BatchLayout, interrupt: &Interrupt) -> Result<RecordBatch> {
    let (mut runs, mut span) = (BTreeMap::<Labels, Vec<_>>::new(), Span::EMPTY);
    for batch in batches {
        let series = batch.column(0).as_dictionary::<Int32Type>();
        let (times, values) =
            (batch.column(1).as_primitive::<Int64Type>(), batch.column(2).as_primitive::<Float64Type>());
        span = times.values().iter().fold(span, |span, &time| span.union(Span { min: time, max: time }));
        let mut start = 0;
        for keys in series.keys().values().chunk_by(|a, b| a == b) {
            let labels = series.values().as_string::<i32>().value(keys[0] as usize).parse()?;
            runs.entry(labels)
                .or_default()
                .push((&times.values()[start..][..keys.len()], values.slice(start, keys.len())));
            start += keys.len();
        }
    }
    let rows = if span.is_empty() { 0 } else { u128::from(span.max.abs_diff(span.min) / step) + 1 };
    if rows * (runs.len() as u128 + 1) > MAX_CELLS {
        let size = format!("{rows} steps of {} series are over the limit of {MAX_CELLS} cells", runs.len());
        return Err(Failure::usage(format!("{size}; take a longer step, fewer series or less time")));
    }
    let times = (0..rows as u64).map(|row| span.min.wrapping_add_unsigned(row * step)).collect();
    let (mut fields, mut columns) = (vec![layout.schema().field(0).clone()], vec![layout.time_column(times, None)]);
    for (labels, runs) in runs {
        interrupt.check()?;
        let (mut cells, mut valid) = (vec![f64::NAN; rows as usize], BooleanBufferBuilder::new(rows as usize));
        valid.append_n(rows as usize, false);
        for (time, value) in runs.iter().flat_map(|(times, values)| times.iter().zip(values)) {
            let row = (time.abs_diff(span.min) / step) as usize;
            cells[row] = value.unwrap_or(f64::NAN);
            valid.set_bit(row, value.is_some());
        }
        // A bare metric named `timestamp` gains braces, and is still its own selector.
        let name = labels.as_ref().to_string();
        fields.push(Field::new(if name == "timestamp" { name + "{}" } else { name }, DataType::Float64, true));
        columns.push(Arc::new(Float64Array::new(cells.into(), Some(NullBuffer::new(valid.finish())))) as ArrayRef);
    }
    Ok(RecordBatch::try_new(Schema::new(fields).into(), columns)?)
}

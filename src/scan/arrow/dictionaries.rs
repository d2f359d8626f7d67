//! The `series` and label columns. Text is built once a series, and each row only repeats a key.

use std::borrow::Cow;
use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer, ScalarBuffer};
use arrow_schema::ArrowError;
use foldhash::HashMap;

use super::Column;
use crate::bulk::fill;
use crate::scan::buffers::{self, RowBuffer};
use crate::series::{LabelsRef, label_text, unescape, write_texts};
use crate::{Result, SimdLevel};

/// The `series` and label columns among `columns`, for series that each fill the given number of rows.
///
/// Other columns give `None`. The series must differ from each other, and have at most `i32::MAX` rows together.
pub fn label_columns(columns: &[Column], series: &[(LabelsRef<'_>, usize)]) -> Result<Vec<Option<ArrayRef>>> {
    // Every row must get a key, which `unsafe` code below relies on. So the count of rows must not wrap.
    let rows = series.iter().try_fold(0usize, |all, (_, rows)| all.checked_add(*rows));
    if rows.is_none_or(|rows| rows.max(series.len()) > i32::MAX as usize) {
        return Err(ArrowError::InvalidArgumentError(format!("a batch cannot have over {} rows", i32::MAX)).into());
    }
    let level = SimdLevel::default();
    let mut arrays = labels(level, columns, series)?;
    for (array, _) in arrays.iter_mut().zip(columns).filter(|(_, column)| **column == Column::Series) {
        let keys = buffers::column(row_count(series), |keys| fill_keys(level, keys, series, |position| position))?;
        *array = Some(series_column(level, series, keys)?);
    }
    Ok(arrays)
}

fn row_count(series: &[(LabelsRef<'_>, usize)]) -> usize {
    series.iter().map(|(_, rows)| rows).sum()
}

/// Gives each series' rows the key for its position.
fn fill_keys(level: SimdLevel, mut keys: &mut [i32], series: &[(LabelsRef<'_>, usize)], key: impl Fn(usize) -> usize) {
    for (position, &(_, rows)) in series.iter().enumerate() {
        let own;
        (own, keys) = keys.split_at_mut(rows);
        fill(level, own, key(position) as i32);
    }
}

/// Ends a buffer that holds the rows of `series`, and gives its times, its values and the `series` column.
pub(super) fn freeze_with_series(
    level: SimdLevel,
    series: &[(LabelsRef<'_>, usize)],
    mut buffer: RowBuffer,
) -> Result<(ScalarBuffer<i64>, ScalarBuffer<f64>, ArrayRef)> {
    let len = row_count(series);
    fill_keys(level, &mut buffer.columns_mut().2[..len], series, |position| position);
    let (times, values, keys) = buffer.freeze(len);
    Ok((times, values, series_column(level, series, keys)?))
}

/// Private, because all of `keys` must come from [`fill_keys`] with each series' own position.
fn series_column(level: SimdLevel, series: &[(LabelsRef<'_>, usize)], keys: ScalarBuffer<i32>) -> Result<ArrayRef> {
    let (text, offsets) = write_texts(level, series.iter().map(|(labels, _)| *labels));
    i32::try_from(text.len()).map_err(|_| ArrowError::OffsetOverflowError(text.len()))?;
    let offsets = OffsetBuffer::new(offsets.iter().map(|&offset| offset as i32).collect());
    let values = StringArray::try_new(offsets, text.into(), None)?;
    // SAFETY: both callers have just set every key to a position in `series`, and `values` has an entry for each.
    Ok(Arc::new(unsafe { DictionaryArray::<Int32Type>::new_unchecked(Int32Array::new(keys, None), Arc::new(values)) }))
}

/// The label columns among `columns`.
pub(super) fn labels(
    level: SimdLevel,
    columns: &[Column],
    series: &[(LabelsRef<'_>, usize)],
) -> Result<Vec<Option<ArrayRef>>> {
    // For each label, the series that have it and their values.
    let mut by_name = HashMap::<&[u8], Vec<(usize, &[u8])>>::default();
    by_name.extend(
        columns
            .iter()
            .filter_map(|column| if let Column::Label(name) = column { Some((&**name, Vec::new())) } else { None }),
    );
    if by_name.is_empty() {
        return Ok(vec![None; columns.len()]);
    }
    for (position, (labels, _)) in series.iter().enumerate() {
        for (name, value) in labels.fields() {
            if let Some(values) = by_name.get_mut(&*unescape(name)) {
                values.push((position, value));
            }
        }
    }
    // Most labels are absent from any one batch, and those columns are all alike.
    let mut absent = None;
    let array = |column: &Column| match column {
        Column::Label(name) if !by_name[&**name].is_empty() => label_column(level, &by_name[&**name], series).map(Some),
        Column::Label(_) if absent.is_some() => Ok(absent.clone()),
        Column::Label(_) => Ok(Some(absent.insert(label_column(level, &[], series)?).clone())),
        _ => Ok(None),
    };
    columns.iter().map(array).collect()
}

fn label_column(level: SimdLevel, present: &[(usize, &[u8])], series: &[(LabelsRef<'_>, usize)]) -> Result<ArrayRef> {
    let (mut places, mut values) = (HashMap::default(), StringBuilder::new());
    let mut keys = vec![None; series.len()];
    let mut last = None;
    for &(position, value) in present {
        if last.is_none_or(|(before, _)| before != value) {
            // Different bytes can show as the same text, and a dictionary must not repeat an entry.
            let fresh = places.len();
            let text = match unescape(value) {
                Cow::Borrowed(bytes) => label_text(bytes),
                Cow::Owned(bytes) => label_text(&bytes).into_owned().into(),
            };
            let key = places.entry(text).or_insert_with_key(|text: &Cow<'_, str>| {
                values.append_value(text);
                fresh
            });
            last = Some((value, *key));
        }
        keys[position] = last.map(|(_, key)| key);
    }
    let rows = row_count(series);
    let mut nulls = NullBufferBuilder::new(rows);
    for (key, &(_, rows)) in keys.iter().zip(series) {
        if key.is_some() { nulls.append_n_non_nulls(rows) } else { nulls.append_n_nulls(rows) }
    }
    let row_keys = match places.len() {
        ..=1 => buffers::zeros(rows)?,
        _ => buffers::column(rows, |out| fill_keys(level, out, series, |position| keys[position].unwrap_or(0)))?,
    };
    let row_keys = Int32Array::new(row_keys, nulls.finish());
    // SAFETY: every key that is not null was the length of `values` just before an entry was added to it.
    Ok(Arc::new(unsafe { DictionaryArray::<Int32Type>::new_unchecked(row_keys, Arc::new(values.finish())) }))
}

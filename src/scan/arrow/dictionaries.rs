//! The `series` and label columns. Text is built once a series, and each row only repeats a key.

use std::sync::Arc;

use arrow_array::builder::StringBuilder;
use arrow_array::types::Int32Type;
use arrow_array::{ArrayRef, DictionaryArray, Int32Array, StringArray};
use arrow_buffer::{NullBufferBuilder, OffsetBuffer, ScalarBuffer};
use arrow_schema::ArrowError;

use super::Column;
use crate::bulk::fill_inline;
use crate::scan::buffers::{self, RowBuffer};
use crate::scan::grouping::LabelValues;
use crate::scan::{Grouping, SeriesBatch};
use crate::series::{Interner, label_text};
use crate::simd::vectorized;
use crate::{Result, SimdLevel};

impl SeriesBatch {
    /// The `series` and label columns among `columns`, in which each series fills its number of `rows`.
    ///
    /// Other columns give `None`. The series must differ from each other, and have at most `i32::MAX` rows together.
    pub fn columns(&self, columns: &[Column], rows: &[usize]) -> Result<Vec<Option<ArrayRef>>> {
        let (level, len) = (SimdLevel::default(), row_count(self.len(), rows)?);
        let mut arrays = labels(level, columns, self, rows)?;
        for (array, _) in arrays.iter_mut().zip(columns).filter(|(_, column)| **column == Column::Series) {
            let keys = buffers::column(len, |keys| fill_keys(level, keys, rows, |position| position))?;
            *array = Some(series_column(level, self, keys)?);
        }
        Ok(arrays)
    }
}

impl Grouping {
    /// A column for each of its labels, in which each of `groups` fills its number of `rows`.
    pub fn columns(&self, groups: &[u32], rows: &[usize]) -> Result<Vec<ArrayRef>> {
        let column = |(label, values)| {
            let numbers: Vec<_> = groups.iter().map(|&group| self.value_number(group, label)).collect();
            label_column(SimdLevel::default(), values, &numbers, rows)
        };
        self.labels.iter().enumerate().map(column).collect()
    }
}

/// The sum of `rows`, which must be one for each of `count` entries.
fn row_count(count: usize, rows: &[usize]) -> Result<usize> {
    // Every row must get the key of an entry, which `unsafe` code below relies on. So the sum must not wrap.
    let total = rows.iter().try_fold(0usize, |all, &rows| all.checked_add(rows));
    let why = || format!("a batch needs a count of rows for each series, and cannot have over {} rows", i32::MAX);
    let total = total.filter(|&total| total.max(count) <= i32::MAX as usize && rows.len() == count);
    Ok(total.ok_or_else(|| ArrowError::InvalidArgumentError(why()))?)
}

/// Gives each entry's `rows` the key for its position.
fn fill_keys(level: SimdLevel, mut keys: &mut [i32], rows: &[usize], key: impl Fn(usize) -> usize) {
    vectorized!(level, _ => {
        for (position, &rows) in rows.iter().enumerate() {
            fill_inline(keys.split_off_mut(..rows).unwrap_or_default(), key(position) as i32);
        }
    });
}

/// Ends a buffer that holds the rows of `series`, and gives its times, its values and the `series` column.
pub(super) fn freeze_with_series(
    level: SimdLevel,
    series: &SeriesBatch,
    rows: &[usize],
    mut buffer: RowBuffer,
) -> Result<(ScalarBuffer<i64>, ScalarBuffer<f64>, ArrayRef)> {
    let len = row_count(series.len(), rows)?;
    fill_keys(level, &mut buffer.columns_mut().2[..len], rows, |position| position);
    let (times, values, keys) = buffer.freeze(len);
    Ok((times, values, series_column(level, series, keys)?))
}

/// Private, because all of `keys` must come from [`fill_keys`] with each series' own position.
fn series_column(level: SimdLevel, series: &SeriesBatch, keys: ScalarBuffer<i32>) -> Result<ArrayRef> {
    let (text, ends) = series.texts(level)?;
    i32::try_from(text.len()).map_err(|_| ArrowError::OffsetOverflowError(text.len()))?;
    assert_eq!((ends.len(), ends.last().map_or(0, |&end| end)), (series.len(), text.len()), "a text for each series");
    let offsets = OffsetBuffer::new([0].into_iter().chain(ends.iter().map(|&end| end as i32)).collect());
    // SAFETY: `texts` gives UTF-8 for each series: either all its bytes are ASCII, which it checks in its own copy of
    // them, or `write_text` has escaped what is not. `OffsetBuffer::new` checked that the ends rise, up to the length.
    let values = unsafe { StringArray::new_unchecked(offsets, text.into(), None) };
    // SAFETY: both callers have just set every key to a position in `series`, and `values` has an entry for each.
    Ok(Arc::new(unsafe { DictionaryArray::<Int32Type>::new_unchecked(Int32Array::new(keys, None), Arc::new(values)) }))
}

/// The label columns among `columns`.
pub(super) fn labels(
    level: SimdLevel,
    columns: &[Column],
    series: &SeriesBatch,
    rows: &[usize],
) -> Result<Vec<Option<ArrayRef>>> {
    // Most labels are absent from any one batch, and those columns are all alike.
    let mut absent = None;
    let array = |column: &Column| {
        let Column::Label(name) = column else { return Ok(None) };
        let mut values = LabelValues::new(name);
        let numbers = values.number(series)?;
        match &absent {
            Some(_) if values.texts.len() == 1 => Ok(absent.clone()),
            None if values.texts.len() == 1 => {
                Ok(Some(absent.insert(label_column(level, &values, &numbers, rows)?).clone()))
            }
            _ => label_column(level, &values, &numbers, rows).map(Some),
        }
    };
    columns.iter().map(array).collect()
}

/// A column in which each of the values with these `numbers` fills its number of `rows`.
fn label_column(level: SimdLevel, values: &LabelValues, numbers: &[u32], rows: &[usize]) -> Result<ArrayRef> {
    let len = row_count(numbers.len(), rows)?;
    // Different bytes can show as the same text, and a dictionary must not repeat an entry.
    let (mut shown, mut entries, mut keys) =
        (Interner::default(), StringBuilder::new(), vec![None; values.texts.len()]);
    let mut nulls = NullBufferBuilder::new(len);
    for (&number, &rows) in numbers.iter().zip(rows) {
        if number == 0 {
            nulls.append_n_nulls(rows);
            continue;
        }
        nulls.append_n_non_nulls(rows);
        keys[number as usize].get_or_insert_with(|| {
            let (text, fresh) = (label_text(values.texts.get(number)), shown.len());
            let key = shown.number(text.as_bytes()) as usize;
            if key == fresh {
                entries.append_value(text);
            }
            key
        });
    }
    let key = |position: usize| keys[numbers[position] as usize].unwrap_or(0);
    let row_keys = if shown.len() <= 1 {
        buffers::zeros(len)
    } else {
        buffers::column(len, |out| fill_keys(level, out, rows, key))
    };
    let row_keys = Int32Array::new(row_keys?, nulls.finish());
    // SAFETY: every key that is not null was the length of `entries` just before an entry was added to it.
    Ok(Arc::new(unsafe { DictionaryArray::<Int32Type>::new_unchecked(row_keys, Arc::new(entries.finish())) }))
}

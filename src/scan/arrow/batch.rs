//! Turns a task into a batch. Times and values are decoded into the very buffer that Arrow then holds.

use std::sync::Arc;

use arrow_array::types::{
    Int64Type, TimestampMicrosecondType, TimestampMillisecondType, TimestampNanosecondType, UInt64Type,
};
use arrow_array::{ArrayRef, BooleanArray, Float64Array, PrimitiveArray, RecordBatch, RecordBatchOptions};
use arrow_buffer::{BooleanBuffer, BooleanBufferBuilder, NullBuffer, ScalarBuffer};
use arrow_schema::{Schema, SchemaRef};

use super::{Column, dictionaries, histogram, text};
use crate::scan::task::DecodedRows;
use crate::scan::{Dataset, Needs, Task, buffers};
use crate::series::{Extras, Kind, Kinds};
use crate::{Error, Result, TimeUnit};

/// The columns of a scan's batches.
#[derive(Debug, Clone)]
pub struct BatchLayout {
    columns: Arc<[Column]>,
    schema: SchemaRef,
    unit: TimeUnit,
}

impl BatchLayout {
    /// These columns, for a dataset that counts time in `unit`.
    pub fn new(columns: Vec<Column>, unit: TimeUnit) -> Self {
        let schema = Schema::new(columns.iter().map(|column| column.field(unit)).collect::<Vec<_>>());
        Self { columns: columns.into(), schema: schema.into(), unit }
    }

    /// The default columns.
    pub(crate) fn for_kinds(kinds: Kinds, unit: TimeUnit) -> Self {
        Self::new(Column::defaults(kinds), unit)
    }

    /// The named columns. Naming a label that no series has is an error.
    pub fn named(dataset: &Dataset, names: &[impl AsRef<str>]) -> Result<Self> {
        let mut known = Column::defaults(Kinds::ALL);
        if names.iter().any(|name| matches!(Column::named(name.as_ref()), Column::Label(_))) {
            known.extend(dataset.label_names()?.into_iter().map(Column::Label));
        }
        let known_names: Vec<_> = known.iter().map(Column::name).collect();
        let find = |name: &str| match known_names.iter().position(|known| known == name) {
            Some(position) => Ok(known[position].clone()),
            None => Err(Error::UnknownColumn { name: name.to_owned(), known: known_names.join(", ") }),
        };
        Ok(Self::new(names.iter().map(|name| find(name.as_ref())).collect::<Result<_>>()?, dataset.unit()))
    }

    /// The columns, in order.
    pub fn columns(&self) -> &[Column] {
        &self.columns
    }

    /// The schema of every batch.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Decodes a task. The batch may have no rows.
    pub fn batch(&self, task: Task) -> Result<RecordBatch> {
        let level = task.pass.plan.level;
        let has = |column| self.columns.contains(&column);
        let is_of_values = |column: &Column| !matches!(column, Column::Series | Column::Timestamp | Column::Label(_));
        let DecodedRows { segments, mut buffer, extras } = task.decode_rows(Needs {
            times: has(Column::Timestamp),
            values: self.columns.iter().any(is_of_values),
            tables: has(Column::Exact(Kind::Text)) || has(Column::Exact(Kind::Histogram)),
        })?;
        let len = segments.last().map_or(0, |last| last.rows.end);
        let shows_labels = self.columns.iter().any(|column| matches!(column, Column::Series | Column::Label(_)));
        let shown = || segments.iter().filter(|_| shows_labels);
        let series = task.series.pick(&shown().map(|segment| segment.series as u32).collect::<Vec<_>>());
        let rows: Vec<_> = shown().map(|segment| segment.rows.len()).collect();
        buffer.fit(len)?;
        let words = &mut buffer.columns_mut().1[..len];

        let mut arrays = dictionaries::labels(level, &self.columns, &series, &rows)?;
        for (array, column) in arrays.iter_mut().zip(&*self.columns) {
            match column {
                Column::Exact(kind) => *array = Some(exact_column(*kind, words, &extras)?),
                Column::StartTimestamp => *array = Some(self.start_column(len, &extras)?),
                _ => {}
            }
        }
        let value_nulls = if has(Column::Value) { convert_to_floats(words, &extras) } else { None };
        let (times, values, names) = if has(Column::Series) {
            let (times, values, names) = dictionaries::freeze_with_series(level, &series, &rows, buffer)?;
            (times, values, Some(names))
        } else {
            let (times, values, _) = buffer.freeze(len);
            (times, values, None)
        };
        let finish = |(array, column): (Option<ArrayRef>, &Column)| match (array, column, &names) {
            (Some(array), ..) => array,
            (None, Column::Series, Some(names)) => names.clone(),
            (None, Column::Timestamp, _) => self.time_column(times.clone(), None),
            (None, ..) => Arc::new(Float64Array::new(values.clone(), value_nulls.clone())),
        };
        let arrays = arrays.into_iter().zip(&*self.columns).map(finish).collect();
        Ok(RecordBatch::try_new_with_options(
            self.schema(),
            arrays,
            &RecordBatchOptions::new().with_row_count(Some(len)),
        )?)
    }

    /// Timestamps as an array of this layout's type.
    pub fn time_column(&self, times: ScalarBuffer<i64>, nulls: Option<NullBuffer>) -> ArrayRef {
        match self.unit {
            TimeUnit::Millisecond => {
                Arc::new(PrimitiveArray::<TimestampMillisecondType>::new(times, nulls).with_timezone("UTC"))
            }
            TimeUnit::Microsecond => {
                Arc::new(PrimitiveArray::<TimestampMicrosecondType>::new(times, nulls).with_timezone("UTC"))
            }
            TimeUnit::Nanosecond => {
                Arc::new(PrimitiveArray::<TimestampNanosecondType>::new(times, nulls).with_timezone("UTC"))
            }
        }
    }

    fn start_column(&self, len: usize, extras: &Extras) -> Result<ArrayRef> {
        let starts = buffers::column(len, |out| {
            let (listed, rest) = out.split_at_mut(extras.starts.len());
            listed.copy_from_slice(&extras.starts);
            rest.fill(0);
        })?;
        let nulls = valid_where(len, &extras.starts, |start| start != 0);
        Ok(self.time_column(starts, nulls))
    }
}

/// Validity from a column that ends where only defaults would follow.
fn valid_where<T: Copy + Default>(len: usize, column: &[T], is_valid: impl Fn(T) -> bool) -> Option<NullBuffer> {
    if column.is_empty() {
        return (!is_valid(T::default())).then(|| NullBuffer::new_null(len));
    }
    let mut valid = BooleanBufferBuilder::new(len);
    valid.append_buffer(&BooleanBuffer::collect_bool(column.len(), |row| is_valid(column[row])));
    valid.append_n(len - column.len(), is_valid(T::default()));
    Some(NullBuffer::new(valid.finish())).filter(|nulls| nulls.null_count() > 0)
}

/// Rewrites each word as the bits of a double, and returns which rows have none.
fn convert_to_floats(words: &mut [u64], extras: &Extras) -> Option<NullBuffer> {
    let mut has_nulls = false;
    for (kind, rows) in extras.stretches(0..words.len()) {
        let words = &mut words[rows];
        match kind {
            Kind::Float => {}
            Kind::Int => words.iter_mut().for_each(|word| *word = (*word as i64 as f64).to_bits()),
            Kind::Uint | Kind::Bool => words.iter_mut().for_each(|word| *word = (*word as f64).to_bits()),
            Kind::Text | Kind::Histogram => {
                words.fill(0);
                has_nulls = true;
            }
        }
    }
    has_nulls.then(|| valid_where(words.len(), &extras.kinds, |kind| !kind.has_table())).flatten()
}

fn exact_column(kind: Kind, words: &[u64], extras: &Extras) -> Result<ArrayRef> {
    let nulls = || valid_where(words.len(), &extras.kinds, |found| found == kind);
    let copy = || match extras.stretches(0..words.len()).any(|(found, _)| found == kind) {
        true => {
            buffers::column(words.len(), |out: &mut [u64]| out.copy_from_slice(words)).map(ScalarBuffer::into_inner)
        }
        false => buffers::zeros::<u64>(words.len()).map(ScalarBuffer::into_inner),
    };
    let indexes = words.iter().enumerate().map(|(row, &word)| (extras.kind(row) == kind).then_some(word as usize));
    Ok(match kind {
        Kind::Float => Arc::new(Float64Array::new(copy()?.into(), nulls())),
        Kind::Int => Arc::new(PrimitiveArray::<Int64Type>::new(copy()?.into(), nulls())),
        Kind::Uint => Arc::new(PrimitiveArray::<UInt64Type>::new(copy()?.into(), nulls())),
        Kind::Bool => {
            Arc::new(BooleanArray::new(BooleanBuffer::collect_bool(words.len(), |row| words[row] != 0), nulls()))
        }
        Kind::Text => text::array(words, extras, nulls())?,
        Kind::Histogram => histogram::array(indexes.map(|index| Some(&extras.histograms[index?])))?,
    })
}

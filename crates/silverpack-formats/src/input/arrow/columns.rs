//! Arrow columns of any type, as cells.

use arrow_array::cast::AsArray;
use arrow_array::{Array, ArrayRef, BooleanArray, Float64Array, Int64Array, RecordBatch, UInt64Array};
use arrow_cast::{CastOptions, cast_with_options};
use arrow_schema::{DataType, TimeUnit};
use silverpack::Time;
use silverpack::ingest::sort::TextColumn;
use silverpack::scan::{histogram_rows, histogram_type};
use silverpack::series::Histogram;

use crate::input::error::Outcome;
use crate::input::job::Bad;
use crate::input::table::{Cell, Header, Rows};
use crate::input::{Options, Place, Problem, Result};

/// Rows are gathered this many cells at a time, so that each column's type is looked at seldom.
const CELLS_AT_A_TIME: usize = 512;

/// A batch, and its place in the table.
pub(super) struct Chunk {
    pub(super) batch: RecordBatch,
    /// How many rows came before it.
    pub(super) offset: u64,
    is_ignored: Vec<bool>,
}

impl Chunk {
    pub(super) fn new(batch: RecordBatch, offset: u64, header: &Header, options: &Options) -> Self {
        Self {
            batch,
            offset,
            is_ignored: (0..header.names.len()).map(|column| header.is_ignored(column, options)).collect(),
        }
    }
}

/// Casts a column to one of the few types that [`Column`] has, without loss.
pub(super) fn simplify(array: &ArrayRef, name: &str) -> Outcome<ArrayRef> {
    let inner = match array.data_type() {
        _ if TextColumn::new(&array.slice(0, 0)).is_some() => return Ok(array.clone()),
        DataType::Dictionary(_, values) => values,
        DataType::RunEndEncoded(_, values) => values.data_type(),
        other => other,
    };
    let simple = match inner {
        DataType::UInt64 | DataType::Boolean | DataType::Timestamp(..) => inner.clone(),
        DataType::Date32 | DataType::Date64 => DataType::Timestamp(TimeUnit::Millisecond, None),
        DataType::Struct(_) if name == "histogram" => histogram_type(),
        DataType::Time32(_) | DataType::Time64(_) | DataType::Binary | DataType::LargeBinary | DataType::BinaryView => {
            DataType::Utf8
        }
        _ if inner.is_integer() => DataType::Int64,
        _ if inner.is_floating() => DataType::Float64,
        _ if inner.is_decimal() || inner.is_string() => DataType::Utf8,
        _ => return Err(Box::new(Problem::Unsupported(format!("the type {inner}"))).in_column(name)),
    };
    let strict = CastOptions { safe: false, ..CastOptions::default() };
    cast_with_options(array, &simple, &strict).map_err(|error| Box::new(Problem::from(error)).in_column(name))
}

enum Column<'a> {
    Nulls,
    Text(TextColumn<'a>),
    /// Decimals, which become doubles as their digits would.
    Digits(TextColumn<'a>),
    Floats(&'a Float64Array),
    Ints(&'a Int64Array),
    Uints(&'a UInt64Array),
    Bools(&'a BooleanArray),
    Times {
        counts: Int64Array,
        nanos: i128,
        has_zone: bool,
    },
    Histograms(Vec<Option<Histogram>>),
}

impl<'a> Column<'a> {
    fn new(simple: Option<&'a ArrayRef>, original: &DataType) -> Outcome<Self> {
        let Some(array) = simple else { return Ok(Self::Nulls) };
        Ok(match array.data_type() {
            DataType::Float64 => Self::Floats(array.as_primitive()),
            DataType::Int64 => Self::Ints(array.as_primitive()),
            DataType::UInt64 => Self::Uints(array.as_primitive()),
            DataType::Boolean => Self::Bools(array.as_boolean()),
            DataType::Struct(_) => Self::Histograms(histogram_rows(array)?),
            DataType::Timestamp(unit, zone) => Self::Times {
                counts: arrow_cast::cast(array, &DataType::Int64).map_err(Problem::from)?.as_primitive().clone(),
                nanos: match unit {
                    TimeUnit::Second => 1_000_000_000,
                    TimeUnit::Millisecond => 1_000_000,
                    TimeUnit::Microsecond => 1_000,
                    TimeUnit::Nanosecond => 1,
                },
                has_zone: zone.is_some(),
            },
            _ => TextColumn::new(array)
                .map_or(Self::Nulls, if original.is_decimal() { Self::Digits } else { Self::Text }),
        })
    }

    /// Fills every `stride`th of `cells`, from row `first` on.
    fn fill<'b>(&'b self, first: usize, cells: &mut [Cell<'b>], stride: usize) {
        #[inline(always)]
        fn each<'b>(first: usize, cells: &mut [Cell<'b>], stride: usize, get: impl Fn(usize) -> Option<Cell<'b>>) {
            cells
                .iter_mut()
                .step_by(stride)
                .zip(first..)
                .for_each(|(cell, row)| *cell = get(row).unwrap_or(Cell::Null));
        }
        match self {
            Self::Nulls => {}
            Self::Text(texts) => each(first, cells, stride, |row| texts.get(row).map(Cell::Text)),
            Self::Digits(texts) => {
                each(first, cells, stride, |row| texts.get(row).map(str::as_bytes).map(Cell::Digits))
            }
            Self::Floats(it) => each(first, cells, stride, |row| it.is_valid(row).then(|| Cell::Float(it.value(row)))),
            Self::Ints(it) => each(first, cells, stride, |row| it.is_valid(row).then(|| Cell::Int(it.value(row)))),
            Self::Uints(it) => each(first, cells, stride, |row| it.is_valid(row).then(|| Cell::Uint(it.value(row)))),
            Self::Bools(it) => each(first, cells, stride, |row| it.is_valid(row).then(|| Cell::Bool(it.value(row)))),
            Self::Histograms(it) => each(first, cells, stride, |row| it[row].as_ref().map(Cell::Histogram)),
            Self::Times { counts, nanos, has_zone } => each(first, cells, stride, |row| {
                let time = counts.is_valid(row).then(|| Time::nanos(i128::from(counts.value(row)) * nanos))?;
                Some(if *has_zone { Cell::Instant(time) } else { Cell::Local(time) })
            }),
        }
    }
}

impl Rows for Chunk {
    fn size(&self) -> usize {
        self.batch.get_array_memory_size()
    }

    #[inline]
    fn for_each(
        &self,
        header: &Header,
        mut visit: impl FnMut(&[Cell<'_>]) -> Outcome,
        mut fail: impl FnMut(Bad) -> Result<()>,
    ) -> Result<()> {
        let (arrays, width) = (self.batch.columns(), header.names.len());
        if arrays.len() != width {
            return Err(Problem::FieldCount { found: arrays.len(), expected: width }.into());
        }
        let simple = |column: usize| {
            (!self.is_ignored[column]).then(|| simplify(&arrays[column], &header.names[column])).transpose()
        };
        let simple = (0..width).map(simple).collect::<Outcome<Vec<_>>>()?;
        let columns = simple.iter().zip(arrays).map(|(simple, array)| Column::new(simple.as_ref(), array.data_type()));
        let columns = columns.collect::<Outcome<Vec<_>>>()?;
        let step = CELLS_AT_A_TIME.div_ceil(width.max(1));
        let mut cells = vec![Cell::Null; step * width];
        for first in (0..self.batch.num_rows()).step_by(step).take_while(|_| width > 0) {
            let cells = &mut cells[..step.min(self.batch.num_rows() - first) * width];
            columns.iter().enumerate().for_each(|(at, column)| column.fill(first, &mut cells[at..], width));
            for (row, cells) in (first..).zip(cells.chunks_exact(width)) {
                if let Err(problem) = visit(cells) {
                    let texts: Vec<_> = cells.iter().map(|cell| cell.bytes().unwrap_or_default()).collect();
                    fail(Bad { place: Place::Row(self.offset + row as u64 + 1), problem, record: texts.join(&b',') })?;
                }
            }
        }
        Ok(())
    }
}

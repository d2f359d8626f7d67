//! Parquet, with row groups decoded in parallel and text kept as dictionaries.

use std::io::BufReader;
use std::sync::Arc;

use arrow_schema::{DataType, FieldRef, Schema};
use bytes::Bytes;
use parquet::arrow::arrow_reader::{
    ArrowReaderMetadata, ArrowReaderOptions, ParquetRecordBatchReader, ParquetRecordBatchReaderBuilder,
};
use parquet::errors::ParquetError;
use parquet::file::reader::{ChunkReader, Length};

use super::{chunk_rows, chunks, guarded, header_of, int96, parse};

use crate::input::bytes::RandomAccess;
use crate::input::job::{Job, MOST_RUNNING};
use crate::input::{Format, Result, table};

/// The most rows decoded at a time, so that they are still in the CPU's cache when read.
const BATCH_ROWS: usize = 1 << 14;
/// What a cell takes on its way to the sorter, with room to spare.
const CELL_BYTES: usize = 64;

impl Length for RandomAccess {
    fn len(&self) -> u64 {
        self.blob.size()
    }
}

impl ChunkReader for RandomAccess {
    type T = BufReader<Self>;

    fn get_read(&self, start: u64) -> Result<Self::T, ParquetError> {
        let mut file = self.clone();
        file.position = start;
        Ok(BufReader::with_capacity(512, file))
    }

    fn get_bytes(&self, start: u64, length: usize) -> Result<Bytes, ParquetError> {
        self.blob.read(start, length as u64).map_err(|error| ParquetError::External(error.into()))
    }
}

/// Some rows of one row group.
struct Part {
    group: usize,
    rows: std::ops::Range<usize>,
    /// How many rows the earlier groups have.
    offset: u64,
}

pub(in crate::input) fn read_parquet(job: &mut Job<'_>, file: RandomAccess) -> Result<()> {
    job.format = Some(Format::Parquet);
    let metadata = guarded(|| ArrowReaderMetadata::load(&file, ArrowReaderOptions::new()))?;
    let (header, options, tally) = (header_of(metadata.schema(), job.path), job.options, job.tally);
    let wanted_type = |(column, field): (usize, &FieldRef)| match field.data_type() {
        // Parquet stores text as dictionaries.
        text if text.is_string() => Ok(Some(DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()))),
        _ if header.is_ignored(column, options) => Ok(None),
        _ => int96::exact_type(&file, &metadata, column),
    };
    let types = metadata.schema().fields().iter().enumerate().map(wanted_type).collect::<Result<Vec<_>>>()?;
    let metadata = guarded(|| retyped(&metadata, |column| types[column].clone()))?;
    let builder = || {
        let builder = ParquetRecordBatchReaderBuilder::new_with_metadata(file.clone(), metadata.clone());
        builder.with_batch_size(BATCH_ROWS.min(chunk_rows(&header)))
    };
    let (layout, _) =
        table::settle(job, header.clone(), &mut chunks(guarded(|| builder().build())?, 0, &header, options))?;
    table::check_columns(&layout, options)?;

    // The same on any threads, since an archive can keep these cuts.
    let cells = options.sort.write.memory / CELL_BYTES / MOST_RUNNING;
    let most = (cells.min(1 << 22) / header.names.len().max(1)).max(1024);
    let mut total = 0u64;
    let parts = metadata.metadata().row_groups().iter().enumerate().flat_map(|(group, about)| {
        let (rows, offset) = (about.num_rows().max(0) as usize, total);
        total = total.saturating_add(rows as u64);
        let step = rows.div_ceil(rows.div_ceil(most).max(1)).max(1);
        (0..rows).step_by(step).map(move |first| Ok(Part { group, rows: first..rows.min(first + step), offset }))
    });
    let open = |part: &Part| -> Result<ParquetRecordBatchReader> {
        guarded(|| {
            builder().with_row_groups(vec![part.group]).with_offset(part.rows.start).with_limit(part.rows.len()).build()
        })
    };
    job.run(parts, |part, parsed| {
        let mut rows = 0;
        for chunk in chunks(open(&part)?, part.offset.saturating_add(part.rows.start as u64), &header, options) {
            let chunk = chunk?;
            rows += chunk.batch.num_rows();
            parse(&layout, &chunk, options, parsed, tally)?;
        }
        if rows == part.rows.len() { Ok(()) } else { Err(crate::input::Problem::Truncated.into()) }
    })
}

/// Asks for each column in the type that `wanted` gives for its position, if any.
pub(super) fn retyped(
    metadata: &ArrowReaderMetadata,
    wanted: impl Fn(usize) -> Option<DataType>,
) -> Result<ArrowReaderMetadata, ParquetError> {
    let retype = |(column, field): (usize, &FieldRef)| match wanted(column) {
        Some(wanted) => Arc::new(field.as_ref().clone().with_data_type(wanted)),
        None => field.clone(),
    };
    let schema = Schema::new(metadata.schema().fields().iter().enumerate().map(retype).collect::<Vec<_>>());
    ArrowReaderMetadata::try_new(metadata.metadata().clone(), ArrowReaderOptions::new().with_schema(schema.into()))
}

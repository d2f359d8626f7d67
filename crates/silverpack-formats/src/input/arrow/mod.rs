//! Arrow batches, from memory, from IPC or from Parquet.

mod columns;
mod guard;
mod int96;
mod parquet;

use std::io::{BufReader, Read};
use std::path::Path;
use std::sync::Arc;

use arrow_array::{ArrayRef, DictionaryArray, Int32Array, RecordBatch, RecordBatchReader, StringArray};
use arrow_ipc::reader::{FileReader, StreamReader};
use arrow_schema::{ArrowError, DataType, Schema};

use self::columns::Chunk;
use self::guard::guarded;
pub use self::guard::hide_decoder_panics;
pub(super) use self::parquet::read_parquet;
use super::bytes::RandomAccess;
use super::job::{Job, Parsed};
use super::table::{self, Header, Layout};
use super::{Format, Options, Result, parts};

/// The cells parsed as one piece of work.
const CHUNK_CELLS: usize = 1 << 18;

pub(super) fn read_stream(job: &mut Job<'_>, reader: impl Read) -> Result<()> {
    read_batches(job, guarded(|| StreamReader::try_new(BufReader::new(reader), None))?)
}

pub(super) fn read_file(job: &mut Job<'_>, file: RandomAccess) -> Result<()> {
    read_batches(job, guarded(|| FileReader::try_new(file, None))?)
}

pub(super) fn read_batches(job: &mut Job<'_>, reader: impl RecordBatchReader) -> Result<()> {
    job.format = Some(Format::Arrow);
    let (header, options, tally) = (header_of(&reader.schema(), job.path), job.options, job.tally);
    let mut chunks = chunks(reader, 0, &header, options);
    let (layout, taken) = table::settle(job, header.clone(), &mut chunks)?;
    table::check_columns(&layout, options)?;
    job.run(taken.into_iter().map(Ok).chain(chunks), |chunk, parsed| parse(&layout, &chunk, options, parsed, tally))
}

fn header_of(schema: &Schema, path: &Path) -> Header {
    let starts_unnamed = schema.fields().first().is_some_and(|field| field.name().is_empty());
    let mut header = Header { starts_unnamed, ..Header::default() };
    for (column, field) in schema.fields().iter().enumerate() {
        header.names.push(if field.name().is_empty() {
            format!("column_{}", column + 1)
        } else {
            field.name().clone()
        });
        let values = if let DataType::Dictionary(_, values) = field.data_type() { values } else { field.data_type() };
        header.text_columns.extend(values.is_string().then_some(column));
    }
    header.add_partitions(parts::partitions(path));
    header
}

/// Adds the columns that come from the names of folders.
fn with_partitions(batch: RecordBatch, header: &Header) -> Result<RecordBatch, ArrowError> {
    if header.partitions.is_empty() {
        return Ok(batch);
    }
    let own = batch.schema_ref().fields().iter().map(|field| field.name()).zip(batch.columns().iter().cloned());
    let constant = |(column, text): &(usize, Option<String>)| {
        let keys = if text.is_some() {
            Int32Array::from_value(0, batch.num_rows())
        } else {
            Int32Array::new_null(batch.num_rows())
        };
        (
            &header.names[*column],
            Arc::new(DictionaryArray::new(keys, Arc::new(StringArray::from_iter_values(text)))) as ArrayRef,
        )
    };
    RecordBatch::try_from_iter(own.chain(header.partitions.iter().map(constant)))
}

/// Cuts batches to size, and numbers their rows from `offset`.
fn chunks<'a>(
    mut batches: impl Iterator<Item = Result<RecordBatch, ArrowError>> + 'a,
    mut offset: u64,
    header: &'a Header,
    options: &'a Options,
) -> impl Iterator<Item = Result<Chunk>> + 'a {
    let mut rest = None::<RecordBatch>;
    let mut next = move || loop {
        if let Some(batch) = rest.take().filter(|batch| batch.num_rows() > 0) {
            let len = batch.num_rows().min(chunk_rows(header));
            rest = Some(batch.slice(len, batch.num_rows() - len));
            offset += len as u64;
            return Ok(Some(Chunk::new(batch.slice(0, len), offset - len as u64, header, options)));
        }
        rest = guarded(|| batches.next().map(|batch| with_partitions(batch?, header)).transpose())?;
        if rest.is_none() {
            return Ok(None);
        }
    };
    std::iter::from_fn(move || next().transpose())
}

fn chunk_rows(header: &Header) -> usize {
    CHUNK_CELLS.div_ceil(header.names.len().max(1))
}

fn parse(
    layout: &Layout,
    chunk: &Chunk,
    options: &Options,
    parsed: &mut Parsed,
    tally: &silverpack::series::Tally,
) -> Result<()> {
    let is_local = |field: &arrow_schema::FieldRef| matches!(field.data_type(), DataType::Timestamp(_, None));
    let fields = chunk.batch.schema_ref().fields();
    let is_as_scanned = layout.header.is_scan(options)
        && options.ignore.is_empty()
        && !layout.has_row_numbers()
        && fields.iter().any(|field| field.name() == "value")
        && fields.iter().any(|field| matches!(&**field.name(), "series" | "__name__"))
        && (options.timezone.is_none() || !fields.iter().any(is_local));
    // Whole runs or columns are copied where the types allow. Row by row reads any others, and says where a fault is.
    let len = parsed.batch.len();
    let is_copied = match is_as_scanned {
        true => parsed.batch.extend_from_arrow(&chunk.batch).is_ok(),
        false => table::add_columns(layout, &chunk.batch, &mut parsed.batch).is_some(),
    };
    if is_copied {
        return Ok(());
    }
    parsed.batch.truncate(len);
    table::parse(layout, chunk, parsed, tally)
}

//! Parquet, with a row group encoded on each thread.

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_schema::{DataType, SchemaRef};
use parquet::arrow::ArrowWriter;
use parquet::arrow::arrow_writer::{ArrowColumnChunk, ArrowColumnWriter, compute_leaves};
use parquet::basic::{Compression, Encoding, ZstdLevel};
use parquet::errors::ParquetError;
use parquet::file::properties::WriterProperties;
use parquet::file::writer::SerializedFileWriter;
use rayon::prelude::*;

use super::{Error, Result, gather};

const GROUP_ROWS: usize = 1 << 19;

pub(super) fn write<E: From<Error>>(
    schema: &SchemaRef,
    mut batches: impl Iterator<Item = Result<RecordBatch, E>>,
    out: &mut (dyn Write + Send),
) -> Result<(), E> {
    let writer = ArrowWriter::try_new(out, schema.clone(), Some(properties(schema)));
    let (mut file, factory) = writer.and_then(ArrowWriter::into_serialized_writer).map_err(typed)?;
    loop {
        let mut groups = Vec::new();
        while groups.len() < rayon::current_num_threads()
            && let group = gather(&mut batches, GROUP_ROWS)?
            && !group.is_empty()
        {
            let number = file.flushed_row_groups().len() + groups.len();
            groups.push((group, factory.create_column_writers(number).map_err(typed)?));
        }
        if groups.is_empty() {
            return Ok(file.close().map(drop).map_err(typed)?);
        }
        let encoded: Vec<_> = groups.into_par_iter().map(|(group, writers)| encode(&group, writers)).collect();
        encoded.into_iter().try_for_each(|chunks| append(&mut file, chunks?)).map_err(typed)?;
    }
}

fn properties(schema: &SchemaRef) -> WriterProperties {
    let mut builder = WriterProperties::builder().set_compression(Compression::ZSTD(ZstdLevel::default()));
    for field in schema.fields().iter().filter(|field| matches!(field.data_type(), DataType::Timestamp(..))) {
        builder = builder
            .set_column_dictionary_enabled(field.name().as_str().into(), false)
            .set_column_encoding(field.name().as_str().into(), Encoding::DELTA_BINARY_PACKED);
    }
    builder.build()
}

fn encode(group: &[RecordBatch], mut writers: Vec<ArrowColumnWriter>) -> Result<Vec<ArrowColumnChunk>, ParquetError> {
    for batch in group {
        let mut writers = writers.iter_mut();
        for (field, array) in batch.schema_ref().fields().iter().zip(batch.columns()) {
            compute_leaves(field, array)?.iter().zip(&mut writers).try_for_each(|(leaf, writer)| writer.write(leaf))?;
        }
    }
    writers.into_iter().map(ArrowColumnWriter::close).collect()
}

fn append<W: Write + Send>(
    file: &mut SerializedFileWriter<W>,
    chunks: Vec<ArrowColumnChunk>,
) -> Result<(), ParquetError> {
    let mut group = file.next_row_group()?;
    chunks.into_iter().try_for_each(|chunk| chunk.append_to_row_group(&mut group))?;
    group.close().map(drop)
}

/// Recovers an I/O error, so that a closed pipe is known for one.
fn typed(error: ParquetError) -> Error {
    match error {
        ParquetError::External(cause) => {
            cause.downcast::<io::Error>().map_or_else(|other| ParquetError::External(other).into(), |io| (*io).into())
        }
        other => other.into(),
    }
}

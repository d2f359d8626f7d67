//! Writes scans, or any Arrow batches, as text, Arrow or Parquet.
//!
//! ```
//! use silverpack::ReaderBuilder;
//! use silverpack_formats::output::{Format, write_scan};
//!
//! # let blocks = "../../examples/blocks";
//! let scan = ReaderBuilder::open(blocks)?.with_selector("node_load1".parse()?);
//! let mut csv = Vec::new();
//! write_scan(&scan, Format::Csv, &mut csv, |_| ())?;
//! assert!(csv.starts_with(b"series,timestamp,value\n"));
//! # Ok::<(), silverpack_formats::output::Error>(())
//! ```

mod cells;
mod guard;
mod lines;
mod openmetrics;
mod parquet;
mod rows;
mod table;
pub(crate) mod text;

use std::io::{self, Write};

use arrow_array::RecordBatch;
use arrow_ipc::writer::StreamWriter;
use arrow_schema::ArrowError;
pub use arrow_schema::SchemaRef;
use silverpack::ReaderBuilder;
use silverpack::series::Tally;

use self::lines::LineFormat;
pub use self::text::PLAIN_NAN_BITS;

type Result<T, E = Error> = std::result::Result<T, E>;

/// A way to write rows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// Aligned columns, safe to show on a terminal.
    Table,
    /// RFC 4180 with a header. Null is an empty cell, and empty text is `""`.
    /// Text that a spreadsheet would run as a formula gets a leading `'`.
    Csv,
    /// CSV in which all text is as it is.
    RawCsv,
    /// One JSON object a row.
    Jsonl,
    /// An Arrow IPC stream.
    Arrow,
    /// Parquet, compressed with zstd.
    Parquet,
    /// OpenMetrics text. It needs the columns `series`, `timestamp` and `value`.
    OpenMetrics,
    /// Nothing at all.
    Null,
}

/// Why rows could not be written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error("{0}")]
    Scan(#[from] silverpack::Error),
    #[error("cannot write the output: {0}")]
    Write(#[from] io::Error),
    #[error("cannot write Parquet: {0}")]
    Parquet(#[from] ::parquet::errors::ParquetError),
    #[error("OpenMetrics needs the columns series, timestamp and value, and there is no `{0}` of the right type")]
    MissingColumn(&'static str),
    #[error("{series}: OpenMetrics cannot hold {what}; choose another --format, or leave the series out")]
    CannotHold { series: String, what: &'static str },
}

impl From<ArrowError> for Error {
    fn from(error: ArrowError) -> Self {
        match error {
            ArrowError::IoError(_, cause) => Self::Write(cause),
            other => Self::Scan(other.into()),
        }
    }
}

/// Runs a scan into `out`, on the current rayon pool. `progress` gets each further count of rows.
pub fn write_scan(
    scan: &ReaderBuilder,
    format: Format,
    out: &mut (dyn Write + Send),
    mut progress: impl FnMut(u64),
) -> Result<()> {
    let (layout, tally) = (scan.layout()?, scan.plan().dataset.tally());
    let schema = layout.schema();
    if let Some(lines) = LineFormat::new(format, &schema, tally)? {
        return lines.write_scan(scan.plan(), layout, out, progress);
    }
    let batches = scan.clone().build().map(|batch| Ok(batch.inspect(|batch| progress(batch.num_rows() as u64))?));
    write_batches(&schema, batches, format, out, tally)
}

/// Writes batches of any column types to `out`. Whatever the format leaves out by rule is counted in `tally`.
pub fn write_batches<E: From<Error>>(
    schema: &SchemaRef,
    batches: impl IntoIterator<Item = Result<RecordBatch, E>>,
    format: Format,
    out: &mut (dyn Write + Send),
    tally: &Tally,
) -> Result<(), E> {
    let mut batches = batches.into_iter();
    match (LineFormat::new(format, schema, tally)?, format) {
        (Some(lines), _) => lines.write_batches(batches, out)?,
        (_, Format::Table) => table::write(schema, batches, out)?,
        (_, Format::Parquet) => parquet::write(schema, batches, out)?,
        (_, Format::Arrow) => {
            let mut writer = StreamWriter::try_new_buffered(&mut *out, schema).map_err(Error::from)?;
            batches.try_for_each(|batch| Ok::<_, E>(writer.write(&batch?).map_err(Error::from)?))?;
            writer.finish().map_err(Error::from)?;
        }
        _ => batches.try_for_each(|batch| batch.map(drop))?,
    }
    Ok(out.flush().map_err(Error::from)?)
}

/// Takes batches until they hold `rows` rows, or so much memory that they should be written. None are left at the end.
fn gather<E>(batches: &mut impl Iterator<Item = Result<RecordBatch, E>>, rows: usize) -> Result<Vec<RecordBatch>, E> {
    const MAX_BYTES: usize = 64 << 20;
    let (mut group, mut found, mut bytes) = (Vec::new(), 0, 0);
    while found < rows
        && bytes < MAX_BYTES
        && let Some(batch) = batches.next().transpose()?
    {
        if batch.num_rows() > 0 {
            found += batch.num_rows();
            bytes += batch.get_array_memory_size();
            group.push(batch);
        }
    }
    Ok(group)
}

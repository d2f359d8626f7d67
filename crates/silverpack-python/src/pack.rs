//! Files or an Arrow stream to one archive.

use std::collections::BTreeMap;
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::{RecordBatchIterator, RecordBatchReader};
use arrow_schema::ArrowError;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use silverpack::Codec;
use silverpack_formats::input::{self, Role};
use silverpack_formats::printable_lines;
use silverpack_remote::Output;

use crate::failure::{Failure, Result};
use crate::narrowing::{Narrowing, parse_time};
use crate::source::{Opening, omissions};
use crate::stream;
use crate::workers::Workers;

/// How to read tables, and how to write the archive.
#[derive(FromPyObject)]
pub(crate) struct Packing {
    force: bool,
    codec: String,
    memory: Option<usize>,
    temp_dir: Option<PathBuf>,
    format: Option<String>,
    time: Option<String>,
    time_unit: Option<String>,
    time_format: Option<String>,
    timezone: Option<String>,
    labels: Option<Vec<String>>,
    values: Option<Vec<String>>,
    metric: Option<String>,
    rejects: Option<PathBuf>,
    encoding: Option<String>,
    clock_change: Option<String>,
    at: Option<String>,
    ignore: Vec<String>,
    delimiter: Option<char>,
    decimal: Option<String>,
    skip_lines: Option<usize>,
    header_rows: Option<usize>,
    raw_text: bool,
}

impl Packing {
    fn into_options(self) -> Result<input::Options> {
        let to_byte = |delimiter: char| match u8::try_from(delimiter) {
            Ok(byte) if byte.is_ascii() => Ok(byte),
            _ => Err(Failure::usage("the delimiter must be one ASCII character")),
        };
        let mut options = input::Options {
            format: self.format.map(|text| text.parse()).transpose()?,
            encoding: self.encoding,
            time: self.time,
            time_unit: self.time_unit.map(|text| text.parse()).transpose()?,
            time_format: self.time_format,
            timezone: self.timezone,
            clock_change: self.clock_change.map(|text| text.parse()).transpose()?,
            at: self.at.as_deref().map(parse_time).transpose()?,
            labels: self.labels,
            values: self.values,
            ignore: self.ignore,
            metric: self.metric,
            delimiter: self.delimiter.map(to_byte).transpose()?,
            decimal: self.decimal.map(|text| text.parse()).transpose()?,
            skip_lines: self.skip_lines,
            header_rows: self.header_rows,
            rejects: self.rejects,
            force: self.force,
            raw_text: self.raw_text,
            ..Default::default()
        };
        options.sort.temp_dir = self.temp_dir.unwrap_or(options.sort.temp_dir);
        options.sort.write.memory = self.memory.unwrap_or(options.sort.write.memory);
        options.sort.write.codec = match &*self.codec {
            "auto" => Codec::Auto,
            "gorilla" => Codec::Gorilla,
            other => return Err(Failure::usage(format!("unknown codec `{other}`; use auto or gorilla"))),
        };
        Ok(options)
    }
}

/// An output that the caller can take away from the work, so that after Ctrl-C nothing appears or lingers.
#[derive(Clone)]
struct Revocable(Arc<Mutex<Option<Output>>>);

impl Revocable {
    fn take(&self) -> Option<Output> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).take()
    }
}

impl Write for Revocable {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        let mut output = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        output.as_mut().ok_or_else(|| io::Error::other("interrupted"))?.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[derive(IntoPyObject)]
pub(crate) struct Packed {
    samples: u64,
    bytes: u64,
    omissions: BTreeMap<&'static str, u64>,
    roles: Vec<(String, &'static str)>,
    /// The roles in words, and the files that were not read.
    layouts: Vec<String>,
    skipped: Vec<String>,
}

/// Packs `frame` if there is one, and `paths` otherwise.
#[pyfunction]
pub(crate) fn pack(
    py: Python<'_>,
    paths: Vec<PathBuf>,
    frame: Option<Bound<'_, PyCapsule>>,
    path: PathBuf,
    packing: Packing,
    opening: Opening,
    narrowing: Narrowing,
) -> PyResult<Packed> {
    let (workers, storage, force) = (Workers::new(opening.threads)?, opening.storage(), packing.force);
    let (options, open_options) =
        (input::Options { output: Some(path.clone()), ..packing.into_options()? }, opening.options()?);
    let frame = frame.as_ref().map(stream::import).transpose()?;
    let name = path.file_stem().unwrap_or_default().to_string_lossy().into_owned();
    let output = Revocable(Arc::new(Mutex::new(Some(workers.run(py, move |_| Ok(storage.create(&path, force)?))?))));
    let sink = output.clone();
    let packed = workers.run(py, move |interrupt| {
        let input = match frame {
            Some(frame) => {
                let schema = frame.schema();
                let check = || interrupt.check().map_err(|failure| ArrowError::ExternalError(failure.message().into()));
                let batches = RecordBatchIterator::new(frame.map(|batch| check().and(batch)), schema);
                input::read_arrow(batches, &name, &options, &open_options)?
            }
            None => input::open_with_progress(&paths, &options, &open_options, |_| interrupt.unwind())?,
        };
        let (plan, mut samples) = (narrowing.plan(input.dataset().clone())?, 0);
        input.pack(&plan, sink, |more| samples += more)?;
        let role = |role: &Role| match role {
            Role::Time => "time",
            Role::Label => "label",
            Role::Metric => "metric",
        };
        Ok(Packed {
            samples,
            bytes: 0,
            omissions: omissions(plan.dataset.tally()),
            roles: input.roles().iter().map(|(column, it)| (column.clone(), role(it))).collect(),
            layouts: input.layouts().into(),
            skipped: input.skipped().iter().map(|path| printable_lines(&path.to_string_lossy())).collect(),
        })
    });
    py.detach(move || {
        let (output, packed) = (output.take(), packed?);
        let bytes = output.map(Output::commit).transpose().map_err(Failure::from)?;
        Ok(Packed { bytes: bytes.unwrap_or_default(), ..packed })
    })
}

//! Arrow's C stream interface, in the capsules that Python's libraries exchange.

use std::ffi::CStr;
use std::panic::{AssertUnwindSafe, catch_unwind};

use arrow_array::ffi_stream::{FFI_ArrowArrayStream, RecordBatchStreamReader};
use arrow_array::{RecordBatch, RecordBatchIterator};
use arrow_schema::ffi::FFI_ArrowSchema;
use arrow_schema::{ArrowError, SchemaRef};
use pyo3::prelude::*;
use pyo3::types::PyCapsule;

use crate::failure::{Failure, Result};

const STREAM: &CStr = c"arrow_array_stream";

pub(crate) fn export_schema<'py>(py: Python<'py>, schema: &SchemaRef) -> PyResult<Bound<'py, PyCapsule>> {
    PyCapsule::new_with_value(py, FFI_ArrowSchema::try_from(&**schema).map_err(Failure::from)?, c"arrow_schema")
}

pub(crate) fn export(
    py: Python<'_>,
    schema: SchemaRef,
    mut next: impl FnMut() -> Option<Result<RecordBatch>> + Send + 'static,
) -> PyResult<Bound<'_, PyCapsule>> {
    // The consumer calls through C, where a panic or a NUL in a message would end the process.
    let batches = std::iter::from_fn(move || {
        let item = catch_unwind(AssertUnwindSafe(&mut next)).unwrap_or(Some(Err(Failure::usage("the scan panicked"))));
        Some(item?.map_err(|failure| ArrowError::ExternalError(failure.message().into())))
    });
    let stream = FFI_ArrowArrayStream::new(Box::new(RecordBatchIterator::new(batches, schema)));
    PyCapsule::new_with_value(py, stream, STREAM)
}

/// Takes the stream out of a capsule.
pub(crate) fn import(capsule: &Bound<'_, PyCapsule>) -> PyResult<RecordBatchStreamReader> {
    let pointer = capsule.pointer_checked(Some(STREAM))?.cast();
    // SAFETY: the protocol gives this name only to capsules that hold an `ArrowArrayStream`. The capsule is
    // alive, no Python code runs meanwhile, and `from_raw` leaves a released stream for its destructor.
    let stream = unsafe { FFI_ArrowArrayStream::from_raw(pointer.as_ptr()) };
    Ok(capsule.py().detach(|| RecordBatchStreamReader::try_new(stream)).map_err(Failure::from)?)
}

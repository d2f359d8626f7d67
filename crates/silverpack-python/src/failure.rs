//! The libraries' errors as Python exceptions, with the text that the command prints.

use std::error::Error;
use std::io;

use arrow_schema::ArrowError;
use pyo3::{PyErr, import_exception};

mod raised {
    use super::import_exception;

    import_exception!(silverpack._errors, Error);
    import_exception!(silverpack._errors, UsageError);
    import_exception!(silverpack._errors, CorruptError);
    import_exception!(silverpack._errors, StorageError);
    import_exception!(silverpack._errors, NotFoundError);
    import_exception!(silverpack._errors, ExistsError);
}

pub(crate) type Result<T> = std::result::Result<T, Failure>;

/// Any of the libraries' errors.
pub(crate) struct Failure {
    error: Box<dyn Error + Send + Sync>,
    is_usage: bool,
}

impl Failure {
    /// Arguments that cannot be followed.
    pub(crate) fn usage(message: impl ToString) -> Self {
        Self { error: message.to_string().into(), is_usage: true }
    }

    /// Safe to show on a terminal, and to pass through C.
    pub(crate) fn message(&self) -> String {
        silverpack_formats::printable_lines(&self.error.to_string())
    }
}

impl<E: Error + Send + Sync + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        let error: Box<dyn Error + Send + Sync> = Box::new(error);
        // An error that came through a stream of batches is unwrapped, to read as it did before.
        let error = error.downcast().map_or_else(
            |other| other,
            |arrow| match *arrow {
                ArrowError::ExternalError(inner) => inner,
                other => Box::new(other),
            },
        );
        Self { error, is_usage: false }
    }
}

impl From<Failure> for PyErr {
    fn from(failure: Failure) -> Self {
        use silverpack::Error as Core;
        use silverpack_formats::input::Error as Input;

        let (message, error) = (failure.message(), &*failure.error);
        let (sql, input) = (error.downcast_ref::<silverpack_datafusion::Error>(), error.downcast_ref::<Input>());
        if failure.is_usage || sql.is_some_and(|sql| sql.is_usage()) || input.is_some_and(Input::is_usage) {
            return raised::UsageError::new_err(message);
        }
        let core = match input {
            Some(Input::Core(core)) => Some(core),
            _ => error.downcast_ref().or_else(|| sql?.source_error()),
        };
        match core {
            Some(core) if core.is_usage() => raised::UsageError::new_err(message),
            Some(Core::Corrupt(_)) => raised::CorruptError::new_err(message),
            Some(Core::Exists { .. }) => raised::ExistsError::new_err(message),
            Some(Core::NoSource { .. }) => raised::NotFoundError::new_err(message),
            Some(Core::Io { source, .. }) if source.kind() == io::ErrorKind::NotFound => {
                raised::NotFoundError::new_err(message)
            }
            Some(Core::Io { .. } | Core::Write(_)) => raised::StorageError::new_err(message),
            _ => raised::Error::new_err(message),
        }
    }
}

//! Errors, on their way into DataFusion and out of it.

use std::fmt;

use datafusion::error::DataFusionError;

/// Why a statement failed.
#[derive(Debug)]
pub struct Error(DataFusionError);

impl Error {
    /// Whether the statement is at fault, and not the data or the machine.
    pub fn is_usage(&self) -> bool {
        use DataFusionError::{Configuration, NotImplemented, Plan, SQL, SchemaError};
        matches!(self.0.find_root(), SQL(..) | Plan(_) | SchemaError(..) | NotImplemented(_) | Configuration(_))
    }

    /// The error behind this one, if it came from reading a source.
    pub fn source_error(&self) -> Option<&silverpack::Error> {
        match self.0.find_root() {
            DataFusionError::External(inner) => inner.downcast_ref(),
            _ => None,
        }
    }
}

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self(error)
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0.find_root() {
            DataFusionError::External(inner) => inner.fmt(f),
            DataFusionError::SQL(inner, _) => inner.fmt(f),
            DataFusionError::Plan(message) | DataFusionError::Execution(message) => f.write_str(message),
            DataFusionError::ResourcesExhausted(message) => {
                write!(f, "the query needs more than its memory limit, even with spilling; raise the limit. {message}")
            }
            other => other.fmt(f),
        }
    }
}

impl std::error::Error for Error {
    fn source(&self) -> Option<&(dyn std::error::Error + 'static)> {
        Some(&self.0)
    }
}

/// Wraps an error of the library so that [`Error::source_error`] finds it again.
pub(crate) fn external(error: silverpack::Error) -> DataFusionError {
    DataFusionError::External(Box::new(error))
}

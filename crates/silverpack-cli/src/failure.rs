//! How a command fails: exit 1 for bad data or I/O, 2 for bad usage, and quietly for a closed pipe.

use std::error::Error;
use std::io;
use std::process::ExitCode;

use crate::report;

pub type Result<T> = std::result::Result<T, Failure>;

/// Arguments that parse but cannot be followed.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Usage(pub String);

/// Any of the libraries' errors.
#[derive(Debug)]
pub struct Failure(Box<dyn Error + Send + Sync>);

impl<E: Error + Send + Sync + 'static> From<E> for Failure {
    fn from(error: E) -> Self {
        Self(Box::new(error))
    }
}

impl Failure {
    /// Prints the message and returns the exit code.
    pub fn report(&self) -> ExitCode {
        let causes = || std::iter::successors(Some(&*self.0 as &dyn Error), |&error| error.source());
        if causes()
            .filter_map(|cause| cause.downcast_ref::<io::Error>())
            .any(|io| io.kind() == io::ErrorKind::BrokenPipe)
        {
            return ExitCode::SUCCESS;
        }
        report::note(format_args!("error: {}", self.0));
        ExitCode::from(if causes().any(is_usage) { 2 } else { 1 })
    }
}

fn is_usage(error: &(dyn Error + 'static)) -> bool {
    error.is::<Usage>()
        || error.downcast_ref().is_some_and(silverpack_formats::input::Error::is_usage)
        || error.downcast_ref().is_some_and(silverpack::Error::is_usage)
}

//! Messages for failed requests. The library's own repeat the URL and the server's reply, which may hold secrets.

use std::error::Error;
use std::io::{self, ErrorKind};

use object_store::Error as StoreError;

pub(crate) fn describe(error: StoreError) -> io::Error {
    let cause = std::iter::successors(Some(&error as &dyn Error), |&error| error.source()).last();
    let cause = without_reply(&cause.map(ToString::to_string).unwrap_or_default());
    match error {
        StoreError::Precondition { .. } => silverpack::storage::replaced(),
        StoreError::NotFound { .. } => not_found(),
        StoreError::AlreadyExists { .. } => ErrorKind::AlreadyExists.into(),
        StoreError::NotSupported { .. } => io::Error::new(ErrorKind::Unsupported, cause),
        _ if cause.contains("401 Unauthorized") || cause.contains("403 Forbidden") => {
            io::Error::new(ErrorKind::PermissionDenied, format!("{cause}; check the credentials"))
        }
        _ => io::Error::other(cause),
    }
}

pub(crate) fn not_found() -> io::Error {
    io::Error::new(ErrorKind::NotFound, "no such object or prefix")
}

/// Keeps a reply's status and error code. Its body may echo the request's signature.
fn without_reply(cause: &str) -> String {
    let Some((_, reply)) = cause.split_once("status code: ") else {
        return cause.split(['?', '<']).next().unwrap_or_default().trim_end().to_owned();
    };
    let status = reply.split(':').next().unwrap_or_default();
    let code = reply.split_once("<Code>").and_then(|(_, rest)| rest.split_once("</Code>"));
    match code.filter(|(code, _)| code.chars().all(|letter| letter.is_ascii_alphanumeric())) {
        Some((code, _)) => format!("the server answered {status} ({code})"),
        None => format!("the server answered {status}"),
    }
}

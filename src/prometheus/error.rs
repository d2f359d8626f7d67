//! What can go wrong with a directory as a whole, or with writing one.

use std::path::PathBuf;

use super::Resolution;
use crate::series::Span;

/// Why a directory cannot be read or written.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum Error {
    #[error(
        "{path}: only downsampled blocks cover Unix seconds {} to {}; pass --resolution {resolution} to read \
         them, or --resolution raw to leave them out", span.min.div_euclid(1000), span.max.div_euclid(1000)
    )]
    OnlyDownsampled { path: PathBuf, span: Span, resolution: Resolution },
    #[error("`{0}` is not a resolution; use raw, 5m or 1h")]
    UnknownResolution(String),
    #[error("{path}: segment {number:08} of the log is missing; restore it, or name the blocks to read only those")]
    MissingSegment { path: PathBuf, number: u64 },
    #[error("{path}: this file of the block is missing; restore it from a copy")]
    MissingChunks { path: PathBuf },
    #[error("{path}: its blocks keep changing while it is opened; try again, or read a snapshot")]
    Changing { path: PathBuf },
    #[error("{series}: a Prometheus block cannot hold {what}; leave it out with --match, or choose another format")]
    Unholdable { series: String, what: String },
    #[error("{path}: --force replaces only a folder that holds nothing but blocks and is not being read")]
    NotReplaceable { path: PathBuf },
}

//! What `--source-label` calls each source.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::series::Source;

/// A name for each source's origin: its stem, or the whole path where two stems are the same.
pub(super) fn origin_names(sources: &[Arc<dyn Source>]) -> Vec<String> {
    let origins = || sources.iter().map(|source| source.info().origin.as_path());
    let stems_differ = origins().map(stem).collect::<BTreeSet<_>>().len() == origins().collect::<BTreeSet<_>>().len();
    let name = |origin| stem(origin).filter(|_| stems_differ).unwrap_or(origin).to_string_lossy().into_owned();
    origins().map(name).collect()
}

/// A file gets the same name whether or not it is compressed.
fn stem(path: &Path) -> Option<&Path> {
    let is_compressed = ["gz", "gzip", "zst", "zstd"]
        .iter()
        .any(|end| path.extension().is_some_and(|own| own.eq_ignore_ascii_case(end)));
    let stem = Path::new(path.file_stem()?);
    if is_compressed { stem.file_stem().map(Path::new) } else { Some(stem) }
}

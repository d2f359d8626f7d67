//! What `--source-label` calls each source.

use std::collections::BTreeSet;
use std::path::Path;
use std::sync::Arc;

use crate::series::Source;

/// A name for each source's origin: its stem, or the whole path where two stems are the same.
pub(super) fn origin_names(sources: &[Arc<dyn Source>]) -> Vec<String> {
    let origins = || sources.iter().map(|source| source.info().origin.as_path());
    let stems_differ =
        origins().map(Path::file_stem).collect::<BTreeSet<_>>().len() == origins().collect::<BTreeSet<_>>().len();
    let name = |origin: &Path| {
        origin.file_stem().filter(|_| stems_differ).unwrap_or(origin.as_os_str()).to_string_lossy().into_owned()
    };
    origins().map(name).collect()
}

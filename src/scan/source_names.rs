//! What `--source-label` calls each source.

use crate::source::{Source, SourceInfo};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// A name for each source's origin: its short name, or the whole path where two of those are the same.
pub(super) fn origin_names(sources: &[Source]) -> Vec<String> {
    let infos = || sources.iter().map(|source| source.info());
    let short_names: Vec<_> = infos().map(short_name).collect();
    let origins: BTreeSet<_> = infos().map(|info| &info.origin).collect();
    let are_distinct = short_names.iter().collect::<BTreeSet<_>>().len() == origins.len();
    let name = |(short, info): (Option<PathBuf>, &SourceInfo)| {
        short.as_ref().filter(|_| are_distinct).unwrap_or(&info.origin).to_string_lossy().into_owned()
    };
    short_names.into_iter().zip(infos()).map(name).collect()
}

/// A folder's whole name, since `10.0.0.1` has no extension. A file's name without its own, compressed or not.
fn short_name(SourceInfo { path, origin, .. }: &SourceInfo) -> Option<PathBuf> {
    if origin != path || origin.is_dir() {
        let resolved = || Path::new(".").join(origin).canonicalize().ok()?.file_name().map(PathBuf::from);
        return origin.file_name().map(PathBuf::from).or_else(resolved);
    }
    let is_compressed = ["gz", "gzip", "zst", "zstd"]
        .iter()
        .any(|end| origin.extension().is_some_and(|own| own.eq_ignore_ascii_case(end)));
    let stem = Path::new(origin.file_stem()?);
    if is_compressed { stem.file_stem().map(PathBuf::from) } else { Some(stem.into()) }
}

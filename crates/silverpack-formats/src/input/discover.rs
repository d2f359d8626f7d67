//! Tells the files that must be parsed from the sources that are read in place.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use silverpack::series::{Omission, Source};
use silverpack::storage::{Storage, shown};
use silverpack::{Dataset, EXTENSION, OpenOptions};

use super::{Format, Options, Result};

const MAX_DEPTH: usize = 16;
const SKIPPED: Omission = Omission("files in folders skipped for their extension");

pub(super) struct Found {
    pub(super) sources: Vec<Arc<dyn Source>>,
    pub(super) files: Vec<PathBuf>,
}

pub(super) fn find(paths: &[PathBuf], options: &Options, opening: &OpenOptions) -> Result<Found> {
    let (mut in_place, mut mixed, mut files) = (Vec::new(), Vec::new(), Vec::new());
    let storage = &*opening.storage;
    for path in paths {
        let mut inside = Vec::new();
        if path == Path::new("-") || !walk(storage, path, 0, &mut inside)? {
            if is_archive(path, storage) {
                in_place.push(path)
            } else {
                files.push(path.clone())
            }
            continue;
        }
        inside.retain(|file| !has_archive_extension(file) && Some(file) != options.rejects.as_ref());
        let is_wanted = |file: &PathBuf| {
            Format::of_path(&shown(file)).is_some_and(|own| options.format.is_none_or(|format| format == own))
        };
        let (mut wanted, mut others): (Vec<_>, Vec<_>) = inside.into_iter().partition(is_wanted);
        if wanted.is_empty() && options.format.is_some() {
            std::mem::swap(&mut wanted, &mut others);
        }
        if wanted.is_empty() {
            in_place.push(path);
        } else {
            opening.tally.add(SKIPPED, others.len() as u64);
            files.extend(wanted);
            mixed.push(path);
        }
    }
    // Labels are added and dropped once, when these join the files.
    let unlabelled = OpenOptions { source_label: None, replica_labels: Vec::new(), ..opening.clone() };
    let mut sources: Vec<_> = Dataset::open_with(in_place, &unlabelled)?.sources().cloned().collect();
    for folder in mixed {
        match Dataset::open_with([folder], &unlabelled) {
            Err(silverpack::Error::NoSource { .. }) => {}
            opened => sources.extend(opened?.sources().cloned()),
        }
    }
    Ok(Found { sources, files })
}

/// Lists the files under a folder, other than Prometheus's own. Returns false if `path` is no folder.
fn walk(storage: &dyn Storage, path: &Path, depth: usize, files: &mut Vec<PathBuf>) -> Result<bool> {
    let Some(entries) = storage.list(path)? else { return Ok(false) };
    if depth > MAX_DEPTH {
        return Err(silverpack::Error::io(&shown(path))(std::io::Error::other(
            "folders nest too deeply; is there a loop of links?",
        ))
        .into());
    }
    let has = |name: &str| entries.iter().any(|entry| entry.name() == name);
    if has("meta.json") && (has("index") || has("chunks")) {
        return Ok(true);
    }
    for entry in entries.iter().filter(|entry| !entry.name().starts_with('.')) {
        let name = entry.name();
        let is_ulid = name.len() == 26
            && name.starts_with('0')
            && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z'));
        if !entry.is_folder {
            files.extend((!matches!(name, "lock" | "queries.active")).then(|| entry.path.clone()));
        } else if !is_ulid && !matches!(name, "wal" | "wbl" | "chunks_head") {
            walk(storage, &entry.path, depth + 1, files)?;
        }
    }
    Ok(true)
}

fn has_archive_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case(EXTENSION))
}

fn is_archive(path: &Path, storage: &dyn Storage) -> bool {
    let has_magic = || storage.open(path).and_then(|blob| blob.read(4, 4)).is_ok_and(|magic| magic == b"SVPK"[..]);
    has_archive_extension(&shown(path)) || Format::of_path(path).is_none() && path.is_file() && has_magic()
}

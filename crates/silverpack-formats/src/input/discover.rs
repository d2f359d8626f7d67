//! Tells the files that must be parsed from the sources that are read in place.

use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use silverpack::series::Omission;
use silverpack::source::Source;
use silverpack::storage::{Storage, is_url, is_within, shown};
use silverpack::{Dataset, EXTENSION, OpenOptions};

use super::{Format, Options, Result, parts};

const MAX_DEPTH: usize = 16;
const SKIPPED: Omission = Omission("files in folders skipped for their extension");
const UNFINISHED: Omission = Omission("folders of a table's unfinished or internal files skipped");

pub(super) struct Found {
    pub(super) sources: Vec<Source>,
    pub(super) inputs: Vec<Files>,
    /// The files in folders that are not read.
    pub(super) skipped: Vec<PathBuf>,
}

/// The files of one origin: one file, or the parts of a table.
pub(super) struct Files {
    /// The table's folder, if they are parts.
    pub(super) table: Option<PathBuf>,
    pub(super) paths: Vec<PathBuf>,
}

/// A file, and whether its folder is marked as a finished table.
type Listed = (PathBuf, bool);

pub(super) fn find(paths: &[PathBuf], options: &Options, opening: &OpenOptions) -> Result<Found> {
    let (mut in_place, mut mixed, mut files, mut skipped) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
    let storage = &*opening.storage;
    for path in paths {
        let mut inside = Vec::new();
        if path == Path::new("-") || !walk(opening, path, 0, &mut inside)? {
            if is_archive(path, storage) {
                in_place.push(path)
            } else {
                files.push((path.clone(), false))
            }
            continue;
        }
        let is_rejects = |file: &Path| {
            options
                .rejects
                .as_ref()
                .is_some_and(|rejects| file.file_name() == rejects.file_name() && is_within(file, rejects))
        };
        inside.retain(|(file, _)| !has_archive_extension(file) && !is_rejects(file));
        let is_wanted = |(file, _): &Listed| {
            Format::of_path(&shown(file)).is_some_and(|own| options.format.is_none_or(|format| format == own))
        };
        let (mut wanted, mut others): (Vec<_>, Vec<_>) = inside.into_iter().partition(is_wanted);
        if wanted.is_empty() && options.format.is_some() {
            std::mem::swap(&mut wanted, &mut others);
        }
        skipped.extend(others.into_iter().map(|(file, _)| shown(&file)));
        if wanted.is_empty() {
            in_place.push(path)
        } else {
            mixed.push(path)
        }
        files.extend(wanted);
    }
    opening.tally.add(SKIPPED, skipped.len() as u64);
    let may_be_managed = |file: &&PathBuf| {
        options.format.or(Format::of_path(file)) == Some(Format::Parquet) || parts::table_of(file, false).is_some()
    };
    let has_secrets = |file: &&PathBuf| shown(file) != **file;
    let tables = files.iter().map(|(file, _)| file).filter(|file| may_be_managed(file) && !has_secrets(file));
    tables
        .filter_map(|file| file.parent())
        .collect::<BTreeSet<_>>()
        .into_iter()
        .try_for_each(|folder| parts::refuse_managed(storage, folder))?;
    let mut sources = Dataset::find_sources(in_place, opening)?;
    for folder in mixed {
        match Dataset::find_sources([folder], opening) {
            Err(silverpack::Error::NoSource { .. }) => {}
            found => sources.extend(found?),
        }
    }
    Ok(Found { sources, inputs: by_origin(files), skipped })
}

/// Brings the parts of each table together. Those add up, so a part that is named twice is taken once.
fn by_origin(files: Vec<Listed>) -> Vec<Files> {
    let (mut inputs, mut tables, mut seen) = (Vec::<Files>::new(), BTreeMap::new(), BTreeSet::new());
    let resolved = |path: &Path| path.canonicalize().ok().filter(|_| !is_url(path)).unwrap_or_else(|| path.to_owned());
    for (path, is_finished) in files {
        let Some(table) = parts::table_of(&shown(&path), is_finished) else {
            inputs.push(Files { table: None, paths: vec![path] });
            continue;
        };
        if seen.insert(resolved(&path)) {
            let key = (resolved(&table), Format::of_path(&shown(&path)).map(|format| format as u8));
            let position = *tables.entry(key).or_insert_with(|| {
                inputs.push(Files { table: Some(table), paths: Vec::new() });
                inputs.len() - 1
            });
            inputs[position].paths.push(path);
        }
    }
    inputs
}

/// Lists the files under a folder, other than Prometheus's own. Returns false if `path` is no folder.
fn walk(opening: &OpenOptions, path: &Path, depth: usize, files: &mut Vec<Listed>) -> Result<bool> {
    let Some(entries) = opening.storage.list(path)? else { return Ok(false) };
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
    let is_finished = parts::is_finished(&entries);
    for entry in entries.iter().filter(|entry| !entry.name().starts_with('.')) {
        let name = entry.name();
        let is_ulid = name.len() == 26
            && name.starts_with('0')
            && name.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'A'..=b'Z'));
        if parts::is_writers_own(entry, &entries) {
            opening.tally.add(UNFINISHED, entry.is_folder.into());
        } else if !entry.is_folder {
            files.extend((!matches!(name, "lock" | "queries.active")).then(|| (entry.path.clone(), is_finished)));
        } else if !is_ulid && !matches!(name, "wal" | "wbl" | "chunks_head") {
            walk(opening, &entry.path, depth + 1, files)?;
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

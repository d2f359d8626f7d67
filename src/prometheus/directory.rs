//! Finds what Prometheus, Thanos or Mimir keeps in a folder, even while the server is changing it.

use std::collections::{BTreeMap, BTreeSet};
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::block::Block;
use super::downsampled::{Aggregate, Uncovered};
use super::meta::{self, Meta, TENANT};
use super::rules::{self, Candidate};
use super::{Error, Resolution, wal};
use crate::Result;
use crate::series::{Omission, Tally};
use crate::source::{Source, SourceInfo};
use crate::storage::{Entry, Storage};

const UNFINISHED: Omission = Omission("unfinished or temporary blocks left out");
const SNAPSHOTS: Omission = Omission("snapshots folder left out (name a snapshot to read it)");
const DELETION_MARK: &str = "deletion-mark.json";

/// A server changes its blocks every few minutes at most.
const ATTEMPTS: usize = 5;

type Sources = Vec<Source>;

/// How to read a directory.
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// The blocks to read. With none, raw ones are, and a scan of time that only downsampled ones cover fails.
    pub resolutions: Vec<Resolution>,
}

#[derive(Clone, Copy)]
pub(crate) struct Context<'a> {
    pub(crate) storage: &'a dyn Storage,
    pub(crate) options: &'a Options,
    pub(crate) tally: &'a Tally,
}

/// Whether a folder with these entries is a block.
pub(crate) fn is_block(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| entry.name() == meta::FILE_NAME)
        && entries.iter().any(|entry| matches!(entry.name(), "index" | "chunks"))
}

/// Whether a server would give this name to a block, finished or not.
pub(crate) fn is_block_name(name: &str) -> bool {
    ulid::Ulid::from_string(name.split_once(".tmp").map_or(name, |(stem, _)| stem)).is_ok()
}

/// Opens a block that was named on its own, whatever its marks say.
pub(crate) fn open_block(context: Context<'_>, path: &Path, entries: &[Entry]) -> Result<Sources> {
    let meta = Meta::read(context.storage, path)?;
    let block = Candidate { path: path.to_owned(), entries: entries.to_vec(), meta, is_marked: false };
    open_live(context, path.parent().unwrap_or(path), vec![block])
}

/// Opens some of the blocks of one folder, by the rules for the whole of it.
pub(crate) fn open_blocks(context: Context<'_>, folder: &Path, blocks: &[PathBuf]) -> Result<Sources> {
    let (mut named, unfinished) = read_blocks(context.storage, blocks, &[])?;
    context.tally.add(UNFINISHED, unfinished.len() as u64);
    // A mark counts only if no block that was left unnamed has taken the samples over.
    if named.iter().any(|block| block.is_marked) {
        let listed = if folder.as_os_str().is_empty() { Path::new(".") } else { folder };
        let mut others = block_paths(&context.storage.list(listed)?.unwrap_or_default());
        others.retain(|other| blocks.iter().all(|block| block.file_name() != other.file_name()));
        let (others, _) = read_blocks(context.storage, &others, &[])?;
        let replaced: BTreeSet<_> = others.iter().flat_map(|other| other.meta.parents()).collect();
        named.iter_mut().for_each(|block| block.is_marked &= !replaced.contains(&*block.meta.ulid));
    }
    rules::keep_live(&mut named, context.tally);
    open_live(context, folder, named)
}

/// Opens what a server keeps in the folder `path`, and removes that from `entries`.
pub(crate) fn open_directory(context: Context<'_>, path: &Path, entries: &mut Vec<Entry>) -> Result<Sources> {
    let has_log = match folder(entries, wal::FOLDER) {
        Some(log) => wal::is_log(&context.storage.list(log)?.unwrap_or_default()),
        None => false,
    };
    if !has_log && block_paths(entries).is_empty() {
        return Ok(Vec::new());
    }
    let mut listing = entries.clone();
    entries.retain(|entry| !(entry.is_folder && is_the_servers(entry.name(), has_log)));
    for attempt in 1..=ATTEMPTS {
        let tally = Tally::default();
        let opened = open_listing(Context { tally: &tally, ..context }, path, &listing, has_log);
        // The log sheds what a new block holds, and a compaction removes blocks: the listing must still be true.
        let before = block_paths(&listing);
        let is_vanished = opened.as_ref().is_err_and(is_vanished);
        if has_log || is_vanished {
            listing = context.storage.list(path)?.unwrap_or_default();
        }
        if block_paths(&listing) == before && (!is_vanished || attempt == ATTEMPTS) {
            context.tally.add_all(&tally);
            return opened;
        }
    }
    Err(Error::Changing { path: path.to_owned() }.into())
}

fn is_vanished(error: &crate::Error) -> bool {
    matches!(error, crate::Error::Io { source, .. } if source.kind() == ErrorKind::NotFound)
        || matches!(error, crate::Error::Prometheus(Error::MissingSegment { .. }))
}

/// Whether a folder in a data directory holds nothing more to read.
fn is_the_servers(name: &str, has_log: bool) -> bool {
    is_block_name(name)
        || matches!(name, "wbl" | "chunks_head" | "snapshots" | "markers" | "debug" | "lost+found")
        || has_log && matches!(name, wal::FOLDER | "thanos")
        || name.starts_with("chunk_snapshot.")
        || name.ends_with(".tmp")
}

fn folder<'a>(entries: &'a [Entry], name: &str) -> Option<&'a Path> {
    entries.iter().find(|entry| entry.is_folder && entry.name() == name).map(|entry| &*entry.path)
}

fn block_paths(entries: &[Entry]) -> Vec<PathBuf> {
    entries
        .iter()
        .filter(|entry| entry.is_folder && is_block_name(entry.name()))
        .map(|entry| entry.path.clone())
        .collect()
}

fn open_listing(context: Context<'_>, path: &Path, entries: &[Entry], has_log: bool) -> Result<Sources> {
    let blocks = find_live(context, path, entries)?;
    let metas = blocks.iter().map(|block| &block.meta);
    let floor = metas.filter(|meta| meta.is_whole_head()).map(|meta| meta.max_time).max().unwrap_or(i64::MIN);
    let mut sources = open_live(context, path, blocks)?;
    let wanted = &context.options.resolutions;
    if has_log && (wanted.is_empty() || wanted.contains(&Resolution::RAW)) {
        sources.push(wal::open(context, path, folder(entries, "wbl"), folder(entries, "chunks_head"), floor)?);
    }
    context.tally.add(SNAPSHOTS, folder(entries, "snapshots").is_some().into());
    Ok(sources)
}

/// Calls `work` for each item, in parallel if they are many. The first item's error wins.
fn each<T: Sync, U: Send>(items: &[T], work: impl Fn(&T) -> Result<U> + Sync + Send) -> Result<Vec<U>> {
    if items.len() < 8 {
        return items.iter().map(work).collect();
    }
    items.par_iter().map(work).collect::<Vec<_>>().into_iter().collect()
}

/// The blocks that a server would read in the folder `path`, which was just seen to have `entries`.
///
/// A compactor uploads a block, and only then marks or removes those that it replaces. So whenever a mark or a
/// missing `meta.json` is news, the replacement may be newer than the listing, and the folder is listed again.
fn find_live(Context { storage, tally, .. }: Context<'_>, path: &Path, entries: &[Entry]) -> Result<Vec<Candidate>> {
    let (mut entries, mut blocks, mut unfinished) = (entries.to_vec(), BTreeMap::new(), BTreeSet::new());
    for _ in 0..ATTEMPTS {
        let marks = folder(&entries, "markers").map(|markers| storage.list(markers)).transpose()?.flatten();
        let mut unread = block_paths(&entries);
        unread.retain(|path| !blocks.contains_key(path));
        let (found, lacking) = read_blocks(storage, &unread, &marks.unwrap_or_default())?;
        let has_news = found.iter().any(|block| block.is_marked) || !lacking.is_subset(&unfinished);
        blocks.extend(found.into_iter().map(|block| (block.path.clone(), block)));
        unfinished = lacking;
        if !has_news {
            let mut blocks = blocks.into_values().collect();
            tally.add(UNFINISHED, unfinished.len() as u64);
            rules::keep_live(&mut blocks, tally);
            return Ok(blocks);
        }
        entries = storage.list(path)?.unwrap_or_default();
    }
    Err(Error::Changing { path: path.to_owned() }.into())
}

/// Reads each block's `meta.json`. Also returns the paths of those that have none. `marks` are Mimir's copies.
fn read_blocks(
    storage: &dyn Storage,
    paths: &[PathBuf],
    marks: &[Entry],
) -> Result<(Vec<Candidate>, BTreeSet<PathBuf>)> {
    let marked: BTreeSet<_> =
        marks.iter().filter_map(|mark| mark.name().strip_suffix(DELETION_MARK)?.strip_suffix('-')).collect();
    let read = |path: &PathBuf| {
        let entries = if path.extension().is_some() { None } else { storage.list(path)? }.unwrap_or_default();
        let has = |name| entries.iter().any(|entry| entry.name() == name);
        // `meta.json` is uploaded last.
        if !has(meta::FILE_NAME) {
            return Ok(None);
        }
        let meta = Meta::read(storage, path)?;
        let is_marked = has(DELETION_MARK) || marked.contains(&*meta.ulid);
        Ok(Some(Candidate { path: path.clone(), entries, meta, is_marked }))
    };
    let blocks = each(paths, read)?;
    let unfinished =
        paths.iter().zip(&blocks).filter(|(_, block)| block.is_none()).map(|(path, _)| path.clone()).collect();
    Ok((blocks.into_iter().flatten().collect(), unfinished))
}

fn open_live(context: Context<'_>, folder: &Path, mut blocks: Vec<Candidate>) -> Result<Sources> {
    // Tenants' series are unrelated, even where their blocks have been put in one folder.
    let is_shared = blocks.iter().filter_map(|block| block.meta.note(TENANT)).collect::<BTreeSet<_>>().len() > 1;
    let origin =
        |meta: &Meta| meta.note(TENANT).filter(|_| is_shared).map_or(folder.into(), |tenant| folder.join(tenant));
    let mut sources = Sources::new();
    if context.options.resolutions.is_empty() {
        for (Candidate { path, meta, .. }, span) in rules::only_downsampled(&blocks) {
            let info = SourceInfo {
                path: path.clone(),
                origin: origin(meta),
                span,
                is_placeholder: true,
                ..SourceInfo::default()
            };
            let uncovered = Uncovered { path: path.clone(), span, resolution: meta.resolution() };
            sources.push(Source::new(info, uncovered).with_external_labels(meta.external_labels()));
        }
    }
    rules::keep_resolutions(&mut blocks, &context.options.resolutions, context.tally);
    let open = |Candidate { path, entries, meta, .. }: &Candidate| {
        let block = Block::open(context.storage, path, entries, meta, &origin(meta))?;
        if meta.resolution() == Resolution::RAW {
            return Ok(vec![block.into_source().with_external_labels(meta.external_labels())]);
        }
        let resolution = meta.resolution().to_string();
        let view = |(aggregate, name)| {
            let labeled = block.reading(aggregate).into_source().with_external_labels(meta.external_labels());
            labeled.with_external_labels([("aggregate", name), ("resolution", &*resolution)])
        };
        Ok(Aggregate::ALL.map(view).to_vec())
    };
    sources.extend(each(&blocks, open)?.into_iter().flatten());
    Ok(sources)
}

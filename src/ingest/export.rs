//! Writes what a plan selects as Prometheus blocks.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fs;
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use rayon::prelude::*;

use crate::prometheus::{self, BlockWriter, ChunkEncoder, EncodedChunk};
use crate::scan::{Needs, Plan, Task};
use crate::series::{Kind, Run, Value};
use crate::storage::{Cleanup, hidden_folder, is_within};
use crate::{Error, Labels, Result, TimeUnit};

/// The widths of Prometheus's own blocks start here, and triple at each level of compaction up to the widest.
const NARROWEST: i64 = 2 * 3_600_000;
const WIDEST: i64 = 243 * NARROWEST;
/// Every block repeats the labels, so the width grows until the data spans no more blocks than this.
const FEW_BLOCKS: u64 = 16;
/// Only times that span over a century need blocks wider than Prometheus's to stay below this.
const MOST_BLOCKS: u64 = 2048;
/// Each block being written takes a buffer.
const MOST_CHOSEN_BLOCKS: usize = 10_000;

/// Settings for [`export_with`].
#[derive(Debug, Clone, Default)]
pub struct Options {
    /// Whether a directory of blocks may be replaced.
    pub replace: bool,
    /// No block crosses a multiple of this. By default it is the narrowest of Prometheus's own that gives few blocks.
    pub block_duration: Option<Duration>,
}

/// What [`export`] wrote.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct Exported {
    pub blocks: usize,
    pub samples: u64,
}

/// Writes what `plan` selects, stale markers included, as blocks in `directory`, which appears whole or not at all.
///
/// An empty directory is filled. With `replace`, so is one that holds only blocks and is not a source.
/// A sample that a block cannot hold exactly is an error. `progress` gets each further count of samples.
pub fn export(plan: &Plan, directory: &Path, replace: bool, progress: impl FnMut(u64)) -> Result<Exported> {
    export_with(plan, directory, &Options { replace, ..Options::default() }, progress)
}

/// As [`export`], with options.
pub fn export_with(
    plan: &Plan,
    directory: &Path,
    options: &Options,
    mut progress: impl FnMut(u64),
) -> Result<Exported> {
    let Options { replace, block_duration } = *options;
    // Links are followed, so that the blocks land where the link leads.
    let target =
        &fs::canonicalize(directory).or_else(|_| std::path::absolute(directory)).map_err(Error::io(directory))?;
    is_occupied(plan, directory, replace)?;
    let parent = target.parent().unwrap_or(target);
    let (scratch, _cleanup) = hidden_folder(parent).map_err(Error::io(directory))?;
    let (new, old) = (scratch.path().join("new"), scratch.path().join("old"));
    fs::create_dir(&new).map_err(Error::io(directory))?;
    let exported = write_blocks(plan, &new, block_duration, &mut progress)?;
    if exported.samples == 0 {
        return Err(Error::NoSamples);
    }

    let is_occupied = is_occupied(plan, directory, replace)?;
    let commit = || {
        if let Ok(existing) = fs::metadata(target) {
            fs::set_permissions(&new, existing.permissions())?;
        }
        sync_folder(&new)?;
        if is_occupied {
            fs::rename(target, &old)?;
        }
        fs::rename(&new, target)
            .or_else(|error| if is_occupied { fs::rename(&old, target).and(Err(error)) } else { Err(error) })?;
        sync_folder(parent)
    };
    Cleanup::held_off(commit).map(|()| exported).map_err(Error::io(directory))
}

fn sync_folder(path: &Path) -> std::io::Result<()> {
    if cfg!(unix) { fs::File::open(path)?.sync_all() } else { Ok(()) }
}

/// Whether there are blocks to replace. Fails if they may not be.
fn is_occupied(plan: &Plan, directory: &Path, replace: bool) -> Result<bool> {
    if !directory.exists() {
        return Ok(false);
    }
    let entries: Vec<_> = fs::read_dir(directory).and_then(Iterator::collect).map_err(Error::io(directory))?;
    let is_block = |entry: &fs::DirEntry| entry.file_name().to_str().is_some_and(prometheus::is_block_name);
    let is_read = || plan.dataset.sources().any(|source| is_within(&source.info().path, directory));
    match entries[..] {
        [] => Ok(false),
        _ if !replace => Err(Error::Exists { path: directory.to_owned() }),
        _ if entries.iter().all(is_block) && !is_read() => Ok(true),
        _ => Err(prometheus::Error::NotReplaceable { path: directory.to_owned() }.into()),
    }
}

/// The width of the blocks, in milliseconds. One of those is `ticks` of the plan's unit.
fn width(plan: &Plan, ticks: i64, block_duration: Option<Duration>) -> Result<i64> {
    if let Some(duration) = block_duration {
        let millis = i64::try_from(duration.as_millis())
            .ok()
            .filter(|&millis| millis > 0 && duration.subsec_nanos() % 1_000_000 == 0);
        return millis.ok_or_else(|| bad_duration("it must be a whole number of milliseconds".into()));
    }
    let span = plan.dataset.span().intersect(plan.span());
    let millis = if span.is_empty() { 0 } else { span.max.abs_diff(span.min) / ticks as u64 };
    let mut width = NARROWEST;
    while millis / width as u64 >= if width < WIDEST { FEW_BLOCKS } else { MOST_BLOCKS } {
        width *= 3;
    }
    Ok(width)
}

fn bad_duration(why: String) -> Error {
    Error::Inapplicable { flag: "--block-duration", why }
}

fn write_blocks(
    plan: &Plan,
    folder: &Path,
    block_duration: Option<Duration>,
    progress: &mut dyn FnMut(u64),
) -> Result<Exported> {
    let mut plan = plan.clone();
    plan.keeps_stale = true;
    let ticks = TimeUnit::Millisecond.nanos() / plan.dataset.unit().nanos();
    let width = width(&plan, ticks, block_duration)?;
    let (mut blocks, mut samples, mut last) = (BTreeMap::new(), 0, None::<(Arc<Labels>, i64)>);
    for encoded in plan.map_tasks(move |task| encode(&task, ticks, width)) {
        let (series, count) = encoded?;
        for (labels, chunks) in series {
            let labels = Arc::new(labels);
            for chunk in &chunks {
                if last
                    .replace((labels.clone(), chunk.span.max))
                    .is_some_and(|(of, end)| end >= chunk.span.min && of == labels)
                {
                    return Err(unholdable(&labels, repeated(chunk.span.min)));
                }
                let is_full = blocks.len() == MOST_CHOSEN_BLOCKS;
                let block = match blocks.entry(chunk.span.min.div_euclid(width)) {
                    Entry::Occupied(block) => block.into_mut(),
                    Entry::Vacant(_) if is_full => {
                        return Err(bad_duration(format!(
                            "it gives over {MOST_CHOSEN_BLOCKS} blocks; lengthen it, or export less time"
                        )));
                    }
                    Entry::Vacant(block) => block.insert(BlockWriter::create(folder)?),
                };
                block.push(&labels, chunk)?;
            }
        }
        samples += count;
        progress(count);
    }
    let exported = Exported { blocks: blocks.len(), samples };
    blocks.into_par_iter().try_for_each(|(_, block)| block.finish().map(drop)).map(|()| exported)
}

type Encoded = Vec<(Labels, Vec<EncodedChunk>)>;

/// Each series' chunks, none of which crosses a multiple of `width`, and the count of samples.
fn encode(task: &Task, ticks: i64, width: i64) -> Result<(Encoded, u64)> {
    let labels = task.series().labels()?;
    let mut series = vec![(ChunkEncoder::default(), Vec::new(), None::<i64>); task.series().len()];
    let (mut problem, mut samples, mut times, mut starts) = (None, 0, Vec::new(), Vec::new());
    task.for_each_run(Needs::ALL, |position, run| {
        let (encoder, chunks, latest) = &mut series[position];
        if let Some(what) = find_unholdable(run, ticks, *latest).filter(|_| problem.is_none()) {
            problem = Some(unholdable(&labels.get(position).to_owned(), what));
        }
        for (millis, original) in [(&mut times, run.times), (&mut starts, run.starts)] {
            original.clone_into(millis);
            millis.iter_mut().filter(|_| ticks != 1).for_each(|time| *time /= ticks);
        }
        let mut rest = Run { times: &times, starts: &starts, ..run };
        while let Some(first) = rest.times.first().filter(|_| problem.is_none()) {
            let window = first.div_euclid(width);
            if latest.is_some_and(|latest| latest.div_euclid(width) != window) {
                encoder.flush(chunks);
            }
            let len = rest.times.partition_point(|time| time.div_euclid(width) == window);
            encoder.push_run(rest.slice(0..len), chunks);
            (*latest, rest) = (Some(rest.times[len - 1]), rest.slice(len..rest.len()));
        }
        samples += run.len() as u64;
    })?;
    series.iter_mut().for_each(|(encoder, chunks, _)| encoder.flush(chunks));
    let encoded = labels.iter().zip(series).map(|(labels, (_, chunks, _))| (labels.to_owned(), chunks));
    problem.map_or_else(|| Ok((encoded.collect(), samples)), Err)
}

fn unholdable(labels: &Labels, what: String) -> Error {
    prometheus::Error::Unholdable { series: labels.to_string(), what }.into()
}

fn repeated(millis: i64) -> String {
    format!("its second sample at Unix millisecond {millis}")
}

/// Describes a sample that a block would lose or change. `latest` is the millisecond of the one before the run.
fn find_unholdable(run: Run<'_>, ticks: i64, latest: Option<i64>) -> Option<String> {
    if ticks != 1 && run.times.iter().chain(run.starts).any(|time| time % ticks != 0) {
        return Some("times finer than a millisecond".into());
    }
    let at_start = run.times.first().filter(|&first| latest >= Some(first / ticks));
    if let Some(time) = at_start.or_else(|| run.times.windows(2).find(|pair| pair[0] >= pair[1]).map(|pair| &pair[1])) {
        return Some(repeated(time / ticks));
    }
    if run.times.last() == Some(&i64::MAX) {
        return Some(format!("the time {}", i64::MAX));
    }
    let rounds = |value: i128| (value as f64 as i128 != value).then(|| format!("{value}, which a double would round"));
    let check = |index| match run.value(index) {
        Value::Int(value) => rounds(value.into()),
        Value::Uint(value) => rounds(value.into()),
        Value::Text(_) => Some("text".into()),
        _ => None,
    };
    (0..run.len()).filter(|_| run.kind != Kind::Float).find_map(check)
}

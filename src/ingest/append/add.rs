//! Blocks and files: whatever of them the folder lacks becomes one new archive.

use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::{Appender, difference, ledger};
use crate::series::{Source, SourceInfo, Span};
use crate::storage::OutputFile;
use crate::{Dataset, OpenOptions, Plan, Result, Time, pack};

/// What [`Appender::add`] did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// The new archive, unless the folder lacked nothing.
    pub archive: Option<PathBuf>,
    /// The samples in it.
    pub samples: u64,
    /// Prometheus blocks that the folder was known to hold.
    pub known_blocks: usize,
}

impl Appender {
    /// Seals the log, then adds what `plan` selects and the folder lacks, stale markers included.
    ///
    /// A series that overlaps the folder's in time and disagrees there is an error, unless [`Options::merge`] is set.
    /// `progress` gets each further count of samples read.
    ///
    /// [`Options::merge`]: super::Options::merge
    pub fn add(&mut self, plan: &Plan, mut progress: impl FnMut(u64)) -> Result<Added> {
        self.seal()?;
        let mut blocks = self.folder.held_blocks()?;
        let (mut known, mut fresh, mut fresh_blocks) = (Vec::new(), Vec::new(), Vec::new());
        for source in plan.dataset.sources().cloned() {
            let key = ledger::key(&*source)?;
            if key.as_ref().is_some_and(|key| blocks.contains(key)) {
                known.push(source);
            } else {
                fresh.push(source);
                fresh_blocks.extend(key);
            }
        }
        let mut added = Added { known_blocks: known.len(), ..Added::default() };
        if fresh.is_empty() {
            return Ok(added);
        }
        let wanted = |source: &Arc<dyn Source>| within(&plan.time_range, &range_of(source.info()));
        let ranges: Vec<_> = fresh.iter().map(wanted).filter(|range| !range.is_empty()).collect();
        let covered = ranges.iter().cloned().reduce(|all, range| all.start.min(range.start)..all.end.max(range.end));
        let covered = covered.unwrap_or(Time::MIN..Time::MIN);
        let meets = |source: &Arc<dyn Source>, range: &Range<Time>| !within(&wanted(source), range).is_empty();
        let meets_fresh = |source: &Arc<dyn Source>| ranges.iter().any(|range| meets(source, range));
        let held: Vec<_> = self.folder.sources()?.into_iter().filter(|source| meets(source, &covered)).collect();
        // A block of late samples overlaps its neighbours. Alone, it would seem to disagree with the folder.
        let sources = known.into_iter().filter(meets_fresh).chain(fresh.iter().cloned()).collect();
        let options =
            OpenOptions { merge: self.options.merge, tally: plan.dataset.tally().clone(), ..Default::default() };
        let mut incoming = plan.clone();
        incoming.dataset = Dataset::from_sources(sources, &options)?;

        let mut reach = self.reach;
        for info in fresh.iter().map(|source| source.info()) {
            reach = reach.with(
                info.unit,
                info.span.intersect(Span::of(&plan.time_range, info.unit)),
                info.path.display(),
            )?;
        }
        let path = self.folder.path_of(self.folder.next_name(false)?);
        let (out, write) = (OutputFile::create(&path, false)?, self.options.write);
        let out = if held.is_empty() {
            pack(&incoming, out, write, |samples| {
                added.samples += samples;
                progress(samples);
            })?
        } else {
            incoming.time_range = covered;
            let (out, samples) = difference::write(&incoming, held, &options, out, write, progress)?;
            added.samples = samples;
            out
        };
        if added.samples > 0 {
            out.commit()?;
            (self.reach, added.archive) = (reach, Some(path));
        }
        if plan.is_whole() {
            blocks.extend(fresh_blocks);
            self.folder.record_blocks(blocks)?;
        }
        Ok(added)
    }
}

fn range_of(info: &SourceInfo) -> Range<Time> {
    Time::new(info.span.min, info.unit)..Time::nanos(Time::new(info.span.max, info.unit).as_nanos() + 1)
}

fn within(a: &Range<Time>, b: &Range<Time>) -> Range<Time> {
    a.start.max(b.start)..a.end.min(b.end)
}

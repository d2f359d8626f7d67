//! Blocks and files: whatever of them the folder lacks becomes one new archive.

use std::collections::BTreeSet;
use std::ops::Range;
use std::path::PathBuf;

use super::ledger::{self, Ledger};
use super::{Appender, Error, difference};
use crate::ingest::pack_in;
use crate::series::{Span, covering};
use crate::source::{Source, SourceInfo};
use crate::storage::{OutputFile, is_within};
use crate::{Dataset, OpenOptions, Plan, Result, Time, WriteOptions, Writer};

/// What [`Appender::add`] did.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Added {
    /// The new archive, unless the folder lacked nothing.
    pub archive: Option<PathBuf>,
    /// The samples that the folder gained.
    pub samples: u64,
    /// Whether the plan selected anything, new or not. Known blocks count as selected.
    pub found_any: bool,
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
        if let Some(inside) =
            plan.dataset.sources().map(|source| &source.info().path).find(|path| is_within(path, &self.folder.path))
        {
            return Err(Error::InputInside { path: inside.clone() }.into());
        }
        self.seal()?;
        let (mut ledger, mut known, mut fresh) = (Ledger::of(&self.folder.path), Vec::new(), Vec::new());
        for source in plan.dataset.sources().cloned() {
            match ledger::key(source.info()) {
                Some(block) if ledger.holds(&block)? => known.push(source),
                _ => fresh.push(source),
            }
        }
        let known_blocks = known.iter().map(|source| &source.info().path).collect::<BTreeSet<_>>().len();
        let mut added = Added { known_blocks, found_any: known_blocks > 0, ..Added::default() };
        if fresh.is_empty() {
            return Ok(added);
        }
        let wanted = |source: &Source| within(&plan.time_range, &source.info().time_range());
        let ranges: Vec<_> = fresh.iter().map(wanted).collect();
        let covered = covering(ranges.iter().cloned()).unwrap_or(Time::MIN..Time::MIN);
        let meets_fresh = |source: &Source| ranges.iter().any(|range| meets(source.info(), range));
        // What the folder has chosen among replicas stands, and that bears on the choice in the time next to it.
        let context = plan.dataset.with_context(&covered);
        let mut held = self.folder.sources()?;
        held.retain(|source| meets(source.info(), &context));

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
            pack_in(&incoming, out, write, &self.options.temp_dir, |samples| {
                added.samples += samples;
                progress(samples);
            })?
        } else {
            incoming.time_range = covered;
            let writer = |unit| Writer::new_in(out, WriteOptions { unit, ..write }, &self.options.temp_dir);
            let difference = difference::write(&incoming, held, &options, writer, progress)?;
            (added.samples, added.found_any) = (difference.gained, added.found_any || difference.found_any);
            difference.archive
        };
        if added.samples > 0 {
            out.commit()?;
            (self.reach, added.archive, added.found_any) = (reach, Some(path), true);
        }
        if plan.is_whole() {
            let archives = self.folder.sources()?;
            for (block, range) in fresh.iter().filter_map(|it| Some((ledger::key(it.info())?, it.info().time_range())))
            {
                let infos = archives.iter().map(|archive| archive.info());
                ledger.add(block, infos.filter(|info| meets(info, &range)).map(|info| &*info.path))?;
            }
            ledger.save()?;
        }
        Ok(added)
    }
}

fn meets(info: &SourceInfo, range: &Range<Time>) -> bool {
    !within(&info.time_range(), range).is_empty()
}

fn within(a: &Range<Time>, b: &Range<Time>) -> Range<Time> {
    a.start.max(b.start)..a.end.min(b.end)
}

//! Parses one input's chunks in parallel, and delivers their samples in input order.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::sync::mpsc::{Receiver, sync_channel};

use silverpack::ingest::sort::Batch;
use silverpack::series::{MetricMetadata, Omission, Tally};

use super::error::Outcome;
use super::rejects::Rejects;
use super::table::Summary;
use super::text::influx::FieldNames;
use super::{Error, Format, Options, Place, Problem, Result};

const REJECTED: Omission = Omission("bad records set aside in the --rejects file");
/// The most chunks parsed at once. More would only wait for the sorter, which takes them one at a time.
pub(super) const MOST_RUNNING: usize = 16;

/// A record that could not be read.
pub(super) struct Bad {
    pub(super) place: Place,
    pub(super) problem: Box<Problem>,
    pub(super) record: Vec<u8>,
}

/// The bad records of a chunk.
#[derive(Default)]
pub(super) struct SetAside {
    is_allowed: bool,
    records: Vec<Bad>,
}

impl SetAside {
    /// Takes the record, or fails if reading must stop.
    #[cold]
    pub(super) fn add(&mut self, bad: Bad) -> Result<()> {
        if !self.is_allowed || !bad.problem.is_rejectable() {
            return Err(Error::at(bad.place, bad.problem));
        }
        self.records.push(bad);
        Ok(())
    }
}

/// What one chunk held. These are reused, since a batch remembers its series.
#[derive(Default)]
pub(super) struct Parsed {
    pub(super) batch: Batch,
    pub(super) set_aside: SetAside,
    /// Each says one thing about a family. When delivered, they are instead the families that have changed, whole.
    pub(super) metadata: Vec<(String, MetricMetadata)>,
}

impl Parsed {
    /// Reads one line: all of its samples, or none.
    #[inline]
    pub(super) fn line(&mut self, number: u64, text: &[u8], read: impl FnOnce(&mut Self) -> Outcome) -> Result<()> {
        let len = self.batch.len();
        read(self).or_else(|problem| {
            self.batch.truncate(len);
            self.set_aside.add(Bad { place: Place::Line(number), problem, record: text.into() })
        })
    }

    /// Forgets what it holds, to parse a chunk again.
    pub(super) fn start_over(&mut self) {
        self.batch.truncate(0);
        self.set_aside.records.clear();
    }
}

/// Takes a chunk's samples and clears its batch. It is also given the job's format and table.
type Deliver<'a> = dyn FnMut(&mut Parsed, Option<Format>, Option<&Summary>) -> Result<()> + 'a;

/// The reading of one input.
pub(super) struct Job<'a> {
    pub(super) path: &'a Path,
    /// The path that it is read from, or `-`, unless it is just some reader.
    pub(super) local: Option<&'a Path>,
    /// The metric for a column called `value`.
    pub(super) name: &'a str,
    pub(super) options: &'a Options,
    pub(super) tally: &'a Tally,
    /// Whether records are wanted as they arrive, so that nothing may wait for later ones.
    pub(super) is_live: bool,
    /// Whether having no bytes at all is no fault.
    pub(super) may_be_empty: bool,
    pub(super) metadata: BTreeMap<String, MetricMetadata>,
    /// These two are set once they are known.
    pub(super) format: Option<Format>,
    pub(super) table: Option<Summary>,
    pub(super) field_names: &'a FieldNames,
    rejects: &'a mut Rejects,
    deliver: &'a mut Deliver<'a>,
}

/// What the inputs of one command share.
pub(super) struct Shared<'a> {
    pub(super) options: &'a Options,
    pub(super) tally: &'a Tally,
    pub(super) field_names: FieldNames,
    pub(super) rejects: Rejects,
}

impl<'a> Job<'a> {
    pub(super) fn new(path: &'a Path, stem: &'a str, shared: &'a mut Shared<'_>, deliver: &'a mut Deliver<'a>) -> Self {
        let Shared { options, tally, field_names, rejects } = shared;
        let (name, (local, is_live, may_be_empty, metadata, format, table)) =
            (options.metric.as_deref().unwrap_or(stem), Default::default());
        Self {
            path,
            local,
            name,
            options,
            tally,
            is_live,
            may_be_empty,
            metadata,
            format,
            table,
            field_names,
            rejects,
            deliver,
        }
    }

    /// Reads `chunks` on this thread and parses them on the rayon pool, a few ahead of the one being delivered.
    pub(super) fn run<Chunk: Send>(
        &mut self,
        mut chunks: impl Iterator<Item = Result<Chunk>>,
        parse: impl Fn(Chunk, &mut Parsed) -> Result<()> + Sync,
    ) -> Result<()> {
        let is_allowed = self.options.rejects.is_some();
        let fresh = || Parsed { set_aside: SetAside { is_allowed, records: Vec::new() }, ..Parsed::default() };
        let parse = |chunk, parsed: &mut Parsed| parse(chunk, parsed).inspect(|()| parsed.batch.group());
        let threads = rayon::current_num_threads();
        if self.is_live || threads == 1 {
            let mut parsed = fresh();
            return chunks.try_for_each(|chunk| {
                let outcome = parse(chunk?, &mut parsed);
                self.take(&mut parsed).and(outcome)
            });
        }
        rayon::in_place_scope_fifo(|scope| {
            let (mut running, mut spare, mut ending) = (VecDeque::new(), None, None);
            loop {
                while ending.is_none() && running.len() < MOST_RUNNING.min(threads + 2) {
                    match chunks.next() {
                        Some(Ok(chunk)) => {
                            let ((sender, receiver), parse) = (sync_channel(1), &parse);
                            let mut parsed = spare.take().unwrap_or_else(fresh);
                            // Nobody listens once an earlier chunk has failed.
                            scope.spawn_fifo(move |_| drop(sender.send((parse(chunk, &mut parsed), parsed))));
                            running.push_back(receiver);
                        }
                        end => ending = Some(end.transpose().map(drop)),
                    }
                }
                // A chunk's sender goes away unused only in a panic, which the scope passes on.
                let Some((outcome, mut parsed)) = running.pop_front().and_then(wait) else {
                    return ending.unwrap_or(Ok(()));
                };
                outcome.and_then(|()| self.take(&mut parsed))?;
                spare = Some(parsed);
            }
        })
    }

    fn take(&mut self, parsed: &mut Parsed) -> Result<()> {
        self.tally.add(REJECTED, parsed.set_aside.records.len() as u64);
        self.rejects.add(self.path, &std::mem::take(&mut parsed.set_aside.records))?;
        for (family, MetricMetadata { metric_type, unit, help }) in std::mem::take(&mut parsed.metadata) {
            let known = self.metadata.entry(family.clone()).or_default();
            let before = known.clone();
            match (unit.is_empty(), help.is_empty()) {
                (false, _) => known.unit = unit,
                (_, false) => known.help = help,
                _ => known.metric_type = metric_type,
            }
            parsed.metadata.extend((*known != before).then(|| (family, known.clone())));
        }
        (self.deliver)(parsed, self.format, self.table.as_ref()).inspect(|()| parsed.metadata.clear())
    }
}

/// A caller that is itself in the pool works while it waits, or a pool full of such callers would stall.
fn wait<T>(receiver: Receiver<T>) -> Option<T> {
    loop {
        if let Ok(result) = receiver.try_recv() {
            return Some(result);
        }
        if rayon::yield_now() != Some(rayon::Yield::Executed) {
            return receiver.recv().ok();
        }
    }
}

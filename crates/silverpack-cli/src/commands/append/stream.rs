//! A stream is parsed on a thread of its own, so that commits and seals keep time while it is silent.

use std::path::Path;
use std::sync::mpsc::{self, Receiver, RecvTimeoutError};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use silverpack::TimeUnit;
use silverpack::ingest::append::Appender;
use silverpack::ingest::sort::Batch;
use silverpack::series::{MetricMetadata, Samples, SeriesList, Tally};
use silverpack_formats::input;

use crate::failure::Result;

/// A sample waits this long for a commit at most, and a busy stream syncs the disk no more often.
const COMMIT_INTERVAL: Duration = Duration::from_millis(50);
const COMPACTION_INTERVAL: Duration = Duration::from_secs(6 * 3600);

/// A copy of a batch, to hand to the other thread.
#[derive(Default)]
struct Parcel {
    unit: TimeUnit,
    series: SeriesList,
    /// Where each series' samples end.
    ends: Vec<usize>,
    samples: Samples,
    metadata: Vec<(String, MetricMetadata)>,
}

impl Parcel {
    fn new(batch: &Batch, metadata: &[(String, MetricMetadata)]) -> Self {
        let mut parcel = Self { unit: batch.unit(), metadata: metadata.to_vec(), ..Self::default() };
        for (labels, run) in batch.runs() {
            parcel.series.push(labels);
            parcel.samples.extend(run);
            parcel.ends.push(parcel.samples.len());
        }
        parcel
    }

    /// Counts in `written` what it has given to the appender.
    fn write_to(&self, appender: &mut Appender, written: &mut u64) -> silverpack::Result<()> {
        self.metadata.iter().try_for_each(|(family, about)| appender.describe(family, about))?;
        let mut start = 0;
        for (labels, &end) in self.series.iter().zip(&self.ends) {
            for run in self.samples.runs(std::mem::replace(&mut start, end)..end) {
                appender.write(labels, self.unit, run)?;
                *written += run.len() as u64;
            }
        }
        Ok(())
    }
}

/// Appends all of the stream, or all that comes before a fault in it. Returns how many samples were committed.
pub fn run(
    appender: &mut Appender,
    path: &Path,
    options: input::Options,
    tally: &Tally,
    compacts: bool,
) -> (u64, Result<()>) {
    let (parcels, parser) = parse(path, options, tally);
    let mut committed = 0;
    let outcome = follow(appender, &parcels, compacts, &mut committed);
    (committed, outcome.and_then(|()| parser.join().unwrap_or_else(|panic| std::panic::resume_unwind(panic))))
}

fn parse(path: &Path, options: input::Options, tally: &Tally) -> (Receiver<Parcel>, JoinHandle<Result<()>>) {
    let ((sender, parcels), path, tally) = (mpsc::sync_channel(4), path.to_owned(), tally.clone());
    let parser = std::thread::spawn(move || {
        let gone = |_| silverpack::Error::Write(std::io::Error::other("the appender has stopped"));
        Ok(input::stream_from(&path, &options, &tally, |batch, metadata| {
            sender.send(Parcel::new(batch, metadata)).map_err(gone)
        })?)
    });
    (parcels, parser)
}

fn follow(appender: &mut Appender, parcels: &Receiver<Parcel>, compacts: bool, committed: &mut u64) -> Result<()> {
    let (mut written, mut last_commit, mut last_compaction) = (0, Instant::now(), Instant::now());
    loop {
        let end = match parcels.recv_timeout(COMMIT_INTERVAL.saturating_sub(last_commit.elapsed())) {
            Ok(parcel) => parcel.write_to(appender, &mut written).err().map(Err),
            Err(RecvTimeoutError::Timeout) => None,
            Err(RecvTimeoutError::Disconnected) => Some(Ok(())),
        };
        if end.is_some() || last_commit.elapsed() >= COMMIT_INTERVAL {
            appender.commit()?;
            (*committed, last_commit) = (written, Instant::now());
        }
        if let Some(outcome) = end {
            return Ok(appender.seal().and(outcome)?);
        }
        if compacts && last_compaction.elapsed() >= COMPACTION_INTERVAL {
            appender.compact(|_| ())?;
            last_compaction = Instant::now();
        }
    }
}

//! Streams: samples go to a write-ahead log at each commit, and from there into an archive.

use std::path::Path;
use std::time::Instant;

use super::folder::Folder;
use super::reach::Reach;
use super::{Error, Options};
use crate::bits::Cursor;
use crate::file::log::{Encoder, FileName, Head, LogFile};
use crate::series::{MetricMetadata, Run, Samples, Span, Value};
use crate::{LabelsRef, Result, Time, TimeUnit};

const MAX_COMMIT_BYTES: usize = 1 << 30;

/// The one writer of a folder of archives.
///
/// Samples may come in any order. One that equals another in series, time, type and bits is stored once, so
/// it is always safe to send samples again. Dropping the appender discards whatever is not committed.
pub struct Appender {
    pub(super) folder: Folder,
    pub(super) options: Options,
    pub(super) reach: Reach,
    encoder: Encoder,
    log: Option<OpenLog>,
    /// Spares [`push`](Self::push) its allocations.
    single: Samples,
}

struct OpenLog {
    name: FileName,
    file: LogFile,
    head: Head,
    started: Instant,
}

impl Appender {
    /// Makes the folder if need be, locks it, and seals any log that an earlier writer left.
    ///
    /// Archives that were put there by hand count as parts of it from now on. One that disagrees with the rest is an
    /// error, unless [`Options::merge`] is set.
    pub fn open(folder: impl AsRef<Path>, options: Options) -> Result<Self> {
        let folder = Folder::lock(folder.as_ref())?;
        folder.recover(&options)?;
        let sources = folder.sources()?;
        folder.adopt(&sources, &options)?;
        let reach = sources
            .iter()
            .map(|source| source.info())
            .try_fold(Reach::NONE, |reach, info| reach.with(info.unit, info.span, info.path.display()))?;
        Ok(Self { folder, options, reach, encoder: Encoder::default(), log: None, single: Samples::default() })
    }

    /// Adds a sample to the next commit.
    pub fn push(&mut self, labels: LabelsRef<'_>, time: Time, value: Value<'_>) -> Result<()> {
        let is_exact = |unit: &TimeUnit| time.as_nanos() % i128::from(unit.nanos()) == 0;
        let unit = [TimeUnit::Millisecond, TimeUnit::Microsecond].into_iter().find(is_exact);
        // Keeping to the finest unit so far keeps chunks long.
        let unit = unit.unwrap_or(TimeUnit::Nanosecond).max(self.reach.unit());
        let count = i64::try_from(time.as_nanos() / i128::from(unit.nanos()));
        let count = count.map_err(|_| Error::OutOfReach { what: labels.to_string(), unit })?;
        let mut single = std::mem::take(&mut self.single);
        single.clear();
        single.push(count, value, 0);
        let outcome = single.runs(0..1).try_for_each(|run| self.write(labels, unit, run));
        self.single = single;
        outcome
    }

    /// Adds samples whose times, in any order, count in `unit`, to the next commit. After an error none were added.
    pub fn write(&mut self, labels: LabelsRef<'_>, unit: TimeUnit, run: Run<'_>) -> Result<()> {
        let mut bytes = self.encoder.record().len() + 40 * run.len();
        for index in 0..run.len() {
            match run.value(index) {
                Value::Text(text) => bytes += text.len(),
                Value::Histogram(it) => {
                    it.check().map_err(|source| Error::Histogram { series: labels.to_string(), source })?;
                    bytes += 256 + 16 * (it.positive.len() + it.negative.len() + it.custom_bounds.len());
                }
                _ => {}
            }
        }
        if bytes > MAX_COMMIT_BYTES {
            return Err(Error::CommitTooLarge.into());
        }
        let times = run.times.iter().chain(run.starts.iter().filter(|&&start| start != 0));
        let span = times.fold(Span::EMPTY, |span, &time| span.union(Span { min: time, max: time }));
        if !span.is_empty() {
            let reach = self.reach.with(unit, span, labels)?;
            self.encoder.write(labels, unit, run)?;
            self.reach = reach;
        }
        Ok(())
    }

    /// Records the type, unit and help of a metric family with the next commit.
    pub fn describe(&mut self, family: &str, metadata: &MetricMetadata) -> Result<()> {
        self.encoder.describe(family, metadata)
    }

    /// Ends the writing. If this appender made the folder and nothing was stored, it removes the folder again.
    pub fn abandon(self) {
        self.folder.remove_if_unused();
    }

    /// Returns once the samples so far would survive a crash. Readers see all of a commit or none of it.
    ///
    /// It also seals the log if that is large or old enough, so call it now and then even with nothing to commit.
    /// After an error, such as a full disk, earlier commits are safe and the appender can go on, but this commit
    /// may or may not be stored: send its samples again.
    pub fn commit(&mut self) -> Result<()> {
        self.write_record()?;
        let Options { seal_bytes, seal_age, .. } = self.options;
        let is_due = |log: &OpenLog| log.file.len() >= seal_bytes || log.started.elapsed() >= seal_age;
        if self.log.as_ref().is_some_and(is_due) { self.seal() } else { Ok(()) }
    }

    /// Commits, and turns the log into an archive now.
    pub fn seal(&mut self) -> Result<()> {
        self.write_record()?;
        self.encoder = Encoder::default();
        if let Some(OpenLog { name, head, .. }) = self.log.take() {
            self.folder.seal(name, head, &self.options)?;
        }
        self.folder.recover(&self.options)
    }

    fn write_record(&mut self) -> Result<()> {
        if self.encoder.record().is_empty() {
            return Ok(());
        }
        // Nobody knows what a failed write has left in the file, so the next commit starts another.
        match self.log.take().map_or_else(|| self.start_log(), Ok).and_then(|log| log.with(self.encoder.record())) {
            Ok(log) => {
                self.log = Some(log);
                self.encoder.next_record();
                Ok(())
            }
            Err(error) => {
                self.encoder = Encoder::default();
                Err(error)
            }
        }
    }

    fn start_log(&self) -> Result<OpenLog> {
        let name = self.folder.next_name(true)?;
        let file = LogFile::create(self.folder.path_of(name))?;
        Ok(OpenLog { name, head: Head::new(file.path()), file, started: Instant::now() })
    }
}

impl OpenLog {
    fn with(mut self, record: &[u8]) -> Result<Self> {
        // Reading the record back first ensures that the log holds nothing that a reader would refuse.
        self.head.apply(Cursor::new(record)).map_err(|damage| damage.in_file(self.file.path(), self.file.len()))?;
        self.file.append(record)?;
        Ok(self)
    }
}

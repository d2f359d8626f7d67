//! A log's samples in memory, as open Gorilla chunks. The writer, readers and recovery all fill it from records.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::frame::for_each_record;
use super::record::{Decoder, Entry, Sample};
use crate::bits::Cursor;
use crate::gorilla::{Appender, BatchDecoder, Dialect};
use crate::series::{Extras, Kind, MetricMetadata, Omission, Run, Tally};
use crate::{Damage, Error, Labels, Result, TimeUnit, WriteOptions, Writer};

pub(crate) struct Head {
    /// The log.
    path: PathBuf,
    series: Vec<Series>,
    /// What the words of texts and histograms refer to.
    tables: Extras,
    metadata: BTreeMap<String, MetricMetadata>,
    /// The finest unit among the samples.
    unit: TimeUnit,
}

struct Series {
    labels: Labels,
    /// In order of arrival. The last is open.
    chunks: Vec<Chunk>,
}

/// Gorilla takes any 64 bits as a value and times in any order, so one form serves every kind of sample.
struct Chunk {
    kind: Kind,
    unit: TimeUnit,
    samples: Appender,
    /// Samples past the end have no start timestamp.
    starts: Vec<i64>,
}

impl Series {
    #[inline]
    fn push(&mut self, unit: TimeUnit, Sample { time, start, kind, word }: Sample) {
        let add = |chunk: &mut Chunk| {
            let fits =
                (chunk.kind, chunk.unit) == (kind, unit) && chunk.samples.append(time, f64::from_bits(word)).is_ok();
            if fits && start != 0 {
                chunk.starts.resize(chunk.samples.len() - 1, 0);
                chunk.starts.push(start);
            }
            fits
        };
        while !self.chunks.last_mut().is_some_and(add) {
            self.chunks.push(Chunk { kind, unit, samples: Appender::new(Dialect::Prometheus), starts: Vec::new() });
        }
    }
}

impl Head {
    pub(crate) fn new(path: &Path) -> Self {
        let (series, tables, metadata, unit) = Default::default();
        Self { path: path.to_owned(), series, tables, metadata, unit }
    }

    /// The committed samples of the log that has these bytes.
    pub(crate) fn replay(path: &Path, log: &[u8]) -> Result<Self> {
        let mut head = Self::new(path);
        for_each_record(log, |record| head.apply(record)).map_err(|damage| damage.in_file(path, 0))?;
        Ok(head)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.series.is_empty() && self.metadata.is_empty()
    }

    /// Adds the entries of a record.
    pub(crate) fn apply(&mut self, record: Cursor<'_>) -> Result<(), Damage> {
        let mut entries = Decoder::new(record);
        while let Some(entry) = entries.next(&mut self.tables)? {
            match entry {
                Entry::Series(labels) => self.series.push(Series { labels, chunks: Vec::with_capacity(1) }),
                Entry::Metadata(family, metadata) => drop(self.metadata.insert(family, metadata)),
                Entry::Sample { series, unit, sample } => {
                    let series = self.series.get_mut(series as usize);
                    series.ok_or_else(|| entries.cursor.invalid("series number"))?.push(unit, sample);
                    self.unit = self.unit.max(unit);
                }
            }
        }
        Ok(())
    }

    /// Writes the samples as an archive, in time order and each once.
    pub(crate) fn write<W: Write>(mut self, out: W, options: WriteOptions, tally: &Tally) -> Result<W> {
        let mut writer = Writer::new(out, WriteOptions { unit: self.unit, ..options })?;
        let mut all = std::mem::take(&mut self.series);
        all.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        let mut decoder = BatchDecoder::new(Dialect::Prometheus).with_level(options.level);
        let (mut samples, mut times, mut words, mut starts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Series { labels, chunks } in all {
            samples.clear();
            for chunk in chunks {
                self.decode(chunk, &mut decoder, &mut samples)?;
            }
            if !samples.is_sorted_by(|a, b| a.time < b.time) {
                tally.add(Omission::DUPLICATE, self.sort_and_collapse(&mut samples));
            }
            for alike in samples.chunk_by(|a, b| a.kind == b.kind) {
                times.clear();
                words.clear();
                starts.clear();
                times.extend(alike.iter().map(|sample| sample.time));
                words.extend(alike.iter().map(|sample| sample.word));
                starts.extend(alike.iter().map(|sample| sample.start));
                let run =
                    Run { kind: alike[0].kind, times: &times, words: &words, starts: &starts, tables: &self.tables };
                writer.write(labels.as_ref(), run)?;
            }
        }
        self.metadata.into_iter().for_each(|(family, metadata)| writer.describe(family, metadata));
        writer.finish()
    }

    /// Adds a chunk's samples to `out`, counted in the finest unit.
    fn decode(&self, chunk: Chunk, decoder: &mut BatchDecoder, out: &mut Vec<Sample>) -> Result<()> {
        let (mut times, mut values) = (Vec::new(), Vec::new());
        decoder
            .decode(&[chunk.samples.finish()], &mut times, &mut values)
            .map_err(|it| it.damage.in_file(&self.path, 0))?;
        let scale = chunk.unit.nanos() / self.unit.nanos();
        let overflow = || Error::TimeOverflow { path: self.path.clone(), unit: self.unit };
        for (index, (time, value)) in times.into_iter().zip(values).enumerate() {
            let start = chunk.starts.get(index).copied().unwrap_or(0);
            let (time, start) = time.checked_mul(scale).zip(start.checked_mul(scale)).ok_or_else(overflow)?;
            out.push(Sample { time, start, kind: chunk.kind, word: value.to_bits() });
        }
        Ok(())
    }

    /// Equal samples in two files read as one, so they must within a log too, or the moment of sealing would matter.
    /// Returns how many it dropped.
    fn sort_and_collapse(&self, samples: &mut Vec<Sample>) -> u64 {
        let order = |a: &Sample, b: &Sample| {
            a.time.cmp(&b.time).then_with(|| self.tables.cmp_values((a.kind, a.word), (b.kind, b.word)))
        };
        let arrived = samples.len();
        let mut numbered: Vec<_> = samples.drain(..).enumerate().collect();
        numbered.sort_by(|(_, a), (_, b)| order(a, b));
        numbered.dedup_by(|(_, a), (_, b)| order(a, b).is_eq());
        numbered.sort_by_key(|&(arrival, sample)| (sample.time, arrival));
        samples.extend(numbered.into_iter().map(|(_, sample)| sample));
        (arrived - samples.len()) as u64
    }
}

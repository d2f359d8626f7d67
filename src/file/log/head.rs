//! A log's samples in memory, as open Gorilla chunks. The writer, readers and recovery all fill it from records.

use std::collections::BTreeMap;
use std::io::Write;
use std::ops::Range;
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

/// How to write a log's archives.
#[derive(Clone, Copy)]
pub(crate) struct Settings<'a> {
    pub(crate) options: WriteOptions,
    pub(crate) temp_dir: &'a Path,
    pub(crate) tally: &'a Tally,
}

/// The part of a log that goes into one archive, by position in order.
#[derive(Clone)]
struct Share {
    series: Range<usize>,
    /// Of each of those series.
    samples: Range<usize>,
    families: Range<usize>,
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

    /// Writes the samples as an archive, in time order and each once, and hands it to `done`.
    ///
    /// What a commit has taken must be sealed, so a log that is past the limits of one archive becomes several.
    /// `create` is told whether the archive is to be the last, and some that it makes may be dropped unfinished.
    pub(crate) fn write<W: Write>(
        mut self,
        settings: Settings<'_>,
        mut create: impl FnMut(bool) -> Result<W>,
        mut done: impl FnMut(W) -> Result<()>,
    ) -> Result<()> {
        self.series.sort_unstable_by(|a, b| a.labels.cmp(&b.labels));
        let mut shares =
            vec![Share { series: 0..self.series.len(), samples: 0..usize::MAX, families: 0..self.metadata.len() }];
        while let Some(share) = shares.pop() {
            match self.write_share(&share, create(shares.is_empty())?, settings) {
                Err(error @ Error::Limit { .. }) => shares.extend(self.halves(share).ok_or(error)?.into_iter().rev()),
                archive => done(archive?)?,
            }
        }
        Ok(())
    }

    fn halves(&self, share: Share) -> Option<[Share; 2]> {
        let halve = |all: Range<usize>| {
            let middle = all.start.midpoint(all.end);
            (all.len() > 1).then_some([all.start..middle, middle..all.end])
        };
        Some(match share.series.len() {
            1.. if !share.families.is_empty() => {
                [Share { families: 0..0, ..share.clone() }, Share { series: 0..0, ..share }]
            }
            0 => halve(share.families.clone())?.map(|families| Share { families, ..share.clone() }),
            1 => {
                let len = self.series[share.series.start].chunks.iter().map(|chunk| chunk.samples.len()).sum();
                halve(share.samples.start..share.samples.end.min(len))?
                    .map(|samples| Share { samples, ..share.clone() })
            }
            _ => halve(share.series.clone())?.map(|series| Share { series, ..share.clone() }),
        })
    }

    fn write_share<W: Write>(
        &self,
        share: &Share,
        out: W,
        Settings { options, temp_dir, tally }: Settings<'_>,
    ) -> Result<W> {
        let mut writer = Writer::new_in(out, WriteOptions { unit: self.unit, ..options }, temp_dir)?;
        let (mut decoder, mut duplicates) = (BatchDecoder::new(Dialect::Prometheus).with_level(options.level), 0);
        let (mut samples, mut times, mut words, mut starts) = (Vec::new(), Vec::new(), Vec::new(), Vec::new());
        for Series { labels, chunks } in &self.series[share.series.clone()] {
            samples.clear();
            for chunk in chunks {
                self.decode(chunk, &mut decoder, &mut samples)?;
            }
            if !samples.is_sorted_by(|a, b| a.time < b.time) {
                duplicates += self.sort_and_collapse(&mut samples) * u64::from(share.samples.start == 0);
            }
            samples.truncate(share.samples.end);
            for alike in samples.get(share.samples.start..).unwrap_or_default().chunk_by(|a, b| a.kind == b.kind) {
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
        let families = self.metadata.iter().skip(share.families.start).take(share.families.len());
        families.for_each(|(family, metadata)| writer.describe(family.clone(), metadata.clone()));
        let repeats = writer.repeats();
        writer.finish().inspect(|_| {
            tally.add(Omission::DUPLICATE, duplicates);
            tally.add(Omission::REPEATED, repeats);
        })
    }

    /// Adds a chunk's samples to `out`, counted in the finest unit.
    fn decode(&self, chunk: &Chunk, decoder: &mut BatchDecoder, out: &mut Vec<Sample>) -> Result<()> {
        let (mut times, mut values) = (Vec::new(), Vec::new());
        decoder
            .decode(&[chunk.samples.clone().finish()], &mut times, &mut values)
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

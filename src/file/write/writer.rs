//! The archive writer.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::Path;

use zerocopy::IntoBytes;

use super::dictionary::Dictionary;
use super::encode::encode_stripe;
use super::index::Index;
use super::page::has_starts;
use super::sink::Sink;
use super::stripe::Stripe;
use super::timelines::Timelines;
use crate::file::footer::{Footer, Sections, Tables, encode_metadata, encode_sections};
use crate::file::layout::{PageRecord, SIGNATURE, Trailer};
use crate::file::limits::{FAMILIES, check_limits, table_bytes};
use crate::file::packed::{Effort, pack};
use crate::series::{Kinds, LabelsRef, MetricMetadata, Run};
use crate::{Error, Result, SimdLevel, TimeUnit, bulk};

/// Larger stripes compress no better. With the limit on texts, this also keeps every page within the format's limits.
const MAX_STRIPE_BYTES: usize = 64 << 20;
const MIN_STRIPE_BYTES: usize = 1 << 20;
/// A stripe grows by about this much between looks at its size.
const STEP_BYTES: usize = MIN_STRIPE_BYTES / 4;
/// Larger tables lie outside the footer, so that opening a file costs the same whatever its size.
const FOOTER_TABLE_BYTES: usize = 8 << 10;

/// How an archive stores floats.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Codec {
    /// The smallest lossless form for each chunk, over shared timelines.
    #[default]
    Auto,
    /// Prometheus XOR chunks. Samples that those cannot hold are stored as with `Auto`.
    Gorilla,
}

/// Settings for a [`Writer`].
#[derive(Debug, Clone, Copy)]
pub struct WriteOptions {
    /// How floats are stored.
    pub codec: Codec,
    /// The unit of the timestamps given.
    pub unit: TimeUnit,
    /// The bytes of memory to work in. Under 256 MiB the archive may grow somewhat.
    pub memory: usize,
    /// The instructions to use. They do not change the output.
    pub level: SimdLevel,
}

impl Default for WriteOptions {
    fn default() -> Self {
        Self { codec: Codec::Auto, unit: TimeUnit::Millisecond, memory: 1 << 30, level: SimdLevel::default() }
    }
}

/// Writes an archive from sorted samples, encoding on the current rayon pool.
///
/// ```
/// use silverpack::series::Run;
/// use silverpack::{Labels, WriteOptions, Writer};
///
/// let mut writer = Writer::new(Vec::new(), WriteOptions::default())?;
/// let labels: Labels = r#"temperature{room="lab"}"#.parse()?;
/// writer.write(labels.as_ref(), Run::of_floats(&[0, 60_000], &[21.5, 21.6]))?;
/// assert!(writer.finish()?.ends_with(b"SVPK"));
/// # Ok::<(), silverpack::Error>(())
/// ```
pub struct Writer<W: Write> {
    sink: Sink<W>,
    options: WriteOptions,
    stripe: Stripe,
    timelines: Timelines,
    index: Index,
    footer: Footer,
    metadata: BTreeMap<String, MetricMetadata>,
    /// Where windows of time are counted from: the first stripe's first timestamp.
    origin: Option<i64>,
    stale_markers: u64,
    repeats: u64,
}

impl<W: Write> Writer<W> {
    /// Starts an archive. Give it an [`OutputFile`](crate::storage::OutputFile) for a file that appears whole.
    pub fn new(out: W, options: WriteOptions) -> Result<Self> {
        Self::new_in(out, options, &std::env::temp_dir())
    }

    /// As [`new`](Self::new). Large indexes wait in `temp_dir` until the end.
    pub fn new_in(out: W, options: WriteOptions, temp_dir: &Path) -> Result<Self> {
        let mut sink = Sink::new(out);
        sink.put(SIGNATURE.as_bytes())?;
        Ok(Self {
            sink,
            options,
            stripe: Stripe::default(),
            timelines: Timelines::new(options.level, options.memory / 4, Sink::spool(temp_dir)),
            index: Index::new(Dictionary::new(options.memory / 4, Sink::spool(temp_dir)), Sink::spool(temp_dir)),
            footer: Footer::default(),
            metadata: BTreeMap::new(),
            origin: None,
            stale_markers: 0,
            repeats: 0,
        })
    }

    /// Adds samples. Series must come in label order, and each one's samples in time order; repeated timestamps are kept.
    pub fn write(&mut self, labels: LabelsRef<'_>, run: Run<'_>) -> Result<()> {
        self.write_from(labels, false, run)
    }

    /// As [`write`](Self::write), recording whether the series came from Prometheus.
    pub fn write_from(&mut self, labels: LabelsRef<'_>, from_prometheus: bool, run: Run<'_>) -> Result<()> {
        if run.times.first().is_some_and(|&first| !self.index.is_next(labels, first)) {
            return Err(Error::Unordered { series: labels.to_string() });
        }
        self.write_anywhere(labels, from_prometheus, run)
    }

    /// Whether samples from `first` on can be written now, or in another pass over the series so far.
    pub(crate) fn takes(&self, labels: LabelsRef<'_>, first: i64) -> bool {
        self.index.is_next(labels, first) || self.index.continues(labels, first)
    }

    /// As [`takes`](Self::takes), without another pass.
    pub(crate) fn takes_next(&self, labels: LabelsRef<'_>, first: i64) -> bool {
        self.index.is_next(labels, first)
    }

    /// Whether the series so far can all be given another stretch of time.
    pub(crate) fn allows_another_pass(&self) -> bool {
        self.index.is_roomy_and_alone()
    }

    /// Adds samples that it [`takes`](Self::takes).
    pub(crate) fn write_anywhere(&mut self, labels: LabelsRef<'_>, from_prometheus: bool, run: Run<'_>) -> Result<()> {
        let Some(&last) = run.times.last() else { return Ok(()) };
        let Some(repeats) = bulk::count_repeats(self.options.level, run.times) else {
            return Err(Error::Unordered { series: labels.to_string() });
        };
        self.repeats += repeats;
        check_limits(labels, &run)?;
        let position = match self.index.position(labels) {
            Some(position) => {
                self.repeats += u64::from(self.index.latest[position] == run.times[0]);
                position
            }
            None => {
                if self.index.group_is_full() {
                    self.flush_stripe()?;
                    self.index.close_group()?;
                }
                self.footer.summary.series += 1;
                self.index.push_series(labels, from_prometheus)
            }
        };
        if self.stripe.series.last().is_some_and(|&(last, _)| last as usize > position) {
            self.flush_stripe()?;
        }
        self.index.latest[position] = last;
        self.index.flags[position].is_live |= run.words.iter().any(|&word| !run.tables.is_stale(run.kind, word));
        self.add(position, run)
    }

    /// Adds a run of the open group's series at `position` to the stripe.
    fn add(&mut self, position: usize, run: Run<'_>) -> Result<()> {
        let limit = (self.options.memory / 4).clamp(MIN_STRIPE_BYTES, MAX_STRIPE_BYTES);
        let is_open = |stripe: &Stripe| stripe.series.last().is_some_and(|&(last, _)| last as usize == position);
        // Stripes end between series where they can, so that series keep the same cuts.
        if self.stripe.bytes() >= limit / 2 && !is_open(&self.stripe) {
            self.flush_stripe()?;
        }
        self.stripe.reserve(run.len(), limit / 16 * 9 / 16);
        let mut start = 0;
        while start < run.len() {
            if self.stripe.bytes() >= limit {
                self.flush_stripe()?;
            }
            if !is_open(&self.stripe) {
                self.stripe.series.push((position as u32, self.stripe.samples.len()));
            }
            let (mut end, mut bytes) = (run.len().min(start + STEP_BYTES / 16), 0);
            if run.kind.has_table() {
                let is_last = |&row: &usize| {
                    bytes += table_bytes(run.value(row));
                    bytes >= STEP_BYTES
                };
                end = (start..end).find(is_last).map_or(end, |last| last + 1);
            }
            self.stripe.table_bytes += bytes;
            self.stripe.samples.extend(run.slice(start..end));
            start = end;
        }
        let kinds = Kinds::from(run.kind) | if has_starts(&run) { Kinds::STARTS } else { Kinds::default() };
        self.footer.summary.kinds |= kinds.0;
        self.footer.summary.samples += run.len() as u64;
        self.index.samples += run.len() as u64;
        Ok(())
    }

    /// How many samples so far had the timestamp of the one before them in their series.
    pub(crate) fn repeats(&self) -> u64 {
        self.repeats
    }

    /// Records the type, unit and help of a metric family.
    pub fn describe(&mut self, family: String, metadata: MetricMetadata) {
        self.metadata.insert(family, metadata);
    }

    /// Records the Prometheus blocks whose samples the archive holds in full.
    pub fn set_blocks(&mut self, ulids: impl IntoIterator<Item = u128>) {
        self.footer.blocks = ulids.into_iter().map(Into::into).collect::<Vec<_>>().into();
    }

    /// Writes the indexes and the footer. Without this call the output is no archive.
    pub fn finish(mut self) -> Result<W> {
        self.flush_stripe()?;
        let Self { mut sink, mut footer, options, .. } = self;
        footer.stale_markers = vec![self.stale_markers.into()].into();
        footer.summary.unit = options.unit as u8;
        let mut tables = Tables { timeline_pages: self.timelines.finish(&mut sink)?.into(), ..Tables::default() };
        self.index.finish(options.level, &mut sink, &mut footer, &mut tables)?;
        FAMILIES.check_archive(self.metadata.len())?;
        if !self.metadata.is_empty() {
            footer.metadata = vec![sink.put(&pack(&encode_metadata(&self.metadata), Effort::Thorough)?)?].into();
        }
        let mut sections = tables.to_sections();
        if sections.values().map(|section| section.len()).sum::<usize>() > FOOTER_TABLE_BYTES {
            footer.tables_part = vec![sink.put(&pack(&encode_sections(&sections), Effort::Thorough)?)?].into();
            sections = Sections::new();
        }
        let extent = sink.put(&pack(&footer.to_bytes(sections), Effort::Utmost)?)?;
        sink.put(Trailer { footer_len: extent.len, footer_crc: extent.crc, signature: SIGNATURE }.as_bytes())?;
        sink.finish()
    }

    fn flush_stripe(&mut self) -> Result<()> {
        let Some(first) = self.stripe.series.iter().map(|&(_, row)| self.stripe.samples.times[row]).min() else {
            return Ok(());
        };
        let origin = *self.origin.get_or_insert(first);
        let pages = encode_stripe(&self.stripe, origin, self.options, &mut self.timelines)?;
        // The table lists them by time, but they lie by series, so that one metric is one range of the file.
        let mut order: Vec<_> = pages.iter().zip(self.index.pages.len()..).collect();
        order.sort_by_key(|(page, _)| u32::from(page.series.0) + u32::from(page.series.1));
        self.index.pages.resize(self.index.pages.len() + pages.len(), PageRecord::default());
        for (page, position) in order {
            let (directory, payload) = (self.sink.put(&page.directory)?, self.sink.put(&page.payload)?);
            self.stale_markers += page.statistics.stale_markers;
            let record = PageRecord {
                directory,
                payload_len: payload.len,
                payload_crc: payload.crc,
                span: page.span.into(),
                values: page.statistics.values.into(),
                first_series: page.series.0.into(),
                last_series: page.series.1.into(),
            };
            self.index.charge(&record, page.size)?;
            self.index.pages[position] = record;
        }
        self.stripe.clear();
        Ok(())
    }
}

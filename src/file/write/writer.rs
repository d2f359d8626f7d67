//! The archive writer.

use std::collections::BTreeMap;
use std::io::Write;

use rayon::prelude::*;
use zerocopy::IntoBytes;

use super::index::Index;
use super::page::{EncodedPage, PageBuilder, has_starts, is_gorilla};
use super::sink::Sink;
use super::stripe::{self, Piece, Stripe};
use super::timelines::Timelines;
use crate::codec::words::count_changes;
use crate::file::footer::{Footer, encode_metadata};
use crate::file::layout::{MAX_PART_BYTES, PageRecord, SIGNATURE, Trailer};
use crate::file::limits::{check_limits, table_bytes};
use crate::file::packed::{Effort, pack};
use crate::series::{Kind, Kinds, LabelsRef, MetricMetadata, Run};
use crate::simd::vectorized;
use crate::{Error, Result, SimdLevel, TimeUnit};

/// Larger stripes compress no better. With the limit on texts, this also keeps every page under [`MAX_PART_BYTES`].
const MAX_STRIPE_BYTES: usize = 64 << 20;
const MIN_STRIPE_BYTES: usize = 1 << 20;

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
    /// The current series' latest timestamp.
    latest: i64,
    stale_markers: u64,
}

impl<W: Write> Writer<W> {
    /// Starts an archive. Give it an [`OutputFile`](crate::storage::OutputFile) for a file that appears whole.
    pub fn new(out: W, options: WriteOptions) -> Result<Self> {
        let mut sink = Sink::new(out);
        sink.put(SIGNATURE.as_bytes())?;
        Ok(Self {
            sink,
            options,
            stripe: Stripe::default(),
            timelines: Timelines::new(options.level, options.memory / 4),
            index: Index::new(),
            footer: Footer::default(),
            metadata: BTreeMap::new(),
            origin: None,
            latest: i64::MIN,
            stale_markers: 0,
        })
    }

    /// Adds samples. Series must come in label order, and each one's samples in time order; repeated timestamps are kept.
    pub fn write(&mut self, labels: LabelsRef<'_>, run: Run<'_>) -> Result<()> {
        self.write_from(labels, false, run)
    }

    /// As [`write`](Self::write), recording whether the series came from Prometheus.
    pub fn write_from(&mut self, labels: LabelsRef<'_>, from_prometheus: bool, run: Run<'_>) -> Result<()> {
        let Some((&first, &last)) = run.times.first().zip(run.times.last()) else { return Ok(()) };
        let is_new = self.index.series.last() != Some(labels);
        let follows = if is_new { self.index.series.last() < Some(labels) } else { self.latest <= first };
        if !follows || !is_sorted(self.options.level, run.times) {
            return Err(Error::Unordered { series: labels.to_string() });
        }
        check_limits(labels, &run)?;
        let limit = (self.options.memory / 4).clamp(MIN_STRIPE_BYTES, MAX_STRIPE_BYTES);
        if self.stripe.samples.times.capacity() == 0 {
            // Growing would copy, and memory that is never touched costs nothing.
            self.stripe.samples.times.reserve(limit / 16 * 9 / 16);
            self.stripe.samples.words.reserve(limit / 16 * 9 / 16);
        }
        if is_new {
            // Stripes end between series where they can, so that series keep the same cuts.
            if self.stripe.bytes() >= limit / 2 || self.index.group_is_full() {
                self.flush_stripe()?;
            }
            if self.index.group_is_full() {
                self.index.close_group()?;
            }
            self.index.push_series(labels, from_prometheus);
            self.footer.summary.series += 1;
        }
        let series = self.index.series.len() as u32 - 1;
        let step = if matches!(run.kind, Kind::Text | Kind::Histogram) { 1 } else { MIN_STRIPE_BYTES / 64 };
        for start in (0..run.len()).step_by(step) {
            if self.stripe.bytes() >= limit {
                self.flush_stripe()?;
            }
            if self.stripe.series.last().is_none_or(|&(last, _)| last != series) {
                self.stripe.series.push((series, self.stripe.samples.len()));
            }
            self.stripe.table_bytes += table_bytes(run.value(start));
            self.stripe.samples.extend(run.slice(start..run.len().min(start + step)));
        }
        let kinds = Kinds::from(run.kind) | if has_starts(&run) { Kinds::STARTS } else { Kinds::default() };
        self.footer.summary.kinds |= kinds.0;
        self.footer.summary.samples += run.len() as u64;
        self.latest = last;
        Ok(())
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
        footer.timeline_pages = self.timelines.finish(&mut sink)?.into();
        self.index.finish(options.level, &mut sink, &mut footer)?;
        let mut put = |what, bytes: Vec<u8>| match bytes.len() {
            found if found > MAX_PART_BYTES => {
                Err(Error::Limit { series: "the archive".into(), what, found, limit: MAX_PART_BYTES })
            }
            _ => sink.put(&pack(&bytes, Effort::Thorough)),
        };
        if !self.metadata.is_empty() {
            footer.metadata = vec![put("the size of the metadata", encode_metadata(&self.metadata))?].into();
        }
        let extent = put("the size of the footer", footer.to_bytes())?;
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
            self.stale_markers += page.stale_markers;
            self.index.pages[position] = PageRecord {
                directory,
                payload_len: payload.len,
                payload_crc: payload.crc,
                span: page.span.into(),
                first_series: page.series.0.into(),
                last_series: page.series.1.into(),
            };
        }
        self.stripe.clear();
        Ok(())
    }
}

fn encode_stripe(
    stripe: &Stripe,
    origin: i64,
    options: WriteOptions,
    timelines: &mut Timelines,
) -> Result<Vec<EncodedPage>> {
    let WriteOptions { codec, level, .. } = options;
    let pieces = stripe.pieces(origin);
    let run_of = |first: &Piece, last: &Piece| {
        stripe.samples.runs(first.rows.start..last.rows.end).next().expect("a piece has samples")
    };
    let runs: Vec<_> = pieces.iter().map(|piece| run_of(piece, piece)).collect();
    let weigh = |run: &Run<'_>| {
        16 + if is_gorilla(codec, run) { run.len() } else { run.len() / 16 + count_changes(level, run.words) }
    };
    let weights: Vec<_> = runs.par_iter().map(weigh).collect();

    let pages = stripe::pages(&pieces, &weights, origin);
    let chunks_of = |page| {
        stripe::chunks(&pieces, page)
            .map(|members| (members, run_of(&pieces[members[0]], &pieces[members[members.len() - 1]])))
    };
    let mut places = vec![0; pieces.len()];
    let mut times = Vec::new();
    for (members, _) in pages.iter().flat_map(|page| chunks_of(page)).filter(|(_, run)| !is_gorilla(codec, run)) {
        for &piece in members {
            places[piece] = times.len();
            times.push(runs[piece].times);
        }
    }
    let slices = timelines.resolve(&times)?;

    let encode = |page| {
        let mut builder = PageBuilder::new(level);
        for (members, run) in chunks_of(page) {
            let series = pieces[members[0]].series;
            match is_gorilla(codec, &run) {
                true => builder.push_gorilla(series, run),
                false => builder.push(series, run, members.iter().flat_map(|&piece| slices[places[piece]]).copied()),
            }
        }
        builder.finish()
    };
    Ok(pages.par_iter().map(Vec::as_slice).map(encode).collect())
}

fn is_sorted(level: SimdLevel, times: &[i64]) -> bool {
    vectorized!(level, _ => times.iter().zip(&times[1..]).map(|(before, time)| u64::from(before > time)).sum::<u64>() == 0)
}

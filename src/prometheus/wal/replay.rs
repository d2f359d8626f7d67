//! Rebuilds the server's head from log entries, compressing samples as they come.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::records::{Entry, Stamp, Visitor};
use super::saved::SavedChunk;
use crate::Labels;
use crate::prometheus::{ChunkEncoder, EncodedChunk};
use crate::series::{Histogram, MetricMetadata, MetricType, Omission, STALE_BITS, Samples, Span, Tally, Value};

const ORPHANED: Omission = Omission("logged samples of unknown series left out");
const NAMELESS: Omission = Omission("chunks in chunks_head/ left out because no log names their series");
const OLD: Omission = Omission("logged samples left out because blocks cover their time");
const EXEMPLARS: Omission = Omission("exemplars left out");
const PLACEHOLDERS: Omission = Omission("placeholders in the checkpoint of a Prometheus agent left out");
const UNORDERED: Omission = Omission("logged samples left out because they were out of order");

/// One series of the head.
pub(super) struct Series {
    encoder: ChunkEncoder,
    latest: Option<i64>,
    /// If the latest sample was a histogram, whether its counts were floats.
    histogram_type: Option<bool>,
    pub(super) chunks: Vec<EncodedChunk>,
    /// Saved chunks of in-order samples that the log has not come to the end of yet, latest first.
    awaited: Vec<SavedChunk>,
    /// Saved chunks that the logs lack. Until the end it also has all those of late samples.
    pub(super) unlogged: Vec<SavedChunk>,
    /// Samples that came out of order.
    late: Option<Box<Samples>>,
    pub(super) deleted: Vec<Span>,
    metadata: Option<Box<MetricMetadata>>,
    is_evicted: bool,
}

impl Series {
    fn new() -> Self {
        let (latest, histogram_type, chunks, awaited, unlogged, late, deleted, metadata) = Default::default();
        Self {
            encoder: ChunkEncoder::frugal(),
            latest,
            histogram_type,
            chunks,
            awaited,
            unlogged,
            late,
            deleted,
            metadata,
            is_evicted: false,
        }
    }

    /// Takes the chunks saved for one of its references.
    fn expect(&mut self, saved: Vec<SavedChunk>) {
        for chunk in saved {
            if chunk.is_late { &mut self.unlogged } else { &mut self.awaited }.push(chunk);
        }
        self.awaited.sort_by_key(|chunk| std::cmp::Reverse(chunk.span.max));
    }

    /// Notes that the log's next sample is at `time`. A log is cut at its end, so it lacks part of a chunk only if it
    /// skips that chunk's last sample.
    #[inline]
    fn reach(&mut self, time: Option<i64>) {
        while let Some(mut chunk) = self.awaited.pop_if(|chunk| time.is_none_or(|time| chunk.span.max <= time)) {
            chunk.span.min = self.latest.map_or(chunk.span.min, |latest| chunk.span.min.max(latest.saturating_add(1)));
            self.unlogged.extend((Some(chunk.span.max) != time && !chunk.span.is_empty()).then_some(chunk));
        }
    }

    /// Encodes what is still open. The chunks of late samples may overlap the others.
    fn finish(&mut self) {
        self.reach(None);
        self.encoder.flush(&mut self.chunks);
        if let Some(late) = self.late.take() {
            let mut rows: Vec<_> = (0..late.len()).collect();
            rows.sort_by_key(|&row| late.times[row]);
            rows.dedup_by_key(|row| late.times[*row]);

            // A late chunk is sorted when it is saved, so any of its samples may have been the last to arrive.
            let times: Vec<_> = rows.iter().map(|&row| late.times[row]).collect();
            self.unlogged.retain(|chunk| !chunk.is_late || !chunk.is_among(&times));
            rows.iter()
                .flat_map(|&row| late.runs(row..row + 1))
                .for_each(|run| self.encoder.push_run(run, &mut self.chunks));
            self.encoder.flush(&mut self.chunks);
        }
        self.chunks.sort_by_key(|chunk| chunk.span.min);
        self.deleted.sort_by_key(|span| span.min);
    }
}

#[derive(Default)]
pub(super) struct Replay {
    /// Samples before this time are in blocks.
    floor: i64,
    /// Whether entries now come from the log of out-of-order samples.
    pub(super) is_late: bool,
    series: Vec<Series>,
    /// A series that left the head and came back has several references.
    by_reference: HashMap<u64, usize>,
    by_labels: HashMap<Labels, usize>,
    /// The saved chunks of references that no record has named yet.
    saved: HashMap<u64, Vec<SavedChunk>>,
    /// Whether any sample so far was other than its series' first, and 0.
    has_real_samples: bool,
    exemplars: u64,
    orphaned: u64,
    old: u64,
    unordered: u64,
    late: u64,
}

impl Replay {
    pub(super) fn new(floor: i64, mut saved: HashMap<u64, Vec<SavedChunk>>) -> Self {
        for chunks in saved.values_mut() {
            chunks
                .iter_mut()
                .filter(|chunk| !chunk.is_late)
                .for_each(|chunk| chunk.span.min = chunk.span.min.max(floor));
            chunks.retain(|chunk| !chunk.span.is_empty());
        }
        Self { floor, saved, ..Self::default() }
    }

    /// An agent's checkpoint may give each series one sample of 0, only to note the time of its latest.
    /// If all samples so far are such, this forgets them.
    pub(super) fn drop_placeholders(&mut self, tally: &Tally) {
        for series in self.series.iter_mut().filter(|_| !self.has_real_samples) {
            tally.add(PLACEHOLDERS, series.latest.take().is_some().into());
            series.encoder = ChunkEncoder::frugal();
        }
    }

    /// The series, if the sample goes at its end.
    #[inline]
    fn admit(&mut self, stamp: Stamp, value: Value<'_>) -> Option<&mut Series> {
        if stamp.time < self.floor && !self.is_late {
            self.old += 1;
            return None;
        }
        let series = self.by_reference.get(&stamp.reference).map(|&series| &mut self.series[series]);
        match series.filter(|series| !series.is_evicted) {
            None => self.orphaned += 1,
            Some(series) if self.is_late => {
                series.late.get_or_insert_default().push(stamp.time, value, stamp.start);
                self.late += 1;
            }
            Some(series) if series.latest >= Some(stamp.time) => self.unordered += 1,
            Some(series) => {
                self.has_real_samples |= series.latest.is_some() || !matches!(value, Value::Float(0.0));
                series.reach(Some(stamp.time));
                series.latest = Some(stamp.time);
                return Some(series);
            }
        }
        None
    }

    /// The series in order, and the metadata by family.
    pub(super) fn finish(self, tally: &Tally) -> (Vec<(Labels, Series)>, BTreeMap<String, MetricMetadata>) {
        let unnamed = self.saved.values().flatten().filter(|chunk| !chunk.is_late);
        tally.add(ORPHANED, self.orphaned);
        tally.add(NAMELESS, unnamed.count() as u64);
        tally.add(EXEMPLARS, self.exemplars);
        tally.add(OLD, self.old);
        // Those that the server accepted are in both logs.
        tally.add(UNORDERED, self.unordered.saturating_sub(self.late));
        let mut unnamed: Vec<_> = self.series.into_iter().map(Some).collect();
        let named = self.by_labels.into_iter().filter_map(|(labels, series)| Some((labels, unnamed[series].take()?)));
        let mut all: Vec<_> = named.collect();
        all.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut metadata = BTreeMap::new();
        for (labels, series) in &mut all {
            series.finish();
            metadata.extend(series.metadata.take().map(|known| (family(labels, known.metric_type), *known)));
        }
        all.retain(|(_, series)| !series.chunks.is_empty() || !series.unlogged.is_empty());
        (all, metadata)
    }
}

/// The name that an exposition's `# TYPE` line gives.
fn family(labels: &Labels, metric_type: MetricType) -> String {
    let name = String::from_utf8_lossy(&labels.as_ref().metric()).into_owned();
    let suffixes: &[&str] = match metric_type {
        MetricType::Histogram | MetricType::Summary => &["_bucket", "_count", "_sum"],
        MetricType::GaugeHistogram => &["_bucket", "_gcount", "_gsum"],
        _ => &[],
    };
    suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name).to_owned()
}

impl Visitor for Replay {
    fn entry(&mut self, reference: u64, entry: Entry) {
        let known = self.by_reference.get(&reference).map(|&series| &mut self.series[series]);
        match (entry, known) {
            (Entry::Series(labels), _) => {
                let position = self.by_labels.entry(labels).or_insert(usize::MAX);
                if self.series.get(*position).is_none_or(|series| series.is_evicted) {
                    *position = self.series.len();
                    self.series.push(Series::new());
                }
                self.by_reference.insert(reference, *position);
                self.series[*position].expect(self.saved.remove(&reference).unwrap_or_default());
            }
            // Its samples have gone to a block of their own.
            (Entry::Deleted(Span::ALL), Some(series)) => *series = Series { is_evicted: true, ..Series::new() },
            (Entry::Deleted(span), Some(series)) if span.max >= self.floor => series.deleted.push(span),
            (Entry::Metadata(metadata), Some(series)) => series.metadata = Some(metadata),
            _ => {}
        }
    }

    #[inline]
    fn float(&mut self, stamp: Stamp, value: f64) {
        let Some(series) = self.admit(stamp, Value::Float(value)) else { return };
        match series.histogram_type.filter(|_| value.to_bits() == STALE_BITS) {
            Some(is_float) => {
                let marker = Histogram::stale_marker(is_float);
                series.encoder.push_histogram(stamp.time, &marker, stamp.start, &mut series.chunks);
            }
            None => {
                series.histogram_type = None;
                series.encoder.push_float(stamp.time, value, stamp.start, &mut series.chunks);
            }
        }
    }

    fn exemplar(&mut self) {
        self.exemplars += 1;
    }

    fn histogram(&mut self, stamp: Stamp, histogram: &Histogram) {
        if let Some(series) = self.admit(stamp, Value::Histogram(histogram)) {
            series.histogram_type = Some(histogram.is_float);
            series.encoder.push_histogram(stamp.time, histogram, stamp.start, &mut series.chunks);
        }
    }
}

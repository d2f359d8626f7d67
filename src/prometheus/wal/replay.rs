//! Rebuilds the server's head from log entries, compressing samples as they come.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::records::{Entry, Stamp, Visitor};
use crate::Labels;
use crate::prometheus::{ChunkEncoder, EncodedChunk};
use crate::series::{Histogram, MetricMetadata, MetricType, Omission, STALE_BITS, Samples, Span, Tally, Value};

const ORPHANED: Omission = Omission("logged samples of unknown series left out");
const OLD: Omission = Omission("logged samples left out because blocks cover their time");
const UNORDERED: Omission = Omission("logged samples left out because they were out of order");

/// One series of the head.
pub(super) struct Series {
    encoder: ChunkEncoder,
    latest: Option<i64>,
    /// If the latest sample was a histogram, whether its counts were floats.
    histogram_type: Option<bool>,
    pub(super) chunks: Vec<EncodedChunk>,
    /// Samples that came out of order.
    late: Option<Box<Samples>>,
    pub(super) deleted: Vec<Span>,
    metadata: Option<Box<MetricMetadata>>,
    is_evicted: bool,
}

impl Series {
    fn new() -> Self {
        let (latest, histogram_type, chunks, late, deleted, metadata) = Default::default();
        Self {
            encoder: ChunkEncoder::frugal(),
            latest,
            histogram_type,
            chunks,
            late,
            deleted,
            metadata,
            is_evicted: false,
        }
    }

    /// Encodes what is still open. The chunks of late samples may overlap the others.
    fn finish(&mut self) {
        self.encoder.flush(&mut self.chunks);
        if let Some(late) = self.late.take() {
            let mut rows: Vec<_> = (0..late.len()).collect();
            rows.sort_by_key(|&row| late.times[row]);
            rows.dedup_by_key(|row| late.times[*row]);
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
    orphaned: u64,
    old: u64,
    unordered: u64,
    late: u64,
}

impl Replay {
    pub(super) fn new(floor: i64) -> Self {
        Self { floor, ..Self::default() }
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
                series.latest = Some(stamp.time);
                return Some(series);
            }
        }
        None
    }

    /// The series in order, and the metadata by family.
    pub(super) fn finish(self, tally: &Tally) -> (Vec<(Labels, Series)>, BTreeMap<String, MetricMetadata>) {
        tally.add(ORPHANED, self.orphaned);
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
        all.retain(|(_, series)| !series.chunks.is_empty());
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

    fn histogram(&mut self, stamp: Stamp, histogram: &Histogram) {
        if let Some(series) = self.admit(stamp, Value::Histogram(histogram)) {
            series.histogram_type = Some(histogram.is_float);
            series.encoder.push_histogram(stamp.time, histogram, stamp.start, &mut series.chunks);
        }
    }
}

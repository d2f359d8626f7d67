//! A share of the head's series, whose samples one thread compresses as they come.

use super::records::Stamp;
use super::saved::SavedChunk;
use crate::prometheus::{ChunkEncoder, EncodedChunk};
use crate::series::{Histogram, MetricMetadata, STALE_BITS, Samples, Span, Value};

/// What to do to a shard. Series go by their positions in it, which stamps have in place of references.
pub(super) enum Step<'a> {
    /// Takes chunks that were saved for a series, which is new if it is past the last.
    Name(usize, Vec<SavedChunk>),
    /// Its samples have gone to a block of their own.
    Evict(usize),
    Delete(usize, Span),
    Describe(usize, Box<MetricMetadata>),
    Floats(&'a [(Stamp, f64)]),
    Histograms(&'a [(Stamp, Histogram)]),
}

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
    pub(super) metadata: Option<Box<MetricMetadata>>,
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

/// Its alignment keeps each thread's counts off the other threads' cache lines.
#[derive(Default)]
#[repr(align(64))]
pub(super) struct Shard {
    pub(super) series: Vec<Series>,
    /// Whether any sample so far was other than its series' first, and 0.
    pub(super) has_real_samples: bool,
    pub(super) orphaned: u64,
    pub(super) unordered: u64,
    pub(super) late: u64,
}

impl Shard {
    /// `is_late` says that the step comes from the log of out-of-order samples.
    pub(super) fn apply(&mut self, step: Step<'_>, is_late: bool) {
        match step {
            Step::Name(position, saved) => {
                self.series.resize_with(self.series.len().max(position + 1), Series::new);
                self.series[position].expect(saved);
            }
            Step::Evict(position) => self.series[position] = Series { is_evicted: true, ..Series::new() },
            Step::Delete(position, span) => self.series[position].deleted.push(span),
            Step::Describe(position, metadata) => self.series[position].metadata = Some(metadata),
            Step::Floats(samples) => samples.iter().for_each(|&(stamp, value)| self.float(stamp, value, is_late)),
            Step::Histograms(samples) => {
                samples.iter().for_each(|(stamp, value)| self.histogram(*stamp, value, is_late))
            }
        }
    }

    /// Forgets each series' only sample, and returns how many there were.
    pub(super) fn drop_placeholders(&mut self) -> u64 {
        let drop = |series: &mut Series| {
            series.encoder = ChunkEncoder::frugal();
            u64::from(series.latest.take().is_some())
        };
        self.series.iter_mut().map(drop).sum()
    }

    pub(super) fn finish(&mut self) {
        self.series.iter_mut().for_each(Series::finish);
    }

    /// The series, if the sample goes at its end.
    #[inline(always)]
    fn admit(&mut self, stamp: Stamp, value: Value<'_>, is_late: bool) -> Option<&mut Series> {
        let series = &mut self.series[stamp.reference as usize];
        if series.is_evicted {
            self.orphaned += 1;
        } else if is_late {
            series.late.get_or_insert_default().push(stamp.time, value, stamp.start);
            self.late += 1;
        } else if series.latest >= Some(stamp.time) {
            self.unordered += 1;
        } else {
            self.has_real_samples |= series.latest.is_some() || !matches!(value, Value::Float(0.0));
            series.reach(Some(stamp.time));
            series.latest = Some(stamp.time);
            return Some(series);
        }
        None
    }

    #[inline(always)]
    fn float(&mut self, stamp: Stamp, value: f64, is_late: bool) {
        let Some(series) = self.admit(stamp, Value::Float(value), is_late) else { return };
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

    fn histogram(&mut self, stamp: Stamp, histogram: &Histogram, is_late: bool) {
        if let Some(series) = self.admit(stamp, Value::Histogram(histogram), is_late) {
            series.histogram_type = Some(histogram.is_float);
            series.encoder.push_histogram(stamp.time, histogram, stamp.start, &mut series.chunks);
        }
    }
}

//! Cuts one series' samples into chunks, each in the oldest encoding that holds it.

use crate::codec::histogram::chunk as histogram;
use crate::gorilla::{Appender, Dialect};
use crate::prometheus::chunk::{XOR, XOR2, histogram_encoding};
use crate::series::{Histogram, Run, Samples, Span, Value};

/// What Prometheus aims at.
const CHUNK_SAMPLES: u16 = 120;

/// A finished chunk.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct EncodedChunk {
    /// Prometheus's number for its encoding.
    pub encoding: u8,
    /// Its first and last timestamps.
    pub span: Span,
    /// Its bytes, without length or checksum.
    pub data: Vec<u8>,
}

/// Encodes one series' samples, in time order.
///
/// ```
/// use silverpack::prometheus::{ChunkEncoder, decode_chunk};
///
/// let (mut encoder, mut chunks) = (ChunkEncoder::default(), Vec::new());
/// encoder.push_float(1_000, 21.5, 0, &mut chunks);
/// encoder.flush(&mut chunks);
/// assert_eq!(decode_chunk(chunks[0].encoding, &chunks[0].data)?.times, [1_000]);
/// # Ok::<(), silverpack::Damage>(())
/// ```
#[derive(Debug, Clone)]
pub struct ChunkEncoder {
    open: Open,
    /// The most samples in a chunk of floats, and in one of histograms.
    limits: (u16, u16),
}

#[derive(Debug, Clone, Default)]
enum Open {
    #[default]
    Nothing,
    Floats(Appender, u8, Span),
    /// A chunk lists all its buckets first, so its samples wait until it is complete.
    Histograms(Box<Samples>),
}

impl Default for ChunkEncoder {
    fn default() -> Self {
        Self { open: Open::Nothing, limits: (CHUNK_SAMPLES, CHUNK_SAMPLES) }
    }
}

impl ChunkEncoder {
    /// For when every series is open at once, and few histograms may wait.
    pub(in crate::prometheus) fn frugal() -> Self {
        Self { open: Open::Nothing, limits: (2 * CHUNK_SAMPLES, 16) }
    }

    /// Adds a float, and any chunk that this finishes to `out`. A `start` of 0 means that it has no start timestamp.
    #[inline]
    pub fn push_float(&mut self, time: i64, value: f64, start: i64, out: &mut Vec<EncodedChunk>) {
        if let Open::Floats(appender, _, span) = &mut self.open
            && appender.len() < self.limits.0.into()
            && appender.append_with_start(time, value, start).is_ok()
        {
            span.max = time;
            return;
        }
        self.flush(out);
        let (dialect, encoding) = if start == 0 { (Dialect::Prometheus, XOR) } else { (Dialect::Xor2, XOR2) };
        let mut appender = Appender::new(dialect);
        appender.append_with_start(time, value, start).expect("an empty chunk of this dialect takes the sample");
        self.open = Open::Floats(appender, encoding, Span { min: time, max: time });
    }

    /// As [`push_float`](Self::push_float), for a histogram that passes [`Histogram::check`].
    pub fn push_histogram(&mut self, time: i64, histogram: &Histogram, start: i64, out: &mut Vec<EncodedChunk>) {
        if let Open::Histograms(samples) = &mut self.open
            && samples.len() < self.limits.1.into()
            && samples.extras.histograms.last().is_some_and(|last| histogram::can_follow(last, histogram))
        {
            return samples.push(time, Value::Histogram(histogram), start);
        }
        self.flush(out);
        let mut samples = Box::<Samples>::default();
        samples.push(time, Value::Histogram(histogram), start);
        self.open = Open::Histograms(samples);
    }

    /// Adds histograms, or numbers as the nearest doubles. Passes over text.
    pub(crate) fn push_run(&mut self, run: Run<'_>, out: &mut Vec<EncodedChunk>) {
        for (index, (&time, &word)) in run.times.iter().zip(run.words).enumerate() {
            if let Some(value) = run.kind.to_f64(word) {
                self.push_float(time, value, run.start(index), out);
            } else if let Value::Histogram(histogram) = run.value(index) {
                self.push_histogram(time, histogram, run.start(index), out);
            }
        }
    }

    /// Finishes the open chunk, if there is one.
    pub fn flush(&mut self, out: &mut Vec<EncodedChunk>) {
        match std::mem::take(&mut self.open) {
            Open::Nothing => {}
            Open::Floats(appender, encoding, span) => {
                out.push(EncodedChunk { encoding, span, data: appender.finish() })
            }
            Open::Histograms(samples) => out.extend(samples.runs(0..samples.len()).map(|run| {
                let (format, data) = histogram::encode(run);
                EncodedChunk { encoding: histogram_encoding(format), span: Span::of_sorted(run.times), data }
            })),
        }
    }
}

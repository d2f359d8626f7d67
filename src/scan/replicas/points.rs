//! As much of a replica's samples as choosing between replicas takes.

use crate::gorilla::{BatchDecoder, Dialect};
use crate::series::{Chunk, Extras, Histogram, Kind, RowsMut, Span, Stored, Value, Wanted};
use crate::{Result, SimdLevel};

const CHUNKS_AT_A_TIME: usize = 128;

/// One replica's samples, in time order and one for each timestamp.
#[derive(Debug, Default)]
pub(super) struct Points {
    /// The times of those that are not stale markers.
    pub(super) times: Vec<i64>,
    /// What a fall in would be a counter reset: the value, or a histogram's count. NaN if nothing.
    pub(super) levels: Vec<f64>,
    pub(super) stale: Vec<i64>,
    /// Whether there is a histogram that is no gauge.
    pub(super) is_counter: bool,
}

impl Points {
    pub(super) fn count_in(&self, span: Span) -> usize {
        span.positions_in(&self.times).len() + span.positions_in(&self.stale).len()
    }

    fn add(&mut self, span: Span, times: &[i64], words: &[u64], extras: &Extras) {
        for row in span.positions_in(times) {
            let (kind, word) = (extras.kind(row), words[row]);
            if extras.is_stale(kind, word) {
                self.stale.push(times[row]);
                continue;
            }
            self.times.push(times[row]);
            self.levels.push(kind.to_f64(word).unwrap_or_else(|| match extras.value(kind, word) {
                Value::Histogram(histogram) if histogram.hint != Histogram::GAUGE => histogram.to_f64(histogram.count),
                _ => f64::NAN,
            }));
            self.is_counter |= kind == Kind::Histogram && !self.levels[self.levels.len() - 1].is_nan();
        }
    }

    fn sort(&mut self) {
        if !self.times.is_sorted_by(|a, b| a < b) {
            let mut pairs: Vec<_> = self.times.iter().copied().zip(self.levels.iter().copied()).collect();
            pairs.sort_by_key(|&(time, _)| time);
            pairs.dedup_by_key(|(time, _)| *time);
            (self.times, self.levels) = pairs.into_iter().unzip();
        }
        self.stale.sort_unstable();
        self.stale.dedup();
    }
}

/// Decodes the samples of `chunks` that lie in `span`.
pub(super) fn decode(chunks: &[Chunk], span: Span) -> Result<Points> {
    let (mut points, mut times, mut words, mut values) = (Points::default(), Vec::new(), Vec::new(), Vec::new());
    let wanted = Wanted { times: true, values: true, tables: true, level: SimdLevel::default() };
    let (mut xor, mut xor2) = (Vec::new(), Vec::new());
    for chunk in chunks {
        let mut extras = Extras::default();
        times.resize(chunk.samples as usize, 0);
        words.resize(chunk.samples as usize, 0);
        let rows = &mut RowsMut { times: &mut times, words: &mut words, extras: &mut extras };
        match chunk.store.read(chunk, rows, 0, wanted)? {
            Stored::Xor(bytes) => xor.push((chunk, bytes)),
            Stored::Xor2(bytes) => xor2.push((chunk, bytes)),
            Stored::Decoded => points.add(chunk.span.intersect(span), &times, &words, &extras),
        }
    }
    for (dialect, jobs) in [(Dialect::Prometheus, xor), (Dialect::Xor2, xor2)] {
        let mut decoder = None;
        for batch in jobs.chunks(CHUNKS_AT_A_TIME) {
            let bytes: Vec<_> = batch.iter().map(|&(_, bytes)| bytes).collect();
            decoder.get_or_insert_with(|| BatchDecoder::new(dialect)).decode(&bytes, &mut times, &mut values).map_err(
                |error| {
                    let (chunk, _) = batch[error.chunk];
                    chunk.store.locate(chunk, error.damage)
                },
            )?;
            let (mut times, mut words) = (&times[..], bytemuck::cast_slice(&values));
            for &(chunk, bytes) in batch {
                let len = crate::gorilla::sample_count(bytes);
                let (times, words) =
                    (times.split_off(..len).unwrap_or_default(), words.split_off(..len).unwrap_or_default());
                points.add(chunk.span.intersect(span), times, words, &Extras::default());
            }
        }
    }
    points.sort();
    Ok(points)
}

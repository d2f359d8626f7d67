//! What the indexes say about a chunk's values.

use crate::SimdLevel;
use crate::bulk::extremes;
use crate::series::{Kind, Run, STALE_BITS, Span, order_key};

#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Statistics {
    /// The least and greatest [`order_key`] of a `value` that is no stale marker.
    pub(super) values: Span,
    pub(super) stale_markers: u64,
}

impl Statistics {
    pub(super) fn of(level: SimdLevel, run: Run<'_>) -> Self {
        let stale_markers = || run.words.iter().map(|&word| u64::from(run.tables.is_stale(run.kind, word))).sum();
        let of_doubles = |min: f64, max: f64| Span { min: order_key(min.to_bits()), max: order_key(max.to_bits()) };
        let values = match run.kind {
            Kind::Text | Kind::Histogram => return Self { values: Span::EMPTY, stale_markers: stale_markers() },
            Kind::Float => {
                let (min, max) = extremes(level, run.words, order_key);
                let all = Span { min, max };
                if !all.contains(order_key(STALE_BITS)) {
                    return Self { values: all, stale_markers: 0 };
                }
                let keys = run.words.iter().filter(|&&word| word != STALE_BITS).map(|&word| order_key(word));
                let values = keys.fold(Span::EMPTY, |all, key| all.union(Span { min: key, max: key }));
                return Self { values, stale_markers: stale_markers() };
            }
            Kind::Int => {
                let (min, max) = extremes(level, run.words, |word| word as i64);
                of_doubles(min as f64, max as f64)
            }
            Kind::Uint | Kind::Bool => {
                let (min, max) = extremes(level, run.words, |word| word as i64 ^ i64::MIN);
                of_doubles((min ^ i64::MIN) as u64 as f64, (max ^ i64::MIN) as u64 as f64)
            }
        };
        Self { values, stale_markers: 0 }
    }
}

impl std::iter::Sum for Statistics {
    fn sum<I: Iterator<Item = Self>>(all: I) -> Self {
        all.fold(Self::default(), |a, b| Self {
            values: a.values.union(b.values),
            stale_markers: a.stale_markers + b.stale_markers,
        })
    }
}

//! The count, sum and extremes of some samples. These loops are written for the compiler to vectorise, so
//! everything is inlined into the caller's [`SimdLevel::vectorize`](silverpack::SimdLevel::vectorize).

use silverpack::series::{Span, order_key};

use crate::narrow::ValueSet;

const LANES: usize = 8;
/// Independent sums in flight, to hide the latency of addition.
const CHAINS: usize = 4;

/// What a query wants to know of each group, beyond the number of rows.
#[derive(Debug, Clone)]
pub(super) struct Wanted {
    pub count: bool,
    pub sum: bool,
    pub extremes: bool,
    pub span: bool,
    /// The values that count, if not all do.
    pub filter: Option<ValueSet>,
}

impl Wanted {
    #[inline(always)]
    pub(super) fn keeps(&self, value: f64) -> bool {
        let key = order_key(value.to_bits());
        self.filter.as_ref().is_none_or(|filter| filter.ranges.iter().any(|&(first, last)| first <= key && key <= last))
    }

    pub(super) fn needs_values(&self) -> bool {
        self.count || self.sum || self.extremes || self.filter.is_some()
    }
}

/// The values of consecutive samples.
#[derive(Debug, Clone, Copy)]
pub(super) enum Values<'a> {
    /// The bits of doubles.
    Each(&'a [u64]),
    Constant(f64),
    /// Texts and histograms have no `value`.
    Null,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Totals {
    pub rows: u64,
    /// Rows whose value is not null.
    pub count: u64,
    pub sum: f64,
    /// The least and greatest [`order_key`].
    pub min: i64,
    pub max: i64,
    pub span: Span,
}

impl Totals {
    pub(super) const NONE: Self = Self { rows: 0, count: 0, sum: 0.0, min: i64::MAX, max: i64::MIN, span: Span::EMPTY };

    #[inline(always)]
    pub(super) fn add(&mut self, wanted: &Wanted, times: &[i64], values: Values<'_>) {
        match values {
            Values::Null if wanted.filter.as_ref().is_none_or(ValueSet::has_null) => self.add_rows(wanted, times),
            Values::Constant(value) if wanted.keeps(value) => {
                let key = order_key(value.to_bits());
                self.add_rows(wanted, times);
                self.count += times.len() as u64;
                self.sum += value * times.len() as f64;
                (self.min, self.max) = (self.min.min(key), self.max.max(key));
            }
            Values::Null | Values::Constant(_) => {}
            Values::Each(words) => match &wanted.filter {
                None => {
                    self.add_rows(wanted, times);
                    self.add_words(wanted, words, words.len() as u64, |_| true);
                }
                Some(filter) => {
                    for &range in &filter.ranges {
                        self.add_within(wanted, times, words, range);
                    }
                }
            },
        }
    }

    #[inline(always)]
    fn add_rows(&mut self, wanted: &Wanted, times: &[i64]) {
        self.rows += times.len() as u64;
        if wanted.span {
            self.span = self.span.union(Span::of_sorted(times));
        }
    }

    #[inline(always)]
    fn add_within(&mut self, wanted: &Wanted, times: &[i64], words: &[u64], (first, last): (i64, i64)) {
        let passes = |word: u64| order_key(word).wrapping_sub(first) as u64 <= last.wrapping_sub(first) as u64;
        let mut count = 0;
        for &word in words {
            count += u64::from(passes(word));
        }
        if count == 0 {
            return;
        }
        self.rows += count;
        self.add_words(wanted, words, count, passes);
        if wanted.span {
            let mut passing = times.iter().zip(words).filter(|(_, word)| passes(**word)).map(|(time, _)| *time);
            for time in [passing.next(), passing.next_back()].into_iter().flatten() {
                self.span = self.span.union(Span { min: time, max: time });
            }
        }
    }

    /// Adds the `count` words that pass.
    #[inline(always)]
    fn add_words(&mut self, wanted: &Wanted, words: &[u64], count: u64, passes: impl Fn(u64) -> bool + Copy) {
        self.count += count;
        if wanted.sum {
            self.sum += sum(words, passes);
        }
        if wanted.extremes {
            let (mut min, mut max) = (self.min, self.max);
            for &word in words {
                min = min.min(if passes(word) { order_key(word) } else { i64::MAX });
                max = max.max(if passes(word) { order_key(word) } else { i64::MIN });
            }
            (self.min, self.max) = (min, max);
        }
    }
}

/// The order of additions is fixed here, so every SIMD level gives the same bits.
#[inline(always)]
fn sum(words: &[u64], passes: impl Fn(u64) -> bool + Copy) -> f64 {
    #[inline(always)]
    fn add<const N: usize>(sums: &mut [f64; N], words: &[u64; N], passes: impl Fn(u64) -> bool) {
        for lane in 0..N {
            sums[lane] += f64::from_bits(if passes(words[lane]) { words[lane] } else { 0 });
        }
    }
    let (mut total, mut rest) = ([0.0], words);
    if words.len() >= LANES {
        let (blocks, vectors) = words.as_chunks::<{ LANES * CHAINS }>();
        let (mut wide, mut narrow) = ([0.0; LANES * CHAINS], [0.0; LANES]);
        for block in blocks {
            add(&mut wide, block, passes);
        }
        for chain in wide.as_chunks::<LANES>().0 {
            add(&mut narrow, &chain.map(f64::to_bits), |_| true);
        }
        let (vectors, tail) = vectors.as_chunks::<LANES>();
        for vector in vectors {
            add(&mut narrow, vector, passes);
        }
        (total, rest) = ([narrow.iter().sum()], tail);
    }
    for &word in rest {
        add(&mut total, &[word], passes);
    }
    total[0]
}

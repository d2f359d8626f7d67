//! Native histograms: as an archive's columns, and as Prometheus's chunks.

pub(crate) mod chunk;
mod columns;
mod layout;

pub(crate) use columns::{decode, encode};
pub(crate) use layout::{Spans, bucket_indexes};

use crate::series::Histogram;

/// The indexes of the positive and of the negative buckets that any of some histograms fills, rising.
#[derive(Debug, Clone, Default)]
struct Indexes([Vec<i32>; 2]);

impl Indexes {
    fn len(&self) -> usize {
        self.0[0].len() + self.0[1].len()
    }

    fn include(&mut self, histogram: &Histogram) {
        for (indexes, buckets) in self.0.iter_mut().zip(histogram.sides()) {
            let (known, mut next) = (indexes.len(), 0);
            for bucket in buckets {
                next += indexes[next..known].iter().take_while(|&&index| index < bucket.index).count();
                if next == known || indexes[next] != bucket.index {
                    indexes.push(bucket.index);
                }
            }
            if indexes.len() > known {
                indexes.sort();
            }
        }
    }

    /// The count in each of these buckets, which include all that the histogram fills.
    fn counts<'a>(&'a self, histogram: &'a Histogram) -> [impl Iterator<Item = u64> + 'a; 2] {
        let [positive, negative] = histogram.sides();
        [(&self.0[0], positive), (&self.0[1], negative)].map(|(indexes, buckets)| {
            let mut buckets = buckets.peekable();
            indexes.iter().map(move |&index| buckets.next_if(|next| next.index == index).map_or(0, |next| next.count))
        })
    }
}

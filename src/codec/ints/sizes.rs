//! Estimates of coded size, from how many values have each bit length.
//!
//! All of it is integer arithmetic, so the encoder makes the same choices on every machine.

use super::packing::MAX_PARTIAL_WIDTH;

/// Estimates count in 256ths of a bit.
pub(crate) const BIT: u64 = 256;

/// `log2(value) * BIT`, to within a hundredth of a bit.
#[inline(always)]
pub(crate) fn log2(value: usize) -> u64 {
    let value = value as u64 | u64::from(value == 0);
    let whole = value.ilog2();
    let fraction = (value << 8 >> whole) & 0xff;
    u64::from(whole) * BIT + fraction + ((fraction * (256 - fraction) * 88) >> 16)
}

/// The cost of marking `marked` of `count` values by a list of gaps, and by a bitmap.
#[inline(always)]
fn mark_costs(count: usize, marked: usize) -> (u64, u64) {
    let listed = marked as u64 * (log2(count).saturating_sub(log2(marked)) + BIT * 8 / 5) + 16 * BIT;
    (listed, count.next_multiple_of(8) as u64 * BIT)
}

pub(super) fn lists_marks(count: usize, marked: usize) -> bool {
    let (listed, bitmap) = mark_costs(count, marked);
    listed < bitmap
}

/// How many values have each bit length.
pub(super) struct Lengths {
    counts: [u32; 65],
    total: usize,
}

impl Lengths {
    #[inline(always)]
    pub(super) fn of(mut values: impl ExactSizeIterator<Item = u64>) -> Self {
        let total = values.len();
        // Neighbours often have one length, and a single counter would make each wait for the last.
        let mut counts = [[0u32; 65]; 4];
        let length = |value: u64| (64 - value.leading_zeros()) as usize;
        for _ in 0..total / 4 {
            for counts in &mut counts {
                counts[length(values.next().unwrap_or(0))] += 1;
            }
        }
        values.for_each(|value| counts[0][length(value)] += 1);
        Self { counts: std::array::from_fn(|length| counts.iter().map(|counts| counts[length]).sum()), total }
    }

    #[inline(always)]
    pub(super) fn longest(&self) -> u32 {
        self.counts.iter().rposition(|&count| count != 0).unwrap_or(0) as u32
    }

    /// The size under an ideal code for the lengths, which tiers come close to.
    #[inline(always)]
    pub(super) fn ideal_cost(&self) -> u64 {
        let all = log2(self.total);
        let cost = |(length, &count): (usize, &u32)| {
            u64::from(count) * (length.saturating_sub(1) as u64 * BIT + all.saturating_sub(log2(count as usize)))
        };
        self.counts.iter().enumerate().filter(|(_, count)| **count != 0).map(cost).sum()
    }

    /// The width of the first tier in the cheapest stack of tiers.
    #[inline(always)]
    pub(super) fn best_first_width(&self) -> u32 {
        // A tier ends at a length that occurs. From the longest down: that length, how many values are
        // longer, and the cost of the tiers that they need.
        let mut ends = [(0u32, 0usize, 0u64); 65];
        let (mut found, mut longer) = (0, 0);
        for length in (0..=self.longest()).rev().filter(|&length| self.counts[length as usize] != 0) {
            ends[found] = (length, longer, cheapest(&ends[..found], length, longer).0);
            longer += self.counts[length as usize] as usize;
            found += 1;
        }
        cheapest(&ends[..found], 0, self.total).1
    }
}

/// The least cost of the bits from `start` up of `count` values, and where their first tier then ends.
#[inline(always)]
fn cheapest(ends: &[(u32, usize, u64)], start: u32, count: usize) -> (u64, u32) {
    // A tier costs its header, and must also pay for the time that merging it takes.
    let overhead = 24 * BIT + count as u64 * BIT / 12;
    let mut best = (u64::MAX, start);
    for &(end, longer, rest) in ends {
        let (listed, bitmap) = mark_costs(count, longer);
        let width = if end - start > MAX_PARTIAL_WIDTH { 64 } else { end - start };
        let cost =
            count as u64 * u64::from(width) * BIT + if longer == 0 { 0 } else { listed.min(bitmap) + overhead + rest };
        best = if cost <= best.0 { (cost, end) } else { best };
    }
    if ends.is_empty() { (0, start) } else { best }
}

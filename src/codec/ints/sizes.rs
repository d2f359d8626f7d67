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

/// How many of up to 65,535 values have each bit length.
pub(super) struct Lengths {
    counts: [u16; 65],
    total: usize,
    longest: u32,
}

impl Lengths {
    #[inline(always)]
    pub(super) fn of(values: &[u64], code: impl Fn(u64) -> u64) -> Self {
        let length = |value: u64| (64 - value.leading_zeros()) as usize;
        let (mut counts, mut all_bits, mut rest) = ([0u16; 65], 0, values);
        if values.len() >= 32 {
            // Neighbours often have one length, and a single counter would make each wait for the last.
            let (mut lanes, groups) = ([[0u16; 80]; 4], values.as_chunks::<4>());
            for group in groups.0 {
                for (lane, &value) in lanes.iter_mut().zip(group) {
                    lane[length(code(value))] += 1;
                }
            }
            counts =
                std::array::from_fn(|length| lanes[0][length] + lanes[1][length] + lanes[2][length] + lanes[3][length]);
            rest = groups.1;
        }
        rest.iter().for_each(|&value| counts[length(code(value))] += 1);
        values.iter().for_each(|&value| all_bits |= code(value));
        Self { counts, total: values.len(), longest: length(all_bits) as u32 }
    }

    #[inline(always)]
    pub(super) fn longest(&self) -> u32 {
        self.longest
    }

    /// The size under an ideal code for the lengths, which tiers come close to.
    #[inline(always)]
    pub(super) fn ideal_cost(&self) -> u64 {
        let (all, mut cost, mut left) = (log2(self.total), 0, self.total);
        for (length, &count) in self.counts[..=self.longest as usize].iter().enumerate().rev() {
            cost += u64::from(count) * (length.saturating_sub(1) as u64 * BIT + all.saturating_sub(log2(count.into())));
            left -= usize::from(count);
            if left == 0 {
                break;
            }
        }
        cost
    }

    /// The width of the first tier in the cheapest stack of tiers.
    #[inline(always)]
    pub(super) fn best_first_width(&self) -> u32 {
        // A second tier would take about this many bits to describe.
        if self.total * self.longest as usize <= 64 {
            return self.longest;
        }
        // A tier ends at a length that occurs. They are taken from the longest down.
        let mut ends = Ends { found: 0, lengths: [0; 65], longer: [0; 65], rest: [0; 65] };
        let mut longer = 0;
        for length in (0..=self.longest).rev().filter(|&length| self.counts[length as usize] != 0) {
            let (at, rest) = (ends.found, cheapest(&ends, length, longer.into()).0 as u32);
            (ends.lengths[at], ends.longer[at], ends.rest[at]) = (length as u16, longer, rest);
            longer += self.counts[length as usize];
            ends.found += 1;
        }
        cheapest(&ends, 0, self.total).1
    }
}

/// Where tiers could end. An array of records would be read with gathers under AVX-512.
struct Ends {
    found: usize,
    lengths: [u16; 65],
    /// How many values are longer, and the cost of the tiers that they need.
    longer: [u16; 65],
    rest: [u32; 65],
}

/// The least cost of the bits from `start` up of `count` values, and where their first tier then ends.
#[inline(always)]
fn cheapest(ends: &Ends, start: u32, count: usize) -> (u64, u32) {
    // A tier costs its header, and must also pay for the time that merging it takes.
    let overhead = 24 * BIT + count as u64 * BIT / 12;
    let mut best = (u64::MAX, start);
    for ((&end, &longer), &rest) in ends.lengths[..ends.found].iter().zip(&ends.longer).zip(&ends.rest) {
        let (end, longer, rest) = (u32::from(end), usize::from(longer), u64::from(rest));
        let (listed, bitmap) = mark_costs(count, longer);
        let width = if end - start > MAX_PARTIAL_WIDTH { 64 } else { end - start };
        let cost =
            count as u64 * u64::from(width) * BIT + if longer == 0 { 0 } else { listed.min(bitmap) + overhead + rest };
        best = if cost <= best.0 { (cost, end) } else { best };
    }
    if ends.found == 0 { (0, start) } else { best }
}

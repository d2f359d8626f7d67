//! Words as indexes into a table: `varint entries`, the entries, then the indexes.

use std::hash::BuildHasher;

use fearless_simd::Simd;
use foldhash::fast::RandomState;

use super::encode::{Meaning, encode_plain};
use super::{Form, decode_nested};
use crate::bits::{Cursor, put_varint};
use crate::codec::Scratch;
use crate::codec::ints::{self, BIT, Plan, log2};
use crate::{Damage, SimdLevel};

/// The distinct words of a sequence.
pub(super) struct Dictionary {
    /// Each word and how often it occurs, in order of appearance.
    entries: Vec<(u64, usize)>,
    indexes: Scratch,
}

impl Dictionary {
    /// Gives up unless words repeat enough to beat an encoding of `bytes_to_beat`, in which they span `levels` integers.
    pub(super) fn if_promising(words: &[u64], bytes_to_beat: usize, levels: u64) -> Option<Self> {
        if bytes_to_beat < 24 || bytes_to_beat * 8 < words.len() * 2 {
            return None;
        }
        // Where most levels occur, indexes are much the same numbers again.
        distinct_words(words).filter(|distinct| distinct * 4 < levels)?;
        // Open addressing, where a slot holds an index plus one. The secret multiplier only decides which slot.
        let (bits, multiplier) =
            ((2 * words.len()).next_power_of_two().ilog2(), RandomState::default().hash_one(0) | 1);
        let (mut slots, mut entries) = (vec![0u16; 1 << bits], Vec::<(u64, usize)>::new());
        let mut indexes = Scratch::new(words.len());
        // With many more entries than the bits to beat can tell apart, steps between near values will win.
        let most = (words.len() * 7 / 10).min(16 << (bytes_to_beat * 8 / words.len()).min(16));
        for (out, &word) in indexes.iter_mut().zip(words) {
            let mut slot = ((word ^ word >> 32).wrapping_mul(multiplier) >> (64 - bits)) as usize;
            while slots[slot] != 0 && entries[usize::from(slots[slot]) - 1].0 != word {
                slot = (slot + 1) & (slots.len() - 1);
            }
            if slots[slot] == 0 {
                if entries.len() >= most {
                    return None;
                }
                entries.push((word, 0));
                slots[slot] = entries.len() as u16;
            }
            *out = u64::from(slots[slot]) - 1;
            entries[*out as usize].1 += 1;
        }
        Some(Self { entries, indexes })
    }

    pub(super) fn encode(self, level: SimdLevel, meaning: Meaning, out: &mut Vec<u8>) {
        // By value, the table is cheap and neighbours in time have near indexes. By frequency, common
        // words get short codes; grouping by its logarithm keeps most of the table in order.
        let rank =
            |word: u64| if meaning == Meaning::Floats && word >> 63 == 1 { !word ^ 1 << 63 } else { word } as i64;
        let mut ranked: Vec<_> =
            self.entries.iter().enumerate().map(|(index, &(word, _))| (rank(word), index)).collect();
        ranked.sort_unstable_by_key(|&(rank, _)| rank);
        let mut order: Vec<_> = ranked.into_iter().map(|(_, index)| index).collect();
        let mut best = self.arrange(level, meaning, &order);
        let total = self.indexes.len();
        let entropy: u64 = self.entries.iter().map(|&(_, count)| count as u64 * (log2(total) - log2(count))).sum();
        if entropy < best.plan.cost {
            order.sort_by_key(|&index| self.entries[index].1.leading_zeros());
            let by_frequency = self.arrange(level, meaning, &order);
            best = std::cmp::min_by_key(best, by_frequency, |it| it.plan.cost + it.table.len() as u64 * 8 * BIT);
        }
        out.push(Form::Dictionary as u8);
        put_varint(out, order.len() as u64);
        out.extend_from_slice(&best.table);
        best.plan.encode(level, &best.indexes, out);
    }

    fn arrange(&self, level: SimdLevel, meaning: Meaning, order: &[usize]) -> Arrangement {
        let mut table = Vec::new();
        let words = Scratch::collect(order.len(), order.iter().map(|&index| self.entries[index].0));
        encode_plain(level, meaning, &words, &mut table);
        let mut places = words;
        for (place, &index) in order.iter().enumerate() {
            places[index] = place as u64;
        }
        let indexes = Scratch::collect(self.indexes.len(), self.indexes.iter().map(|&index| places[index as usize]));
        Arrangement { table, plan: Plan::new(level, &indexes), indexes }
    }
}

/// A guess at how many words are distinct, if a quick look finds that they come back after others.
/// Among `m` picks of `d` distinct words, about `m * m / (2 * d)` pairs are equal.
fn distinct_words(words: &[u64]) -> Option<u64> {
    let step = (words.len().isqrt() / 4).max(1);
    let (mut seen, mut picks, mut repeats, mut last) = ([0u64; 1024], 0, 0, None);
    for &word in words.iter().step_by(step).filter(|&&word| last.replace(word) != Some(word)) {
        let hash = ((word ^ word >> 32).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 48) as usize;
        repeats += seen[hash / 64] >> (hash % 64) & 1;
        seen[hash / 64] |= 1 << (hash % 64);
        picks += 1;
    }
    (repeats >= 6).then(|| if repeats * 3 > picks { picks - repeats } else { picks * picks / (2 * repeats) })
}

/// A dictionary in one order.
struct Arrangement {
    table: Vec<u8>,
    indexes: Scratch,
    plan: Plan,
}

pub(super) fn decode<S: Simd>(
    simd: S,
    cursor: &mut Cursor<'_>,
    depth: usize,
    out: &mut [u64],
    scratch: &mut [u64],
) -> Result<(), Damage> {
    let (table, scratch) = scratch.split_at_mut(cursor.count("the count of dictionary entries", out.len())?);
    decode_nested(simd, cursor, depth + 1, table, scratch)?;
    ints::decode_with(simd, cursor, None, out, scratch)?;
    look_up(table, out).ok_or_else(|| cursor.invalid("dictionary index"))
}

fn look_up(table: &[u64], indexes: &mut [u64]) -> Option<()> {
    let (groups, rest) = indexes.as_chunks_mut::<4>();
    let entry = |index: u64| table.get(usize::try_from(index).ok()?).copied();
    for group in groups {
        *group = [entry(group[0])?, entry(group[1])?, entry(group[2])?, entry(group[3])?];
    }
    rest.iter_mut().try_for_each(|index| entry(*index).map(|word| *index = word))
}

//! Chooses among the forms of a sequence of words.

use super::{Form, decimal, dictionary, runs, write_literal, xor};
use crate::SimdLevel;
use crate::codec::ints::{BIT, Plan};
use crate::simd::vectorized;

/// What the words stand for. It only steers the search: decoding does not need it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Meaning {
    Floats,
    Integers,
}

/// How many words differ from the one before.
pub(crate) fn count_changes(level: SimdLevel, words: &[u64]) -> usize {
    let after = words.get(1..).unwrap_or_default();
    vectorized!(level, _ => words.iter().zip(after).map(|(before, word)| usize::from(before != word)).sum())
}

/// Appends `words`, at most [`MAX_VALUES`](crate::codec::MAX_VALUES) of them.
pub(crate) fn encode(level: SimdLevel, meaning: Meaning, words: &[u64], out: &mut Vec<u8>) {
    encode_counted(level, meaning, words, count_changes(level, words), out);
}

/// As [`encode`], given what [`count_changes`] says of the words.
pub(crate) fn encode_counted(level: SimdLevel, meaning: Meaning, words: &[u64], changes: usize, out: &mut Vec<u8>) {
    let Some(&first) = words.first() else { return };
    if changes == 0 {
        out.push(Form::Constant as u8);
        return write_literal(first, out);
    }
    // Where about half the words repeat, trying both forms gains little and doubles the work.
    if changes * 5 < words.len() * 2 {
        runs::encode(level, meaning, words, changes + 1, out);
    } else {
        encode_varying(level, meaning, words, out);
    }
}

/// Appends `words` in any form but runs.
pub(super) fn encode_varying(level: SimdLevel, meaning: Meaning, words: &[u64], out: &mut Vec<u8>) {
    let mut best = Smallest::new(out);
    let mut levels = u64::MAX;
    let plain = best.offer(|out| levels = encode_plain(level, meaning, words, out).unwrap_or(u64::MAX));
    if let Some(dictionary) = dictionary::Dictionary::if_promising(words, plain, levels) {
        // Looking words up takes time at every scan, so a dictionary has to win clearly.
        best.offer_by(plain / 20, |out| dictionary.encode(level, meaning, out));
    }
}

/// Appends `words` in a form that holds no other. If that is short decimals, returns how many integers they span.
pub(super) fn encode_plain(level: SimdLevel, meaning: Meaning, words: &[u64], out: &mut Vec<u8>) -> Option<u64> {
    let mut best = Smallest::new(out);
    if meaning == Meaning::Floats
        && let Some(scaled) = decimal::Scaled::find(level, words)
    {
        let bytes = best.offer(|out| scaled.encode(level, out));
        // Bit patterns only beat exact decimals that have many digits.
        if scaled.is_exact() && bytes < 8 + 2 * words.len() {
            return Some(scaled.levels(level));
        }
    }
    let plan = Plan::new(level, words);
    if plan.cost / (8 * BIT) < best.size() as u64 {
        best.offer(|out| {
            out.push(Form::Integers as u8);
            plan.encode(level, words, out);
        });
    }
    // XOR decodes several times more slowly, so it has to win clearly.
    if meaning == Meaning::Floats && xor::estimate(words) < best.size() / 16 * 15 {
        best.offer(|out| xor::encode(words, out));
    }
    None
}

/// Keeps the smallest of the encodings offered at the end of a buffer.
struct Smallest<'a> {
    out: &'a mut Vec<u8>,
    start: usize,
}

impl<'a> Smallest<'a> {
    fn new(out: &'a mut Vec<u8>) -> Self {
        Self { start: out.len(), out }
    }

    fn size(&self) -> usize {
        if self.out.len() == self.start { usize::MAX } else { self.out.len() - self.start }
    }

    /// Returns the size of the smallest so far.
    fn offer(&mut self, encode: impl FnOnce(&mut Vec<u8>)) -> usize {
        self.offer_by(0, encode)
    }

    /// As [`offer`](Self::offer), for an encoding that must be smaller by more than `margin`.
    fn offer_by(&mut self, margin: usize, encode: impl FnOnce(&mut Vec<u8>)) -> usize {
        let (best, end) = (self.size() - margin, self.out.len());
        encode(self.out);
        if self.out.len() - end < best {
            self.out.drain(self.start..end);
        } else {
            self.out.truncate(end);
        }
        self.size()
    }
}

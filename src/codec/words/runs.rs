//! Words at their changes only: `varint runs`, the length less one of each run but the last, then each run's word.

use fearless_simd::Simd;

use super::encode::{Meaning, encode_varying};
use super::{Form, decode_nested};
use crate::bits::{Cursor, put_varint};
use crate::bulk::fill_inline;
use crate::codec::{Scratch, ints};

use crate::{Damage, SimdLevel};

pub(super) fn encode(level: SimdLevel, meaning: Meaning, words: &[u64], runs: usize, out: &mut Vec<u8>) {
    let (mut values, mut lengths) = (Scratch::new(runs), Scratch::new(runs));
    let (values, lengths) = (&mut *values, &mut *lengths);
    let mut run = 0;
    for (index, pair) in words.windows(2).enumerate() {
        (values[run], lengths[run]) = (pair[0], index as u64);
        run += usize::from(pair[0] != pair[1]);
    }
    values[run] = words[words.len() - 1];
    let mut start = 0;
    for last in &mut lengths[..run] {
        (*last, start) = (*last - start, *last + 1);
    }
    out.push(Form::Runs as u8);
    put_varint(out, runs as u64);
    ints::encode(level, &lengths[..run], out);
    encode_varying(level, meaning, values, out);
}

#[inline(always)]
pub(super) fn decode<S: Simd>(
    simd: S,
    cursor: &mut Cursor<'_>,
    depth: usize,
    out: &mut [u64],
    scratch: &mut [u64],
) -> Result<(), Damage> {
    let runs = cursor.count("the count of runs", out.len())?;
    let last = runs.checked_sub(1).ok_or_else(|| cursor.invalid("count of runs"))?;
    let (both, scratch) = scratch.split_at_mut(runs + last);
    let (values, lengths) = both.split_at_mut(runs);
    ints::decode_with(simd, cursor, None, lengths, scratch)?;
    decode_nested(simd, cursor, depth + 1, values, scratch)?;
    expand(values, lengths, out).ok_or_else(|| cursor.invalid("run length"))
}

#[inline(always)]
fn expand(values: &[u64], lengths: &[u64], out: &mut [u64]) -> Option<()> {
    const STRIDE: usize = 8;
    let mut rest = out;
    for (&value, &extra) in values.iter().zip(lengths) {
        // The last run needs a word too.
        let len = usize::try_from(extra).ok().filter(|&extra| extra < rest.len() - 1)? + 1;
        match rest.get_mut(..len.next_multiple_of(STRIDE)) {
            // Whole strides overshoot, and the next run overwrites the excess.
            Some(strides) if len <= STRIDE => strides[..STRIDE].fill(value),
            Some(strides) => strides.as_chunks_mut().0.fill([value; STRIDE]),
            None => rest[..len].fill(value),
        }
        rest = &mut rest[len..];
    }
    fill_inline(rest, *values.last()?);
    Some(())
}

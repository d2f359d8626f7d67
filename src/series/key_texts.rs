//! Prints many series at once. Nearly all need no quoting or escapes, so their text is their key with
//! other separators, and that takes a few vector operations a field.

use fearless_simd::prelude::*;
use fearless_simd::u8x32;

use super::labels::{LabelsRef, RANK_BYTES};
use super::spelling::STRIDE;
use crate::SimdLevel;
use crate::simd::vectorized;

/// Longer keys, and those with more fields, take the general path.
const MAX_KEY: usize = 1024 - 2 * STRIDE;
const MAX_FIELDS: usize = 96;

/// The text of each series as [`LabelsRef::write_text`] gives it, and where each ends.
pub(crate) fn write_texts<'a>(
    level: SimdLevel,
    series: impl ExactSizeIterator<Item = LabelsRef<'a>> + Clone,
) -> (Vec<u8>, Vec<usize>) {
    let mut text = Vec::with_capacity(series.clone().map(|labels| labels.key().len() * 9 / 8 + 8).sum());
    let mut ends = Vec::with_capacity(series.len());
    vectorized!(level, simd => {
        let mut printer = Printer { simd, key: [0; 1024 + STRIDE], text: [0; 2048 + STRIDE], len: 0, is_odd: false };
        for labels in series {
            match printer.print(labels.key()) {
                Some(plain) => text.extend_from_slice(plain),
                None => labels.write_text(&mut text),
            }
            ends.push(text.len());
        }
    });
    (text, ends)
}

/// Both buffers are a power of two and a stride long, so a masked offset needs no bounds check.
struct Printer<S> {
    simd: S,
    key: [u8; 1024 + STRIDE],
    text: [u8; 2048 + STRIDE],
    len: usize,
    /// Whether some byte needs quotes or an escape.
    is_odd: bool,
}

#[derive(Clone, Copy, PartialEq)]
enum Class {
    Metric,
    Name,
    Value,
}

impl<S: Simd> Printer<S> {
    #[inline(always)]
    fn print(&mut self, key: &[u8]) -> Option<&[u8]> {
        if key.len() > MAX_KEY || self.simd.level().is_fallback() {
            return None;
        }
        self.key[..key.len()].copy_from_slice(key);
        (self.len, self.is_odd) = (0, false);
        let mut ends = [0u16; MAX_FIELDS + STRIDE];
        let mut count = 0;
        for start in (0..key.len()).step_by(STRIDE) {
            let mut zeros = self.load(start).simd_eq(0).to_bitmask() & low_bits(key.len() - start);
            while zeros != 0 {
                *ends.get_mut(count)? = start as u16 + zeros.trailing_zeros() as u16;
                zeros &= zeros - 1;
                count += 1;
            }
        }
        let (&metric_end, ends) = ends[..count].split_first().filter(|(end, _)| **end > 0)?;
        let mut at = usize::from(metric_end);
        self.field(0, at, Class::Metric, b"{ ", 1);
        // An empty name marks the `le` label, whose rank may hold any bytes.
        let pairs = ends.as_chunks::<2>().0;
        let mut start = at + 1;
        let plain = pairs
            .iter()
            .take_while(|[name_end, value_end]| {
                usize::from(*name_end) > std::mem::replace(&mut start, usize::from(*value_end) + 1)
            })
            .count();
        let bucket_at = pairs[..plain].last().map_or(at, |[_, value_end]| usize::from(*value_end)) + 2 + RANK_BYTES;
        let mut bucket = (bucket_at < key.len()).then_some(bucket_at);
        for &[name_end, value_end] in &pairs[..plain] {
            if let Some(start) = bucket.take_if(|_| {
                u16::from_be_bytes([self.key[at % 1024 + 1], self.key[at % 1024 + 2]]) >= u16::from_be_bytes(*b"le")
            }) {
                self.bucket(start, key.len() - 1);
            }
            self.field(at + 1, name_end.into(), Class::Name, b"=\"", 2);
            self.field(usize::from(name_end) + 1, value_end.into(), Class::Value, b"\",", 2);
            at = value_end.into();
        }
        if let Some(start) = bucket {
            self.bucket(start, key.len() - 1);
        }
        // The last separator becomes the closing brace, or goes if there are no labels.
        let has_labels = self.len > usize::from(metric_end) + 1;
        self.text[(self.len - 1) % 2048] = b'}';
        (!self.is_odd).then_some(&self.text[..self.len - usize::from(!has_labels)])
    }

    #[inline(always)]
    fn load(&self, at: usize) -> u8x32<S> {
        u8x32::from_slice(self.simd, &self.key[at % 1024..][..STRIDE])
    }

    #[inline(always)]
    fn bucket(&mut self, start: usize, end: usize) {
        self.text[self.len % 2048..][..4].copy_from_slice(b"le=\"");
        self.len += 4;
        self.field(start, end, Class::Value, b"\",", 2);
    }

    /// Copies the key's bytes from `start` to `end`, then the first `suffix_len` of `suffix`.
    #[inline(always)]
    fn field(&mut self, start: usize, end: usize, class: Class, suffix: &[u8; 2], suffix_len: usize) {
        self.is_odd |= class != Class::Value && self.key[start % 1024].is_ascii_digit();
        let mut at = start;
        loop {
            let bytes = self.load(at);
            bytes.store_slice(&mut self.text[(self.len + (at - start)) % 2048..][..STRIDE]);
            let is_plain = match class {
                Class::Value => (bytes - b' ').simd_le(b'~' - b' ') & !(bytes.simd_eq(b'"') | bytes.simd_eq(b'\\')),
                // The colon follows the digits.
                _ => {
                    ((bytes | 0x20) - b'a').simd_le(25)
                        | (bytes - b'0').simd_le(9 + u8::from(class == Class::Metric))
                        | bytes.simd_eq(b'_')
                }
            };
            self.is_odd |= !is_plain.to_bitmask() & low_bits(end - at) != 0;
            at += STRIDE;
            if at >= end {
                break;
            }
        }
        self.len += end - start;
        self.text[self.len % 2048..][..2].copy_from_slice(suffix);
        self.len += suffix_len;
    }
}

#[inline(always)]
fn low_bits(count: usize) -> u64 {
    (1 << count.min(STRIDE)) - 1
}

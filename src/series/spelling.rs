//! How a source spells out labels that it holds as codes: field by field, into a key or straight into text.

use super::labels::METRIC_NAME;
use super::render::is_bare;
use crate::SimdLevel;
use crate::simd::vectorized;

/// Bytes copied at a time. Most fields are no longer, and `memcpy` would cost a call for each.
pub(crate) const STRIDE: usize = 32;

/// A label's name or value, [escaped](super::escape) as in a key. The bytes behind it only let copies overshoot.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Field<'a> {
    onwards: &'a [u8],
    len: usize,
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        Self { onwards: bytes, len: bytes.len() }
    }

    /// The `len` bytes at `start`.
    #[inline(always)]
    pub(crate) fn within(text: &'a [u8], start: usize, len: usize) -> Self {
        Self { onwards: &text[start..], len }
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.len
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'a [u8] {
        &self.onwards[..self.len]
    }

    #[inline(always)]
    pub(crate) fn append_to(self, out: &mut Vec<u8>) {
        match self.onwards.first_chunk::<STRIDE>() {
            Some(stride) if self.len <= STRIDE => {
                let end = out.len() + self.len;
                out.extend_from_slice(stride);
                out.truncate(end);
            }
            _ => out.extend_from_slice(self.bytes()),
        }
    }
}

/// Takes one series after another.
pub(crate) trait LabelSink {
    /// Starts a series. Its metric name may be empty.
    fn begin(&mut self, metric: Field<'_>);

    /// Its other labels come in the order of their names, except that a sink of keys takes `le` anywhere.
    fn label(&mut self, name: Field<'_>, value: Field<'_>);

    /// Ends the series, and says whether Prometheus recorded it.
    fn end(&mut self, from_prometheus: bool);
}

/// Gives `sink` a series whose metric name is anywhere among `pairs`. Labels with an empty name or value are absent.
#[inline(always)]
pub(crate) fn spell_pairs(pairs: &[[Field<'_>; 2]], from_prometheus: bool, sink: &mut impl LabelSink) {
    let metric = pairs.iter().position(|[name, _]| name.bytes() == METRIC_NAME.as_bytes());
    sink.begin(metric.map_or_else(Field::default, |position| pairs[position][1]));
    for (position, &[name, value]) in pairs.iter().enumerate() {
        if Some(position) != metric && name.len > 0 && value.len > 0 {
            sink.label(name, value);
        }
    }
    sink.end(from_prometheus);
}

/// Prints series as the `series` column shows them, on the guess that nothing needs quoting or an escape. One pass at
/// the end checks that for metric names and values. The caller checks label names, which are few.
#[derive(Default)]
pub(crate) struct PlainTexts {
    text: Vec<u8>,
    ends: Vec<usize>,
    /// How many labels it has printed: in all, and before the current series.
    labels: usize,
    labels_before: usize,
    has_odd_metric: bool,
}

impl PlainTexts {
    pub(crate) fn with_capacity(series: usize, bytes: usize) -> Self {
        Self { text: Vec::with_capacity(bytes), ends: Vec::with_capacity(series), ..Self::default() }
    }

    /// The text, which is then ASCII, and where each series ends in it. `None` if the guess was wrong.
    pub(crate) fn finish(self, level: SimdLevel) -> Option<(Vec<u8>, Vec<usize>)> {
        let (mut quotes, mut has_odd_byte) = (0, self.has_odd_metric);
        vectorized!(level, _ => {
            // Counts are kept in bytes, which cannot overflow in a part this short.
            for part in self.text.chunks(255 * 64) {
                let (mut counts, mut odd) = ([0u8; 64], [false; 64]);
                let (lines, rest) = part.as_chunks::<64>();
                let mut last = [b' '; 64];
                last[..rest.len()].copy_from_slice(rest);
                for line in lines.iter().chain([&last]) {
                    for lane in 0..64 {
                        counts[lane] += u8::from(line[lane] == b'"');
                        odd[lane] |= !(b' '..0x7f).contains(&line[lane]) | (line[lane] == b'\\');
                    }
                }
                quotes += counts.iter().map(|&count| usize::from(count)).sum::<usize>();
                has_odd_byte |= odd.contains(&true);
            }
        });
        (quotes == 2 * self.labels && !has_odd_byte).then_some((self.text, self.ends))
    }
}

impl LabelSink for PlainTexts {
    #[inline(always)]
    fn begin(&mut self, metric: Field<'_>) {
        self.has_odd_metric |= !is_bare(metric.bytes(), true);
        self.labels_before = self.labels;
        metric.append_to(&mut self.text);
        self.text.push(b'{');
    }

    #[inline(always)]
    fn label(&mut self, name: Field<'_>, value: Field<'_>) {
        name.append_to(&mut self.text);
        self.text.extend_from_slice(b"=\"");
        value.append_to(&mut self.text);
        self.text.extend_from_slice(b"\",");
        self.labels += 1;
    }

    #[inline(always)]
    fn end(&mut self, _: bool) {
        // The last separator becomes the closing brace, or goes if there are no labels.
        self.text.pop();
        self.text.extend((self.labels > self.labels_before).then_some(b'}'));
        self.ends.push(self.text.len());
    }
}

//! How a source spells out labels that it holds as codes: field by field, into a key or straight into text.

use super::labels::METRIC_NAME;

/// Bytes copied at a time. Most fields are no longer, and `memcpy` would cost a call for each.
pub(crate) const STRIDE: usize = 32;

/// A label's name or value, [escaped](super::escape) as in a key.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Field<'a> {
    /// Its bytes, and then `spare` more, which only let a copy overshoot.
    onwards: &'a [u8],
    /// None, or a [`STRIDE`].
    spare: usize,
}

impl<'a> Field<'a> {
    #[inline(always)]
    pub(crate) fn of(bytes: &'a [u8]) -> Self {
        Self { onwards: bytes, spare: 0 }
    }

    /// The `len` bytes at `start`. It is quicker to copy if a [`STRIDE`] of the text lies behind them.
    #[inline(always)]
    pub(crate) fn within(text: &'a [u8], start: u32, len: u32) -> Self {
        let (start, end) = (start as usize, start as usize + len as usize);
        match text.get(start..end + STRIDE) {
            Some(onwards) => Self { onwards, spare: STRIDE },
            None => Self::of(&text[start..end]),
        }
    }

    #[inline(always)]
    pub(crate) fn len(self) -> usize {
        self.onwards.len() - self.spare
    }

    #[inline(always)]
    pub(crate) fn bytes(self) -> &'a [u8] {
        &self.onwards[..self.len()]
    }
}

/// Appends each field, with the few bytes that go behind it.
#[inline(always)]
pub(super) fn append<const N: usize>(out: &mut Vec<u8>, fields: [(Field<'_>, &[u8]); N]) {
    out.reserve(fields.iter().map(|(field, behind)| field.len() + behind.len()).sum::<usize>() + STRIDE);
    let (start, mut len) = (out.as_mut_ptr(), out.len());
    for (field, behind) in fields {
        // SAFETY: the capacity covers all fields with their bytes behind, and a stride more, which is as far as a copy
        // overshoots. Strides are read only from a field that has one to spare.
        unsafe {
            let (from, to) = (field.onwards.as_ptr(), start.add(len));
            if field.spare == STRIDE {
                let mut copied = 0;
                loop {
                    to.add(copied).cast::<[u8; STRIDE]>().write(from.add(copied).cast::<[u8; STRIDE]>().read());
                    copied += STRIDE;
                    if copied >= field.len() {
                        break;
                    }
                    // Otherwise the compiler turns the loop back into a call.
                    std::hint::black_box(());
                }
            } else {
                to.copy_from_nonoverlapping(from, field.len());
            }
            to.add(field.len()).copy_from_nonoverlapping(behind.as_ptr(), behind.len());
        }
        len += field.len() + behind.len();
    }
    // SAFETY: every byte up to `len` has just been written, within the capacity.
    unsafe { out.set_len(len) };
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
        if Some(position) != metric && name.len() > 0 && value.len() > 0 {
            sink.label(name, value);
        }
    }
    sink.end(from_prometheus);
}

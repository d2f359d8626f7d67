//! Prints series straight from a source's fields, as the `series` column shows them.
//!
//! It guesses that nothing needs quotes or an escape, and checks that afterwards, in one pass.

use std::ops::Range;

use super::labels::BUCKET;
use super::render::is_bare;
use super::spelling::{Field, LabelSink, STRIDE, append};
use crate::SimdLevel;
use crate::simd::vectorized;

/// It checks metric names and values. The caller checks the names of labels, which are few.
#[derive(Default)]
pub(crate) struct PlainTexts {
    level: SimdLevel,
    text: Vec<u8>,
    ends: Vec<usize>,
    /// Where in the text the latest new metric name is.
    metric: Range<usize>,
    /// How much of the text has been checked, and how many labels the rest has.
    checked: usize,
    unchecked_labels: usize,
    is_odd: bool,
}

#[inline(always)]
fn is_odd(byte: u8) -> bool {
    !(b' '..0x7f).contains(&byte) | (byte == b'\\')
}

impl PlainTexts {
    pub(crate) fn with_capacity(level: SimdLevel, series: usize, bytes: usize) -> Self {
        Self { level, text: Vec::with_capacity(bytes), ends: Vec::with_capacity(series), ..Self::default() }
    }

    pub(crate) fn level(&self) -> SimdLevel {
        self.level
    }

    /// The text, which is then ASCII, and where each series ends in it. `None` if the guess was wrong.
    pub(crate) fn finish(mut self) -> Option<(Vec<u8>, Vec<usize>)> {
        self.check();
        (!self.is_odd).then_some((self.text, self.ends))
    }

    /// A value with a quote in it shows as one quote too many.
    #[inline(never)]
    fn check(&mut self) {
        let mut quotes = 0;
        vectorized!(self.level, _ => {
            // Counts are kept in bytes, which cannot overflow in a part this short.
            for part in self.text[self.checked..].chunks(254 * 64) {
                let (mut counts, mut odd) = ([0u8; 64], [0u8; 64]);
                let (lines, rest) = part.as_chunks::<64>();
                let mut last = [b' '; 64];
                last[..rest.len()].copy_from_slice(rest);
                for lines in [lines, &[last]] {
                    for line in lines {
                        for lane in 0..64 {
                            counts[lane] += u8::from(line[lane] == b'"');
                            odd[lane] |= u8::from(is_odd(line[lane])).wrapping_neg();
                        }
                    }
                }
                quotes += counts.iter().map(|&count| usize::from(count)).sum::<usize>();
                self.is_odd |= odd != [0; 64];
            }
        });
        self.is_odd |= quotes != 2 * std::mem::take(&mut self.unchecked_labels);
        self.checked = self.text.len();
    }

    /// Adds a series whose labels, but for `le`, are those of one of `sets`.
    #[inline(always)]
    pub(crate) fn push_printed(&mut self, metric: Field<'_>, (sets, set): (&PrintedSets, usize), bound: Field<'_>) {
        if self.checked < self.text.len() {
            self.check();
        }
        self.begin(metric);
        let ([start, middle], [end, _]) = (sets.places[set], sets.places[set + 1]);
        let part = |start: u32, end: u32| Field::within(&sets.text, start, end - start);
        if bound.len() == 0 {
            append(&mut self.text, [(part(start, end), b"")]);
        } else {
            self.is_odd |= bound.bytes().iter().any(|&byte| is_odd(byte) | (byte == b'"'));
            append(&mut self.text, [(part(start, middle), b"le=\""), (bound, b"\","), (part(middle, end), b"")]);
        }
        self.end(false);
        self.checked = self.text.len();
    }
}

impl LabelSink for PlainTexts {
    #[inline(always)]
    fn begin(&mut self, metric: Field<'_>) {
        let start = self.text.len();
        append(&mut self.text, [(metric, b"{")]);
        if start == 0 || self.text[self.metric.clone()] != *metric.bytes() {
            self.metric = start..start + metric.len();
            self.is_odd |= !is_bare(&self.text[self.metric.clone()], true);
        }
    }

    #[inline(always)]
    fn label(&mut self, name: Field<'_>, value: Field<'_>) {
        append(&mut self.text, [(name, b"=\""), (value, b"\",")]);
        self.unchecked_labels += 1;
    }

    #[inline(always)]
    fn end(&mut self, _: bool) {
        // The last separator becomes the closing brace, or goes if there are no labels.
        if self.text.pop() == Some(b',') {
            self.text.push(b'}');
        }
        self.ends.push(self.text.len());
    }
}

/// Sets of labels, printed and checked once for the many series that have each.
pub(crate) struct PrintedSets {
    text: Vec<u8>,
    /// Where each starts, and where `le` would go in it. The last is where another would start.
    places: Vec<[u32; 2]>,
}

impl PrintedSets {
    /// `print` is called for each set in turn. `None` if some value is not plain.
    pub(crate) fn new<E>(
        level: SimdLevel,
        count: usize,
        mut print: impl FnMut(usize, &mut SetPrinter) -> Result<(), E>,
    ) -> Result<Option<Self>, E> {
        let (mut printer, mut places) =
            (SetPrinter { texts: PlainTexts::with_capacity(level, 0, 0), middle: 0 }, Vec::new());
        for set in 0..count {
            let start = printer.texts.text.len();
            printer.middle = start;
            print(set, &mut printer)?;
            places.push([start as u32, printer.middle as u32]);
        }
        places.push([printer.texts.text.len() as u32; 2]);
        let text = printer.texts.finish().filter(|(text, _)| u32::try_from(text.len()).is_ok());
        Ok(text.map(|(text, _)| Self { text: [&text[..], &[0; STRIDE]].concat(), places }))
    }

    pub(crate) fn len(&self) -> usize {
        self.places.len() - 1
    }

    /// The size of one of them.
    pub(crate) fn bytes_of(&self, set: usize) -> usize {
        (self.places[set + 1][0] - self.places[set][0]) as usize
    }

    /// Roughly the memory that they take.
    pub(crate) fn size(&self) -> usize {
        self.text.len() + size_of_val(&*self.places)
    }
}

pub(crate) struct SetPrinter {
    texts: PlainTexts,
    middle: usize,
}

impl SetPrinter {
    /// Labels come in the order of their names. Returns the size of all sets so far.
    #[inline(always)]
    pub(crate) fn label(&mut self, name: Field<'_>, value: Field<'_>) -> usize {
        self.texts.label(name, value);
        if name.bytes() < BUCKET {
            self.middle = self.texts.text.len();
        }
        self.texts.text.len()
    }
}

//! Finds the ends of fields and records, 64 bytes at a time.
//!
//! A bit mask marks the quotes, and its running parity marks what lies between them. A quote opens a field only
//! at the field's start, so the inch sign in `5" pipe` is plain text.

use std::ops::Range;

use memchr::{memchr, memrchr};

use crate::input::Problem;
use crate::input::error::{MAX_FIELDS, Outcome, check_room};
use crate::input::table::Cell;

const STEP: usize = 64;

/// A bit for each byte that passes `test`. The compiler turns this into vector compares.
#[inline(always)]
fn mask(bytes: &[u8; STEP], test: impl Fn(u8) -> bool) -> u64 {
    let flags = bytes.map(|byte| u8::from(test(byte)));
    let gather = |eight: &[u8; 8]| u64::from_le_bytes(*eight).wrapping_mul(0x0102_0408_1020_4080) >> 56;
    flags.as_chunks().0.iter().enumerate().fold(0, |bits, (at, eight)| bits | gather(eight) << (8 * at))
}

/// Each bit is the parity of those up to it.
#[inline(always)]
fn running_parity(bits: u64) -> u64 {
    [1, 2, 4, 8, 16, 32].into_iter().fold(bits, |bits, shift| bits ^ bits << shift)
}

/// The delimiters and line feeds that are outside quotes.
struct Separators<'a> {
    text: &'a [u8],
    delimiter: u8,
    /// Where the next step starts.
    next: usize,
    /// Those of the latest step that have not been taken.
    bits: u64,
    /// All ones inside quotes.
    inside: u64,
    /// 1 if a quote may open at the start of the next step.
    may_open: u64,
}

impl<'a> Separators<'a> {
    fn new(text: &'a [u8], delimiter: u8) -> Self {
        Self { text, delimiter, next: 0, bits: 0, inside: 0, may_open: 1 }
    }

    #[inline(always)]
    fn step(&mut self) -> Option<()> {
        let rest = self.text.get(self.next..).filter(|rest| !rest.is_empty())?;
        let mut padded = [0; STEP];
        let bytes = rest.first_chunk().unwrap_or_else(|| {
            padded[..rest.len()].copy_from_slice(rest);
            &padded
        });
        let separators = mask(bytes, |byte| (byte == self.delimiter) | (byte == b'\n'));
        let mut quotes = mask(bytes, |byte| byte == b'"');
        let (mut inside, mut checked) = (self.inside, 0);
        while quotes != 0 {
            inside = running_parity(quotes) ^ self.inside;
            let doubtful = quotes & inside & !((separators | quotes) << 1 | self.may_open) & !checked;
            if doubtful == 0 {
                break;
            }
            let first = doubtful & doubtful.wrapping_neg();
            if self.follows_only_spaces(self.next + first.trailing_zeros() as usize) {
                checked |= first;
            } else {
                (quotes, inside) = (quotes ^ first, self.inside);
            }
        }
        self.bits = separators & !inside;
        self.inside = ((inside as i64) >> 63) as u64;
        self.may_open = (separators | quotes) >> 63;
        self.next += STEP;
        Some(())
    }

    fn follows_only_spaces(&self, at: usize) -> bool {
        self.text[..at].iter().rfind(|&&byte| byte != b' ').is_none_or(|&byte| byte == self.delimiter || byte == b'\n')
    }

    #[inline(always)]
    fn take(&mut self) -> Option<usize> {
        while self.bits == 0 {
            self.step()?;
        }
        let at = self.next - STEP + self.bits.trailing_zeros() as usize;
        self.bits &= self.bits - 1;
        Some(at)
    }
}

/// Where the last whole record ends.
pub(in crate::input) fn end_of_records(text: &[u8], delimiter: u8) -> Option<usize> {
    let last_feed = memrchr(b'\n', text)?;
    if memchr(b'"', text).is_none() {
        return Some(last_feed + 1);
    }
    let mut separators = Separators::new(text, delimiter);
    let steps: Vec<_> = std::iter::from_fn(|| separators.step().map(|()| separators.bits)).collect();
    memchr::memrchr_iter(b'\n', text).find(|at| steps[at / STEP] >> (at % STEP) & 1 == 1).map(|at| at + 1)
}

/// The records of some text.
pub(super) struct Records<'a> {
    separators: Separators<'a>,
    start: usize,
}

impl<'a> Records<'a> {
    pub(super) fn new(text: &'a [u8], delimiter: u8) -> Self {
        Self { separators: Separators::new(text, delimiter), start: 0 }
    }

    /// Fills `cells` with the next record's. Returns where it lies, without its line feed, and whether it is sound.
    #[inline(always)]
    pub(super) fn next(&mut self, cells: &mut Vec<Cell<'a>>) -> Option<(Range<usize>, Outcome)> {
        let (text, first) = (self.separators.text, self.start);
        let mut is_sound = true;
        (first < text.len()).then(|| cells.clear())?;
        loop {
            let end = self.separators.take().unwrap_or(text.len());
            cells.push(match text[self.start..end].trim_ascii() {
                [b'"', inner @ .., b'"'] => Cell::Quoted(inner),
                field => {
                    is_sound &= field.first() != Some(&b'"');
                    Cell::Bare(field)
                }
            });
            self.start = end + 1;
            match text.get(end) {
                None if self.separators.inside != 0 => return Some((first..end, Err(Problem::Truncated.into()))),
                None | Some(b'\n') if !is_sound => {
                    return Some((first..end, Err(Problem::Syntax("a field to end at its closing quote").into())));
                }
                None | Some(b'\n') => return Some((first..end, Ok(()))),
                Some(_) if cells.len() < MAX_FIELDS => {}
                Some(_) => {
                    self.start = text.len();
                    return Some((first..end, check_room(cells.len())));
                }
            }
        }
    }
}

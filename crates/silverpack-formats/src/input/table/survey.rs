//! What a column's first cells say about it.

use foldhash::HashSet;
use silverpack::series::Value;

use super::Cell;
use crate::input::DecimalMark::{self, Comma, Point};
use crate::input::number::{self, FLAG_WORDS, is_digits, split_sign};
use crate::input::time::{has_offset, is_date, is_time_of_day};

/// Counts of cells by what they look like. Missing ones are not counted.
#[derive(Debug, Clone, Default)]
pub(super) struct Evidence {
    /// Numbers by their type.
    pub(super) typed_numbers: usize,
    /// Numbers by their looks, with or without ornaments such as `%`.
    pub(super) numbers: usize,
    pub(super) bools: usize,
    /// How often each of [`FLAG_WORDS`] is among the words.
    flag_words: [usize; FLAG_WORDS.len()],
    /// Whether any date or time of day lacks a zone.
    pub(super) has_local_times: bool,
    /// Everything else, dates included.
    pub(super) words: usize,
    pub(super) dates: usize,
    pub(super) times_of_day: usize,
    /// Whether any date comes with its own time of day.
    pub(super) has_time_of_day: bool,
    /// Whether any cell is text by its type.
    pub(super) is_typed_text: bool,
    /// The different numbers among such cells.
    pub(super) spelled_numbers: HashSet<Box<[u8]>>,
    pub(super) has_fraction: bool,
    pub(super) has_leading_zero: bool,
    /// Whether it has an integer that a double would round.
    pub(super) needs_integers: bool,
    /// Numbers that only a decimal point explains, that only a comma does, and like `1.234`.
    points: usize,
    commas: usize,
    has_point_or_thousands: bool,
}

impl Evidence {
    pub(super) fn add(&mut self, cell: Cell<'_>) {
        match cell {
            Cell::Null => {}
            Cell::Int(_) | Cell::Uint(_) | Cell::Histogram(_) => self.typed_numbers += 1,
            Cell::Float(value) => {
                self.typed_numbers += 1;
                self.has_fraction |= value.fract() != 0.0;
            }
            Cell::Digits(text) => {
                self.typed_numbers += 1;
                self.add_digits(text);
            }
            Cell::Bool(_) => self.bools += 1,
            Cell::Instant(time) | Cell::Local(time) => {
                self.add_date(time.as_nanos() % 86_400_000_000_000 != 0);
                self.has_local_times |= matches!(cell, Cell::Local(_));
            }
            Cell::Bare(text) | Cell::Quoted(text) => self.add_text(text.trim_ascii()),
            Cell::Text(_) | Cell::Json(_) => {
                let (text, numbers) = (cell.bytes().unwrap_or(b"?".into()), self.numbers);
                // JSON has no other way to write these numbers.
                self.is_typed_text |=
                    matches!(cell, Cell::Text(_)) || number::special(&text).is_none() && !number::is_missing(&text);
                self.add_text(&text);
                if self.numbers > numbers {
                    self.spelled_numbers.insert(text.into());
                }
            }
        }
    }

    fn add_date(&mut self, has_time_of_day: bool) {
        self.words += 1;
        self.dates += 1;
        self.has_time_of_day |= has_time_of_day;
    }

    fn add_digits(&mut self, text: &[u8]) {
        let unsigned = split_sign(text).1;
        let is_integer = is_digits(unsigned);
        self.has_fraction |= !is_integer && !unsigned.strip_suffix(b".0").is_some_and(is_digits);
        self.has_leading_zero |= is_integer && unsigned.len() > 1 && unsigned[0] == b'0';
        self.needs_integers |= text.len() >= number::EXACT_DIGITS
            && matches!(number::float_or_exact(text), Some(Value::Int(_) | Value::Uint(_)));
    }

    fn add_text(&mut self, text: &[u8]) {
        if number::is_missing(text) {
            return;
        }
        if number::special(text).is_some() || self.add_number(text) {
            self.numbers += 1;
        } else if number::boolean(text).is_some() {
            self.bools += 1;
        } else if !text.iter().any(u8::is_ascii_digit) {
            self.words += 1;
            number::flag_word(text).into_iter().for_each(|word| self.flag_words[word] += 1);
        } else if is_date(text) {
            self.add_date(text.contains(&b':'));
            self.has_local_times |= !has_offset(text);
        } else if number::without_ornaments(text).is_some_and(|bare| self.add_number(bare)) {
            self.numbers += 1;
        } else {
            self.words += 1;
            self.times_of_day += usize::from(is_time_of_day(text));
        }
    }

    fn add_number(&mut self, text: &[u8]) -> bool {
        if !text.last().is_some_and(|last| last.is_ascii_digit() || *last == b'.') {
            return false;
        }
        if number::float(text).is_some() {
            self.add_digits(text);
            if let Some(at) = text.iter().position(|&byte| byte == b'.') {
                let whole = split_sign(&text[..at]).1;
                let may_be_thousands = text.len() == at + 4 && matches!(whole, [b'1'..=b'9', ..] if whole.len() <= 3);
                self.has_point_or_thousands |= may_be_thousands;
                self.points += usize::from(!may_be_thousands);
            }
            return true;
        }
        let mut normal = Vec::new();
        let [by_point, by_comma] = [Point, Comma].map(|mark| number::normalize(text, mark, &mut normal).is_some());
        self.points += usize::from(by_point && !by_comma);
        self.commas += usize::from(by_comma && !by_point);
        self.has_fraction |= (by_point || by_comma) && text.iter().any(|byte| b".,".contains(byte));
        by_point || by_comma
    }

    /// Whether every cell is a boolean in short, as databases write them. `F` alone may be a unit and `no` a country.
    pub(super) fn holds_flag_words(&self) -> bool {
        let [t, f, capital_t, capital_f, yes, no] = self.flag_words;
        let is_all = |count| count > 0 && count == self.words + self.numbers + self.typed_numbers + self.bools;
        !self.is_typed_text
            && (is_all(t + f) || capital_t > 0 && is_all(capital_t + capital_f) || yes.min(no) > 0 && is_all(yes + no))
    }

    /// Whether no cell has said anything.
    pub(super) fn is_blank(&self) -> bool {
        !self.is_typed_text && self.words + self.numbers + self.typed_numbers + self.bools == 0
    }

    /// Whether it holds nothing but whole numbers.
    pub(super) fn holds_integers(&self) -> bool {
        self.words + self.bools == 0 && !self.has_fraction && !self.has_leading_zero && !self.is_typed_text
    }

    /// Whether most cells are dates.
    pub(super) fn holds_dates(&self) -> bool {
        2 * self.dates > self.words + self.numbers + self.typed_numbers + self.bools
    }

    /// Whether it reads as numbers with perhaps some stray words, rather than as words with some numbers.
    pub(super) fn holds_numbers(&self) -> bool {
        let others = self.words + self.bools;
        self.typed_numbers > 0 || self.numbers * if self.has_fraction { 10 } else { 1 } >= others
    }

    /// The decimal mark that its own numbers show. `1.234` shows a point only where that is the custom.
    pub(super) fn mark(&self, points_are_usual: bool) -> Option<DecimalMark> {
        match self.commas > self.points {
            true => Some(Comma),
            false => (self.points > 0 || points_are_usual && self.has_point_or_thousands).then_some(Point),
        }
    }
}

//! The usual spellings of dates and times of day.

use crate::input::number::{digits, is_digits};

const NANOS_A_SECOND: i64 = 1_000_000_000;
const MONTHS: [&str; 12] = [
    "january",
    "february",
    "march",
    "april",
    "may",
    "june",
    "july",
    "august",
    "september",
    "october",
    "november",
    "december",
];
const WEEKDAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];

/// How to read a date that starts with one or two digits and has no month name.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Order {
    Dmy,
    Mdy,
    Ymd,
}

impl Order {
    pub(super) const ALL: [Self; 3] = [Self::Dmy, Self::Mdy, Self::Ymd];
}

/// What a clock showed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Reading {
    /// Since 1970 began on that clock.
    pub(super) nanos: i128,
    /// How many seconds it was ahead of UTC, if it said.
    pub(super) offset: Option<i64>,
}

#[inline]
pub(super) fn parse(text: &[u8], order: Order) -> Option<Reading> {
    let mut scanner = Scanner(text);
    let (days, (nanos, offset)) = match scanner.iso_date_and_time() {
        Some((days, seconds)) => (days, (seconds * NANOS_A_SECOND + scanner.fraction()?, scanner.zone()?)),
        None => scanner.any_date_and_time(order)?,
    };
    Some(Reading { nanos: i128::from(days) * i128::from(86_400 * NANOS_A_SECOND) + i128::from(nanos), offset })
}

/// Whether the text is a time of day with no date.
pub(super) fn is_time_of_day(text: &[u8]) -> bool {
    text.contains(&b':') && Scanner(text).time_of_day().is_some()
}

/// Days since 1970, if the date exists.
#[inline]
fn days_of(year: i64, month: i64, day: i64) -> Option<i64> {
    let is_leap = || year % 4 == 0 && (year % 100 != 0 || year % 400 == 0);
    let length = *[31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31].get((month - 1) as usize)?;
    ((1..=length).contains(&day) && (month != 2 || day < 29 || is_leap())).then_some(())?;
    // Years that start in March end with their leap day.
    let (year, month) = if month <= 2 { (year - 1, month + 9) } else { (year, month - 3) };
    let leap_days = year.div_euclid(4) - year.div_euclid(100) + year.div_euclid(400);
    Some(year * 365 + leap_days + (153 * month + 2) / 5 + day - 719_469)
}

#[inline]
fn seconds_of(hour: i64, minute: i64, second: i64) -> Option<i64> {
    let seconds = hour * 3600 + minute * 60 + second;
    (minute < 60 && second < 60 && seconds <= 86_400).then_some(seconds)
}

/// The text not yet read.
struct Scanner<'a>(&'a [u8]);

impl Scanner<'_> {
    /// `2025-03-01T12:00:00`, which most files have, without a branch for each character.
    #[inline]
    fn iso_date_and_time(&mut self) -> Option<(i64, i64)> {
        let (text, rest) = self.0.split_first_chunk::<19>()?;
        let digit = |at: usize| text[at].wrapping_sub(b'0');
        let is_iso =
            [0, 1, 2, 3, 5, 6, 8, 9, 11, 12, 14, 15, 17, 18].into_iter().fold(true, |all, at| all & (digit(at) < 10))
                & ([text[4], text[7], text[13], text[16]] == *b"--::")
                & matches!(text[10], b'T' | b' ');
        if !is_iso || matches!(rest.last(), Some(b'M' | b'm')) {
            return None;
        }
        let pair = |at: usize| i64::from(digit(at) * 10 + digit(at + 1));
        let found = (days_of(pair(0) * 100 + pair(2), pair(5), pair(8))?, seconds_of(pair(11), pair(14), pair(17))?);
        self.0 = rest;
        Some(found)
    }

    fn any_date_and_time(&mut self, order: Order) -> Option<(i64, (i64, Option<i64>))> {
        if self.name(&WEEKDAYS).is_some() {
            self.skip(b"., ");
        }
        let days = self.date(order)?;
        if self.0.is_empty() {
            return Some((days, (0, None)));
        }
        self.skip(b"Tt_, :");
        Some((days, self.time_of_day()?))
    }

    fn date(&mut self, order: Order) -> Option<i64> {
        if let Some(month) = self.name(&MONTHS) {
            self.skip(b".- ");
            let day = self.number(1..=2)?;
            self.skip(b",- ");
            return days_of(self.year()?, month, day);
        }
        let sign = self.eat(b"+-").map(|sign| if sign == b'-' { -1 } else { 1 });
        let width = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        if sign.is_none() && matches!(width, 8 | 12 | 14) {
            let year = self.exactly(4).filter(|year| (1900..=2100).contains(year))?;
            return days_of(year, self.exactly(2)?, self.exactly(2)?);
        }
        let first = self.number(if sign.is_some() { 4..=9 } else { 1..=4 })? * sign.unwrap_or(1);
        let separator = self.eat(b"-/. ").filter(|_| width != 3)?;
        self.skip(b" ");
        let named = self.name(&MONTHS);
        let second = named.or_else(|| self.number(1..=2).filter(|_| separator != b' '))?;
        if width >= 4 && separator == b'-' && self.0.is_empty() {
            return days_of(first, second, 1);
        }
        if named.is_some() {
            self.skip(b"-/., ")
        } else {
            self.eat(&[separator]).map(drop)?
        }
        match order {
            _ if width >= 4 => days_of(first, second, self.number(1..=2)?),
            Order::Ymd if named.is_none() => {
                days_of(century_of(first), second, self.number(1..=2).filter(|_| width == 2)?)
            }
            Order::Mdy if named.is_none() => days_of(self.year()?, first, second),
            _ => days_of(self.year()?, second, first),
        }
    }

    fn year(&mut self) -> Option<i64> {
        self.number(4..=4).or_else(|| self.number(2..=2).map(century_of))
    }

    /// Nanoseconds since midnight, and the offset.
    fn time_of_day(&mut self) -> Option<(i64, Option<i64>)> {
        let (mut hour, minute, second) = match self.number(1..=2) {
            Some(hour) => {
                let minute = if self.eat(b":").is_some() { self.number(2..=2)? } else { 0 };
                (hour, minute, if self.eat(b":").is_some() { self.number(2..=2).map(Some)? } else { None })
            }
            None => (self.exactly(2)?, self.exactly(2)?, self.exactly(2)),
        };
        let fraction = if second.is_some() { self.fraction()? } else { 0 };
        // Recent systems put a narrow no-break space before AM and PM.
        self.0 = self.0.strip_prefix("\u{202f}".as_bytes()).unwrap_or(self.0.trim_ascii_start());
        if let Some(half) = self.name(&["am", "pm"]) {
            hour = Some(hour).filter(|hour| (1..=12).contains(hour))? % 12 + 12 * (half - 1);
        }
        Some((seconds_of(hour, minute, second.unwrap_or(0))? * NANOS_A_SECOND + fraction, self.zone()?))
    }

    /// Nanoseconds, or 0 if there is no fraction. Anything finer must be zero.
    #[inline]
    fn fraction(&mut self) -> Option<i64> {
        let [b'.' | b',', rest @ ..] = self.0 else { return Some(0) };
        let (all, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let (kept, finer) = all.split_at(all.len().min(9));
        self.0 = rest;
        let scale = [0, 100_000_000, 10_000_000, 1_000_000, 100_000, 10_000, 1_000, 100, 10, 1][kept.len()];
        finer.iter().all(|&digit| digit == b'0').then_some(digits(kept)? as i64 * scale)
    }

    /// The offset, if the text has one. It must be all that remains.
    #[inline]
    fn zone(&mut self) -> Option<Option<i64>> {
        match self.0 {
            b"" => Some(None),
            b"Z" => Some(Some(0)),
            _ => self.offset().map(Some),
        }
    }

    fn offset(&mut self) -> Option<i64> {
        self.skip(b" ");
        let is_utc = self.name(&["z", "utc", "gmt"]).is_some();
        let Some(sign) = self.eat(b"+-") else { return (is_utc && self.0.is_empty()).then_some(0) };
        let hours = self.exactly(2).or_else(|| self.exactly(1))?;
        self.eat(b":");
        let seconds = seconds_of(hours, self.exactly(2).unwrap_or(0), 0)?;
        // A zone's name may follow its offset: `+0100 CET`, `+01:00[Europe/Berlin]`.
        let is_end = matches!(self.0, [] | [b'[', .., b']'])
            || matches!(self.0, [b' ', name @ ..] if name.iter().all(u8::is_ascii_uppercase));
        is_end.then_some(if sign == b'-' { -seconds } else { seconds })
    }

    fn eat(&mut self, any_of: &[u8]) -> Option<u8> {
        self.0.first().filter(|first| any_of.contains(first))?;
        self.0.split_off_first().copied()
    }

    fn skip(&mut self, any_of: &[u8]) {
        while self.eat(any_of).is_some() {}
    }

    fn exactly(&mut self, width: usize) -> Option<i64> {
        self.0.get(..width).filter(|text| is_digits(text))?;
        digits(self.0.split_off(..width)?).map(|number| number as i64)
    }

    /// All the digits that come next, if there are so many.
    fn number(&mut self, widths: std::ops::RangeInclusive<usize>) -> Option<i64> {
        let width = self.0.iter().take_while(|byte| byte.is_ascii_digit()).count();
        widths.contains(&width).then(|| self.exactly(width))?
    }

    /// The position, from 1, of the name that comes next, in full or as its first three letters or more.
    fn name(&mut self, names: &[&str]) -> Option<i64> {
        let word = &self.0[..self.0.iter().take_while(|byte| byte.is_ascii_alphabetic()).count()];
        let is_it = |name: &&str| {
            word.len() >= name.len().min(3)
                && name.as_bytes().get(..word.len()).is_some_and(|start| start.eq_ignore_ascii_case(word))
        };
        let position = (!word.is_empty()).then(|| names.iter().position(is_it))??;
        self.0 = &self.0[word.len()..];
        Some(position as i64 + 1)
    }
}

/// As POSIX reads a year of two digits.
fn century_of(year: i64) -> i64 {
    year + if year >= 69 { 1900 } else { 2000 }
}

//! The cells of a metric's column, as values.

use silverpack::series::{Histogram, Kind, Omission, Tally, Value};

use super::Cell;
use crate::input::DecimalMark::{self, Comma, Point};
use crate::input::Problem;
use crate::input::error::{Outcome, shown, utf8};
use crate::input::number::{self, EXACT_DIGITS, is_digits};

const MISSING: Omission = Omission("empty or NA cells gave no sample");
const ROUNDED: Omission = Omission("integers too large for 64 bits were rounded to doubles");

/// What a column holds. A cell that has a type of its own keeps it.
#[derive(Debug, Clone, Copy)]
pub(super) enum Values {
    Numbers(Numbers),
    /// `true` and `false`.
    Flags,
    Exact(Kind),
}

/// How a column writes its numbers.
#[derive(Debug, Clone, Copy)]
pub(super) struct Numbers {
    mark: Option<DecimalMark>,
    /// Whether whatever a program would read as a number is that number.
    is_plain: bool,
    /// Whether all integers stay integers, since a double would round some.
    keeps_integers: bool,
    /// Whether it is known to hold readings, so that `007` and integers too long for any type are no ids.
    is_reading: bool,
    is_always_float: bool,
}

impl Numbers {
    pub(super) fn new(mark: Option<DecimalMark>, points_are_usual: bool, keeps_integers: bool) -> Self {
        let is_plain = mark.map_or(points_are_usual, |mark| mark == Point);
        Self { mark, is_plain, keeps_integers, is_reading: false, is_always_float: false }
    }

    pub(super) fn of_readings(self) -> Self {
        Self { is_reading: true, ..self }
    }

    /// A scan's `value` is a double however it is written.
    pub(super) fn of_a_scan(self) -> Self {
        Self { is_always_float: true, keeps_integers: false, ..self.of_readings() }
    }
}

/// Reads values, holds those that need room, and counts what it leaves out.
#[derive(Default)]
pub(super) struct ValueReader {
    normal: Vec<u8>,
    text: String,
    histogram: Histogram,
    pub(super) missing: u64,
    rounded: u64,
}

impl ValueReader {
    #[inline(always)]
    pub(super) fn read<'a>(&'a mut self, cell: Cell<'a>, values: &Values) -> Outcome<Option<Value<'a>>> {
        Ok(Some(match (cell, values) {
            (Cell::Null, _) => return Ok(None),
            (Cell::Bare(text), Values::Numbers(numbers)) => return self.number(text, numbers),
            (Cell::Float(value), Values::Numbers(_)) => Value::Float(value),
            (Cell::Int(value), Values::Numbers(_)) => Value::Int(value),
            _ => return self.read_other(cell, values),
        }))
    }

    fn read_other<'a>(&'a mut self, cell: Cell<'a>, values: &Values) -> Outcome<Option<Value<'a>>> {
        let wrong = |text: &[u8], expected| Box::new(Problem::NotA { text: shown(text), expected });
        Ok(Some(match (cell, values) {
            (Cell::Bare([]), _) => return Ok(None),
            (Cell::Histogram(histogram), _) => Value::Histogram(histogram),
            (Cell::Json(raw), Values::Exact(Kind::Histogram)) if raw.starts_with('{') => self.histogram(raw)?,
            (Cell::Bool(value), Values::Numbers(_) | Values::Flags) => Value::Bool(value),
            (Cell::Uint(value), Values::Numbers(_)) => Value::Uint(value),
            (Cell::Digits(text), Values::Numbers(numbers)) => {
                self.plain(text, numbers)?.ok_or_else(|| Problem::NotANumber(shown(text)))?
            }
            (_, Values::Numbers(numbers)) => return self.number(cell.bytes()?.trim_ascii(), numbers),
            (_, Values::Exact(Kind::Text)) => {
                self.text.replace_range(.., &cell.text()?);
                Value::Text(&self.text)
            }
            _ => match (&*cell.bytes()?, values) {
                (text, _) if number::is_missing(text) => return Ok(None),
                (text, Values::Exact(Kind::Histogram)) => self.histogram(utf8(text)?)?,
                (text, Values::Exact(Kind::Int)) => {
                    Value::Int(utf8(text)?.parse().map_err(|_| wrong(text, "a signed integer of 64 bits"))?)
                }
                (text, Values::Exact(Kind::Uint)) => {
                    Value::Uint(utf8(text)?.parse().map_err(|_| wrong(text, "an unsigned integer of 64 bits"))?)
                }
                (text, _) => {
                    let flag = number::boolean(text).or_else(|| number::flag_word(text).map(|word| word % 2 == 0));
                    Value::Bool(flag.ok_or_else(|| wrong(text, "true or false"))?)
                }
            },
        }))
    }

    fn histogram(&mut self, json: &str) -> Outcome<Value<'_>> {
        self.histogram =
            json.parse().map_err(|_| Problem::NotA { text: shown(json.as_bytes()), expected: "a histogram" })?;
        Ok(Value::Histogram(&self.histogram))
    }

    #[inline(always)]
    fn number(&mut self, text: &[u8], numbers: &Numbers) -> Outcome<Option<Value<'static>>> {
        if numbers.is_plain
            && let Some(value) = self.plain(text, numbers)?
        {
            return Ok(Some(value));
        }
        self.local(text, numbers)
    }

    #[inline(always)]
    fn plain(&mut self, text: &[u8], numbers: &Numbers) -> Outcome<Option<Value<'static>>> {
        let Some(value) = number::float(text) else { return Ok(None) };
        if matches!(text, [b'0', b'0'..=b'9', ..]) && !numbers.is_reading && is_digits(text) {
            return Err(Problem::LeadingZero(shown(text)).into());
        }
        let may_be_exact =
            numbers.keeps_integers || text.len() >= EXACT_DIGITS && value.abs() >= 9e15 && !numbers.is_always_float;
        Ok(Some(if may_be_exact { self.exact(text, value, numbers)? } else { Value::Float(value) }))
    }

    fn exact(&mut self, text: &[u8], value: f64, numbers: &Numbers) -> Outcome<Value<'static>> {
        let Some(integer) = number::integer(text) else {
            let is_rounded = number::is_rounded(text, value);
            self.rounded += u64::from(is_rounded);
            return if is_rounded && !numbers.is_reading {
                Err(Problem::Rounded(shown(text)).into())
            } else {
                Ok(Value::Float(value))
            };
        };
        Ok(if numbers.keeps_integers { integer } else { number::float_or_exact(text).unwrap_or(integer) })
    }

    /// A number with a decimal comma or grouped thousands, or no number.
    fn local(&mut self, text: &[u8], numbers: &Numbers) -> Outcome<Option<Value<'static>>> {
        if number::is_missing(text) {
            self.missing += 1;
            return Ok(None);
        }
        let mut normal = std::mem::take(&mut self.normal);
        let mut read_with = |mark| number::normalize(text, mark, &mut normal).and_then(|()| number::float(&normal));
        let mark = match numbers.mark.map_or_else(|| [Point, Comma].map(&mut read_with), |_| [None; 2]) {
            [Some(one), Some(other)] if one != other => return Err(Problem::AmbiguousNumber(shown(text)).into()),
            [None, Some(_)] => Comma,
            _ => numbers.mark.unwrap_or(Point),
        };
        let value = match number::normalize(text, mark, &mut normal) {
            Some(()) => self.plain(&normal, numbers)?,
            None => number::special(text).map(Value::Float),
        };
        self.normal = normal;
        value.map(Some).ok_or_else(|| Problem::NotANumber(shown(text)).into())
    }

    pub(super) fn report(&self, tally: &Tally) {
        tally.add(MISSING, self.missing);
        tally.add(ROUNDED, self.rounded);
    }
}

//! Numbers, times and strings as text.

use std::io::Write;

use arrow_schema::TimeUnit;
use silverpack::series::STALE_BITS;

/// The NaN that text formats spell `NaN`. It is the one Prometheus stores; any other is spelled with its bits.
pub const PLAIN_NAN_BITS: u64 = 0x7ff8_0000_0000_0001;
const DAY: i64 = 86_400;

#[inline]
pub(super) fn push_integer(value: impl itoa::Integer, out: &mut Vec<u8>) {
    out.extend_from_slice(itoa::Buffer::new().format(value).as_bytes());
}

/// The shortest text that reads back as the same bits. Whole numbers keep `.0` if `marks_whole`, so that programs
/// that guess a column's type from its first rows do not take it for integers.
#[inline]
pub(super) fn push_float(value: f64, marks_whole: bool, out: &mut Vec<u8>) {
    let whole = value as i64;
    if (whole as f64).to_bits() == value.to_bits() && whole.unsigned_abs() < 1_000_000_000_000_000 {
        push_integer(whole, out);
        if marks_whole {
            out.extend_from_slice(b".0");
        }
    } else if value.is_finite() {
        out.extend_from_slice(zmij::Buffer::new().format_finite(value).as_bytes());
    } else {
        match value.to_bits() {
            STALE_BITS => out.extend_from_slice(b"stale"),
            PLAIN_NAN_BITS => out.extend_from_slice(b"NaN"),
            bits if value.is_nan() => write!(out, "NaN({bits:#018x})").expect("a Vec takes every write"),
            _ => out.extend_from_slice(if value > 0.0 { b"+Inf" } else { b"-Inf" }),
        }
    }
}

/// Quotes only what needs it. Empty text does, to tell it from null.
pub(super) fn push_csv(text: &[u8], out: &mut Vec<u8>) {
    let is_special = |byte: &u8| matches!(byte, b',' | b'"' | b'\r' | b'\n');
    if !text.is_empty() && text.trim_ascii().len() == text.len() && !text.iter().any(is_special) {
        return out.extend_from_slice(text);
    }
    out.push(b'"');
    for piece in text.split_inclusive(|&byte| byte == b'"') {
        out.extend_from_slice(piece);
        out.extend(piece.last().filter(|&&byte| byte == b'"'));
    }
    out.push(b'"');
}

pub(super) fn push_json(text: &str, out: &mut Vec<u8>) {
    serde_json::to_writer(out, text).expect("a Vec takes every write");
}

/// Text with escapes in place of whatever would steer a terminal, or reorder what it shows.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for c in text.chars() {
        match c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' | '\u{fffe}' | '\u{ffff}')
        {
            true => shown.extend(c.escape_default()),
            false => shown.push(c),
        }
    }
    shown
}

/// Splits a count of `unit` into whole seconds and the rest. Each arm divides by a constant, which is much faster.
#[inline]
fn split_seconds(time: i64, unit: TimeUnit) -> (i64, u32) {
    let split = |steps: i64| (time.div_euclid(steps), time.rem_euclid(steps) as u32);
    match unit {
        TimeUnit::Second => (time, 0),
        TimeUnit::Millisecond => split(1_000),
        TimeUnit::Microsecond => split(1_000_000),
        TimeUnit::Nanosecond => split(1_000_000_000),
    }
}

/// A point and three digits, for each number under 1,000.
static DECIMALS: [[u8; 4]; 1000] = {
    let (mut table, mut n) = ([[0; 4]; 1000], 0);
    while n < 1000 {
        table[n] = [b'.', b'0' + (n / 100) as u8, b'0' + (n / 10 % 10) as u8, b'0' + (n % 10) as u8];
        n += 1;
    }
    table
};

#[inline]
fn push_fraction(fraction: u32, unit: TimeUnit, out: &mut Vec<u8>) {
    let group = |n: u32| &DECIMALS[n as usize % 1000];
    match unit {
        TimeUnit::Second => {}
        TimeUnit::Millisecond => out.extend_from_slice(group(fraction)),
        TimeUnit::Microsecond => {
            out.extend_from_slice(group(fraction / 1000));
            out.extend_from_slice(&group(fraction)[1..]);
        }
        TimeUnit::Nanosecond => {
            out.extend_from_slice(group(fraction / 1_000_000));
            out.extend_from_slice(&group(fraction / 1000)[1..]);
            out.extend_from_slice(&group(fraction)[1..]);
        }
    }
}

/// Seconds since the epoch, with every digit of the unit.
#[inline]
pub(super) fn push_epoch_seconds(time: i64, unit: TimeUnit, out: &mut Vec<u8>) {
    let (mut seconds, mut fraction) = split_seconds(time, unit);
    if seconds < 0 && fraction > 0 {
        out.push(b'-');
        (seconds, fraction) = (-(seconds + 1), split_seconds(-i64::from(fraction), unit).1);
    }
    push_integer(seconds, out);
    push_fraction(fraction, unit, out);
}

/// Writes RFC 3339 times, without the zone. It works out the date only when the day changes.
pub(crate) struct Clock {
    unit: TimeUnit,
    day: Option<i64>,
    date: Vec<u8>,
}

impl Clock {
    pub(crate) fn new(unit: TimeUnit) -> Self {
        Self { unit, day: None, date: Vec::new() }
    }

    #[inline]
    pub(crate) fn push(&mut self, time: i64, out: &mut Vec<u8>) {
        let (seconds, fraction) = split_seconds(time, self.unit);
        let (day, second) = (seconds.div_euclid(DAY), seconds.rem_euclid(DAY) as usize);
        if self.day != Some(day) {
            self.set_day(day);
        }
        match <&[u8; 10]>::try_from(&*self.date) {
            Ok(date) => out.extend_from_slice(date),
            Err(_) => out.extend_from_slice(&self.date),
        }
        let [hour, minute, second] = [second / 3600, second / 60 % 60, second % 60].map(|n| DECIMALS[n]);
        out.extend_from_slice(&[b'T', hour[2], hour[3], b':', minute[2], minute[3], b':', second[2], second[3]]);
        push_fraction(fraction, self.unit, out);
    }

    #[cold]
    fn set_day(&mut self, day: i64) {
        // The calendar repeats every 400 years, which brings any day within jiff's range.
        const CYCLE: i64 = 146_097;
        let date = jiff::civil::date(1970, 1, 1) + jiff::SignedDuration::from_secs(day.rem_euclid(CYCLE) * DAY);
        let year = i64::from(date.year()) + day.div_euclid(CYCLE) * 400;
        let year = if (0..=9999).contains(&year) { format!("{year:04}") } else { format!("{year:+07}") };
        (self.day, self.date) = (Some(day), format!("{year}-{:02}-{:02}", date.month(), date.day()).into_bytes());
    }
}

/// A message as it is safe to show on a terminal: control characters other than line breaks become escapes.
pub fn printable_lines(text: &str) -> String {
    text.split('\n').map(printable).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn text(write: impl FnOnce(&mut Vec<u8>)) -> String {
        let mut out = Vec::new();
        write(&mut out);
        String::from_utf8(out).unwrap()
    }

    #[test]
    fn times_agree_with_jiff() {
        let mut clock = Clock::new(TimeUnit::Nanosecond);
        for step in 0..20_000_i64 {
            let nanos = step.wrapping_mul(0x9e37_79b9_7f4a_7c15_u64 as i64);
            let expected = jiff::Timestamp::from_nanosecond(nanos.into()).unwrap();
            assert_eq!(text(|out| clock.push(nanos, out)) + "Z", format!("{expected:.9}"));
        }
    }

    #[test]
    fn far_years_are_signed() {
        let mut clock = Clock::new(TimeUnit::Millisecond);
        assert_eq!(text(|out| clock.push(i64::MAX, out)), "+292278994-08-17T07:12:55.807");
        assert_eq!(text(|out| clock.push(i64::MIN, out)), "-292275055-05-16T16:47:04.192");
    }

    #[test]
    fn seconds_before_the_epoch_count_back() {
        let seconds = |time| text(|out| push_epoch_seconds(time, TimeUnit::Millisecond, out));
        assert_eq!([-1, -1000, -1250, 1250].map(seconds), ["-0.001", "-1.000", "-1.250", "1.250"]);
    }

    #[test]
    fn finite_floats_read_back_exactly() {
        let patterns = (0..20_000_u64).map(|step| f64::from_bits(step.wrapping_mul(0x9e37_79b9_7f4a_7c15)));
        for value in patterns.chain([-0.0, 1e15, 999_999_999_999_999.0, 2f64.powi(63)]).filter(|v| v.is_finite()) {
            assert_eq!(text(|out| push_float(value, true, out)).parse::<f64>().unwrap().to_bits(), value.to_bits());
        }
    }
}

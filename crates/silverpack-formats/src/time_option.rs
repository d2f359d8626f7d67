//! Times as people type them in options.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use silverpack::Time;

use crate::input::time::epoch::Decimal;
use crate::input::{EpochUnit, number};

const ADVICE: &str = "write it as 2025, 2025-03, 2025-03-01, 2025-03-01T12:00:00Z or Unix seconds";

/// Reads ISO 8601, in UTC unless it has a zone, or Unix time.
///
/// Digits that spell a year or a date, as `2025` and `20250301` do, are that, unless they have a sign or a point.
/// A whole number is seconds, or the finer unit that puts it before the year 5000.
pub fn parse_time(text: &str) -> Result<Time, String> {
    let text = text.trim();
    let starts_with_year = text
        .get(..4)
        .and_then(|year| number::digits(year.as_bytes()))
        .is_some_and(|year| (1900..=2100).contains(&year));
    let is_digits = number::is_digits(text.as_bytes());
    let iso = match text.len() {
        4 if starts_with_year => format!("{text}-01-01"),
        7 if text.as_bytes()[4] == b'-' => format!("{text}-01"),
        6 | 8 if starts_with_year && is_digits => text.into(),
        12 | 14 if starts_with_year && is_digits => format!("{}T{}", &text[..8], &text[8..]),
        _ => match unix_time(text) {
            Some(time) => return Ok(time),
            None => text.into(),
        },
    };
    let zoneless = |_| iso.parse::<DateTime>().and_then(|civil| TimeZone::UTC.to_timestamp(civil));
    let instant = iso.parse::<Timestamp>().or_else(zoneless);
    instant.map(|instant| Time::nanos(instant.as_nanosecond())).map_err(|_| ADVICE.into())
}

fn unix_time(text: &str) -> Option<Time> {
    let Ok(count) = text.parse::<i64>() else { return Decimal::parse(text.as_bytes())?.to_time(EpochUnit::Seconds) };
    let fits = |nanos: &i128| (i128::from(count) * nanos).abs() < 100_000_000_000 * 1_000_000_000;
    Some(Time::nanos(i128::from(count) * [1_000_000_000, 1_000_000, 1_000].into_iter().find(fits).unwrap_or(1)))
}

//! Times as people type them in options.

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use silverpack::Time;

/// Times without a zone are UTC. Numbers are seconds, or the finer unit that puts them before the year 5000.
pub fn parse_time(text: &str) -> Result<Time, String> {
    if let Ok(count) = text.parse::<i64>() {
        let fits = |nanos: &i128| (i128::from(count) * nanos).abs() < 100_000_000_000 * 1_000_000_000;
        return Ok(Time::nanos(
            i128::from(count) * [1_000_000_000, 1_000_000, 1_000].into_iter().find(fits).unwrap_or(1),
        ));
    }
    if let Ok(seconds) = format!("{text}s").parse::<jiff::SignedDuration>() {
        return Ok(Time::nanos(seconds.as_nanos()));
    }
    let zoneless = |_| text.parse::<DateTime>().and_then(|civil| TimeZone::UTC.to_timestamp(civil));
    let instant = text.parse::<Timestamp>().or_else(zoneless);
    instant
        .map(|instant| Time::nanos(instant.as_nanosecond()))
        .map_err(|_| "write it as 2025-03-01, 2025-03-01T12:00:00Z or Unix seconds".into())
}

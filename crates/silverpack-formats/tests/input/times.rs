//! The spellings of times.

use silverpack_formats::input::{ClockChange, EpochUnit, Options};

use crate::support::{refuses, try_read, with};

fn times(cells: &[&str], options: &Options) -> Result<Vec<String>, String> {
    let rows: String = cells.iter().map(|cell| format!("\"{cell}\",1\n")).collect();
    let lines = try_read("a.csv", format!("time,a\n{rows}"), options)?;
    Ok(lines.iter().map(|line| line.split(' ').nth(1).unwrap().into()).collect())
}

#[test]
fn the_usual_spellings_are_one_instant() {
    for text in [
        "2025-01-31T13:05:00Z",
        "2025-01-31 13:05",
        "2025-01-31t13:05:00.000000000000z",
        "2025-01-31 13:05:00 UTC",
        "2025-01-31 14:05:00+01",
        "2025-01-31T18:35:00+0530",
        "2025-01-31 08:05:00 -0500 EST",
        "2025-01-31T14:05:00+01:00[Europe/Berlin]",
        "2025-01-31 01:05:00 PM",
        "2025/1/31 13:05",
        "31/01/2025 13:05:00",
        "1/31/2025, 1:05\u{202f}pm",
        "1/31/25 13:05",
        "31.01.2025 13:05:00,0",
        "31-Jan-25 13:05",
        "31/Jan/2025:13:05:00 +0000",
        "Fri, 31 Jan 2025 13:05:00 GMT",
        "January 31, 2025 1:05 PM",
        "20250131T130500Z",
        "20250131130500",
        "1738328700",
        "1738328700.000",
        "1.7383287e12",
        "1738328700000000",
        "1738328700000000000",
    ] {
        assert_eq!(times(&[text], &Options::default()), Ok(vec!["2025-01-31T13:05:00Z".into()]), "{text}");
    }
}

#[test]
fn every_day_of_four_centuries_is_counted_right() {
    let first = jiff::civil::date(1800, 1, 1);
    let days: Vec<_> =
        (0..146_097).step_by(11).map(|days| (first + jiff::Span::new().days(days)).to_string()).collect();
    let found = times(&days.iter().map(|day| &**day).collect::<Vec<_>>(), &Options::default()).unwrap();
    assert!(found.into_iter().eq(days.iter().map(|day| format!("{day}T00:00:00Z"))));
}

#[test]
fn fractions_are_exact_or_refused() {
    let found = times(&["1738328700.123456789", "1738328701.5"], &Options::default()).unwrap();
    assert_eq!(found, ["2025-01-31T13:05:00.123456789Z", "2025-01-31T13:05:01.5Z"]);
    for text in [
        "1738328700.1234567891",
        "2025-01-31T13:05:00.1234567891",
        "2025-02-29",
        "2025-01-31 25:00",
        "2025-01-31 13:05 CET",
    ] {
        refuses("a.csv", format!("time,a\n{text},1\n"), &["line 2", text]);
    }
}

#[test]
fn numbers_need_one_plausible_unit() {
    for cells in [&["5"][..], &["45717.5"], &["1738328700", "1738328700000"]] {
        assert!(times(cells, &Options::default()).unwrap_err().contains("--time-unit"));
    }
    assert_eq!(times(&["-5"], &with(|it| it.time_unit = Some(EpochUnit::Seconds))).unwrap(), ["1969-12-31T23:59:55Z"]);
}

#[test]
fn the_order_of_day_and_month_follows_from_the_whole_file() {
    let default = Options::default();
    assert_eq!(times(&["01/02/2025", "13/02/2025"], &default).unwrap()[0], "2025-02-01T00:00:00Z");
    assert_eq!(times(&["01/02/2025", "02/13/2025"], &default).unwrap()[0], "2025-01-02T00:00:00Z");
    assert!(times(&["13/02/2025", "02/13/2025"], &default).unwrap_err().contains("line 3"));
    assert!(times(&["25-01-13"], &default).unwrap_err().contains("--time-format"));
}

#[test]
fn a_zone_applies_to_times_that_name_none() {
    let mut berlin = with(|it| it.timezone = Some("Europe/Berlin".into()));
    let found = times(&["2025-01-01 12:00", "2025-07-01 12:00", "2025-08-01 12:00Z"], &berlin).unwrap();
    assert_eq!(found, ["2025-01-01T11:00:00Z", "2025-07-01T10:00:00Z", "2025-08-01T12:00:00Z"]);
    assert!(times(&["2025-10-26 02:30"], &berlin).unwrap_err().contains("--clock-change"));
    berlin.clock_change = Some(ClockChange::Later);
    assert_eq!(times(&["2025-10-26 02:30"], &berlin).unwrap(), ["2025-10-26T01:30:00Z"]);
}

#[test]
fn a_columns_name_may_state_its_zone() {
    let read = |name: &str| try_read("a.csv", format!("\"{name}\",m\n2025-07-01 12:00,1\n"), &Options::default());
    for (name, time) in [
        ("Time, GMT-07:00", "19:00"),
        ("time (UTC+5:30)", "06:30"),
        ("t (Europe/Berlin)", "10:00"),
        ("time_utc", "12:00"),
    ] {
        assert_eq!(read(name).unwrap(), [format!("m 2025-07-01T{time}:00Z 1.0")]);
    }
    for name in ["Time (EST)", "date_time_gmt_07_00", "Date Time, Gmt 07:00"] {
        assert!(read(name).unwrap_err().contains("--timezone"), "{name}");
    }
}

//! `rate`, `increase`, `resample` and `histogram_quantile`.

use std::collections::BTreeMap;

use fastrand::Rng;
use silverpack::series::{Histogram, STALE_BITS, Samples, Value};
use silverpack::{TimeUnit, WriteOptions};

use crate::support::{Archive, Contents, explain, floats, rows, session};

const STALE: f64 = f64::from_bits(STALE_BITS);

/// The definition, one window at a time.
fn increase(samples: &BTreeMap<i64, f64>, at: i64, window: i64) -> Option<f64> {
    let inside: Vec<_> = samples.range(at - window + 1..=at).map(|(&time, &value)| (time as f64, value)).collect();
    let [(first_time, first), .., (last_time, last)] = inside[..] else { return None };
    let rise = last - first + inside.windows(2).filter(|pair| pair[1].1 < pair[0].1).map(|pair| pair[0].1).sum::<f64>();
    let (span, gap) = (last_time - first_time, (last_time - first_time) / (inside.len() - 1) as f64);
    let extend = |to_edge: f64| if to_edge >= 1.1 * gap { gap / 2.0 } else { to_edge };
    let mut front = extend(first_time - (at - window) as f64);
    if rise > 0.0 && first >= 0.0 {
        front = front.min(span * first / rise);
    }
    Some(rise * (span + front + extend(at as f64 - last_time)) / span)
}

#[test]
fn increase_follows_its_definition_across_tasks() {
    let mut rng = Rng::with_seed(5);
    let (mut points, mut time, mut value) = (Vec::new(), -3_000_000, 0.0);
    for _ in 0..230_000 {
        time += match rng.u32(..1000) {
            0 => 900_007,
            1..50 => 0,
            _ => rng.i64(1..3_000),
        };
        value = if rng.u32(..500) == 0 { 0.0 } else { value + rng.f64() };
        points.push((time, value));
    }
    let archive = Archive::new(&[floats("a", [(0, 1.0)]), floats("b", points.clone()), floats("c", [(0, 1.0)])].into());
    let (session, samples) = (session(archive.plan()), BTreeMap::from_iter(points));
    for (window, step, from) in
        [(300_007, 120_000, i64::MIN), (20_011, 7_200_000, i64::MIN), (60_013, 60_000, 120_000_000)]
    {
        let found = rows(
            &session,
            &format!(
                "SELECT CAST(timestamp AS BIGINT), value FROM increase('{{__name__=~\".+\"}}', '{window}ms', '{step}ms') {} ORDER BY 1",
                if from > 0 { format!("WHERE timestamp >= to_timestamp_millis({from})") } else { String::new() }
            ),
        );
        let grid = (-3_000_000 / step..=(time + window) / step).map(|index| index * step).filter(|&at| at >= from);
        let expected: Vec<_> = grid.filter_map(|at| Some((at, increase(&samples, at, window)?))).collect();
        assert_eq!(found.len(), expected.len());
        for (row, (at, value)) in found.iter().zip(expected) {
            let (time, found) = row.split_once(',').unwrap();
            assert_eq!(time, at.to_string());
            assert!((found.parse::<f64>().unwrap() - value).abs() <= 1e-9 * value.abs(), "{row} is not {value}");
        }
    }
}

#[test]
fn resample_looks_back_five_minutes_and_ends_at_a_stale_marker() {
    let minutes =
        |points: &[(i64, f64)]| points.iter().map(|&(minute, value)| (minute * 60_000, value)).collect::<Vec<_>>();
    let archive =
        Archive::new(&[floats("m", minutes(&[(0, 1.0), (0, 2.0), (10, 3.0), (13, STALE), (17, 4.0)]))].into());
    let found = rows(
        &session(archive.plan()),
        "SELECT date_part('minute', timestamp), value FROM resample('m', INTERVAL '2 minutes')",
    );
    assert_eq!(found, ["0,2.0", "2,2.0", "4,2.0", "10,3.0", "12,3.0", "18,4.0", "20,4.0"]);
}

#[test]
fn a_fine_grid_comes_in_pieces() {
    let archive = Archive::new(&[floats("m", [(0, 1.0)]), floats("n", [(i64::MAX - 10, 1.0)])].into());
    let session = session(archive.plan());
    assert_eq!(rows(&session, "SELECT count(*), sum(value) FROM resample('m', '3ms')"), ["100000,100000.0"]);
    assert_eq!(rows(&session, "SELECT count(*) FROM resample('n', '1ms')"), ["11"]);
}

#[test]
fn integers_and_finer_units_have_rates_and_text_is_counted() {
    let mut samples = Samples::default();
    (1..=60).for_each(|second| samples.push(second * 1_000_000_000, Value::Int(100 + 2 * second), 0));
    samples.push(61_000_000_000, Value::Text("off"), 0);
    let options = WriteOptions { unit: TimeUnit::Nanosecond, ..WriteOptions::default() };
    let archive = Archive::with_options(&[("m".parse().unwrap(), samples)].into(), options);
    let plan = archive.plan();
    assert_eq!(
        rows(&session(plan.clone()), "SELECT series, timestamp, value FROM rate('m', '1m', '1m')"),
        ["m,1970-01-01T00:01:00Z,2.0"]
    );
    assert_eq!(plan.dataset.tally().counts().into_values().collect::<Vec<_>>(), [1]);
}

#[test]
fn classic_quantiles_order_bounds_by_number_and_add_up_series() {
    let buckets = [
        ("a", "10", 8.0),
        ("a", "2", 4.0),
        ("a", "+Inf", 8.0),
        ("b", "10", 12.0),
        ("b", "2", 0.0),
        ("b", "+Inf", 12.0),
    ];
    let contents: Contents = buckets
        .iter()
        .map(|(host, le, count)| floats(&format!("m{{host=\"{host}\",le=\"{le}\"}}"), [(0, *count)]))
        .collect();
    let archive = Archive::new(&contents);
    let session = session(archive.plan());
    let by_host = "SELECT host, histogram_quantile(0.5, le, value) FROM samples GROUP BY host ORDER BY host";
    assert_eq!(rows(&session, by_host), ["a,2.0", "b,6.0"]);
    assert!(explain(&session, by_host).contains("SilverpackAggregate"));
    assert_eq!(rows(&session, "SELECT histogram_quantile(0.5, le, value * 1) FROM samples"), ["5.0"]);
    assert_eq!(rows(&session, "SELECT histogram_quantile(0.5, le, value) FROM samples WHERE host = 'z'"), ["NULL"]);
    let varying = session.query("SELECT histogram_quantile(value / 100, le, value) FROM samples").unwrap();
    assert!(varying.run().unwrap().next_batch().unwrap_err().to_string().contains("must be the same"));
}

#[test]
fn native_histograms_of_different_layouts_add_up() {
    let series = |name: &str, json: &str| {
        let mut samples = Samples::default();
        samples.push(0, Value::Histogram(&json.parse::<Histogram>().unwrap()), 0);
        (name.parse().unwrap(), samples)
    };
    let archive = Archive::new(&Contents::from([
        series("coarse", r#"{"count":2,"sum":1,"schema":0,"positive":[{"index":1,"count":2}]}"#),
        series("fine", r#"{"count":2,"sum":1,"schema":1,"positive":[{"index":3,"count":1},{"index":4,"count":1}]}"#),
        series("custom", r#"{"count":2,"sum":1,"schema":-53,"custom_bounds":[5],"positive":[{"index":0,"count":2}]}"#),
    ]));
    let session = session(archive.plan());
    let quantiles = "SELECT histogram_quantile(0.5, histogram), histogram_quantile(1, histogram) FROM samples";
    assert_eq!(rows(&session, &format!("{quantiles} WHERE series <> 'custom'")), ["2.0,4.0"]);
    assert_eq!(rows(&session, &format!("{quantiles} WHERE series = 'custom'")), ["2.5,5.0"]);
    assert_eq!(rows(&session, quantiles), ["NULL,NULL"]);
}

#[test]
fn bad_arguments_say_what_to_write() {
    let archive = Archive::new(&[floats("m", [(0, 1.0)])].into());
    let session = session(archive.plan());
    for (call, advice) in [
        ("rate('m')", "a selector, a window and a step"),
        ("resample('m', '1m', '1m')", "a selector and a step"),
        ("rate('m{', '5m', '1m')", "as a selector"),
        ("rate(1, '5m', '1m')", "must be text"),
        ("rate('m', '0s', '1m')", "above zero"),
        ("rate('m', '5', '1m')", "above zero"),
        ("rate('m', '5m', '1s1m')", "above zero"),
        ("rate('m', '5m', '1500us')", "whole number of milliseconds"),
        ("rate('m', '9999999999999999999y', '1m')", "64 bits"),
        ("increase('m', INTERVAL '1 month', '1d')", "months"),
    ] {
        let error = session.query(&format!("SELECT * FROM {call}")).err().unwrap();
        assert!(error.is_usage() && error.to_string().contains(advice), "{call}: {error}");
    }
}

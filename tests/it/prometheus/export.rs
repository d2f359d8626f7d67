//! Writing blocks back.

use std::fs;
use std::time::Duration;

use serde_json::json;
use silverpack::ingest::export::{Options, export, export_with};
use silverpack::series::{Histogram, Samples, Value};
use silverpack::{Error, OpenOptions, TimeUnit, WriteOptions};
use tempfile::tempdir;

use super::fixtures::*;
use crate::support::EXAMPLE;

fn samples(rows: &[(i64, Value<'_>)]) -> Samples {
    let mut samples = Samples::default();
    rows.iter().for_each(|&(time, value)| samples.push(time, value, 0));
    samples
}

#[test]
fn a_real_block_survives() {
    assert_survives(&open(EXAMPLE.as_ref(), OpenOptions::default()), &rows_at(EXAMPLE).unwrap());
}

#[test]
fn nans_stale_markers_start_timestamps_and_changes_of_type_survive() {
    let folder = tempdir().unwrap();
    let histogram: Histogram = r#"{"count":2,"sum":3,"schema":0,"positive":[{"index":1,"count":2}]}"#.parse().unwrap();
    let (live, stale) = (Value::Histogram(&histogram), Histogram::stale_marker(false));
    let values = [Value::Float(1.0), Value::Float(f64::NAN), Value::Float(STALE), live, Value::Histogram(&stale), live];
    let mut all = Samples::default();
    for (step, value) in (-40..80).zip(values.into_iter().cycle()) {
        all.push(step * 600_000, value, if step > 30 { 17 } else { 0 });
    }
    let plan = write_archive(&folder.path().join("in.svp"), WriteOptions::default(), &[("m", &all)]);
    assert_survives(&plan, &[("m".into(), all.runs(0..all.len()).flat_map(run_rows).collect())].into());
    let exported = export(&plan, &folder.path().join("out"), false, |_| ()).unwrap();
    assert_eq!((exported.blocks, exported.samples), (11, 120));
}

#[test]
fn whole_milliseconds_and_exact_integers_convert() {
    let folder = tempdir().unwrap();
    let all = samples(&[(-1000, Value::Int(-3)), (2000, Value::Uint(1 << 60)), (3000, Value::Bool(true))]);
    let options = WriteOptions { unit: TimeUnit::Microsecond, ..WriteOptions::default() };
    let plan = write_archive(&folder.path().join("in.svp"), options, &[("m", &all)]);
    export(&plan, &folder.path().join("out"), false, |_| ()).unwrap();
    assert_eq!(rows_at(folder.path().join("out")).unwrap()["m"], floats(&[(-1, -3.0), (2, 2f64.powi(60)), (3, 1.0)]));
}

#[test]
fn a_sample_that_a_block_cannot_hold_fails_and_leaves_nothing() {
    let one = Value::Float(1.0);
    let cases = [
        (samples(&[(1000, Value::Text("on"))]), "text"),
        (samples(&[(1000, one), (1500, one)]), "finer than a millisecond"),
        (samples(&[(1000, one), (1000, one)]), "second sample"),
        (samples(&[(1000, one), (1000, Value::Int(2))]), "second sample"),
        (samples(&[(1000, Value::Uint(u64::MAX))]), "would round"),
    ];
    for (bad, cause) in cases {
        let folder = tempdir().unwrap();
        let options = WriteOptions { unit: TimeUnit::Microsecond, ..WriteOptions::default() };
        let series = [("a", &samples(&[(0, one)])), (r#"b{room="lab"}"#, &bad)];
        let plan = write_archive(&folder.path().join("in.svp"), options, &series);
        let message = export(&plan, &folder.path().join("out"), false, |_| ()).unwrap_err().to_string();
        assert!(message.starts_with(r#"b{room="lab"}: "#) && message.contains(cause), "{message}");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }
}

#[test]
fn only_other_blocks_are_replaced_and_only_on_request() {
    let folder = tempdir().unwrap();
    let (source, out) = (folder.path().join("source"), folder.path().join("out"));
    block(&source, &[("new", &[(1, 1.0)])], json!({}));
    block(&out, &[("old", &[(1, 1.0)])], json!({}));
    let plan = open(&source, OpenOptions::default());
    assert!(matches!(export(&plan, &out, false, |_| ()), Err(Error::Exists { .. })));
    assert!(export(&plan, &source, true, |_| ()).is_err());
    fs::write(out.join("lock"), "").unwrap();
    assert!(export(&plan, &out, true, |_| ()).is_err());
    assert!(rows_at(&out).unwrap().contains_key("old"));
    fs::remove_file(out.join("lock")).unwrap();
    export(&plan, &out, true, |_| ()).unwrap();
    assert_eq!(rows_at(&out).unwrap(), rows_at(&source).unwrap());

    fs::create_dir(folder.path().join("empty")).unwrap();
    assert_eq!(export(&plan, &folder.path().join("empty"), false, |_| ()).unwrap().blocks, 1);
    assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 3);
}

#[test]
fn no_block_crosses_a_multiple_of_the_duration() {
    const DAY: i64 = 86_400_000;
    let folder = tempdir().unwrap();
    let hours: Vec<_> = (0..30 * 24).map(|hour| (1_717_230_000_000 + hour * 3_600_000, Value::Float(1.0))).collect();
    let plan = write_archive(&folder.path().join("in.svp"), WriteOptions::default(), &[("m", &samples(&hours))]);
    let (out, block_duration) = (folder.path().join("out"), Some(Duration::from_hours(24)));
    assert_eq!(export_with(&plan, &out, &Options { block_duration, ..Options::default() }, |_| ()).unwrap().blocks, 31);
    for block in fs::read_dir(&out).unwrap() {
        let meta = fs::read(block.unwrap().path().join("meta.json")).unwrap();
        let meta: serde_json::Value = serde_json::from_slice(&meta).unwrap();
        assert_eq!(meta["minTime"].as_i64().unwrap() / DAY, (meta["maxTime"].as_i64().unwrap() - 1) / DAY);
    }
    assert_eq!(rows_at(out).unwrap(), rows(&plan).unwrap());
}

#[test]
fn chunks_lie_in_the_order_of_the_index() {
    // Prometheus sorts by label names too, so a name before `__name__` puts `z` before `a`.
    let folder = tempdir().unwrap();
    let path = block(folder.path(), &[("a", &[(1, 1.1)]), (r#"z{A="1"}"#, &[(1, 2.2)])], json!({}));
    let chunks = fs::read(path.join("chunks/000001")).unwrap();
    let place = |value: f64| chunks.windows(8).position(|bytes| bytes == value.to_be_bytes()).unwrap();
    assert!(place(2.2) < place(1.1));
    assert_eq!(
        rows_at(path).unwrap(),
        [("a".into(), floats(&[(1, 1.1)])), (r#"z{A="1"}"#.into(), floats(&[(1, 2.2)]))].into()
    );
}

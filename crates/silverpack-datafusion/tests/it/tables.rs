//! The tables, what reaches their scans, and the ways to register them.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use silverpack::Labels;
use silverpack::series::STALE_BITS;
use silverpack_datafusion::datafusion::arrow::datatypes::DataType;
use silverpack_datafusion::datafusion::logical_expr::{ColumnarValue, Volatility, create_udf};
use silverpack_datafusion::datafusion::physical_plan::collect;
use silverpack_datafusion::datafusion::prelude::SessionContext;

use crate::support::{Archive, Contents, ROOT, batches, empty_session, example, explain, floats, rows, session};

#[tokio::test]
async fn one_call_registers_with_any_context_and_a_plan_can_run_twice() {
    let context = SessionContext::new();
    silverpack_datafusion::register(&context, example()).unwrap();
    let frame = context.sql("SELECT value FROM samples WHERE __name__ = 'node_load1'").await.unwrap();
    let plan = frame.create_physical_plan().await.unwrap();
    for _ in 0..2 {
        let batches = collect(plan.clone(), context.task_ctx()).await.unwrap();
        assert_eq!(batches.iter().map(|batch| batch.num_rows()).sum::<usize>(), 278);
    }
}

#[test]
fn external_tables_take_options() {
    let session = empty_session();
    let create = |name, options| {
        format!("CREATE EXTERNAL TABLE {name} STORED AS SILVERPACK LOCATION '{ROOT}/examples/blocks' {options}")
    };
    batches(&session, &create("kept", "OPTIONS (keep_stale 'true')"));
    batches(&session, &create("listed", "OPTIONS ('table' 'series', keep_stale 'true')"));
    assert_eq!(rows(&session, "SELECT count(*) FROM kept"), ["241740"]);
    assert_eq!(rows(&session, "SELECT sum(sample_count) FROM listed"), ["241740"]);
    assert!(
        session.query(&create("odd", "OPTIONS (colour 'red')")).err().unwrap().to_string().contains("the options are")
    );
}

#[test]
fn the_series_table_sums_up_the_samples() {
    let long = floats("long", (0..250_000).map(|time| (time, time as f64)));
    let ended = floats("ended{job=\"a\"}", [(1, 1.0), (2, 2.0), (3, f64::from_bits(STALE_BITS))]);
    let archive = Archive::new(&[long, ended, floats("only_stale", [(1, f64::from_bits(STALE_BITS))])].into());
    for plan in [archive.plan(), example()] {
        let session = session(plan);
        let expected = rows(
            &session,
            "SELECT series, job, min(timestamp), max(timestamp), count(*) FROM samples GROUP BY 1, 2 ORDER BY 1",
        );
        assert_eq!(
            rows(&session, "SELECT series, job, first_timestamp, last_timestamp, sample_count FROM series ORDER BY 1"),
            expected
        );
        assert_eq!(rows(&session, "SELECT count(*) FROM series"), [expected.len().to_string()]);
    }
}

#[test]
fn labels_are_counted_over_the_series_that_have_samples() {
    let stale = f64::from_bits(STALE_BITS);
    let archive = Archive::new(
        &[
            floats(r#"long{job="a"}"#, (0..250_000).map(|time| (time, time as f64))),
            floats(r#"late{job="a"}"#, [(1, stale), (2, 2.0)]),
            floats(r#"only_stale{job="b"}"#, [(1, stale)]),
            floats("without", [(1, 1.0)]),
        ]
        .into(),
    );
    let mut from_the_middle = example();
    let span = from_the_middle.dataset.span();
    from_the_middle.time_range.start = silverpack::Time::millis(span.min.midpoint(span.max));
    for plan in [archive.plan(), example(), from_the_middle] {
        let session = session(plan);
        // The sum makes it decode every sample.
        let decoded =
            "(SELECT series, __name__, job, sum(value) AS total FROM samples GROUP BY 1, 2, 3) WHERE total IS NOT NULL";
        for label in ["job", "__name__"] {
            let counted =
                format!("SELECT {label}, count(*) FROM {decoded} AND {label} IS NOT NULL GROUP BY 1 ORDER BY 1");
            let expected = rows(&session, &counted);
            for condition in [format!("name = '{label}'"), format!("name || '' = '{label}'")] {
                let listed = format!("SELECT value, series FROM labels WHERE {condition} ORDER BY 1");
                assert_eq!(rows(&session, &listed), expected, "{condition}");
            }
            let distinct = format!("SELECT count(DISTINCT {label}) FROM samples");
            assert_eq!(rows(&session, &distinct), [expected.len().to_string()]);
        }
    }
    assert_eq!(rows(&session(archive.plan()), "SELECT count(*) FROM labels"), ["4"]);
    assert_eq!(rows(&session(archive.plan()), "SELECT value FROM labels WHERE series = 2"), ["a"]);
}

#[test]
fn a_condition_on_labels_runs_once_a_series() {
    let (session, calls) = (session(example()), Arc::new(AtomicUsize::new(0)));
    let counter = calls.clone();
    let spy = move |args: &[ColumnarValue]| {
        counter.fetch_add(args[0].to_array(1)?.len(), Ordering::Relaxed);
        Ok(args[0].clone())
    };
    session.context().register_udf(create_udf(
        "spy",
        vec![DataType::Utf8],
        DataType::Utf8,
        Volatility::Immutable,
        Arc::new(spy),
    ));
    let series: usize = rows(&session, "SELECT count(*) FROM series")[0].parse().unwrap();
    for condition in ["spy(__name__) = 'node_load1'", "spy(__name__ || job) LIKE 'node_load1n%'"] {
        assert_eq!(rows(&session, &format!("SELECT value FROM samples WHERE {condition}")).len(), 278);
        assert!((1..=series + 1).contains(&calls.swap(0, Ordering::Relaxed)), "{condition}");
    }
}

#[test]
fn a_condition_fails_only_for_a_series_that_is_read() {
    let archive = Archive::new(&[floats("a{n=\"1\"}", [(0, 1.0)]), floats("b{n=\"x\"}", [(0, 2.0)])].into());
    let session = session(archive.plan());
    assert_eq!(rows(&session, "SELECT value FROM samples WHERE __name__ = 'a' AND CAST(n AS INT) > 0"), ["1.0"]);
    let query = session.query("SELECT value FROM samples WHERE CAST(n AS INT) > 0").unwrap();
    assert!(query.run().unwrap().next_batch().unwrap_err().to_string().contains("'x'"));
}

#[test]
fn explain_shows_what_the_scan_does() {
    let session = session(example());
    let plan = explain(
        &session,
        "SELECT job, date_bin('5 minutes', timestamp), avg(value) FROM samples
         WHERE __name__ LIKE 'node%' AND timestamp >= '2020-01-01' AND value > 1 GROUP BY 1, 2",
    );
    for part in [
        "SilverpackAggregate",
        "sum(value)",
        "labels=[__name__ LIKE",
        "time=[timestamp >=",
        "values=[value >",
        "300000 milliseconds",
    ] {
        assert!(plan.contains(part) && !plan.contains("FilterExec"), "{part} in {plan}");
    }
    assert!(explain(&session, "SELECT value FROM samples LIMIT 3").contains("limit=3"));
    assert_eq!(rows(&session, "SELECT * FROM samples LIMIT 3 OFFSET 1").len(), 3);
    assert!(!explain(&session, "SELECT __name__, value FROM samples ORDER BY __name__").contains("SortExec"));
    assert!(
        !explain(&session, "SELECT timestamp FROM samples WHERE series = 'up' ORDER BY timestamp").contains("SortExec")
    );
}

#[test]
fn an_archive_knows_its_count() {
    let archive = Archive::new(&[floats("m", [(1, 1.0), (2, f64::from_bits(STALE_BITS)), (3, 1.0)])].into());
    let session = session(archive.plan());
    assert_eq!(rows(&session, "SELECT count(*) FROM samples"), ["2"]);
    assert!(!explain(&session, "SELECT count(*) FROM samples").contains("Silverpack"));
}

#[test]
fn awkward_labels_stay_apart() {
    let (_, samples) = floats("m", [(0, 1.0)]);
    let named = |name: &[u8]| (Labels::new([(&b"__name__"[..], name)]).unwrap(), samples.clone());
    let clashing = floats(r#"m{Job="A",job="b",timestamp="c",value="d"}"#, [(0, 1.0)]);
    let archive = Archive::new(&[clashing, named(b"\xff"), named(b"z")].into());
    let session = session(archive.plan());
    assert_eq!(
        rows(
            &session,
            r#"SELECT "Job", job, label_timestamp, label_value, value FROM samples WHERE label_value = 'd'"#
        ),
        ["A,b,c,d,1.0"]
    );
    assert_eq!(rows(&session, "SELECT __name__ FROM samples ORDER BY __name__"), [r"\xff", "m", "z"]);
    assert_eq!(rows(&session, r"SELECT count(*) FROM samples WHERE __name__ = '\xff'"), ["1"]);
}

#[test]
fn more_groups_than_fit_at_once_all_come_out() {
    let series = |id| floats(&format!("m{{id=\"{id}\"}}"), (0..200).map(|second| (second * 1000, 1.0)));
    let archive = Archive::new(&(0..600).map(series).collect::<Contents>());
    let session = session(archive.plan());
    let cells = "SELECT id, date_trunc('second', timestamp), sum(value) AS total FROM samples GROUP BY 1, 2";
    assert_eq!(
        rows(&session, &format!("SELECT count(*), count(DISTINCT id), max(total) FROM ({cells})")),
        ["120000,600,1.0"]
    );
}

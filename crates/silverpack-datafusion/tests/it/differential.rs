//! Generated queries give the same rows with the rule, without it, and on a plain table in memory.

use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use fastrand::Rng;
use silverpack::ingest::export::{self, export_with};
use silverpack::scan::Needs;
use silverpack::series::{STALE_BITS, Samples, Value};
use silverpack::{Dataset, Labels, OpenOptions, Plan};
use silverpack_datafusion::datafusion::arrow::array::{
    ArrayRef, Float64Array, RecordBatch, StringArray, TimestampMillisecondArray,
};
use silverpack_datafusion::{AggregateInScan, Session};

use crate::support::{Archive, Contents, batches, empty_session, explain, rows, session};

/// 2024-01-31T22:00:00Z, so that hours, days and months all end soon.
const START: i64 = 1_706_738_400_000;
const LABELS: [(&str, &[&str]); 5] = [
    ("__name__", &["cpu", "cpu_total", "memory", "net_bytes", "up", ""]),
    ("job", &["api", "db", "Node", ""]),
    ("Job", &["upper", "", ""]),
    ("host", &["a", "b", "c", "d", "é", "it's"]),
    ("le", &["2", "10", "+Inf", "", "", ""]),
];
const KEYS: [&str; 21] = [
    "value_text",
    "length(value_text)",
    "__name__",
    "job",
    "host",
    "le",
    "series",
    "\"Job\"",
    "upper(job)",
    "host < 'c'",
    "coalesce(job, host)",
    "date_trunc('hour', timestamp)",
    "date_trunc('day', timestamp)",
    "date_trunc('month', timestamp)",
    "date_trunc('day', timestamp AT TIME ZONE 'Asia/Kathmandu')",
    "date_bin('10 minutes', timestamp)",
    "date_bin('7 minutes', timestamp, '2024-02-01T00:00:30Z')",
    "date_bin('1 month', timestamp, '2023-01-01T01:10:00Z')",
    "date_part('hour', timestamp)",
    "CAST(timestamp AS DATE)",
    "timestamp > '2024-02-01T00:00:00Z'",
];
const AGGREGATES: [&str; 17] = [
    "count(*)",
    "count(value)",
    "sum(value)",
    "min(value)",
    "max(value)",
    "avg(value)",
    "max(value) - min(value)",
    "min(timestamp)",
    "max(timestamp)",
    "count(job)",
    "count(DISTINCT series)",
    "count(DISTINCT host)",
    "max(host)",
    "sum(value) FILTER (WHERE job = 'api')",
    "count(*) FILTER (WHERE le IS NULL)",
    "avg(value) FILTER (WHERE host > 'a')",
    "sum(value * 2)",
];
const ON_LABELS: [&str; 16] = [
    "job = 'api'",
    "job <> 'db'",
    "job = ''",
    "job IS NULL",
    "job IS DISTINCT FROM 'db'",
    "\"Job\" IS NOT NULL",
    "host IN ('a', 'é', 'it''s', 'z')",
    "host NOT IN ('a', 'b')",
    "__name__ = 'cpu'",
    "__name__ = 'absent'",
    "__name__ LIKE 'cpu%'",
    "__name__ ~ '^(up|net.*)$'",
    "lower(job) = 'node'",
    "(job = 'api' OR host = 'b')",
    "series LIKE '%le=\"1%'",
    "CAST(le AS DOUBLE) > 5",
];
const ON_TIME: [&str; 7] = [
    "timestamp >= '2024-01-31T23:00:00Z'",
    "timestamp > '2024-01-31T23:00:00Z'",
    "timestamp <= '2024-02-01T01:00:00+01:00'",
    "timestamp < TIMESTAMP '2024-02-01 00:30:00'",
    "timestamp BETWEEN '2024-01-31T22:30:00Z' AND '2024-01-31T22:31:00Z'",
    "timestamp < '2020-01-01'",
    "date_part('hour', timestamp) <> 23",
];
const ON_VALUES: [&str; 15] = [
    "value_text <> 'on'",
    "value > 10",
    "value >= 0",
    "value < 0",
    "value = 0",
    "value <> 0",
    "value > 1e300",
    "value BETWEEN -5 AND 20.25",
    "value IN (0, 1, 2, 3, 7)",
    "value = 'NaN'::DOUBLE",
    "NOT isnan(value)",
    "value IS NULL",
    "value IS NOT NULL",
    "(value < 1 OR value > 30 OR value IS NULL)",
    "(value > 3 OR job = 'db')",
];

fn pick<'a>(rng: &mut Rng, choices: &[&'a str]) -> &'a str {
    choices[rng.usize(..choices.len())]
}

/// Values are quarters, so that their sum is the same in any order.
fn generate(rng: &mut Rng, series: usize, longest: usize) -> Contents {
    let mut contents = Contents::new();
    while contents.len() < series {
        let labels = Labels::new(LABELS.map(|(name, values)| (name, pick(rng, values)))).unwrap();
        let len = if contents.is_empty() { longest } else { rng.usize(1..300) };
        let (style, step) = (if contents.is_empty() { 7 } else { rng.u8(..8) }, 12_000_000 / len as i64);
        let (mut samples, mut time) = (Samples::default(), START + rng.i64(0..60) * 60_000);
        let odd = [f64::NAN, -f64::NAN, f64::INFINITY, f64::NEG_INFINITY, 0.0, -0.0, f64::from_bits(STALE_BITS)];
        let constant = rng.choice([0.0, -0.0, 1.0, 12.5, f64::NAN, f64::from_bits(STALE_BITS)]).unwrap();
        for index in 0..len {
            let value = match style {
                0 | 1 => Value::Float(constant),
                2 => Value::Int(rng.i64(-9..40)),
                3 if index / 7 % 2 == 0 => Value::Text(pick(rng, &["on", "off", "", "é"])),
                3 => Value::Bool(rng.bool()),
                4 if rng.u8(..20) == 0 => Value::Float(rng.choice(odd).unwrap()),
                _ => Value::Float(f64::from(rng.i32(-40..160)) / 4.0),
            };
            samples.push(time, value, 0);
            time += if style % 2 == 0 { 60_000 } else { rng.i64(0..2 * step) };
        }
        contents.entry(labels).or_insert(samples);
    }
    contents
}

fn in_memory(contents: &Contents) -> Session {
    let mut all = Vec::new();
    for (labels, samples) in contents {
        let rows =
            (0..samples.len()).filter(|&row| !samples.extras.is_stale(samples.extras.kind(row), samples.words[row]));
        all.extend(rows.map(|row| {
            let (kind, word) = (samples.extras.kind(row), samples.words[row]);
            let text = if let Value::Text(text) = samples.extras.value(kind, word) { Some(text) } else { None };
            (labels, samples.times[row], kind.to_f64(word), text)
        }));
    }
    let mut columns: Vec<(&str, ArrayRef)> = vec![
        ("series", Arc::new(StringArray::from_iter_values(all.iter().map(|row| row.0.to_string())))),
        (
            "timestamp",
            Arc::new(TimestampMillisecondArray::from_iter_values(all.iter().map(|row| row.1)).with_timezone("UTC")),
        ),
        ("value", Arc::new(Float64Array::from_iter(all.iter().map(|row| row.2)))),
        ("value_text", Arc::new(StringArray::from_iter(all.iter().map(|row| row.3)))),
    ];
    for (name, _) in LABELS {
        let values = all
            .iter()
            .map(|row| String::from_utf8(row.0.as_ref().get(name).into()).ok().filter(|text| !text.is_empty()));
        columns.push((name, Arc::new(values.collect::<StringArray>())));
    }
    let session = empty_session();
    session.context().register_batch("samples", RecordBatch::try_from_iter(columns).unwrap()).unwrap();
    session
}

fn conditions(rng: &mut Rng) -> String {
    let kinds = [&ON_LABELS[..], &ON_LABELS, &ON_TIME, &ON_VALUES, &ON_VALUES];
    let used: Vec<_> = kinds.into_iter().filter(|_| rng.u8(..10) < 3).collect();
    let chosen: Vec<_> = used.into_iter().map(|kind| pick(rng, kind)).collect();
    if chosen.is_empty() { String::new() } else { format!("WHERE {}", chosen.join(" AND ")) }
}

fn aggregate_query(rng: &mut Rng, table: &str) -> String {
    let (key_count, aggregate_count) = (rng.usize(..4), rng.usize(1..5));
    let keys = rng.choose_multiple(KEYS, key_count);
    let columns = keys.iter().copied().chain(rng.choose_multiple(AGGREGATES, aggregate_count));
    let columns: Vec<_> = columns.enumerate().map(|(index, expr)| format!("{expr} AS c{index}")).collect();
    let grouping = if keys.is_empty() { String::new() } else { format!("GROUP BY {}", keys.join(", ")) };
    let from = if rng.u8(..5) == 0 {
        format!("(SELECT * FROM {table} {}) AS inner_rows", conditions(rng))
    } else {
        table.into()
    };
    let query = format!("SELECT {} FROM {from} {} {grouping}", columns.join(", "), conditions(rng));
    if rng.u8(..8) == 0 { format!("SELECT c0, count(*) FROM ({query}) GROUP BY c0") } else { query }
}

struct Engines {
    with_rule: Session,
    without_rule: Session,
    plain: Session,
}

impl Engines {
    fn new(contents: &Contents) -> Self {
        Self::over(Archive::new(contents).plan(), contents)
    }

    /// `contents` is what the plan's sources should read as. They are open, so their files may be gone.
    fn over(plan: Plan, contents: &Contents) -> Self {
        let (with_rule, without_rule) = (session(plan.clone()), session(plan));
        assert!(without_rule.context().remove_optimizer_rule(AggregateInScan::NAME));
        Self { with_rule, without_rule, plain: in_memory(contents) }
    }

    fn agree_on_many(&self, rng: &mut Rng) {
        assert!((0..40).filter(|_| self.agree_on(&aggregate_query(rng, "samples"))).count() > 10);
        for condition in ON_TIME {
            self.agree_on(&format!("SELECT series, timestamp, value FROM samples WHERE {condition}"));
        }
    }

    /// Returns whether the rule applied.
    fn agree_on(&self, sql: &str) -> bool {
        // SQL holds the two zeros equal, and which one a sum gives depends on where it starts.
        let sorted = |session| {
            let mut rows: Vec<_> =
                rows(session, sql).iter().map(|row| format!(",{row},").replace(",-0.0", ",0.0")).collect();
            rows.sort();
            rows
        };
        let expected = sorted(&self.plain);
        assert_eq!(sorted(&self.without_rule), expected, "without the rule: {sql}");
        assert_eq!(sorted(&self.with_rule), expected, "with the rule: {sql}");
        explain(&self.with_rule, sql).contains("SilverpackAggregate")
    }
}

/// `SILVERPACK_SEED` tries other data and queries.
fn rng(test: u64) -> Rng {
    Rng::with_seed(std::env::var("SILVERPACK_SEED").map_or(0, |seed| seed.parse::<u64>().unwrap()) * 16 + test)
}

fn check_aggregates(mut rng: Rng, longest: usize, queries: usize) {
    let engines = Engines::new(&generate(&mut rng, 30, longest));
    let applied = (0..queries).filter(|_| engines.agree_on(&aggregate_query(&mut rng, "samples"))).count();
    assert!(applied * 3 > queries, "the rule applied to only {applied} of {queries} queries");
}

#[test]
fn aggregates_agree() {
    check_aggregates(rng(0), 500, 120);
}

#[test]
fn aggregates_agree_across_tasks_and_partitions() {
    check_aggregates(rng(1), 220_000, 6);
}

#[test]
fn texts_are_counted_in_the_scan() {
    let engines = Engines::new(&generate(&mut rng(5), 40, 500));
    for keys in ["value_text", "series, value_text", "job, value_text, date_trunc('hour', timestamp)"] {
        assert!(
            engines
                .agree_on(&format!("SELECT {keys}, count(*), max(timestamp), sum(value) FROM samples GROUP BY {keys}"))
        );
    }
    assert!(engines.agree_on("SELECT host, count(*) FROM samples WHERE value_text = 'off' GROUP BY host"));
}

#[test]
fn aggregates_of_a_grid_agree() {
    let mut rng = rng(2);
    let engines = Engines::new(&generate(&mut rng, 20, 500));
    for session in [&engines.with_rule, &engines.without_rule] {
        batches(session, "CREATE VIEW points AS SELECT * FROM resample('{host=~\".+\"}', '2m')");
    }
    engines
        .plain
        .context()
        .register_table("points", {
            let table = batches(&engines.with_rule, "SELECT * FROM points");
            engines.plain.context().read_batches(table).unwrap().into_view()
        })
        .unwrap();
    assert!(engines.agree_on("SELECT timestamp, job, sum(value), count(*) FROM points GROUP BY 1, 2"));
    let queries = std::iter::repeat_with(|| aggregate_query(&mut rng, "points"));
    assert!(queries.filter(|sql| !sql.contains("value_text")).take(25).filter(|sql| engines.agree_on(sql)).count() > 8);
}

#[test]
fn filtered_rows_agree() {
    let mut rng = rng(3);
    let engines = Engines::new(&generate(&mut rng, 20, 500));
    let awkward = [
        "(timestamp < '2024-01-31T22:30:00Z' OR timestamp > '2024-02-01T00:30:00Z')",
        "timestamp IN ('2024-01-31T23:00:00Z', '2024-01-31T23:10:00Z', '2024-01-31T23:12:00Z', '2024-01-31T23:14:00Z')",
        "timestamp > '2024-01-31T22:59:59.9995Z'",
        "timestamp = '2024-01-31T23:00:00Z'",
        "'2024-01-31T23:00:00Z' > timestamp",
        "CAST(timestamp AS TIMESTAMP) >= '2024-01-31T23:00:00'",
        "timestamp AT TIME ZONE 'Asia/Tokyo' >= '2024-02-01T08:00:00'",
    ];
    for condition in ON_LABELS.iter().chain(&ON_TIME).chain(&awkward) {
        engines.agree_on(&format!("SELECT series, timestamp, value, job FROM samples WHERE {condition}"));
    }
}

#[test]
fn windows_and_orders_agree() {
    let engines = Engines::new(&generate(&mut rng(4), 12, 210_000));
    let gaps = "SELECT series, max(gap), count(gap), max(seen) FROM (
        SELECT series, timestamp - lag(timestamp) OVER w AS gap, row_number() OVER w AS seen
        FROM samples AS s WHERE value > 38 OR job IS NULL AND value > 30 WINDOW w AS (PARTITION BY s.series ORDER BY timestamp)
    ) GROUP BY series";
    engines.agree_on(gaps);
    assert!(!explain(&engines.with_rule, gaps).contains("SortExec"));
    engines.agree_on("SELECT host, max(value) OVER (PARTITION BY series) FROM samples WHERE timestamp < '2024-01-31T22:40:00Z' AND value > 39");
    for order in ["__name__", "__name__ NULLS FIRST", "series"] {
        let sql = format!("SELECT {} FROM samples WHERE value > 39 ORDER BY {order}", order.split(' ').next().unwrap());
        assert_eq!(rows(&engines.with_rule, &sql), rows(&engines.plain, &sql), "{sql}");
    }
}

/// The samples that `keep` accepts by their time.
fn filtered(contents: &Contents, mut keep: impl FnMut(i64) -> bool) -> Contents {
    let mut kept = Contents::new();
    for (labels, samples) in contents {
        for row in (0..samples.len()).filter(|&row| keep(samples.times[row])) {
            let value = samples.extras.value(samples.extras.kind(row), samples.words[row]);
            kept.entry(labels.clone()).or_default().push(samples.times[row], value, 0);
        }
    }
    kept
}

/// What a block can hold: one float a moment.
fn as_floats(contents: &Contents) -> Contents {
    let convert = |samples: &Samples| {
        let mut floats = Samples::default();
        for row in (0..samples.len()).filter(|&row| row == 0 || samples.times[row - 1] < samples.times[row]) {
            let value = samples.extras.kind(row).to_f64(samples.words[row]).unwrap_or(0.25);
            floats.push(samples.times[row], Value::Float(value), 0);
        }
        floats
    };
    contents.iter().map(|(labels, samples)| (labels.clone(), convert(samples))).collect()
}

/// A series of texts, which blocks cannot hold but queries ask for.
fn texts() -> Contents {
    let mut samples = Samples::default();
    samples.push(START, Value::Text("on"), 0);
    [("door".parse().unwrap(), samples)].into()
}

fn write_blocks(contents: &Contents, folder: &Path) {
    let options = export::Options { block_duration: Some(Duration::from_hours(1)), ..Default::default() };
    export_with(&Archive::new(contents).plan(), folder, &options, |_| ()).unwrap();
}

#[test]
fn blocks_agree() {
    let (mut rng, folder, texts) = (rng(6), tempfile::tempdir().unwrap(), (texts(), Archive::new(&texts())));
    let mut contents = as_floats(&generate(&mut rng, 30, 2000));
    write_blocks(&contents, folder.path());
    contents.extend(texts.0);
    Engines::over(Plan::new(Dataset::open([folder.path(), texts.1.0.path()]).unwrap()), &contents)
        .agree_on_many(&mut rng);
}

#[test]
fn overlapping_sources_agree() {
    let (mut rng, folder) = (rng(7), tempfile::tempdir().unwrap());
    let mut contents = as_floats(&generate(&mut rng, 30, 2000));
    let within =
        |minutes: std::ops::Range<i64>| filtered(&contents, |time| minutes.contains(&((time - START) / 60_000)));
    write_blocks(&within(50..150), folder.path());
    let archives = [within(0..80), within(70..i64::MAX), within(100..110), texts()].map(|part| Archive::new(&part));
    let paths = archives.iter().map(|archive| archive.0.path()).chain([folder.path()]);
    let plan = Plan::new(Dataset::open(paths).unwrap());
    contents.extend(texts());
    Engines::over(plan, &contents).agree_on_many(&mut rng);
}

#[test]
fn replicas_agree_with_their_whole_scan() {
    let (mut rng, folder) = (rng(8), tempfile::tempdir().unwrap());
    let truth = as_floats(&generate(&mut rng, 30, 2000));
    let mut replica = |name: &str, delay: i64| -> Contents {
        let outages: Vec<_> = (0..30).map(|_| rng.u8(..4) == 0).collect();
        let seen = filtered(&truth, |time| !outages[((time - START) / 600_000) as usize % outages.len()]);
        let relabel = |(labels, mut samples): (Labels, Samples)| {
            samples.times.iter_mut().for_each(|time| *time += delay);
            let pairs = labels.as_ref().iter().chain([(b"copy"[..].into(), name.as_bytes().into())]);
            (Labels::new(pairs).unwrap(), samples)
        };
        seen.into_iter().map(relabel).collect()
    };
    write_blocks(&replica("a", 0), folder.path());
    let archives = [replica("b", 1700), texts()].map(|part| Archive::new(&part));
    let paths = archives.iter().map(|archive| archive.0.path()).chain([folder.path()]);
    let options = OpenOptions { replica_labels: vec!["copy".into()], ..OpenOptions::default() };
    let (plan, mut joined) = (Plan::new(Dataset::open_with(paths, &options).unwrap()), Contents::new());
    for decoded in plan.map_tasks(|task| task.decode(Needs::ALL)) {
        decoded.unwrap().runs().for_each(|(labels, _, run)| joined.entry(labels.to_owned()).or_default().extend(run));
    }
    let engines = Engines::over(plan.clone(), &joined);
    engines.agree_on_many(&mut rng);

    let omitted = |sql| {
        plan.dataset.tally().take();
        batches(&engines.with_rule, sql);
        plan.dataset.tally().take()
    };
    let once = omitted("SELECT max(value) FROM samples");
    assert!(!once.is_empty());
    assert_eq!(omitted("SELECT count(*) FROM samples WHERE value = (SELECT max(value) FROM samples)"), once);
}

//! `silverpack scan` in every format, and `silverpack plot`.

use std::io::Read;
use std::path::Path;
use std::process::{Command, Stdio};

use arrow_array::RecordBatch;
use silverpack::series::{Bucket, Histogram, STALE_BITS, Samples, Value};
use silverpack::{Labels, ReaderBuilder, TimeUnit, WriteOptions, Writer};
use tempfile::TempDir;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/blocks");
const AWKWARD: &str = " a \"b\", c\\d\r\n<script>&amp;\x1b[2J\u{9b}\té ";

fn command(folder: &TempDir, args: &[&str]) -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_silverpack"));
    command.current_dir(folder).args(args).env_remove("CLICOLOR_FORCE");
    command
}

/// Checks the exit code, and returns stdout if that is 0 and stderr otherwise.
#[track_caller]
fn run(folder: &TempDir, code: i32, args: &[&str]) -> String {
    let output = command(folder, args).output().unwrap();
    assert_eq!(output.status.code(), Some(code), "{args:?}: {}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(if code == 0 { output.stdout } else { output.stderr }).unwrap()
}

fn labels(metric: &str, note: &str) -> Labels {
    Labels::new([("__name__", metric), ("note", note)]).unwrap()
}

fn floats(values: impl IntoIterator<Item = f64>) -> Samples {
    let mut samples = Samples::default();
    (0..).zip(values).for_each(|(row, value)| samples.push(1_740_830_400_001 + row * 1000, Value::Float(value), 0));
    samples
}

/// A folder with these series in `in.svp`.
fn archive(unit: TimeUnit, mut series: Vec<(Labels, Samples)>) -> TempDir {
    series.sort_by(|a, b| a.0.cmp(&b.0));
    let mut writer = Writer::new(Vec::new(), WriteOptions { unit, ..WriteOptions::default() }).unwrap();
    for (labels, samples) in &series {
        samples.runs(0..samples.len()).for_each(|run| writer.write(labels.as_ref(), run).unwrap());
    }
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in.svp"), writer.finish().unwrap()).unwrap();
    folder
}

fn every_kind(unit: TimeUnit) -> TempDir {
    let positive = vec![Bucket { index: 1, count: 3 }, Bucket { index: 4, count: 2 }];
    let histogram = Histogram { count: 5, sum: 0.1 + 0.2, schema: 3, positive, ..Histogram::default() };
    let texts = ["", " ", "NA", "007", "null", AWKWARD].map(Value::Text);
    let others = [Value::Int(i64::MIN + 1), Value::Uint(u64::MAX), Value::Bool(false), Value::Histogram(&histogram)];
    let mut mixed = Samples::default();
    (1..).zip(texts.into_iter().chain(others)).for_each(|(row, value)| mixed.push(row / 2 - 3, value, row % 3 * 1001));
    let nans = [STALE_BITS, 0x7ff8 << 48, 0x7ff8 << 48 | 1, u64::MAX].map(f64::from_bits);
    let numbers = [0.0, -0.0, 0.0, 0.1, 0.1, 0.1, 1e21, 5e-324, f64::MAX, f64::INFINITY, f64::NEG_INFINITY];
    let raw = Labels::new([(&b"c d"[..], &b"\0\xff"[..])]).unwrap();
    archive(
        unit,
        vec![
            (labels("a.b", AWKWARD), floats(numbers.into_iter().chain(nans))),
            (labels("mixed", ""), mixed),
            (raw, floats([1.0])),
        ],
    )
}

/// Arrow compares floats by their bits.
fn rows(path: &Path) -> Vec<RecordBatch> {
    let reader = ReaderBuilder::open(path).unwrap().with_stale_markers(true).with_batch_size(1).build();
    reader.collect::<Result<_, _>>().unwrap()
}

#[track_caller]
fn assert_round_trip(folder: &TempDir, file: &str) {
    run(folder, 0, &["scan", "in.svp", "--keep-stale", "-o", file]);
    run(folder, 0, &["pack", file, "-o", "back.svp", "--force"]);
    assert_eq!(rows(&folder.path().join("back.svp")), rows(&folder.path().join("in.svp")), "{file}");
}

#[test]
fn pack_reads_back_whatever_scan_writes() {
    for folder in [TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond].map(every_kind) {
        ["out.csv", "out.jsonl", "out.arrow", "out.parquet"].iter().for_each(|file| assert_round_trip(&folder, file));
    }
}

#[test]
fn the_furthest_times_come_back() {
    let mut samples = floats([1.0, 2.0, 3.0, 4.0]);
    samples.times = vec![i64::MIN, -62_167_219_200_001, 253_402_300_800_000, i64::MAX];
    let folder = archive(TimeUnit::Millisecond, vec![(labels("m", ""), samples)]);
    ["out.csv", "out.jsonl", "out.parquet"].iter().for_each(|file| assert_round_trip(&folder, file));
}

#[test]
fn text_formats_look_as_documented() {
    let folder = archive(TimeUnit::Millisecond, vec![(labels("m", "x"), floats([3.0, f64::INFINITY]))]);
    let scan = |format| run(&folder, 0, &["scan", "in.svp", "--format", format]);
    let csv = r#"series,timestamp,value
"m{note=""x""}",2025-03-01T12:00:00.001Z,3.0
"m{note=""x""}",2025-03-01T12:00:01.001Z,+Inf
"#;
    let jsonl = r#"{"series":"m{note=\"x\"}","timestamp":"2025-03-01T12:00:00.001Z","value":3.0}
{"series":"m{note=\"x\"}","timestamp":"2025-03-01T12:00:01.001Z","value":"+Inf"}
"#;
    let table = r#"series       timestamp                 value
───────────  ────────────────────────  ─────
m{note="x"}  2025-03-01T12:00:00.001Z      3
m{note="x"}  2025-03-01T12:00:01.001Z   +Inf
"#;
    let openmetrics = "m{note=\"x\"} 3 1740830400.001\nm{note=\"x\"} +Inf 1740830401.001\n# EOF\n";
    assert_eq!(["csv", "jsonl", "table", "openmetrics", "null"].map(scan), [csv, jsonl, table, openmetrics, ""]);
    assert_eq!(run(&folder, 0, &["scan", "in.svp", "--match", "none"]), "series,timestamp,value\n");
}

#[test]
fn long_labels_are_written_in_full() {
    let note = "n".repeat(500_000);
    let folder = archive(TimeUnit::Millisecond, vec![(labels("m", &note), floats((0..150).map(f64::from)))]);
    let csv = run(&folder, 0, &["scan", "in.svp", "--columns", "note,value"]);
    assert!(csv.lines().skip(1).eq((0..150).map(|row| format!("{note},{row}.0"))));
}

#[test]
fn openmetrics_keeps_label_text_and_names_what_it_cannot_hold() {
    let series = [labels("a.b", AWKWARD), labels("c", AWKWARD)].map(|labels| (labels, floats([-0.0, 0.1, 1e300])));
    assert_round_trip(&archive(TimeUnit::Millisecond, series.into()), "out.om");
    let folder = every_kind(TimeUnit::Millisecond);
    let fail = |selector| run(&folder, 1, &["scan", "in.svp", "--keep-stale", "--match", selector, "-o", "out.om"]);
    assert!(fail("mixed").contains("mixed: OpenMetrics cannot hold text"));
    assert!(fail(r#"{"a.b"}"#).contains("stale markers"));
    assert!(fail(r#"{"c d"!=""}"#).contains("without a name"));
    assert_eq!(std::fs::read_dir(&folder).unwrap().count(), 1);
}

#[test]
fn blocks_keep_every_bit_of_a_float() {
    let values = [1.0, f64::NAN, f64::from_bits(STALE_BITS)];
    let folder = archive(TimeUnit::Millisecond, vec![(labels("m", AWKWARD), floats(values))]);
    run(&folder, 0, &["scan", "in.svp", "--format", "prometheus", "-o", "blocks"]);
    assert_eq!(rows(&folder.path().join("blocks")), rows(&folder.path().join("in.svp")));
    if cfg!(feature = "sql") {
        let query = "SELECT series, timestamp, value FROM samples ORDER BY timestamp DESC";
        run(&folder, 0, &["sql", "in.svp", "-c", query, "--format", "prometheus", "-o", "queried"]);
        assert_eq!(rows(&folder.path().join("queried")), rows(&folder.path().join("in.svp"))[..2]);
    }
}

#[test]
fn nothing_steers_a_terminal() {
    let folder = every_kind(TimeUnit::Millisecond);
    let table = run(&folder, 0, &["scan", "in.svp", "--format", "table", "--columns", "series,note,value_text"]);
    for text in [table, run(&folder, 0, &["plot", "in.svp"])] {
        assert!(text.contains("<script>") && text.chars().all(|c| c == '\n' || !c.is_control()), "{text}");
    }
}

#[test]
fn outputs_are_not_replaced_or_misnamed_by_accident() {
    let folder = every_kind(TimeUnit::Millisecond);
    std::fs::write(folder.path().join("out.csv"), "mine").unwrap();
    assert!(run(&folder, 1, &["scan", "in.svp", "-o", "out.csv"]).contains("--force"));
    assert_eq!(std::fs::read(folder.path().join("out.csv")).unwrap(), b"mine");
    run(&folder, 0, &["scan", "in.svp", "-o", "out.csv", "--force"]);
    assert!(run(&folder, 2, &["scan", "in.svp", "-o", "out.svp"]).contains("pack"));
    assert!(run(&folder, 2, &["scan", "in.svp", "--format", "prometheus"]).contains("-o DIR"));
    assert!(run(&folder, 2, &["plot", "in.svp", "-o", "chart.png"]).contains(".svg"));
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = tempfile::tempdir().unwrap();
    for format in ["table", "csv", "jsonl", "arrow", "parquet", "openmetrics"] {
        let mut scan = command(&folder, &["scan", EXAMPLE, "--format", format]);
        let mut child = scan.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
        child.stdout.take().unwrap().read_exact(&mut [0; 4]).unwrap();
        let output = child.wait_with_output().unwrap();
        assert_eq!((output.status.code(), &*String::from_utf8_lossy(&output.stderr)), (Some(0), ""), "{format}");
    }
}

#[test]
fn a_chart_keeps_a_lone_peak_and_its_labels_as_text() {
    let spiky = floats((0..300_000).map(|row| if row == 123_456 { 800.0 } else { 1.0 }));
    let series = [(AWKWARD, spiky), ("flat", floats([300.0; 9])), ("least", floats([2.0; 9]))];
    let folder = archive(TimeUnit::Millisecond, series.map(|(note, samples)| (labels("m", note), samples)).into());
    let chart = run(&folder, 0, &["plot", "in.svp", "--limit", "2", "--width", "80"]);
    assert!(chart.lines().any(|line| line.starts_with("800 ┤") && line.matches('*').count() == 1), "{chart}");
    assert!(chart.contains("the 2 largest of 3 series") && !chart.contains("least"));
    assert!(chart.lines().all(|line| line.chars().count() <= 80));

    run(&folder, 0, &["plot", "in.svp", "-o", "chart.svg"]);
    let svg = std::fs::read_to_string(folder.path().join("chart.svg")).unwrap();
    assert!(svg.contains("&lt;script&gt;&amp;amp;") && !svg.contains("<script") && svg.len() < 100_000);
    assert!(svg.contains(r#">{note="least"}</text>"#) && svg.chars().all(|c| c == '\n' || !c.is_control()));
    assert!(run(&folder, 1, &["plot", "in.svp", "--match", "none"]).contains("nothing to plot"));
}

#[cfg(feature = "sql")]
#[test]
fn a_query_may_have_columns_of_any_type() {
    let folder = every_kind(TimeUnit::Millisecond);
    let query = "SELECT CAST(0.1 AS REAL) AS r, CAST(1.5 AS DECIMAL(5, 2)) AS d, DATE '2025-03-01' AS day, NULL AS n, \
                 true AS b, array_agg(column1) AS l, named_struct('x', 1, 'y', '') AS s \
                 FROM (VALUES ('a,\"b'), (NULL))";
    let sql = |format| run(&folder, 0, &["sql", "in.svp", "-c", query, "--format", format]);
    let csv = r#"0.1,1.50,2025-03-01,,true,"[""a,\""b"",null]","{""x"":1,""y"":""""}""#;
    assert_eq!(sql("csv"), format!("r,d,day,n,b,l,s\n{csv}\n"));
    let json = r#"{"r":0.1,"d":1.50,"day":"2025-03-01","n":null,"b":true,"l":["a,\"b",null],"s":{"x":1,"y":""}}"#;
    assert_eq!(sql("jsonl").trim_end(), json);
    assert!(run(&folder, 1, &["sql", "in.svp", "-c", query, "--format", "openmetrics"]).contains("`series`"));
}

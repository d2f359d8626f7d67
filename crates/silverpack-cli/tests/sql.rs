//! `silverpack sql`, `silverpack bench --sql`, and the page of recipes.

#![cfg(feature = "sql")]

use std::io::Write;
use std::process::{Command, Output, Stdio};

use silverpack::series::Run;
use silverpack::{Labels, WriteOptions, Writer};
use tempfile::NamedTempFile;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/blocks");
const RECIPES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/recipes.md");

fn silverpack(args: &[&str], input: &str) -> Output {
    let mut command = Command::new(env!("CARGO_BIN_EXE_silverpack"));
    let mut child =
        command.args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    child.stdin.take().unwrap().write_all(input.as_bytes()).unwrap();
    child.wait_with_output().unwrap()
}

fn stdout(output: Output) -> String {
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Each query on the page, with the result shown below it.
fn recipes() -> Vec<(String, String)> {
    let page = std::fs::read_to_string(RECIPES).unwrap().replace("\r\n", "\n");
    let recipe = |text: &str| {
        let (sql, rest) = text.split_once("```\n```csv\n").unwrap();
        (sql.to_owned(), rest.split_once("```").unwrap().0.to_owned())
    };
    page.split("```sql\n").skip(1).map(recipe).collect()
}

#[test]
fn recipes_give_what_the_page_shows() {
    assert_eq!(recipes().len(), 9);
    for (sql, shown) in recipes() {
        assert_eq!(stdout(silverpack(&["sql", EXAMPLE], &sql)), shown, "{sql}");
    }
}

#[test]
fn the_capacity_recipe_finds_the_trend_of_the_last_month() {
    // Steady for ten days, then losing 2 GB a day for 31.
    let times: Vec<i64> = (0..=41 * 288).map(|index| index * 300_000).collect();
    let free: Vec<_> = times.iter().map(|&time| 1e9 * (102.0 - 2.0 * (time as f64 / 864e5 - 10.0).max(0.0))).collect();
    let labels: Labels = r#"node_memory_MemAvailable_bytes{instance="a"}"#.parse().unwrap();
    let mut writer = Writer::new(NamedTempFile::with_suffix(".svp").unwrap(), WriteOptions::default()).unwrap();
    writer.write(labels.as_ref(), Run::of_floats(&times, &free)).unwrap();
    let month = writer.finish().unwrap();
    let (sql, _) = recipes().into_iter().find(|(sql, _)| sql.contains("regr_slope")).unwrap();
    let result = stdout(silverpack(&["sql", month.path().to_str().unwrap()], &sql));
    let numbers: Vec<f64> =
        result.lines().nth(1).unwrap().split(',').skip(1).map(|cell| cell.parse().unwrap()).collect();
    assert_eq!(numbers, [40.0, -2.0, 20.0]);
}

#[test]
fn a_script_runs_in_order_and_stops_at_its_first_error() {
    let script =
        "\u{feff}-- saved on Windows\r\nCREATE VIEW v AS SELECT ';' AS a;\r\nSELECT * FROM v;\r\nSELEC 1; SELECT 2";
    let output = silverpack(&["sql", EXAMPLE], script);
    assert_eq!((output.status.code(), &*output.stdout), (Some(2), &b"a\n;\n"[..]));
    assert!(String::from_utf8_lossy(&output.stderr).contains("SELEC"));
}

#[test]
fn a_file_holds_one_result_or_does_not_appear() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("out.jsonl");
    let run = |sql| silverpack(&["sql", EXAMPLE, "-o", path.to_str().unwrap(), "-c", sql], "");
    assert_eq!(run("SELECT 1; SELECT 2").status.code(), Some(2));
    assert_eq!(run("SELECT CAST(job AS INT) FROM samples").status.code(), Some(1));
    assert!(!path.exists());
    stdout(run("CREATE VIEW v AS SELECT count(*) AS n FROM series; SELECT * FROM v"));
    assert_eq!(std::fs::read_to_string(&path).unwrap(), "{\"n\":872}\n");
}

#[test]
fn stale_markers_are_counted_or_kept() {
    let count = ["sql", EXAMPLE, "-c", "SELECT count(*) AS n FROM samples"];
    let output = silverpack(&count, "");
    assert!(String::from_utf8_lossy(&output.stderr).contains("15 stale markers left out"));
    assert_eq!(stdout(output), "n\n241725\n");
    assert_eq!(stdout(silverpack(&[&count[..], &["--keep-stale"]].concat(), "")), "n\n241740\n");
}

#[test]
fn a_result_can_be_written_as_samples() {
    let sql = "SELECT series, timestamp, value FROM resample('node_load1', '1h')";
    let text = stdout(silverpack(&["sql", EXAMPLE, "--format", "openmetrics", "-c", sql], ""));
    assert!(text.contains("node_load1{") && text.ends_with("# EOF\n"), "{text}");
}

#[test]
fn bench_times_a_query() {
    let sql = "SELECT max(value) FROM samples WHERE __name__ = 'up'";
    let report: serde_json::Value =
        serde_json::from_str(&stdout(silverpack(&["bench", EXAMPLE, "--json", "--sql", sql], ""))).unwrap();
    assert_eq!(report["samples"], 241_740);
    assert_eq!(silverpack(&["bench", EXAMPLE, "--sql", "SELECT absent FROM samples"], "").status.code(), Some(2));
}

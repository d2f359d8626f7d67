//! `pack`, `info`, `verify` and `bench`, and how commands fail.

use std::process::{Command, Output};

use serde_json::Value;

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/blocks");

fn run(args: &[&str]) -> Output {
    Command::new(env!("CARGO_BIN_EXE_silverpack")).args(args).output().unwrap()
}

fn stdout(args: &[&str]) -> String {
    let output = run(args);
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

fn failure(args: &[&str], code: i32) -> String {
    let output = run(args);
    assert_eq!(output.status.code(), Some(code), "{args:?}");
    String::from_utf8(output.stderr).unwrap()
}

#[test]
fn an_archive_scans_as_its_blocks_do_and_reports_its_bytes() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("metrics.svp");
    let archive = path.to_str().unwrap();
    let scan = |source| stdout(&["scan", source, "--match", r#"{__name__=~"node_cpu.*"}"#, "--format", "csv"]);
    for codec in ["gorilla", "auto"] {
        stdout(&["pack", EXAMPLE, "-o", archive, "--codec", codec, "--force"]);
        stdout(&["verify", archive]);
        assert!(scan(archive).lines().count() > 1_000 && scan(archive) == scan(EXAMPLE));
        let info: Value = serde_json::from_str(&stdout(&["info", archive, "--json"])).unwrap();
        assert_eq!([&info["series"], &info["samples"], &info["bytes"]], [872, 241_740, path.metadata().unwrap().len()]);
        assert_eq!(info["codecs"][0]["name"] == "gorilla", codec == "gorilla");
    }
    assert!(stdout(&["info", archive]).contains("costliest metrics"));
    for source in [archive, EXAMPLE] {
        let info: Value = serde_json::from_str(&stdout(&["info", source, "--match", "node_load1", "--json"])).unwrap();
        assert_eq!([&info["series"], &info["samples"]], [1, 278]);
        let name = info["labels"].as_array().unwrap().iter().find(|label| label["name"] == "__name__").unwrap();
        assert_eq!([&name["values"], &name["bytes"], &name["series"]], [1, 10, 1]);
    }
    assert!(failure(&["bench", archive, "--columns", "typo"], 2).contains("no column `typo`"));
    let bench: Value = serde_json::from_str(&stdout(&["bench", archive, "--json", "--threads", "3"])).unwrap();
    assert_eq!([&bench["samples"], &bench["threads"]], [241_725, 3]);
    assert!(failure(&["pack", EXAMPLE, "-o", archive], 1).contains("--force"));

    let mut bytes = std::fs::read(&path).unwrap();
    bytes[10_000] ^= 4;
    std::fs::write(&path, bytes).unwrap();
    let again = folder.path().join("again.svp");
    for args in [
        &["verify", archive][..],
        &["scan", archive, "--format", "null"],
        &["pack", archive, "-o", again.to_str().unwrap()],
    ] {
        assert!(failure(args, 1).contains("metrics.svp: byte "));
    }
    assert_eq!(folder.path().read_dir().unwrap().count(), 1, "a failed pack leaves nothing behind");
}

#[test]
fn from_is_inclusive_and_to_is_not() {
    let times = |range: &[&str]| {
        stdout(&[&["scan", EXAMPLE, "--match", "node_load1", "--columns", "timestamp"], range].concat())
    };
    let all = times(&[]);
    let all: Vec<_> = all.lines().skip(1).collect();
    assert!(times(&["--from", all[3], "--to", all[6]]).lines().skip(1).eq(all[3..6].iter().copied()));
}

#[test]
fn bad_usage_exits_2_and_a_missing_source_1() {
    for bad in [["--match", "up{"], ["--columns", "nope"], ["--from", "noon"], ["--threads", "0"]] {
        failure(&[&["scan", EXAMPLE], &bad[..]].concat(), 2);
    }
    assert!(failure(&["info", "no-such-folder"], 1).contains("no-such-folder"));
    let bench = |level| {
        Command::new(env!("CARGO_BIN_EXE_silverpack"))
            .args(["bench", EXAMPLE, "--json"])
            .env("SILVERPACK_SIMD", level)
            .output()
            .unwrap()
    };
    assert!(String::from_utf8_lossy(&bench("scalar").stdout).contains(r#""simd": "scalar""#));
    assert_eq!(bench("sse").status.code(), Some(2));
}

//! `silverpack append`.

use std::io::Write;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use tempfile::{TempDir, tempdir};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/blocks");

fn start(folder: &TempDir, args: &[&str]) -> Child {
    let mut command = Command::new(env!("CARGO_BIN_EXE_silverpack"));
    command.current_dir(folder).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    command.spawn().unwrap()
}

/// Closes its input, checks the exit code, and returns all that it printed.
#[track_caller]
fn finish(child: Child, code: i32) -> String {
    let output = child.wait_with_output().unwrap();
    let printed = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
    assert_eq!(output.status.code(), Some(code), "{printed}");
    printed
}

#[track_caller]
fn run(folder: &TempDir, code: i32, args: &[&str]) -> String {
    finish(start(folder, args), code)
}

fn send(writer: &mut Child, text: &str) {
    writer.stdin.as_mut().unwrap().write_all(text.as_bytes()).unwrap();
}

fn values(folder: &TempDir) -> String {
    let output = start(folder, &["scan", "out", "--columns", "value"]).wait_with_output().unwrap();
    String::from_utf8(output.stdout).unwrap().lines().skip(1).collect::<Vec<_>>().join(" ")
}

fn archives(folder: &TempDir) -> usize {
    let entries = std::fs::read_dir(folder.path().join("out")).into_iter().flatten();
    entries.filter(|entry| entry.as_ref().unwrap().path().extension().is_some_and(|it| it == "svp")).count()
}

#[track_caller]
fn wait_until(is_done: impl Fn() -> bool) {
    let start = Instant::now();
    while !is_done() {
        assert!(start.elapsed() < Duration::from_secs(60));
        std::thread::sleep(Duration::from_millis(20));
    }
}

#[test]
fn a_silent_stream_is_readable_and_survives_a_kill() {
    let folder = tempdir().unwrap();
    let mut writer = start(&folder, &["append", "out", "--input-format", "influx"]);
    send(&mut writer, "air,room=lab t=21.5 1740830400000000000\nair,room=lab t=2");
    wait_until(|| values(&folder) == "21.5");
    assert!(run(&folder, 1, &["append", "out", "--compact"]).contains("another writer"));
    writer.kill().unwrap();
    writer.wait().unwrap();
    assert_eq!((values(&folder), archives(&folder)), ("21.5".into(), 0));

    let mut writer = start(&folder, &["append", "out", "-", "--input-format", "influx", "--compact"]);
    send(&mut writer, "air,room=lab t=21.5 1740830400000000000\nair,room=lab t=22 1740830401000000000\n");
    assert!(finish(writer, 0).contains("committed 2 samples"));
    assert_eq!((values(&folder), archives(&folder)), ("21.5 22.0".into(), 1));
}

#[test]
fn a_stream_is_sealed_by_age_and_keeps_what_came_before_a_fault() {
    let folder = tempdir().unwrap();
    let mut writer = start(&folder, &["append", "out", "--input-format", "prometheus", "--seal-age", "100ms"]);
    send(&mut writer, "# HELP up Whether it answered.\nup 1 1740830400000\n");
    wait_until(|| archives(&folder) == 1);
    send(&mut writer, "up one 1740830401000\n");
    let printed = finish(writer, 1);
    assert!(printed.contains("committed 1 samples") && printed.contains("line 3"), "{printed}");
    assert_eq!(values(&folder), "1.0");
    let dataset = silverpack::Dataset::open([folder.path().join("out")]).unwrap();
    assert_eq!(dataset.metadata().unwrap()["up"].help, "Whether it answered.");
}

#[test]
fn blocks_and_tables_are_added_once() {
    let folder = tempdir().unwrap();
    assert!(run(&folder, 0, &["append", "blocks", EXAMPLE]).contains("added 241,740 samples"));
    assert!(run(&folder, 0, &["append", "blocks", EXAMPLE]).contains("added 0 samples"));
    let add = |code, rows: &str| {
        std::fs::write(folder.path().join("air.csv"), format!("time,t\n{rows}")).unwrap();
        run(&folder, code, &["append", "out", "air.csv"])
    };
    assert!(add(0, "2025-03-01,1\n2025-03-02,2\n").contains("added 2 samples"));
    assert!(add(0, "2025-03-01,1\n2025-03-02,2\n2025-03-03,3\n").contains("added 1 samples"));
    assert!(add(1, "2025-03-01,7\n2025-03-02,8\n").contains("--source-label"));
    assert_eq!(values(&folder), "1.0 2.0 3.0");
    assert!(run(&folder, 2, &["append", "out", "--match", "t"]).contains("--match"));
    assert!(run(&folder, 1, &["append", "air.csv", "air.csv"]).contains("this is a file"));
}

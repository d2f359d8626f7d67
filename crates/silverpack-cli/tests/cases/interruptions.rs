//! Files that change under a reader, and signals.

use std::fs;
use std::io::{Read, Write};
use std::os::unix::process::ExitStatusExt;
use std::process::Child;
use std::time::{Duration, Instant};

use crate::support::{Scratch, finish};

/// Starts a scan, which soon waits for its pipe to be read. After `change`, it must give only old rows, and
/// either all of them or an error. Returns whether it failed.
fn scan_across(here: &Scratch, source: &str, change: impl FnOnce()) -> bool {
    let line = format!("scan {source} --columns value --threads 1");
    let expected = here.output(&line);
    let (mut child, mut first) = (here.command(&line).spawn().unwrap(), [0; 100]);
    child.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    change();
    let output = child.wait_with_output().unwrap();
    let (rest, message) = (&expected.as_bytes()[first.len()..], String::from_utf8(output.stderr).unwrap());
    match output.status.code() {
        Some(0) => assert!(output.stdout == rest),
        code => {
            assert!(code == Some(1) && message.contains("changed") && rest.starts_with(&output.stdout), "{message}")
        }
    }
    !output.status.success()
}

#[test]
fn an_archive_that_is_overwritten_or_cut_gives_no_new_rows() {
    let here = Scratch::new();
    here.archive("same.svp", 400, 1000.0);
    here.archive("small.svp", 3, 1000.0);
    here.write("empty", "");
    for flags in ["", " --no-mmap"] {
        for other in ["same.svp", "small.svp", "empty"] {
            here.archive("old.svp", 400, 2000.0);
            let has_failed = scan_across(&here, &format!("old.svp{flags}"), || here.copy(here.path(other), "old.svp"));
            // Reading by range may have fetched everything before the change.
            assert!(has_failed || !flags.is_empty());
        }
    }
}

#[test]
fn a_block_whose_chunks_or_index_are_cut_gives_an_error() {
    let here = Scratch::new();
    here.archive("all.svp", 400, 0.0);
    for file in ["chunks/000001", "index"] {
        here.output("scan all.svp --format prometheus --block-duration 30d -o blocks --force");
        assert!(scan_across(&here, "blocks", || here.write(&format!("blocks/{}/{file}", here.list("blocks")[0]), "")));
    }
}

#[test]
fn an_archive_that_is_replaced_by_renaming_reads_as_it_was() {
    let here = Scratch::new();
    here.archive("old.svp", 100, 0.0);
    here.archive("new.svp", 100, 1000.0);
    let expected = here.output("scan old.svp --columns value");
    let (mut child, mut first) = (here.command("scan old.svp --columns value").spawn().unwrap(), [0; 100]);
    child.stdout.as_mut().unwrap().read_exact(&mut first).unwrap();
    fs::rename(here.path("new.svp"), here.path("old.svp")).unwrap();
    assert!(finish(child, 0).0 == expected[first.len()..]);
}

fn stop(mut child: Child, signal: i32) {
    // SAFETY: the child has not been waited for, so the id is still its own.
    assert_eq!(unsafe { libc::kill(child.id() as i32, signal) }, 0);
    let _input = child.stdin.take();
    assert_eq!(child.wait().unwrap().signal(), Some(signal));
}

#[test]
fn a_signal_leaves_no_temporary_files() {
    let here = Scratch::new();
    here.archive("all.svp", 2000, 0.0);
    ["out", "tmp"].iter().for_each(|name| fs::create_dir(here.path(name)).unwrap());
    let start = |line| here.command(line).env("TMPDIR", here.path("tmp")).spawn().unwrap();
    for signal in [libc::SIGINT, libc::SIGTERM] {
        let mut packing = start("pack - --input-format influx -o out/a.svp");
        packing.stdin.as_mut().unwrap().write_all("m value=1 1700000000000\n".repeat(100_000).as_bytes()).unwrap();
        stop(packing, signal);

        let exporting = start("scan all.svp --format prometheus -o out/blocks");
        let deadline = Instant::now() + Duration::from_secs(60);
        while here.list("out").is_empty() {
            assert!(Instant::now() < deadline);
            std::thread::yield_now();
        }
        stop(exporting, signal);
        assert_eq!((here.list("out"), here.list("tmp")), (vec![], vec![]));
    }
}

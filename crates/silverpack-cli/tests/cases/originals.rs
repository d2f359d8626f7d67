//! After exit status 0 it must be safe to delete what was read.

use std::fs;

use crate::support::{BLOCKS, Scratch, finish};

const HEADER: &str = "time,temp\n";

fn table(rows: &[(u32, &str)]) -> String {
    rows.iter().fold(HEADER.into(), |text, (minute, value)| format!("{text}2025-03-01T00:{minute:02}:00Z,{value}\n"))
}

#[test]
fn an_input_is_replaced_only_by_all_of_itself() {
    let here = Scratch::new();
    here.output("pack BLOCKS -o x.svp");
    let before = fs::read(here.path("x.svp")).unwrap();
    for part in ["--match typo", "--match node_load1", "--from 2100-01-01"] {
        here.says(2, &format!("pack x.svp {part} -o ./x.svp --force"), &["also being read"]);
        here.says(2, &format!("pack . {part} -o x.svp --force"), &["also being read"]);
    }
    here.says(2, "scan x.svp --format csv -o x.svp --force", &[]);
    assert!(fs::read(here.path("x.svp")).unwrap() == before);
    here.says(0, "pack x.svp -o x.svp --force --codec gorilla", &["241,740 samples"]);

    here.says(1, "pack x.svp --match typo -o y.svp", &["no samples"]);
    here.says(1, "scan x.svp --match typo --format prometheus -o y", &["no samples"]);
    here.write("t.csv", table(&[(0, "1")]));
    here.says(2, "pack t.csv -o t.csv --force", &["also being read"]);
    assert_eq!(here.list("."), ["t.csv", "x.svp"]);
}

#[test]
fn a_block_counts_as_there_only_while_a_sound_archive_holds_it() {
    let archive =
        |here: &Scratch| format!("f/{}", here.list("f").into_iter().find(|name| name.ends_with(".svp")).unwrap());
    let here = Scratch::new();
    here.output("append f BLOCKS");
    here.says(0, "append f BLOCKS", &["there already"]);
    here.archive(&archive(&here), 1, 0.0);
    here.says(0, "append f BLOCKS", &["241,740"]);
    assert_eq!(here.counts("f --match node_load1"), here.counts("BLOCKS --match node_load1"));

    for damage in [|bytes: &mut Vec<u8>| bytes[5000] ^= 1, Vec::clear] {
        let here = Scratch::new();
        here.output("append f BLOCKS");
        let mut bytes = fs::read(here.path(&archive(&here))).unwrap();
        damage(&mut bytes);
        here.write(&archive(&here), bytes);
        here.says(1, "append f BLOCKS", &[".svp"]);
    }
}

#[test]
fn one_block_from_two_sites_is_stored_for_both() {
    let here = Scratch::new();
    for site in ["a", "b"] {
        here.copy(BLOCKS, site);
        here.says(0, &format!("append f {site}/ --source-label site"), &["241,740"]);
    }
    assert_eq!(here.column("site", "f --match node_load1"), [["a"; 278], ["b"; 278]].concat());
}

#[test]
fn piped_input_is_read_when_compacting() {
    let here = Scratch::new();
    here.pipe(0, "append f --input-format influx", "m value=1 1700000000000\n");
    here.pipe(0, "append f --input-format influx --compact", "m value=2 1700000001000\n");
    here.output("append f --compact");
    assert_eq!(here.values("f"), [1.0, 2.0]);
}

#[test]
fn a_failed_append_creates_nothing_and_nothing_does_not_verify() {
    let here = Scratch::new();
    here.says(1, "append f nosuchdir", &["nosuchdir"]);
    here.says(1, "append f BLOCKS --match typo", &["no samples"]);
    assert!(here.list(".").is_empty());
    here.output("append f --input-format influx");
    here.says(1, "verify f", &["found no"]);
}

#[test]
fn late_rows_join_an_archive_that_was_packed_into_the_folder() {
    let here = Scratch::new();
    fs::create_dir(here.path("f")).unwrap();
    here.write("t.csv", table(&[(0, "0"), (2, "2"), (4, "4")]));
    here.output("pack t.csv -o f/mine.svp");
    here.write("t.csv", table(&[(0, "0"), (2, "2"), (4, "4"), (1, "1"), (3, "3")]));
    here.says(0, "append f t.csv", &["added 2"]);
    assert_eq!(here.values("f"), [0.0, 1.0, 2.0, 3.0, 4.0]);
    here.output("append f --compact");
    assert_eq!(here.values("f"), [0.0, 1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn a_line_that_is_still_being_written_waits() {
    let here = Scratch::new();
    let whole = table(&[(0, "20"), (1, "21.5")]);
    here.write("t.csv", &whole[..whole.len() - 4]);
    here.says(0, "append f t.csv", &["line break"]);
    assert_eq!(here.values("f"), [20.0]);

    here.write("t.csv", whole.trim_end());
    let long_ago = std::time::SystemTime::now() - std::time::Duration::from_hours(1);
    fs::File::options().write(true).open(here.path("t.csv")).unwrap().set_modified(long_ago).unwrap();
    here.output("append f t.csv");
    assert_eq!(here.values("f"), [20.0, 21.5]);
}

#[test]
fn each_correction_is_stored_once() {
    let here = Scratch::new();
    for value in ["1", "2", "3", "4"] {
        here.write("t.csv", table(&[(0, value)]));
        here.says(0, "append f t.csv --merge", &["added 1 "]);
        here.says(0, "append f t.csv --merge", &["added 0 "]);
    }
    assert_eq!(here.values("f"), [1.0, 2.0, 3.0, 4.0]);
}

#[test]
fn repeated_timestamps_survive_a_second_append_of_replicas() {
    let here = Scratch::new();
    let rows = [(0, 1), (0, 2), (1, 3), (1, 3), (2, 4)]
        .map(|(minute, value)| format!("2025-03-01T00:0{minute}:00Z,a,{value}\n"));
    here.write("t.csv", format!("time,replica,temp\n{}", rows.concat()));
    for _ in 0..2 {
        here.output("append f t.csv --replica-label replica");
        assert_eq!(here.values("f"), [1.0, 2.0, 3.0, 3.0, 4.0]);
    }
}

#[test]
fn every_spool_goes_where_it_is_told() {
    let here = Scratch::new();
    here.output("scan BLOCKS -o t.parquet");
    fs::create_dir(here.path("t")).unwrap();
    let run = |code, line: &str| {
        let mut command = here.command(line);
        command.env("TMPDIR", here.path("missing")).stdin(fs::File::open(here.path("t.parquet")).unwrap());
        finish(command.spawn().unwrap(), code).1
    };
    for line in
        ["pack - -o a.svp", "pack t.parquet -o b.svp --memory 64MiB", "pack BLOCKS -o c.svp", "append f t.parquet"]
    {
        assert!(run(0, &format!("{line} --temp-dir t")).contains("241,7"));
    }
    assert!(run(1, "pack - -o d.svp").contains("missing"));
    assert!(here.list("t").is_empty());
}

//! `silverpack pack`, over sources and files together.

use std::fs;
use std::io::Write;
use std::path::Path;
use std::process::{Command, Stdio};

const BLOCKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/blocks");

/// The exit code, stdout and stderr.
fn run(folder: &Path, args: &[&str], stdin: &str) -> (i32, String, String) {
    let mut command = Command::new(env!("CARGO_BIN_EXE_silverpack"));
    command.current_dir(folder).args(args).stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.take().unwrap().write_all(stdin.as_bytes()).unwrap();
    let output = child.wait_with_output().unwrap();
    (
        output.status.code().unwrap(),
        String::from_utf8(output.stdout).unwrap(),
        String::from_utf8(output.stderr).unwrap(),
    )
}

#[test]
fn blocks_archives_folders_and_stdin_pack_into_one_file() {
    let temp = tempfile::tempdir().unwrap();
    let folder = temp.path();
    fs::create_dir_all(folder.join("data/more")).unwrap();
    fs::write(folder.join("data/more/x_table.csv"), "time,value\n2025-01-01,1\n").unwrap();
    fs::write(folder.join("data/README.md"), "notes").unwrap();
    assert_eq!(run(folder, &["pack", "-", "-o", "data/old.svp"], "x_old 2 1735689600000\n").0, 0);

    let (code, _, notes) = run(folder, &["pack", BLOCKS, "data", "-", "-o", "all.svp"], "x_piped value=3 1735689600\n");
    assert_eq!(code, 0, "{notes}");
    assert!(notes.contains("241,743 samples") && notes.contains("1 files in folders skipped"), "{notes}");
    let rows = run(folder, &["scan", "all.svp", "--match", r#"{__name__=~"x_.*"}"#, "--columns", "series,value"], "").1;
    assert_eq!(rows, "series,value\nx_old,2.0\nx_piped,3.0\nx_table,1.0\n");
}

#[test]
fn files_that_disagree_are_labelled_or_merged_only_on_request() {
    let temp = tempfile::tempdir().unwrap();
    let folder = temp.path();
    fs::write(folder.join("a.csv"), "time,temp\n2025-01-01,1\n2025-01-02,5\n").unwrap();
    fs::write(folder.join("b.csv"), "time,temp\n2025-01-01,2\n").unwrap();
    let (code, _, message) = run(folder, &["pack", "a.csv", "b.csv", "-o", "out.svp"], "");
    assert!(code == 1 && message.contains("--source-label") && !folder.join("out.svp").exists(), "{message}");

    let packed = |args: &[&str]| {
        assert_eq!(run(folder, &[&["pack", "-o", "out.svp", "--force"], args].concat(), "").0, 0);
        run(folder, &["scan", "out.svp", "--columns", "series,value"], "").1.replace(['"', '\n'], " ").replace(' ', "")
    };
    assert_eq!(packed(&["a.csv", "b.csv", "--merge"]), "series,valuetemp,1.0temp,2.0temp,5.0");
    assert_eq!(packed(&["a.csv", "a.csv"]), "series,valuetemp,1.0temp,5.0");
    assert_eq!(packed(&["b.csv", "--source-label", "file"]), "series,valuetemp{file=b},2.0");
    assert_eq!(packed(&["a.csv", "--from", "2025-01-02"]), "series,valuetemp,5.0");
}

#[test]
fn bad_data_is_exit_1_and_a_bad_flag_exit_2() {
    let temp = tempfile::tempdir().unwrap();
    let folder = temp.path();
    fs::write(folder.join("a.csv"), "time,temp\n2025-01-01,1\n2025-01-02,oops\n").unwrap();
    let pack = |args: &[&str]| run(folder, &[&["pack", "a.csv", "-o", "out.svp"], args].concat(), "");
    let (code, _, message) = pack(&[]);
    assert!(code == 1 && message.starts_with("error: a.csv: line 3: column `temp`"), "{message}");
    for flag in ["--time", "--timezone", "--labels", "--input-format", "--encoding"] {
        assert_eq!(pack(&[flag, "nothing"]).0, 2, "{flag}");
    }
    assert_eq!(fs::read_dir(folder).unwrap().count(), 1);
    let (code, _, notes) = pack(&["--rejects", "bad.csv"]);
    assert!(code == 0 && notes.contains("1 bad records set aside"), "{notes}");
}

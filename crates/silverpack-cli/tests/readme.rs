//! The README's commands, run as they are written.
#![cfg(all(unix, feature = "sql"))]

use std::path::Path;
use std::process::Command;

#[test]
fn every_command_in_the_readme_works() {
    let (root, folder) = (Path::new(env!("CARGO_MANIFEST_DIR")).join("../.."), tempfile::tempdir().unwrap());
    std::os::unix::fs::symlink(root.join("examples"), folder.path().join("examples")).unwrap();
    let readme = std::fs::read_to_string(root.join("README.md")).unwrap();
    let arguments = |line| match str::strip_prefix(line, "cargo run ") {
        Some(rest) => rest.split_once(" -- ").map(|(_, arguments)| arguments),
        None => line.strip_prefix("silverpack "),
    };
    let mut printed = String::new();
    for arguments in readme.lines().filter_map(arguments) {
        let mut shell = Command::new("sh");
        shell.current_dir(&folder).args(["-c", &format!(r#""$0" {arguments}"#), env!("CARGO_BIN_EXE_silverpack")]);
        let output = shell.output().unwrap();
        assert!(output.status.success(), "{arguments}: {}", String::from_utf8_lossy(&output.stderr));
        printed += &String::from_utf8_lossy(&output.stdout);
    }
    assert!(["node_load1{", "241,740", "max(samples.value)"].iter().all(|part| printed.contains(part)), "{printed}");
    let [original, restored] = ["examples/blocks", "restored"].map(|source| {
        let mut scan = Command::new(env!("CARGO_BIN_EXE_silverpack"));
        scan.current_dir(&folder).args(["scan", source]).output().unwrap().stdout
    });
    assert!(!original.is_empty() && original == restored);
}

//! Files that appear whole or not at all.
#![cfg(unix)]

use std::fs::{self, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, symlink};

use silverpack::ingest::append::{Appender, Options};
use silverpack::storage::OutputFile;

#[test]
fn replacing_follows_a_link_and_keeps_a_file_private() {
    let folder = tempfile::tempdir().unwrap();
    let (file, link) = (folder.path().join("file"), folder.path().join("link"));
    fs::write(&file, "old").unwrap();
    fs::set_permissions(&file, Permissions::from_mode(0o600)).unwrap();
    symlink(&file, &link).unwrap();
    let mut output = OutputFile::create(&link, true).unwrap();
    output.write_all(b"new").unwrap();
    output.commit().unwrap();
    assert!(link.is_symlink() && fs::read(&file).unwrap() == b"new");
    assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600);
}

#[test]
fn only_a_plain_file_is_replaced() {
    let folder = tempfile::tempdir().unwrap();
    let socket = folder.path().join("socket");
    let _listener = std::os::unix::net::UnixListener::bind(&socket).unwrap();
    for path in [folder.path(), &socket] {
        assert!(OutputFile::create(path, true).unwrap_err().to_string().ends_with("name a file"));
    }
}

#[test]
fn an_appender_clears_away_only_abandoned_files() {
    let folder = tempfile::tempdir().unwrap();
    let (abandoned, wanted) = (folder.path().join(".silverpack-abc.tmp"), folder.path().join("wanted"));
    fs::write(&abandoned, "").unwrap();
    let output = OutputFile::create(&wanted, false).unwrap();
    Appender::open(folder.path(), Options::default()).unwrap();
    output.commit().unwrap();
    assert!(wanted.exists() && !abandoned.exists());
}

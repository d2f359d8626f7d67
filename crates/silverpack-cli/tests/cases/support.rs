//! A scratch folder to run commands in.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use silverpack::series::Run;
use silverpack::{Labels, WriteOptions, Writer};
use tempfile::TempDir;

pub const BLOCKS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/blocks");
pub const CASES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/data/cases");

pub struct Scratch(TempDir);

impl Scratch {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, contents: impl AsRef<[u8]>) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), contents).unwrap();
    }

    pub fn copy(&self, from: impl AsRef<Path>, name: &str) {
        match fs::read_dir(&from) {
            Ok(entries) => entries
                .map(Result::unwrap)
                .for_each(|entry| self.copy(entry.path(), &format!("{name}/{}", entry.file_name().display()))),
            Err(_) => self.write(name, fs::read(from).unwrap()),
        }
    }

    /// The names in a folder, hidden ones too, in order.
    pub fn list(&self, name: &str) -> Vec<String> {
        let names =
            fs::read_dir(self.path(name)).unwrap().map(|entry| entry.unwrap().file_name().into_string().unwrap());
        let mut names: Vec<_> = names.collect();
        names.sort();
        names
    }

    /// Writes an archive of series that each have 10,000 samples, whose values differ with `first_value`.
    pub fn archive(&self, name: &str, series: usize, first_value: f64) {
        let times: Vec<_> = (0..10_000).map(|step| 1_700_000_000_000 + step * 1000).collect();
        let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
        for series in 0..series {
            let values: Vec<_> = (0..times.len()).map(|row| first_value + (row * (series + 7) % 997) as f64).collect();
            let labels: Labels = format!("m{series:04}").parse().unwrap();
            writer.write(labels.as_ref(), Run::of_floats(&times, &values)).unwrap();
        }
        self.write(name, writer.finish().unwrap());
    }

    /// `line` has the arguments between spaces, with `BLOCKS` and `CASES` for those paths. A query follows ` -c `.
    pub fn command(&self, line: &str) -> Command {
        let (line, query) = line.split_once(" -c ").map_or((line, None), |(line, query)| (line, Some(query)));
        let args = line.split(' ').map(|arg| arg.replace("BLOCKS", BLOCKS).replace("CASES", CASES));
        let mut command = Command::new(env!("CARGO_BIN_EXE_silverpack"));
        command.args(args).args(query.into_iter().flat_map(|query| ["-c", query])).current_dir(&self.0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        command
    }

    /// Checks the exit code, and returns stdout and stderr.
    #[track_caller]
    pub fn pipe(&self, code: i32, line: &str, input: &str) -> (String, String) {
        let mut child = self.command(line).spawn().unwrap();
        // A command that fails need not read its input.
        assert!(child.stdin.take().unwrap().write_all(input.as_bytes()).is_ok() || code != 0);
        finish(child, code)
    }

    /// Returns stdout.
    #[track_caller]
    pub fn output(&self, line: &str) -> String {
        self.pipe(0, line, "").0
    }

    /// Checks the exit code, and that stderr has each of `parts`.
    #[track_caller]
    pub fn says(&self, code: i32, line: &str, parts: &[&str]) {
        let notes = self.pipe(code, line, "").1;
        assert!(parts.iter().all(|part| notes.contains(part)), "{line}: {notes}");
    }

    /// One column of a scan, without CSV's quotes.
    #[track_caller]
    pub fn column(&self, name: &str, arguments: &str) -> Vec<String> {
        let text = self.output(&format!("scan {arguments} --columns {name}"));
        text.lines().skip(1).map(|line| line.replace('"', "")).collect()
    }

    #[track_caller]
    pub fn values(&self, arguments: &str) -> Vec<f64> {
        self.column("value", arguments).iter().map(|value| value.parse().unwrap()).collect()
    }

    /// Each series with its count of samples, as `up{job=a} 3`.
    #[track_caller]
    pub fn counts(&self, arguments: &str) -> Vec<String> {
        self.column("series", arguments)
            .chunk_by(|a, b| a == b)
            .map(|rows| format!("{} {}", rows[0], rows.len()))
            .collect()
    }
}

#[track_caller]
pub fn finish(child: Child, code: i32) -> (String, String) {
    let output = child.wait_with_output().unwrap();
    let [out, notes] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(code), "{notes}");
    (out, notes)
}

//! A folder that keeps growing: streams, blocks and files, compaction, readers and crashes.

mod adding;
#[cfg(unix)]
mod crashes;
mod streams;

use std::path::{Path, PathBuf};

use silverpack::Labels;
use silverpack::ingest::append::{Appender, Options};

use crate::support::read_path;

fn open(folder: &Path) -> Appender {
    Appender::open(folder, Options::default()).unwrap()
}

fn series(text: &str) -> Labels {
    text.parse().unwrap()
}

fn files(folder: &Path, extension: &str) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path());
    let mut paths: Vec<_> = paths.filter(|path| path.extension().is_some_and(|found| found == extension)).collect();
    paths.sort();
    paths
}

/// The times and values of a folder of floats, series after series.
fn floats(folder: &Path) -> Vec<(i64, f64)> {
    let samples = read_path(folder).unwrap().into_iter().flat_map(|(_, samples)| samples);
    samples.map(|sample| (sample.time, f64::from_bits(sample.word))).collect()
}

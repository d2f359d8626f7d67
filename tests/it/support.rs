//! What the tests share.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use silverpack::scan::Needs;
use silverpack::series::{Kind, Value};
use silverpack::{Dataset, Labels, OpenOptions, Plan, Result, WriteOptions};
use tempfile::TempDir;

use crate::files::Files;

pub const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/examples/blocks");

/// A path in the public test data, which is kept beside the checkout or where `SILVERPACK_DATA` says.
pub fn shared(path: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../shared");
    std::env::var_os("SILVERPACK_DATA").map_or_else(beside, PathBuf::from).join(path)
}

/// A sample in a form that compares by bits.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sample {
    pub time: i64,
    pub kind: Kind,
    /// A number's word; 0 for the other kinds.
    pub word: u64,
    /// A text, or a description of a histogram.
    pub text: Option<Arc<str>>,
    pub start: i64,
}

pub type Contents = Vec<(Labels, Vec<Sample>)>;

/// Everything in a dataset, stale markers included.
pub fn whole(dataset: Dataset) -> Plan {
    let mut plan = Plan::new(dataset);
    plan.keeps_stale = true;
    plan
}

pub fn read(plan: &Plan) -> Result<Contents> {
    let mut contents = Contents::new();
    for decoded in plan.map_tasks(|task| task.decode(Needs::ALL)) {
        for (labels, _, run) in decoded?.runs() {
            if contents.last().is_none_or(|(last, _)| last.as_ref() != labels) {
                contents.push((labels.to_owned(), Vec::new()));
            }
            contents.last_mut().unwrap().1.extend((0..run.len()).map(|index| {
                let (word, text) = match run.value(index) {
                    Value::Text(text) => (0, Some(text.into())),
                    Value::Histogram(histogram) => (0, Some(format!("{histogram:?}").into())),
                    _ => (run.words[index], None),
                };
                Sample { time: run.times[index], kind: run.kind, word, text, start: run.start(index) }
            }));
        }
    }
    Ok(contents)
}

pub fn read_path(path: impl AsRef<Path>) -> Result<Contents> {
    read(&whole(Dataset::open([path])?))
}

/// Packs a plan into a new file in `folder`.
pub fn pack_into(folder: &TempDir, name: &str, plan: &Plan, options: WriteOptions) -> PathBuf {
    let path = folder.path().join(name);
    std::fs::write(&path, silverpack::pack(plan, Vec::new(), options, |_| ()).unwrap()).unwrap();
    path
}

/// Opens archives that are in memory, as `0.svp`, `1.svp` and so on.
pub fn in_memory(files: &[&[u8]]) -> Result<Dataset> {
    in_memory_with(files, &OpenOptions::default())
}

pub fn in_memory_with(files: &[&[u8]], options: &OpenOptions) -> Result<Dataset> {
    let paths: Vec<_> = (0..files.len()).map(|index| PathBuf::from(format!("{index}.svp"))).collect();
    let storage = Files::new(paths.iter().map(|path| path.to_str().unwrap()).zip(files.iter().copied()));
    Dataset::open_with(paths, &OpenOptions { storage: Arc::new(storage), ..options.clone() })
}

//! The real data that benchmarks run on.

use std::path::{Path, PathBuf};

use silverpack::scan::Needs;

use silverpack::{Dataset, Labels, Plan, ReaderBuilder};

use crate::Result;

/// The six sets of real blocks that targets refer to.
pub const SETS: [&str; 6] =
    ["web-stack", "alerting-stack", "ray-gpu-cluster", "promscale", "fastapi", "prometheus-self"];

pub struct Corpus(pub PathBuf);

impl Corpus {
    pub fn blocks(&self, set: &str) -> PathBuf {
        self.0.join(format!("public/blocks-{set}"))
    }

    /// The recording that fleets are generated from.
    pub fn template(&self) -> PathBuf {
        self.0.join("recorded/every-15s")
    }
}

#[derive(Clone)]
pub struct Series {
    pub labels: Labels,
    pub times: Vec<i64>,
    pub values: Vec<f64>,
}

/// The float series of a source, without stale markers.
pub fn series(path: &Path) -> Result<Vec<Series>> {
    let mut all = Vec::<Series>::new();
    for decoded in Plan::new(Dataset::open([path])?).map_tasks(|task| task.decode(Needs::ALL)) {
        for (labels, _, run) in decoded?.runs() {
            let Some(values) = run.floats() else { continue };
            let mut series = all.pop_if(|last| last.labels.as_ref() == labels).unwrap_or(Series {
                labels: labels.to_owned(),
                times: vec![],
                values: vec![],
            });
            series.times.extend(run.times);
            series.values.extend(values);
            all.push(series);
        }
    }
    Ok(all)
}

/// The XOR chunks of a source as they are stored, in scan order.
pub fn xor_chunks(path: &Path) -> Result<Vec<Vec<u8>>> {
    let mut chunks = Vec::new();
    for task in Plan::new(Dataset::open([path])?).tasks()? {
        chunks.extend(task?.xor_chunks()?);
    }
    Ok(chunks)
}

/// Opens a source and runs the default scan. Returns the rows.
pub fn scan(path: &Path) -> usize {
    ReaderBuilder::open(path)
        .expect("the source opens")
        .build()
        .map(|batch| batch.expect("the source is sound").num_rows())
        .sum()
}

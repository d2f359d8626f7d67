//! How to find sources and combine them.

use std::sync::Arc;

use crate::series::{METRIC_NAME, Tally};
use crate::source::Source;
use crate::storage::{MappedFiles, Storage};
use crate::{Error, Result, prometheus};

/// How to find sources and combine them.
#[derive(Clone)]
pub struct OpenOptions {
    /// Where paths lead. Local files, mapped, by default.
    pub storage: Arc<dyn Storage>,
    /// Gives every series this label, with the name of its file or folder as the value.
    pub source_label: Option<String>,
    /// Series that differ only in these labels are replicas: they lose the labels, and the first one's gaps
    /// are filled from the others.
    pub replica_labels: Vec<String>,
    /// Joins series of different origins even where they overlap in time and disagree.
    pub merge: bool,
    /// How to read Prometheus, Thanos and Mimir directories.
    pub prometheus: prometheus::Options,
    /// Counts what opening and scanning leave out.
    pub tally: Tally,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self {
            storage: Arc::new(MappedFiles),
            source_label: None,
            replica_labels: Vec::new(),
            merge: false,
            prometheus: Default::default(),
            tally: Tally::default(),
        }
    }
}

impl OpenOptions {
    /// Fails if an option would change nothing about `sources`, since then it was not what the caller meant.
    pub fn check_against(&self, sources: &[Source]) -> Result<()> {
        let refuse = |flag, why: String| Err(Error::Inapplicable { flag, why });
        let is_odd = |letter: char| letter.is_whitespace() || letter.is_control() || "=,{}\"'".contains(letter);
        if let Some(name) =
            self.source_label.as_ref().filter(|name| name.is_empty() || name.contains(is_odd) || *name == METRIC_NAME)
        {
            return refuse(
                "--source-label",
                format!("it takes a label's name, not `{name}`; each value is the name of a file or folder"),
            );
        }
        // Without samples there is nothing that could come out wrong.
        if sources.iter().all(|source| source.info().span.is_empty()) {
            return Ok(());
        }
        if !self.prometheus.resolutions.is_empty() && !sources.iter().any(|source| source.info().is_of_prometheus) {
            return refuse(
                "--resolution",
                "it chooses among Thanos blocks, and no source is one; to downsample, use SQL's `resample`".into(),
            );
        }
        for name in self.replica_labels.iter().filter(|&name| Some(name) != self.source_label.as_ref()) {
            if name == METRIC_NAME {
                return refuse("--replica-label", "metrics are not replicas of each other".into());
            } else if !any_has_label(sources, name)? {
                return refuse("--replica-label", format!("no source has a label `{name}`"));
            }
        }
        Ok(())
    }
}

fn any_has_label(sources: &[Source], name: &str) -> Result<bool> {
    for source in sources {
        if source.label_names()?.iter().any(|known| **known == *name.as_bytes()) {
            return Ok(true);
        }
    }
    Ok(false)
}

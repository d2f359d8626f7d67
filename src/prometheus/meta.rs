//! A block's `meta.json`.

use std::collections::BTreeMap;
use std::path::Path;

use serde::Deserialize;
use twox_hash::XxHash3_128;

use super::Resolution;
use crate::series::{METRIC_NAME, Span};
use crate::storage::Storage;
use crate::{Fault, Result};

pub(super) const FILE_NAME: &str = "meta.json";
pub(super) const TENANT: &str = "__org_id__";
pub(super) const SHARD: &str = "__compactor_shard_id__";
/// What Mimir and Cortex keep among the external labels. Any other name, `__replica__` too, is a label.
const NOTES: [&str; 5] = [TENANT, SHARD, "__ingester_id__", "__shard_id__", "__out_of_order__"];

#[derive(Debug, Clone, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Meta {
    /// 1, or 2 from Prometheus 2.1, whose index is of version 2 but says 1.
    pub(super) version: u64,
    pub(super) ulid: String,
    pub(super) min_time: i64,
    /// Exclusive.
    pub(super) max_time: i64,
    #[serde(default)]
    pub(super) stats: Stats,
    #[serde(default)]
    pub(super) compaction: Compaction,
    #[serde(default)]
    thanos: Thanos,
    /// A hash of the file.
    #[serde(skip)]
    pub(super) hash: u128,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
pub(super) struct Compaction {
    parents: Option<Vec<Parent>>,
    pub(super) deletable: bool,
    hints: Option<Vec<String>>,
}

#[derive(Debug, Clone, Deserialize)]
struct Parent {
    ulid: String,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Thanos {
    labels: Option<BTreeMap<String, String>>,
    downsample: Downsample,
    /// Each program that builds on Thanos may put anything here.
    extensions: serde_json::Value,
}

/// One of the blocks into which Cortex has split a compaction's series.
#[derive(Debug, Clone, Copy, Deserialize)]
pub(super) struct Partition {
    #[serde(rename = "partitioned_group_id", default)]
    pub(super) group: u64,
    #[serde(rename = "partition_count")]
    pub(super) count: usize,
    #[serde(rename = "partition_id", default)]
    pub(super) id: u64,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(default)]
struct Downsample {
    resolution: Resolution,
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Stats {
    pub(super) num_samples: u64,
    /// Only recent servers write this.
    pub(super) num_histogram_samples: u64,
}

impl Meta {
    pub(super) fn read(storage: &dyn Storage, block: &Path) -> Result<Self> {
        let path = block.join(FILE_NAME);
        let text = storage.read(&path)?;
        let meta: Self = serde_json::from_slice(&text).map_err(|error| {
            let line_start: usize =
                text.split_inclusive(|&byte| byte == b'\n').take(error.line().saturating_sub(1)).map(<[u8]>::len).sum();
            Fault::Json(error.to_string().into()).in_file(&path, (line_start + error.column()) as u64)
        })?;
        if !matches!(meta.version, 1 | 2) {
            return Err(Fault::Unknown { what: "block version", id: meta.version }.in_file(&path, 0));
        }
        if meta.note(METRIC_NAME).is_some() {
            return Err(Fault::Invalid("external label `__name__`").in_file(&path, 0));
        }
        Ok(Self { hash: XxHash3_128::oneshot(&text), ..meta })
    }

    pub(super) fn partition(&self) -> Option<Partition> {
        Partition::deserialize(self.thanos.extensions.get("partition_info")?).ok()
    }

    /// The times that its samples lie in.
    pub(super) fn span(&self) -> Span {
        Span { min: self.min_time, max: self.max_time.saturating_sub(1) }
    }

    pub(super) fn resolution(&self) -> Resolution {
        self.thanos.downsample.resolution
    }

    /// The ULIDs of the blocks that it was made to replace.
    pub(super) fn parents(&self) -> impl Iterator<Item = &str> {
        self.compaction.parents.iter().flatten().map(|parent| &*parent.ulid).filter(|&ulid| ulid != self.ulid)
    }

    /// Whether it holds everything that the server had for its time, so that the log need not.
    pub(super) fn is_whole_head(&self) -> bool {
        let is_partial =
            |hint: &String| matches!(&**hint, "from-out-of-order" | "from-stale-series" | "from-selected-series");
        !self.compaction.hints.iter().flatten().any(is_partial)
    }

    /// The labels that all its series have, though the index does not say so.
    pub(super) fn external_labels(&self) -> impl Iterator<Item = (&str, &str)> {
        let labels = self.thanos.labels.iter().flatten().map(|(name, value)| (&**name, &**value));
        labels.filter(|(name, value)| !NOTES.contains(name) && !name.is_empty() && !value.is_empty())
    }

    /// One of the notes that Mimir keeps in place of labels.
    pub(super) fn note(&self, name: &str) -> Option<&str> {
        self.thanos.labels.as_ref()?.get(name).map(|value| &**value)
    }
}

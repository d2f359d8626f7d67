//! A block's `meta.json`.

use std::path::Path;

use serde::Deserialize;

use crate::storage::Storage;
use crate::{Fault, Result};

pub(super) const FILE_NAME: &str = "meta.json";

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
}

#[derive(Debug, Clone, Default, Deserialize)]
#[serde(rename_all = "camelCase", default)]
pub(super) struct Stats {
    pub(super) num_samples: u64,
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
        Ok(meta)
    }
}

//! What describes a source.

use std::ops::Range;
use std::path::PathBuf;

use crate::series::{Span, Time, TimeUnit};
use crate::storage::Watch;

/// The facts about a [`Source`](super::Source) that are known once it is open.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct SourceInfo {
    /// The file or folder that it reads.
    pub path: PathBuf,
    /// Sources with one origin, such as the blocks of a data directory, hold parts of the same series.
    pub origin: PathBuf,
    /// Another origin that it counts as: an append folder that has taken it in.
    pub joined_to: Option<PathBuf>,
    /// Mimir's or Cortex's tenant. Those of two tenants are never replicas.
    pub tenant: Option<String>,
    /// The unit of its timestamps.
    pub unit: TimeUnit,
    /// Covers every sample.
    pub span: Span,
    /// Stored samples, stale markers included: a guide for progress bars.
    pub samples: u64,
    /// How many of those are stale markers, if both counts are exactly what a scan finds.
    pub stale_markers: Option<u64>,
    /// Whether a series' chunks are in time order even where their spans overlap.
    pub chunks_in_order: bool,
    /// The ULIDs of the Prometheus blocks whose samples it holds in full.
    pub blocks: Vec<u128>,
    /// Whether it reads a Prometheus block or log.
    pub is_of_prometheus: bool,
    /// Whether it only marks time that cannot be read, and fails if that time is asked for.
    pub is_placeholder: bool,
    /// If it is an append folder's log that was made into an archive in memory: the bytes of that log.
    pub log_bytes: Option<u64>,
    /// Equal only for sealed sources that give the same series and samples.
    pub fingerprint: Option<u128>,
    /// The files that it reads in place, whose changing would go unnoticed by their checksums.
    pub watches: Vec<Watch>,
}

impl SourceInfo {
    /// Its span as instants.
    pub(crate) fn time_range(&self) -> Range<Time> {
        Time::new(self.span.min, self.unit)..Time::nanos(Time::new(self.span.max, self.unit).as_nanos() + 1)
    }
}

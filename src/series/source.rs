//! What the scan needs from a place that holds samples. A [`Source`] lists its series in order and each
//! one's chunks; a chunk's [`Store`] decodes it later, on any thread.

use std::collections::BTreeMap;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use super::{
    Kinds, Labels, LabelsRef, MetricMetadata, RowsMut, Selector, SeriesList, Span, Time, TimeUnit, ValueRanges,
};
use crate::storage::Watch;
use crate::{Damage, Error, Result, SimdLevel};

/// An archive, a Prometheus block, or anything else that holds series.
pub trait Source: Send + Sync {
    /// What is known without reading further.
    fn info(&self) -> &SourceInfo;

    /// The kinds of sample it holds. This may take a pass over chunk headers.
    fn kinds(&self) -> Result<Kinds>;

    /// Every label name in use, in any order.
    fn label_names(&self) -> Result<Vec<Box<[u8]>>>;

    /// Type, unit and help by metric family, where known.
    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        Ok(BTreeMap::new())
    }

    /// How many of its samples are stale markers, if that and [`SourceInfo::samples`] are exactly what a scan finds.
    fn stale_markers(&self) -> Option<u64> {
        None
    }

    /// Stored bytes by part, such as labels or timestamps.
    fn parts(&self) -> Result<Vec<(&'static str, u64)>>;

    /// Checks whatever a full scan would not read.
    fn verify(self: Arc<Self>) -> Result<()>;

    /// Starts listing the series that `selection` keeps.
    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>>;

    /// If it gives all its series some of these labels: itself without them, and those labels.
    fn without_added(&self, _names: &[String]) -> Result<Option<(Arc<dyn Source>, Labels)>> {
        Ok(None)
    }
}

/// The facts about a [`Source`] that are known once it is open.
#[derive(Debug, Clone, Default)]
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
    /// Whether a series' chunks are in time order even where their spans overlap.
    pub chunks_in_order: bool,
    /// The ULIDs of the Prometheus blocks whose samples it holds in full.
    pub blocks: Vec<u128>,
    /// Whether it reads a Prometheus block or log.
    pub is_of_prometheus: bool,
    /// Whether it only marks time that cannot be read, and fails if that time is asked for.
    pub is_placeholder: bool,
    /// Whether it may list a series once for each replica.
    pub has_replicas: bool,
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

/// Which series and times a scan wants from a source.
#[derive(Debug, Clone)]
pub struct Selection {
    /// A series is wanted if it matches any of these.
    pub selectors: Arc<[Selector]>,
    /// The times wanted, in the source's unit.
    pub span: Span,
    /// No series before this one is wanted. The scan enforces that; a source may use it to skip ahead.
    pub start: Option<Labels>,
    /// No series from this one on is wanted. The scan enforces that too; a source may use it to stop early.
    pub end: Option<Labels>,
    /// A source may skip chunks that have none of these values.
    pub values: Option<ValueRanges>,
}

impl Selection {
    /// Whether any selector matches.
    pub fn matches(&self, labels: LabelsRef<'_>) -> bool {
        self.selectors.iter().any(|selector| selector.matches(labels))
    }

    /// Whether any series of `metric` could be wanted.
    pub fn allows_metric(&self, metric: &[u8]) -> bool {
        self.start.as_ref().is_none_or(|start| *start.as_ref().metric() <= *metric)
            && self.selectors.iter().any(|selector| selector.allows_metric(metric))
    }
}

/// Series that a [`SeriesCursor`] has found.
#[derive(Debug, Clone, Default)]
pub struct Found {
    /// Their labels, in order.
    pub labels: SeriesList,
    /// For each, the handle to pass to [`SeriesCursor::chunks`].
    pub ids: Vec<u64>,
}

impl Found {
    /// Adds a series.
    pub fn push(&mut self, labels: LabelsRef<'_>, id: u64) {
        self.labels.push(labels);
        self.ids.push(id);
    }

    /// Keeps the first `len` series.
    pub fn truncate(&mut self, len: usize) {
        self.labels.truncate(len);
        self.ids.truncate(len);
    }
}

/// A walk over one source's selected series.
pub trait SeriesCursor: Send {
    /// Adds the next few series to the empty `found`: exactly those that match, in label order. Adds none at the end.
    fn next_series(&mut self, found: &mut Found) -> Result<()>;

    /// Adds the chunks of any series found so far that may hold wanted times, by rising `span.min`.
    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance>;
}

/// Who recorded the chunks of one listed series.
#[derive(Debug, Clone, Default)]
pub struct Provenance {
    /// Whether it was Prometheus, so that there is one sample a timestamp.
    pub from_prometheus: bool,
    /// The replica labels that the series had, if any.
    pub replica: Option<Arc<Labels>>,
}

impl Provenance {
    /// A Prometheus server that is not known to be a replica.
    pub const PROMETHEUS: Self = Self { from_prometheus: true, replica: None };
}

/// Consecutive samples of one series, not yet decoded.
#[derive(Clone)]
pub struct Chunk {
    /// Decodes it.
    pub store: Arc<dyn Store>,
    /// Tells the store which chunk this is.
    pub address: u64,
    /// Covers every wanted sample.
    pub span: Span,
    /// Whether samples outside `span` exist and must be dropped.
    pub clipped: bool,
    /// Exactly how many samples decoding gives.
    pub samples: u32,
    /// The memory that decoding takes, in rows of plain numbers. Texts and histograms count for more than one.
    pub load: u32,
    /// False if it is known to hold no stale marker.
    pub may_be_stale: bool,
    /// The `value` of every sample, if the index says that they are all one number and not stale.
    pub constant: Option<f64>,
    /// Its share of the stored bytes.
    pub bytes: u32,
}

impl Chunk {
    /// Keeps only the samples inside `span`.
    pub(crate) fn clip(&mut self, span: Span) {
        let kept = self.span.intersect(span);
        self.clipped |= kept != self.span;
        self.span = kept;
    }
}

/// Which columns a store has to fill. It may leave the others as they are.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub struct Wanted {
    pub times: bool,
    pub values: bool,
    /// Whether `values` takes in texts and histograms, or only that a row is one.
    pub tables: bool,
    pub level: SimdLevel,
}

/// Holds the bytes of chunks.
pub trait Store: Send + Sync {
    /// Checks the chunk, then decodes it into `rows` from row `at` on or hands back its bytes.
    /// A chunk with stale markers must fill its values even if they are not wanted.
    fn read(&self, chunk: &Chunk, rows: &mut RowsMut<'_>, at: usize, wanted: Wanted) -> Result<Stored<'_>>;

    /// Turns damage in the bytes that [`read`](Self::read) handed back into an error with file and offset.
    fn locate(&self, chunk: &Chunk, damage: Damage) -> Error;

    /// The name of the chunk's codec.
    fn codec(&self, chunk: &Chunk) -> &'static str;
}

/// The outcome of [`Store::read`]. Gorilla chunks are handed back so that many decode together, in lanes.
#[derive(Debug, Clone, Copy)]
pub enum Stored<'a> {
    /// The rows are filled in.
    Decoded,
    /// A Prometheus XOR chunk.
    Xor(&'a [u8]),
    /// A Prometheus XOR2 chunk.
    Xor2(&'a [u8]),
}

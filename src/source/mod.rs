//! Places that hold series, and what a scan needs of them.
//!
//! ```text
//! Source --select--> Listing --> groups of series --> ids --> labels, when a column shows them
//!                                                        \--> chunks --> their Store decodes them
//! ```
//! A [`Source`] describes itself, and leaves the reading to its contents: an archive, a block or a log.

mod chunk;
mod decoding;
mod info;
mod labels;
mod listing;
mod relabeled;
mod relabeling;
mod reuse;

use std::collections::BTreeMap;
use std::sync::Arc;

pub(crate) use chunk::{Chunk, ChunkList, Store};
pub(crate) use decoding::Decoding;
pub use decoding::Needs;
pub use info::SourceInfo;
pub(crate) use labels::{CodeSpace, LabelReader, SeriesKeys};
pub(crate) use listing::{ChunkCursor, Ids, Listing, Outline, Selection, Size};
pub(crate) use reuse::Reuse;

use self::relabeled::Relabeled;
use self::relabeling::Relabeling;
use crate::Result;
use crate::series::{Kinds, MetricMetadata};

/// Reads one kind of source. The defaults are for one that has no such thing.
pub(crate) trait Contents: Send + Sync {
    /// Finds the groups that may hold selected series, from indexes alone.
    fn select(self: Arc<Self>, selection: &Selection) -> Result<Arc<dyn Listing>>;

    /// Includes the kind of every selected sample.
    fn kinds(self: Arc<Self>, selection: &Selection) -> Result<Kinds>;

    /// Every label name in use, in any order.
    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        Ok(Vec::new())
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        Ok(BTreeMap::new())
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        Ok(Vec::new())
    }

    /// Checks whatever a full scan would not read.
    fn verify(self: Arc<Self>) -> Result<()> {
        Ok(())
    }
}

/// An open archive, Prometheus block or log.
#[derive(Clone)]
pub struct Source {
    pub(crate) info: SourceInfo,
    pub(crate) contents: Arc<dyn Contents>,
    relabeling: Relabeling,
}

impl Source {
    pub(crate) fn new(info: SourceInfo, contents: impl Contents + 'static) -> Self {
        Self { info, contents: Arc::new(contents), relabeling: Relabeling::default() }
    }

    /// What is known without reading further.
    pub fn info(&self) -> &SourceInfo {
        &self.info
    }

    /// Stored bytes by part, such as labels or timestamps.
    pub fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        self.info.log_bytes.map_or_else(|| self.contents.parts(), |bytes| Ok(vec![("append log", bytes)]))
    }

    /// Every label name that its series come out with, in any order.
    pub fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        Ok(self.relabeling.names(self.contents.label_names()?))
    }

    /// Whether its series come out with other labels than they are stored with, and so perhaps in another order.
    pub fn is_relabeled(&self) -> bool {
        !self.relabeling.is_empty()
    }

    /// Whether it may list a series once for each of its replicas.
    pub(crate) fn has_replicas(&self) -> bool {
        self.relabeling.has_replicas()
    }

    /// Includes the kind of every selected sample.
    pub(crate) fn kinds(&self, selection: &Selection) -> Result<Kinds> {
        self.contents.clone().kinds(&self.relabeling.of_stored(selection))
    }

    /// `None` if the labels that it adds rule out every series.
    pub(crate) fn select(&self, selection: &Selection) -> Result<Option<Arc<dyn Listing>>> {
        let stored = Selection {
            wants_order: selection.wants_order && !self.is_relabeled(),
            ..self.relabeling.of_stored(selection)
        };
        if stored.selectors.is_empty() {
            return Ok(None);
        }
        let listing = self.contents.clone().select(&stored)?;
        if !self.is_relabeled() {
            return Ok(Some(listing));
        }
        Ok(Some(Arc::new(Relabeled::new(listing, &self.relabeling, &self.contents.label_names()?, selection))))
    }
}

//! The series of one source that a scan has selected.
//!
//! They come in *groups* of consecutive series, which the source's index outlines without reading any of them. A
//! series is known by its group and an *id*, which means something only to the source.

use std::sync::Arc;

use arrow_buffer::ScalarBuffer;

use super::{Chunk, ChunkList, LabelReader};
use crate::Result;
use crate::series::{LabelsRef, Selector, Span, ValueRanges};

/// Ids of series in one group. Slices share their memory.
pub(crate) type Ids = ScalarBuffer<u32>;

/// Which series and times a scan wants from a source.
#[derive(Debug, Clone)]
pub(crate) struct Selection {
    /// A series is wanted if it matches any of these.
    pub(crate) selectors: Arc<[Selector]>,
    /// The times wanted, in the source's unit.
    pub(crate) span: Span,
    /// A source may skip chunks that have none of these values.
    pub(crate) values: Option<ValueRanges>,
    /// Whether it is worth some work to list series in label order.
    pub(crate) wants_order: bool,
}

impl Selection {
    pub(crate) fn everything() -> Self {
        Self { selectors: [Selector::default()].into(), span: Span::ALL, values: None, wants_order: true }
    }

    pub(crate) fn matches(&self, labels: LabelsRef<'_>) -> bool {
        self.selectors.iter().any(|selector| selector.matches(labels))
    }

    pub(crate) fn has_every_series(&self) -> bool {
        self.selectors.iter().any(|selector| selector.matchers.is_empty())
    }
}

/// What the index says of a group.
#[derive(Debug, Clone, Copy)]
pub(crate) struct Outline<'a> {
    /// Bounds on the metric names of its series. Neither falls from one group to the next.
    pub(crate) first_metric: &'a [u8],
    pub(crate) last_metric: &'a [u8],
    pub(crate) size: Size,
}

/// Estimates for some series, by which work is shared out.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Size {
    pub(crate) series: u64,
    pub(crate) samples: u64,
    pub(crate) label_bytes: u64,
}

impl Size {
    /// The size of `count` of its series.
    pub(crate) fn of(self, count: u64) -> Self {
        let share = |total: u64| (total as f64 * (count as f64 / self.series.max(count).max(1) as f64)) as u64;
        Self { series: count, samples: share(self.samples), label_bytes: share(self.label_bytes) }
    }
}

impl std::ops::AddAssign for Size {
    fn add_assign(&mut self, other: Self) {
        self.series = self.series.saturating_add(other.series);
        self.samples = self.samples.saturating_add(other.samples);
        self.label_bytes = self.label_bytes.saturating_add(other.label_bytes);
    }
}

/// Any thread may read any group of a listing, in any order.
pub(crate) trait Listing: Send + Sync {
    fn group_count(&self) -> usize;

    fn outline(&self, group: usize) -> Outline<'_>;

    /// Exactly the group's series that match, in the order of their metric names.
    fn series(&self, group: usize) -> Result<Ids>;

    /// Whether these of a group's series are known to be in label order, each with labels of its own.
    fn is_sorted(&self, _group: usize, _ids: &[u32]) -> Result<bool> {
        Ok(true)
    }

    /// Whether two of its series may come out with the same labels, and so have to be merged.
    fn may_repeat_series(&self) -> bool {
        false
    }

    /// By id, the group's series that the index knows to have a wanted sample that is no stale marker.
    fn live_series(&self, _group: usize) -> Result<Vec<bool>> {
        Ok(Vec::new())
    }

    /// The reader of a group's labels. Getting it reads none of them.
    fn labels(self: Arc<Self>, group: usize) -> Result<Arc<dyn LabelReader>>;

    /// Visits every value that `label` has among the selected series, perhaps more than once, and perhaps others.
    fn label_values(&self, label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()>;

    /// Whether it has a use for [`announce`](Self::announce).
    fn is_remote(&self) -> bool {
        false
    }

    /// Says that the chunks of these groups' series will soon be read, so that it can fetch them together.
    fn announce(&self, _series: &[(usize, &[u32])]) -> Result<()> {
        Ok(())
    }

    /// Starts listing the chunks of a group's series.
    fn cursor(&self, group: usize) -> Result<Box<dyn ChunkCursor + '_>>;
}

/// Finds the chunks of a group's series. It is fastest on series in their stored order.
pub(crate) trait ChunkCursor {
    /// Adds the chunks that may hold wanted samples, by rising `span.min`. Every call must get the same list.
    fn push_chunks(&mut self, id: u32, list: &mut ChunkList) -> Result<()>;

    /// A quicker way for short series. For as many of the first of `ids` as it can, it adds exactly one chunk each, which
    /// has only wanted samples, or none. Their weight is at most `room`, and their stores are listed. Returns how many.
    fn push_single_chunks(&mut self, _ids: &[u32], _room: usize, _chunks: &mut Vec<Chunk>) -> Result<usize> {
        Ok(0)
    }
}

//! The front door: narrow a scan, then read Arrow batches.

use std::ops::Range;
use std::path::Path;

use arrow_array::{RecordBatch, RecordBatchReader};
use arrow_schema::{ArrowError, SchemaRef};

use super::{BatchLayout, Dataset, InOrder, Plan};
use crate::series::{Kinds, Selector};
use crate::{Result, SimdLevel, Time};

/// Plans a scan from indexes alone; no chunk is decoded until the reader is iterated.
///
/// ```
/// use silverpack::ReaderBuilder;
///
/// let reader = ReaderBuilder::open("examples/blocks")?.with_selector("node_load1".parse()?).build();
/// let batches = reader.collect::<Result<Vec<_>, _>>()?;
/// assert_eq!(batches[0].num_rows(), 278); // One series, scraped every 15 s.
/// # Ok::<(), silverpack::Error>(())
/// ```
#[must_use]
#[derive(Debug, Clone)]
pub struct ReaderBuilder {
    plan: Plan,
    layout: Option<BatchLayout>,
    batch_rows: usize,
}

impl ReaderBuilder {
    /// Opens an archive, a Prometheus block or data directory, or a folder of these.
    pub fn open(path: impl AsRef<Path>) -> Result<Self> {
        Dataset::open([path]).map(Self::new)
    }

    /// Scans sources that are already open.
    pub fn new(dataset: Dataset) -> Self {
        Plan::new(dataset).into()
    }

    /// Keeps the series that match. Call it again to keep those that match any of several selectors.
    pub fn with_selector(mut self, selector: Selector) -> Self {
        self.plan.selectors.push(selector);
        self
    }

    /// Keeps samples in `range`, whatever the sources' time unit. Pages wholly outside it are never read.
    pub fn with_time_range(mut self, range: Range<Time>) -> Self {
        self.plan.time_range = range;
        self
    }

    /// Keeps stale markers, which are otherwise left out.
    pub fn with_stale_markers(mut self, keep: bool) -> Self {
        self.plan.keeps_stale = keep;
        self
    }

    /// Chooses the columns and their order. A label's column has the label's name.
    pub fn with_columns(mut self, names: &[impl AsRef<str>]) -> Result<Self> {
        self.layout = Some(BatchLayout::named(&self.plan.dataset, names)?);
        Ok(self)
    }

    /// Caps the rows in a batch. By default a batch has up to about 100,000.
    pub fn with_batch_size(mut self, rows: usize) -> Self {
        self.batch_rows = rows.max(1);
        self
    }

    /// Decodes on another SIMD level.
    pub fn with_level(mut self, level: SimdLevel) -> Self {
        self.plan.level = level;
        self
    }

    /// What it will read.
    pub fn plan(&self) -> &Plan {
        &self.plan
    }

    /// The columns that it will have.
    pub fn layout(&self) -> Result<BatchLayout> {
        let dataset = &self.plan.dataset;
        self.layout.clone().map_or_else(|| Ok(BatchLayout::for_kinds(self.plan.kinds()?, dataset.unit())), Ok)
    }

    /// Starts the scan on the current rayon pool. Any error comes from the reader.
    pub fn build(self) -> Reader {
        let (layout, batches) = match self.layout() {
            Ok(layout) => (layout.clone(), self.plan.map_tasks(move |task| layout.batch(task))),
            Err(error) => (BatchLayout::for_kinds(Kinds::default(), self.plan.dataset.unit()), InOrder::failed(error)),
        };
        Reader { schema: layout.schema(), batches, rest: None, batch_rows: self.batch_rows }
    }
}

impl From<Plan> for ReaderBuilder {
    fn from(plan: Plan) -> Self {
        Self { plan, layout: None, batch_rows: usize::MAX }
    }
}

/// A running scan. Series come in label order, each one's rows together and in time order.
///
/// Convert an error to [`Error`](crate::Error) to match on it.
pub struct Reader {
    schema: SchemaRef,
    batches: InOrder<RecordBatch>,
    rest: Option<RecordBatch>,
    batch_rows: usize,
}

impl Iterator for Reader {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        let has_rows = |batch: &Result<RecordBatch>| !batch.as_ref().is_ok_and(|batch| batch.num_rows() == 0);
        Some(match self.rest.take().map(Ok).or_else(|| self.batches.find(has_rows))? {
            Ok(batch) if batch.num_rows() > self.batch_rows => {
                self.rest = Some(batch.slice(self.batch_rows, batch.num_rows() - self.batch_rows));
                Ok(batch.slice(0, self.batch_rows))
            }
            other => other.map_err(Into::into),
        })
    }
}

impl RecordBatchReader for Reader {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

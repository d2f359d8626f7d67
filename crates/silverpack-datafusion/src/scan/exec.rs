//! A [`Scan`] as DataFusion runs it.

use std::fmt;
use std::sync::{Arc, Mutex};

use datafusion::arrow::array::RecordBatch;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::common::Statistics;
use datafusion::common::tree_node::TreeNodeRecursion;
use datafusion::error::Result;
use datafusion::execution::{SendableRecordBatchStream, TaskContext};
use datafusion::physical_expr::{EquivalenceProperties, PhysicalExpr, PhysicalSortExpr};
use datafusion::physical_plan::coop::cooperative;
use datafusion::physical_plan::display::display_orderings;
use datafusion::physical_plan::execution_plan::{Boundedness, EmissionType, SchedulingType};
use datafusion::physical_plan::metrics::{BaselineMetrics, ExecutionPlanMetricsSet, MetricsSet};
use datafusion::physical_plan::statistics::StatisticsArgs;
use datafusion::physical_plan::stream::RecordBatchStreamAdapter;
use datafusion::physical_plan::{DisplayAs, DisplayFormatType, ExecutionPlan, Partitioning, PlanProperties};
use futures::{TryStreamExt, future, stream};
use silverpack::Plan;

use super::queue::{Claims, Queue, locked};
use super::{Passes, Share};
use crate::error::external;

/// A partition's output. Each step does a bounded amount of work, and may give an empty batch.
pub(crate) type Batches = Box<dyn Iterator<Item = silverpack::Result<RecordBatch>> + Send>;

/// What to read, and what to make of it.
pub(crate) struct Scan {
    /// The operator's name in `EXPLAIN`, and what is shown after it.
    pub name: &'static str,
    pub details: Vec<(&'static str, String)>,
    pub plan: Plan,
    pub share: Share,
    pub schema: SchemaRef,
    pub read: Box<dyn Fn(Claims) -> Batches + Send + Sync>,
    pub partitioning: Partitioning,
    /// Orders that hold within each partition.
    pub orderings: Vec<Vec<PhysicalSortExpr>>,
    pub statistics: Statistics,
    /// The rows after which a partition may stop.
    pub limit: Option<usize>,
}

impl Scan {
    fn queue(self: &Arc<Self>, context: &TaskContext) -> Arc<Queue> {
        let passes = context.session_config().get_extension::<Passes>();
        let (plan, is_repeat) = passes.map_or_else(|| (self.plan.clone(), false), |passes| passes.start(self));
        Queue::new(plan, self.share, self.partitioning.partition_count(), is_repeat)
    }

    pub(crate) fn into_exec(self) -> Arc<dyn ExecutionPlan> {
        let equivalences = EquivalenceProperties::new_with_orderings(self.schema.clone(), self.orderings.clone());
        let properties = PlanProperties::new(
            equivalences,
            self.partitioning.clone(),
            EmissionType::Incremental,
            Boundedness::Bounded,
        )
        .with_scheduling_type(SchedulingType::Cooperative);
        ScanExec::new(Arc::new(self), Arc::new(properties))
    }
}

struct ScanExec {
    scan: Arc<Scan>,
    properties: Arc<PlanProperties>,
    /// The current pass, and the partitions that have joined it.
    pass: Mutex<Option<(Arc<Queue>, Vec<usize>)>>,
    metrics: ExecutionPlanMetricsSet,
}

impl ScanExec {
    fn new(scan: Arc<Scan>, properties: Arc<PlanProperties>) -> Arc<Self> {
        Arc::new(Self { scan, properties, pass: Mutex::default(), metrics: ExecutionPlanMetricsSet::new() })
    }

    /// A partition that runs a second time starts a new pass.
    fn join(&self, partition: usize, context: &TaskContext) -> Claims {
        let mut pass = locked(&self.pass);
        pass.take_if(|(_, joined)| joined.contains(&partition));
        let (queue, joined) = pass.get_or_insert_with(|| (self.scan.queue(context), Vec::new()));
        joined.push(partition);
        Claims::new(queue.clone())
    }
}

impl ExecutionPlan for ScanExec {
    fn name(&self) -> &str {
        self.scan.name
    }

    fn properties(&self) -> &Arc<PlanProperties> {
        &self.properties
    }

    fn children(&self) -> Vec<&Arc<dyn ExecutionPlan>> {
        Vec::new()
    }

    fn apply_expressions(
        &self,
        _: &mut dyn FnMut(&Arc<dyn PhysicalExpr>) -> Result<TreeNodeRecursion>,
    ) -> Result<TreeNodeRecursion> {
        Ok(TreeNodeRecursion::Continue)
    }

    fn with_new_children(self: Arc<Self>, _: Vec<Arc<dyn ExecutionPlan>>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(self)
    }

    fn reset_state(self: Arc<Self>) -> Result<Arc<dyn ExecutionPlan>> {
        Ok(Self::new(self.scan.clone(), self.properties.clone()))
    }

    fn execute(&self, partition: usize, context: Arc<TaskContext>) -> Result<SendableRecordBatchStream> {
        let (mut batches, metrics) =
            ((self.scan.read)(self.join(partition, &context)), BaselineMetrics::new(&self.metrics, partition));
        let mut left = self.scan.limit.unwrap_or(usize::MAX);
        let steps = std::iter::from_fn(move || {
            let _timer = (left > 0).then(|| metrics.elapsed_compute().timer())?;
            let batch = batches.next()?.map(|batch| batch.slice(0, batch.num_rows().min(left)));
            left = batch.as_ref().map_or(0, |batch| left - batch.num_rows());
            metrics.record_output(batch.as_ref().map_or(0, RecordBatch::num_rows));
            Some(batch.map_err(external))
        });
        // Empty batches count against the task's budget too, so that a long aggregate can be cancelled.
        let steps = cooperative(RecordBatchStreamAdapter::new(self.schema(), stream::iter(steps)));
        let batches = steps.try_filter(|batch| future::ready(batch.num_rows() > 0));
        Ok(Box::pin(RecordBatchStreamAdapter::new(self.schema(), batches)))
    }

    fn metrics(&self) -> Option<MetricsSet> {
        Some(self.metrics.clone_inner())
    }

    fn statistics_from_inputs(&self, _: &[Arc<Statistics>], args: &StatisticsArgs) -> Result<Arc<Statistics>> {
        let (mut statistics, partitions) = (self.scan.statistics.clone(), self.scan.partitioning.partition_count());
        if args.partition().is_some() && partitions > 1 {
            statistics = statistics.to_inexact();
            statistics.num_rows = statistics.num_rows.map(|rows| rows / partitions);
        }
        Ok(Arc::new(statistics))
    }
}

impl DisplayAs for ScanExec {
    fn fmt_as(&self, format: DisplayFormatType, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut details = self.scan.details.iter().filter(|(_, text)| !text.is_empty());
        if format == DisplayFormatType::TreeRender {
            return details.try_for_each(|(name, text)| writeln!(f, "{name}={text}"));
        }
        write!(f, "{}: partitions={}", self.scan.name, self.scan.partitioning.partition_count())?;
        details.try_for_each(|(name, text)| write!(f, ", {name}=[{text}]"))?;
        self.scan.limit.map_or(Ok(()), |limit| write!(f, ", limit={limit}"))?;
        display_orderings(f, &self.properties.eq_properties.oeq_class().iter().cloned().collect::<Vec<_>>())
    }
}

impl fmt::Debug for ScanExec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.fmt_as(DisplayFormatType::Verbose, f)
    }
}

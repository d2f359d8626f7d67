//! SQL from synchronous code.

use std::collections::HashSet;
use std::path::Path;
use std::pin::Pin;
use std::sync::{Arc, Mutex, PoisonError};

use datafusion::arrow::array::{Array, ArrayRef, AsArray, RecordBatch, RecordBatchOptions, RecordBatchReader};
use datafusion::arrow::compute::{cast, take};
use datafusion::arrow::datatypes::{Int32Type, SchemaRef};
use datafusion::arrow::error::ArrowError;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::common::{exec_datafusion_err, plan_err};
use datafusion::error::DataFusionError;
use datafusion::execution::memory_pool::FairSpillPool;
use datafusion::execution::runtime_env::RuntimeEnvBuilder;
use datafusion::execution::{SendableRecordBatchStream, SessionState, SessionStateBuilder, TaskContext};
use datafusion::logical_expr::LogicalPlan;
use datafusion::physical_plan::{ExecutionPlan, execute_stream};
use datafusion::prelude::{SessionConfig, SessionContext};
use futures::StreamExt;
use silverpack::storage::Cleanup;
use silverpack::{OpenOptions, Plan};
use tokio::runtime::Runtime;

use crate::Error;
use crate::scan::Passes;
use crate::yielding::YieldAfterJoins;

/// Settings for a [`Session`].
#[derive(Clone)]
pub struct SessionOptions {
    /// Threads that run queries. By default, as many as the current rayon pool has.
    pub threads: usize,
    /// The bytes that sorts, joins and aggregates may hold. Past it they spill to the temporary folder.
    pub memory_limit: Option<usize>,
    /// How `CREATE EXTERNAL TABLE` opens sources.
    pub open: OpenOptions,
}

impl Default for SessionOptions {
    fn default() -> Self {
        Self { threads: rayon::current_num_threads(), memory_limit: None, open: OpenOptions::default() }
    }
}

/// A DataFusion context with threads of its own. Its calls block, so asynchronous code uses
/// [`register`](crate::register) instead. Clones share their tables.
#[derive(Clone)]
pub struct Session {
    context: SessionContext,
    runtime: Arc<Runtime>,
    /// Removes what queries have spilled.
    _cleanup: Arc<Cleanup>,
}

impl Session {
    /// Starts a session with no tables.
    pub fn new(options: &SessionOptions) -> Result<Self, Error> {
        let threads = options.threads.max(1);
        let runtime = tokio::runtime::Builder::new_multi_thread().worker_threads(threads).enable_all().build();
        let mut config = SessionConfig::new().with_target_partitions(threads).with_information_schema(true);
        let mut environment = RuntimeEnvBuilder::new();
        if let Some(limit) = options.memory_limit {
            environment = environment.with_memory_pool(Arc::new(FairSpillPool::new(limit)));
            // Each partition of a sort sets this much aside for merging, which must leave it room to sort.
            let reserved = &mut config.options_mut().execution.sort_spill_reservation_bytes;
            *reserved = (*reserved).min(limit / threads / 8);
        }
        let state = SessionStateBuilder::new().with_config(config).with_runtime_env(environment.build_arc()?);
        let state = state.with_default_features().with_physical_optimizer_rule(Arc::new(YieldAfterJoins));
        let context = SessionContext::new_with_state(state.build());
        crate::install(&context, options.open.clone());
        let disk = context.runtime_env().disk_manager.clone();
        let _cleanup =
            Cleanup::new(move || disk.temp_dir_paths().iter().for_each(|path| Cleanup::remove_folder(path))).into();
        Ok(Self { context, runtime: Arc::new(runtime.map_err(DataFusionError::from)?), _cleanup })
    }

    /// Makes what `plan` reads the tables `samples`, `series` and `labels`.
    pub fn register(&self, plan: Plan) -> Result<(), Error> {
        Ok(crate::register(&self.context, plan)?)
    }

    /// The context, for tables and functions of your own.
    pub fn context(&self) -> &SessionContext {
        &self.context
    }

    /// Plans one statement. One that gives no rows, such as `CREATE VIEW` or `SET`, takes effect at once.
    pub fn query(&self, sql: &str) -> Result<Query, Error> {
        let (state, logical) = self.runtime.block_on(self.context.sql(sql))?.into_parts();
        refuse_overwriting(&logical)?;
        let physical = self.runtime.block_on(state.create_physical_plan(&logical))?;
        let (schema, unused) = (physical.schema(), Mutex::new(Some(physical)));
        Ok(Query { state, logical, schema, unused, runtime: self.runtime.clone() })
    }
}

/// DataFusion's `COPY` would replace any file without asking, even one that is being read.
fn refuse_overwriting(plan: &LogicalPlan) -> Result<(), DataFusionError> {
    let check = |node: &LogicalPlan| match node {
        LogicalPlan::Copy(copy) if Path::new(copy.output_url.trim_start_matches("file://")).is_file() => {
            plan_err!("{}: already exists, and COPY replaces no file", copy.output_url)
        }
        _ => Ok(TreeNodeRecursion::Continue),
    };
    plan.apply(check).map(drop)
}

/// A planned statement, which can run any number of times.
pub struct Query {
    state: SessionState,
    logical: LogicalPlan,
    schema: SchemaRef,
    /// Operators keep state, so a physical plan serves one run only.
    unused: Mutex<Option<Arc<dyn ExecutionPlan>>>,
    runtime: Arc<Runtime>,
}

impl Query {
    /// The columns of the result. A statement that gives no rows has none.
    pub fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }

    /// Starts a run. Dropping the rows stops it.
    pub fn run(&self) -> Result<Rows, Error> {
        let unused = self.unused.lock().unwrap_or_else(PoisonError::into_inner).take();
        let physical = match unused {
            Some(physical) => physical,
            None => self.runtime.block_on(self.state.create_physical_plan(&self.logical))?,
        };
        let _inside = self.runtime.enter();
        let config = self.state.config().clone().with_extension(Arc::new(Passes::default()));
        let context = TaskContext::from(&self.state).with_session_config(config);
        let stream = Some(execute_stream(physical, Arc::new(context))?);
        let signal = Box::pin(std::future::pending());
        Ok(Rows { stream, signal, schema: self.schema(), runtime: self.runtime.clone() })
    }
}

/// A running query. It ends after an error, which is an `ArrowError::ExternalError` that holds an [`Error`].
pub struct Rows {
    stream: Option<SendableRecordBatchStream>,
    signal: Pin<Box<dyn Future<Output = ()> + Send>>,
    schema: SchemaRef,
    runtime: Arc<Runtime>,
}

impl Rows {
    /// Ends the query with an error once `signal` completes. It is polled on the session's runtime.
    #[must_use]
    pub fn cancel_on(self, signal: impl Future + Send + 'static) -> Self {
        Self { signal: Box::pin(async { drop(signal.await) }), ..self }
    }

    /// As [`next`](Iterator::next), with the error unwrapped.
    pub fn next_batch(&mut self) -> Result<Option<RecordBatch>, Error> {
        let Some(mut stream) = self.stream.take() else { return Ok(None) };
        let next = self.runtime.block_on(async {
            tokio::select! {
                biased;
                () = &mut self.signal => Some(Err(exec_datafusion_err!("the query was cancelled"))),
                next = stream.next() => next,
            }
        });
        let Some(batch) = next.transpose()? else { return Ok(None) };
        let batch = self.tidy(&batch).map_err(DataFusionError::from)?;
        self.stream = Some(stream);
        Ok(Some(batch))
    }

    fn tidy(&self, batch: &RecordBatch) -> Result<RecordBatch, ArrowError> {
        let columns = batch.columns().iter().map(with_tidy_dictionary).collect::<Result<_, _>>()?;
        let options = RecordBatchOptions::new().with_row_count(Some(batch.num_rows()));
        RecordBatch::try_new_with_options(self.schema(), columns, &options)
    }
}

impl Iterator for Rows {
    type Item = Result<RecordBatch, ArrowError>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_batch().map_err(|error| ArrowError::ExternalError(Box::new(error))).transpose()
    }
}

impl RecordBatchReader for Rows {
    fn schema(&self) -> SchemaRef {
        self.schema.clone()
    }
}

/// Sorts and joins leave duplicates and nulls in dictionaries, and pandas rejects both.
fn with_tidy_dictionary(array: &ArrayRef) -> Result<ArrayRef, ArrowError> {
    let Some(dictionary) = array.as_dictionary_opt::<Int32Type>() else { return Ok(array.clone()) };
    let Some(texts) = dictionary.values().as_string_opt::<i32>() else { return Ok(array.clone()) };
    if texts.len() > array.len() {
        return cast(&take(texts, dictionary.keys(), None)?, array.data_type());
    }
    if texts.iter().flatten().collect::<HashSet<_>>().len() == texts.len() {
        return Ok(array.clone());
    }
    take(&cast(texts, array.data_type())?, dictionary.keys(), None)
}

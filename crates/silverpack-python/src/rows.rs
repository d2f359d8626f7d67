//! Results that can be read any number of times.

use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use arrow_array::RecordBatch;
use arrow_schema::SchemaRef;
use pyo3::prelude::*;
use pyo3::types::PyCapsule;
use silverpack::scan::Task;
use silverpack::storage::shown;
use silverpack::{Dataset, Error, ReaderBuilder};
use silverpack_datafusion::Query;

use crate::failure::{Failure, Result};
use crate::stream;
use crate::workers::{Interrupt, Workers};

type Batches = Box<dyn Iterator<Item = Result<RecordBatch>> + Send>;

pub(crate) enum Recipe {
    Scan(ReaderBuilder),
    Query(Box<Query>),
    Held(Vec<RecordBatch>),
}

impl Recipe {
    fn start(&self, interrupt: Option<&Interrupt>) -> Result<Batches> {
        Ok(match self {
            Self::Scan(scan) => Box::new(scan.clone().build().map(|batch| Ok(batch?))),
            Self::Query(query) => {
                let rows = interrupt.into_iter().fold(query.run()?, |rows, it| rows.cancel_on(it.signal()));
                Box::new(rows.map(|batch| Ok(batch?)))
            }
            Self::Held(batches) => Box::new(batches.clone().into_iter().map(Ok)),
        })
    }

    pub(crate) fn collect(&self, interrupt: &Interrupt) -> Result<Vec<RecordBatch>> {
        self.start(Some(interrupt))?.map(|batch| interrupt.check().and(batch)).collect()
    }
}

#[pyclass(frozen, module = "silverpack._native")]
#[derive(Clone)]
pub(crate) struct Rows {
    schema: SchemaRef,
    recipe: Arc<Recipe>,
    workers: Workers,
    /// What they come from.
    dataset: Dataset,
}

impl Rows {
    pub(crate) fn new(schema: SchemaRef, recipe: Recipe, workers: Workers, dataset: Dataset) -> Self {
        Self { schema, recipe: recipe.into(), workers, dataset }
    }

    fn holding(&self, batches: Vec<RecordBatch>) -> Self {
        Self { recipe: Recipe::Held(batches).into(), ..self.clone() }
    }
}

#[pymethods]
impl Rows {
    /// Reads every batch into memory.
    fn collect(&self, py: Python<'_>) -> PyResult<Self> {
        let recipe = self.recipe.clone();
        let batches = self.workers.run(py, move |interrupt| recipe.collect(interrupt))?;
        Ok(self.holding(batches))
    }

    /// Fails if writing `output` would replace something that they come from.
    fn spare_source(&self, output: PathBuf) -> PyResult<()> {
        let refusal = || Error::OutputIsInput { path: shown(&output), why: "a result need not hold all of its source" };
        self.dataset.source_at(&output).map_or(Ok(()), |_| Err(Failure::from(refusal()).into()))
    }

    /// A count that the rows do not exceed, if the indexes give one.
    fn most_rows(&self, py: Python<'_>) -> PyResult<Option<u64>> {
        let Recipe::Scan(scan) = &*self.recipe else { return Ok(None) };
        let plan = scan.plan().clone();
        self.workers.run(py, move |interrupt| {
            let stored = |task: silverpack::Result<Task>| interrupt.check().and(Ok(task?.stored_samples() as u64));
            plan.exact_samples().map_or_else(|| plan.tasks()?.map(stored).sum(), Ok).map(Some)
        })
    }

    /// Starts a read whose errors keep their type, which those of an Arrow stream do not.
    fn start(&self) -> Reading {
        Reading { rows: self.clone(), batches: Arc::default() }
    }

    fn __arrow_c_schema__<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyCapsule>> {
        stream::export_schema(py, &self.schema)
    }

    /// Nothing is read before the first batch is asked for: some consumers take a stream only for its schema.
    #[pyo3(signature = (requested_schema=None))]
    fn __arrow_c_stream__<'py>(
        &self,
        py: Python<'py>,
        #[expect(unused_variables, reason = "the protocol lets a producer keep its own")] requested_schema: Option<
            Bound<'py, PyAny>,
        >,
    ) -> PyResult<Bound<'py, PyCapsule>> {
        let (recipe, workers, mut batches) = (self.recipe.clone(), self.workers.clone(), None);
        stream::export(py, self.schema.clone(), move || {
            let start = || recipe.start(None).unwrap_or_else(|failure| Box::new(std::iter::once(Err(failure))));
            workers.install(|| batches.get_or_insert_with(start).next())
        })
    }
}

/// One read of a scan, a few batches at a time.
#[pyclass(frozen, module = "silverpack._native")]
pub(crate) struct Reading {
    rows: Rows,
    batches: Arc<Mutex<Option<Batches>>>,
}

#[pymethods]
impl Reading {
    /// The next `count` batches, or those that are left.
    fn take(&self, py: Python<'_>, count: usize) -> PyResult<Rows> {
        let (recipe, batches) = (self.rows.recipe.clone(), self.batches.clone());
        let taken = self.rows.workers.run(py, move |interrupt| {
            let mut slot = batches.lock().unwrap_or_else(PoisonError::into_inner);
            let batches = slot.take().map_or_else(|| recipe.start(None), Ok)?;
            slot.insert(batches).take(count).map(|batch| interrupt.check().and(batch)).collect()
        })?;
        Ok(self.rows.holding(taken))
    }
}

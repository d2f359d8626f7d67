//! Open sources, and the scans and queries that start from them.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};

use pyo3::prelude::*;
use silverpack::scan::Column;
use silverpack::series::Tally;
use silverpack::storage::{MappedFiles, Storage, UnmappedFiles, shown};
use silverpack::{Dataset, Labels, OpenOptions, Plan, ReaderBuilder};
use silverpack_datafusion::{Session, SessionOptions};
use silverpack_remote::Remote;

use crate::failure::{Failure, Result};
use crate::narrowing::Narrowing;
use crate::rows::{Recipe, Rows};
use crate::snapshot::{Pinned, Snapshot};
use crate::wide;
use crate::workers::Workers;

/// How to find sources and combine them.
#[derive(FromPyObject)]
pub(crate) struct Opening {
    source_label: Option<String>,
    merge: bool,
    replica_labels: Vec<String>,
    resolutions: Vec<String>,
    mmap: bool,
    storage_options: BTreeMap<String, String>,
    pub(crate) threads: Option<usize>,
    memory: Option<usize>,
}

impl Opening {
    pub(crate) fn storage(&self) -> Remote {
        let local: Arc<dyn Storage> =
            if self.mmap { Arc::new(MappedFiles) } else { Arc::new(UnmappedFiles::default()) };
        Remote::new(local).with_settings(self.storage_options.clone())
    }

    pub(crate) fn options(&self) -> Result<OpenOptions> {
        let mut options = OpenOptions {
            storage: Arc::new(self.storage()),
            source_label: self.source_label.clone(),
            merge: self.merge,
            replica_labels: self.replica_labels.clone(),
            ..OpenOptions::default()
        };
        let resolutions = self.resolutions.iter().map(|text| text.parse().map_err(Failure::usage));
        options.prometheus.resolutions = resolutions.collect::<Result<_>>()?;
        Ok(options)
    }
}

pub(crate) fn omissions(tally: &Tally) -> BTreeMap<&'static str, u64> {
    tally.counts().into_iter().map(|(omission, count)| (omission.0, count)).collect()
}

#[pyclass(frozen, module = "silverpack._native")]
pub(crate) struct Source(Arc<Inner>);

struct Inner {
    dataset: Dataset,
    pinned: Arc<Pinned>,
    workers: Workers,
    sql_options: SessionOptions,
    /// Started by the first query, and kept for the views that queries define.
    session: Mutex<Option<Session>>,
}

impl Inner {
    fn new_session(&self, plan: Plan) -> Result<Session> {
        let session = Session::new(&self.sql_options)?;
        session.register(plan)?;
        Ok(session)
    }

    fn session(&self) -> Result<Session> {
        Ok(match &mut *self.session.lock().unwrap_or_else(PoisonError::into_inner) {
            Some(session) => session.clone(),
            unstarted => unstarted.insert(self.new_session(Plan::new(self.dataset.clone()))?).clone(),
        })
    }
}

#[pymethods]
impl Source {
    #[new]
    fn new(py: Python<'_>, paths: Vec<PathBuf>, opening: Opening, snapshot: Option<Snapshot>) -> PyResult<Self> {
        let workers = Workers::new(opening.threads)?;
        workers.clone().run(py, move |_| {
            let options = opening.options()?;
            let pinned = Arc::new(Pinned::new(options.storage.clone(), snapshot));
            let dataset = Dataset::open_with(paths, &OpenOptions { storage: pinned.clone(), ..options.clone() })?;
            let sql_options = SessionOptions { memory_limit: opening.memory, open: options, ..Default::default() };
            Ok(Self(Arc::new(Inner { dataset, pinned, workers, sql_options, session: Mutex::default() })))
        })
    }

    fn snapshot(&self) -> Snapshot {
        self.0.pinned.snapshot().clone()
    }

    fn omissions(&self) -> BTreeMap<&'static str, u64> {
        omissions(self.0.dataset.tally())
    }

    /// The archives and blocks found, without any secrets in their URLs.
    fn members(&self) -> Vec<String> {
        self.0.dataset.sources().map(|source| shown(&source.info().path).display().to_string()).collect()
    }

    fn label_columns(&self, py: Python<'_>) -> PyResult<Vec<String>> {
        let dataset = self.0.dataset.clone();
        let names = self.0.workers.run(py, move |_| Ok(dataset.label_names()?))?;
        Ok(names.into_iter().map(|name| Column::Label(name).name()).collect())
    }

    fn scan(&self, py: Python<'_>, narrowing: Narrowing, columns: Option<Vec<String>>) -> PyResult<Rows> {
        let source = self.0.clone();
        self.0.workers.run(py, move |_| {
            let mut scan = ReaderBuilder::from(narrowing.plan(source.dataset.clone())?);
            if let Some(columns) = &columns {
                scan = scan.with_columns(columns)?;
            }
            let layout = scan.layout()?;
            Ok(Rows::new(layout.schema(), Recipe::Scan(scan), source.workers.clone(), source.dataset.clone()))
        })
    }

    /// Cuts a scan into at most `most` ranges of series, none far smaller than `least_samples`.
    fn splits(
        &self,
        py: Python<'_>,
        narrowing: Narrowing,
        most: usize,
        least_samples: u64,
    ) -> PyResult<Vec<(Option<String>, Option<String>)>> {
        let dataset = self.0.dataset.clone();
        self.0.workers.run(py, move |interrupt| {
            let plan = narrowing.plan(dataset)?;
            // Counting stops once there is enough work for every split.
            let (mut samples, enough) = (0, least_samples.saturating_mul(most as u64));
            for task in plan.tasks()? {
                interrupt.check()?;
                samples += task?.stored_samples() as u64;
                if samples >= enough {
                    break;
                }
            }
            let splits = plan.splits(most.min(samples.div_ceil(least_samples.max(1)) as usize))?;
            let text = |bound: Option<Labels>| bound.map(|labels| labels.as_ref().to_string());
            Ok(splits.into_iter().map(|split| (text(split.start), text(split.end))).collect())
        })
    }

    /// Plans a query over everything, or over what `narrowing` leaves.
    fn sql(&self, py: Python<'_>, query: String, narrowing: Option<Narrowing>) -> PyResult<Rows> {
        let source = self.0.clone();
        self.0.workers.run(py, move |_| {
            let session = match narrowing {
                Some(narrowing) => source.new_session(narrowing.plan(source.dataset.clone())?)?,
                None => source.session()?,
            };
            let query = session.query(&query)?;
            Ok(Rows::new(query.schema(), Recipe::Query(query.into()), source.workers.clone(), source.dataset.clone()))
        })
    }

    /// One column a series, and one row a step. The times narrow the grid, not the samples that it looks back to.
    fn resample(&self, py: Python<'_>, selector: String, step: String, times: Narrowing) -> PyResult<Rows> {
        let source = self.0.clone();
        self.0.workers.run(py, move |interrupt| {
            let frame =
                wide::resample(&source.session()?, &selector, &step, &times.plan(source.dataset.clone())?, interrupt)?;
            Ok(Rows::new(frame.schema(), Recipe::Held(vec![frame]), source.workers.clone(), source.dataset.clone()))
        })
    }
}

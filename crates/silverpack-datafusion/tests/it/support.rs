//! What the tests share.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use silverpack::series::{Samples, Value};
use silverpack::{Dataset, Labels, Plan, WriteOptions, Writer};
use silverpack_datafusion::datafusion::arrow::array::RecordBatch;
use silverpack_datafusion::datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use silverpack_datafusion::{Session, SessionOptions};
use tempfile::NamedTempFile;

pub const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../..");

/// A path in the public test data, which is kept beside the checkout or where `SILVERPACK_DATA` says.
pub fn shared(path: &str) -> PathBuf {
    std::env::var_os("SILVERPACK_DATA").map_or_else(|| Path::new(ROOT).join("../shared"), PathBuf::from).join(path)
}

pub fn example() -> Plan {
    Plan::new(Dataset::open([Path::new(ROOT).join("examples/blocks")]).unwrap())
}

pub type Contents = BTreeMap<Labels, Samples>;

pub fn floats(series: &str, points: impl IntoIterator<Item = (i64, f64)>) -> (Labels, Samples) {
    let mut samples = Samples::default();
    points.into_iter().for_each(|(time, value)| samples.push(time, Value::Float(value), 0));
    (series.parse().unwrap(), samples)
}

pub struct Archive(pub NamedTempFile);

impl Archive {
    pub fn new(contents: &Contents) -> Self {
        Self::with_options(contents, WriteOptions::default())
    }

    pub fn with_options(contents: &Contents, options: WriteOptions) -> Self {
        let mut writer = Writer::new(NamedTempFile::with_suffix(".svp").unwrap(), options).unwrap();
        for (labels, samples) in contents {
            samples.runs(0..samples.len()).for_each(|run| writer.write(labels.as_ref(), run).unwrap());
        }
        Self(writer.finish().unwrap())
    }

    pub fn plan(&self) -> Plan {
        Plan::new(Dataset::open([self.0.path()]).unwrap())
    }
}

pub fn empty_session() -> Session {
    Session::new(&SessionOptions { threads: 3, ..SessionOptions::default() }).unwrap()
}

pub fn session(plan: Plan) -> Session {
    let session = empty_session();
    session.register(plan).unwrap();
    session
}

pub fn batches(session: &Session, sql: &str) -> Vec<RecordBatch> {
    let rows = session.query(sql).and_then(|query| query.run()).unwrap_or_else(|error| panic!("{sql}: {error}"));
    rows.collect::<Result<_, _>>().unwrap_or_else(|error| panic!("{sql}: {error}"))
}

/// Each row as its cells between commas.
pub fn rows(session: &Session, sql: &str) -> Vec<String> {
    let (options, mut rows) = (FormatOptions::new().with_null("NULL"), Vec::new());
    for batch in batches(session, sql) {
        let columns: Vec<_> =
            batch.columns().iter().map(|array| ArrayFormatter::try_new(array, &options).unwrap()).collect();
        let cells = |row| columns.iter().map(|column| column.value(row).to_string()).collect::<Vec<_>>();
        rows.extend((0..batch.num_rows()).map(|row| cells(row).join(",")));
    }
    rows
}

pub fn explain(session: &Session, sql: &str) -> String {
    rows(session, &format!("EXPLAIN {sql}")).into_iter().find(|row| row.starts_with("physical_plan")).unwrap()
}

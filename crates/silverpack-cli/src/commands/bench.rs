//! `silverpack bench`.

use std::io::Write;
use std::time::{Duration, Instant};

use indicatif::HumanCount;
use silverpack::{ReaderBuilder, SimdLevel};

use crate::failure::Result;
use crate::options::{Filter, Sources};

const LEAST_RUNS: usize = 5;
/// Quick jobs run more often, for a steadier best.
const LEAST_TIME: Duration = Duration::from_millis(300);

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object
    #[arg(long)]
    json: bool,
    /// Columns to scan, such as timestamp,value [default: as in scan]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    columns: Option<Vec<String>>,
    /// Time this query instead of a scan
    #[cfg(feature = "sql")]
    #[arg(long, value_name = "QUERY", allow_hyphen_values = true, conflicts_with = "columns")]
    sql: Option<String>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: &Args) -> Result<()> {
    #[cfg(feature = "sql")]
    if let Some(statement) = &args.sql {
        return query(args, statement);
    }
    time(args, || scan(args))
}

/// Reports the best of several runs of `job`, which returns how many samples it stands for.
fn time(args: &Args, job: impl Fn() -> Result<u64>) -> Result<()> {
    let (began, mut runs, mut best, mut samples) = (Instant::now(), 0, Duration::MAX, 0);
    while runs < LEAST_RUNS || began.elapsed() < LEAST_TIME {
        let start = Instant::now();
        samples = job()?;
        best = best.min(start.elapsed());
        runs += 1;
    }
    let (seconds, threads, simd) = (best.as_secs_f64(), rayon::current_num_threads(), SimdLevel::default().name());
    let line = if args.json {
        format!(r#"{{"samples": {samples}, "seconds": {seconds}, "threads": {threads}, "simd": "{simd}"}}"#)
    } else {
        let rate = samples as f64 / seconds / 1e6;
        format!(
            "{} samples in {best:.2?}: {rate:.0} million a second (best of {runs}; threads: {threads}; SIMD: {simd})",
            HumanCount(samples)
        )
    };
    Ok(writeln!(std::io::stdout(), "{line}")?)
}

/// Opens the sources afresh and scans them.
fn scan(args: &Args) -> Result<u64> {
    let (mut scan, mut samples) = (ReaderBuilder::from(args.filter.plan(args.sources.open()?)?), 0);
    if let Some(columns) = &args.columns {
        scan = scan.with_columns(columns)?;
    }
    for batch in scan.build() {
        samples += batch.map_err(silverpack::Error::from)?.num_rows() as u64;
    }
    Ok(samples)
}

/// Each run opens the sources afresh, then plans and runs the query. It counts as all the samples that are stored.
#[cfg(feature = "sql")]
fn query(args: &Args, statement: &str) -> Result<()> {
    let session = silverpack_datafusion::Session::new(&Default::default())?;
    time(args, || {
        let dataset = args.sources.open()?;
        session.register(args.filter.plan(dataset.clone())?)?;
        super::sql::count_rows(&super::sql::plan(&session, statement)?)?;
        Ok(dataset.stored_samples())
    })
}

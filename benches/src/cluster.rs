//! A Kubernetes cluster, whose series are many and short: its archive and its blocks to Arrow, against the `parquet` crate.

use std::path::{Path, PathBuf};

use arrow_array::RecordBatch;
use silverpack::{Dataset, Plan, ReaderBuilder};

use crate::Result;
use crate::archive::fastest_parquet_scan;
use crate::measure::{Table, best, on_threads};

const TIMES_AND_VALUES: &[&str] = &["timestamp", "value"];

#[derive(clap::Args)]
pub struct Args {
    /// The cluster as an archive
    archive: PathBuf,
    /// The same samples as Prometheus blocks
    blocks: PathBuf,
}

pub fn run(args: &Args) -> Result<()> {
    let (rows, parquet) = parquet_scan(&args.archive)?;
    let rate = |seconds: f64| rows as f64 / seconds / 1e6;
    let columns = [("parquet", 0), ("one thread", 0), ("over parquet", 1), ("two threads", 0), ("over one", 2)];
    let mut table = Table::new("Scan to Arrow, M/s", columns);
    for (source, path) in [("archive", &args.archive), ("blocks", &args.blocks)] {
        for (name, columns) in [("times and values", Some(TIMES_AND_VALUES)), ("default columns", None)] {
            let check = || assert_eq!(scan(path, columns).expect("it reads"), rows);
            let [one, two] = [1, 2].map(|threads| rate(on_threads(threads, || best(check))));
            table.row(&format!("{source}, {name}"), [rate(parquet), one, one / rate(parquet), two, two / one]);
        }
    }
    table.print();
    print_label_times(args);
    print_label_bytes(&args.archive)
}

/// Each opens the source afresh.
fn print_label_times(args: &Args) {
    let mut table = Table::new("Labels, ms", [("all names", 2), ("values of pod", 2), ("values of le", 2)]);
    for (source, path) in [("archive", &args.archive), ("blocks", &args.blocks)] {
        let open = || Dataset::open([path]).expect("it opens");
        let values = |label| best(|| assert!(Plan::new(open()).label_values(label).expect("it reads").len() > 1));
        let names = best(|| assert!(open().label_names().expect("it reads").len() > 1));
        table.row(source, [names, values(b"pod"), values(b"le")].map(|seconds| seconds * 1e3));
    }
    table.print();
}

/// The count of rows, and the seconds that `parquet` takes over their times and values.
fn parquet_scan(archive: &Path) -> Result<(usize, f64)> {
    let reader = ReaderBuilder::open(archive)?.with_columns(TIMES_AND_VALUES)?.build();
    let batches = reader.collect::<std::result::Result<Vec<_>, _>>()?;
    let (rows, folder) = (batches.iter().map(RecordBatch::num_rows).sum(), tempfile::tempdir()?);
    Ok((rows, fastest_parquet_scan(&batches, &folder.path().join("rows.parquet"), rows)?))
}

/// Opens the source afresh, and counts its rows.
fn scan(path: &Path, columns: Option<&[&str]>) -> Result<usize> {
    let mut scan = ReaderBuilder::open(path)?;
    if let Some(columns) = columns {
        scan = scan.with_columns(columns)?;
    }
    scan.build().map(|batch| Ok(batch?.num_rows())).sum()
}

fn print_label_bytes(archive: &Path) -> Result<()> {
    let (dataset, mut bytes) = (Dataset::open([archive])?, 0);
    for source in dataset.sources() {
        bytes += source.parts()?.iter().filter(|(part, _)| part.starts_with("label")).map(|part| part.1).sum::<u64>();
    }
    let (mut series, mut last) = (0, None);
    for decoded in Plan::new(dataset).map_tasks(|task| task.decode(silverpack::scan::Needs::NONE)) {
        for (labels, ..) in decoded?.runs() {
            series += u64::from(last.replace(labels.to_owned()).is_none_or(|last| last.as_ref() != labels));
        }
    }
    println!("Labels and their index: {:.1} bytes for each of {series} series", bytes as f64 / series as f64);
    Ok(())
}

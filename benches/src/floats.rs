//! Float columns against pcodec at its default level, on one core. Each series is its own file on both sides.

use std::path::Path;

use pco::standalone::{simple_compress, simple_decompress_into};
use silverpack::scan::{Inventory, Needs};
use silverpack::series::Run;
use silverpack::{Dataset, Labels, Plan, WriteOptions, Writer};

use crate::Result;
use crate::corpus::Corpus;
use crate::measure::{Table, best, on_threads};

pub fn run(corpus: &Corpus) -> Result<()> {
    let columns = [
        ("pcodec, bits a value", 2),
        ("silverpack", 2),
        ("ratio", 2),
        ("pcodec, M/s", 0),
        ("silverpack", 0),
        ("ratio", 1),
    ];
    let mut table = Table::new("Values", columns);
    for set in ["alp/rowgroups", "nab", "microsoft-cloud"] {
        let mut columns = Vec::new();
        read_columns(&corpus.0.join("public").join(set), &mut columns)?;
        let count = columns.iter().map(Vec::len).sum::<usize>() as f64;
        let (their_bytes, their_seconds) = pcodec(&columns)?;
        let (bytes, seconds) = on_threads(1, || ours(&columns))?;
        let sizes = [their_bytes * 8.0 / count, bytes * 8.0 / count, bytes / their_bytes];
        table.row(
            set,
            sizes.into_iter().chain([count / their_seconds / 1e6, count / seconds / 1e6, their_seconds / seconds]),
        );
    }
    table.mean();
    table.print();
    Ok(())
}

/// Raw doubles from `.bin` files, and the second column of `.csv` files.
fn read_columns(path: &Path, columns: &mut Vec<Vec<f64>>) -> Result<()> {
    match path.extension().and_then(|extension| extension.to_str()) {
        _ if path.is_dir() => {
            let mut entries = std::fs::read_dir(path)?.map(|entry| Ok(entry?.path())).collect::<Result<Vec<_>>>()?;
            entries.sort();
            entries.iter().try_for_each(|entry| read_columns(entry, columns))?;
        }
        Some("bin") => {
            columns.push(std::fs::read(path)?.as_chunks().0.iter().map(|bytes| f64::from_le_bytes(*bytes)).collect())
        }
        Some("csv") => {
            let text = std::fs::read_to_string(path)?;
            let cells = text.lines().skip(1).filter_map(|line| line.split(',').nth(1)).filter(|cell| !cell.is_empty());
            columns.push(cells.map(str::parse).collect::<std::result::Result<_, _>>()?);
        }
        _ => {}
    }
    Ok(())
}

/// Bytes, and seconds to decode.
fn pcodec(columns: &[Vec<f64>]) -> Result<(f64, f64)> {
    let files = columns
        .iter()
        .map(|column| Ok(simple_compress(column, &pco::ChunkConfig::default())?))
        .collect::<Result<Vec<_>>>()?;
    let mut out = vec![0f64; columns.iter().map(Vec::len).max().unwrap_or(0)];
    let seconds = best(|| {
        for (file, column) in files.iter().zip(columns) {
            assert!(simple_decompress_into(file, &mut out[..column.len()]).expect("it decodes").finished);
        }
    });
    Ok((files.iter().map(Vec::len).sum::<usize>() as f64, seconds))
}

/// The bytes of values and chunk directories, and seconds to check, unpack and decode the values of open files.
fn ours(columns: &[Vec<f64>]) -> Result<(f64, f64)> {
    let (folder, mut plans, mut bytes) = (tempfile::tempdir()?, Vec::new(), 0);
    for (index, column) in columns.iter().enumerate() {
        let path = folder.path().join(format!("{index}.svp"));
        let mut writer = Writer::new(std::fs::File::create(&path)?, WriteOptions::default())?;
        let times: Vec<_> = (0..column.len() as i64).collect();
        writer.write("column".parse::<Labels>()?.as_ref(), Run::of_floats(&times, column))?;
        writer.finish()?;
        assert!(
            crate::corpus::series(&path)?[0]
                .values
                .iter()
                .map(|value| value.to_bits())
                .eq(column.iter().map(|value| value.to_bits()))
        );
        let plan = Plan::new(Dataset::open([path])?);
        let parts = Inventory::of(&plan, |_| ())?.parts;
        bytes += parts["values"] + parts["chunk directories"];
        plans.push(plan);
    }
    // Planning is left out, as pcodec has no index to read, but every task is fresh so that no page is cached.
    let plan_all = || {
        plans
            .iter()
            .flat_map(|plan| plan.tasks().expect("it plans"))
            .collect::<silverpack::Result<Vec<_>>>()
            .expect("it plans")
    };
    let seconds = crate::measure::best_with(plan_all, |tasks| {
        for task in &tasks {
            task.for_each_run(Needs { values: true, ..Needs::NONE }, |_, run| _ = std::hint::black_box(run.words[0]))
                .expect("it decodes");
        }
        tasks
    });
    Ok((bytes as f64, seconds))
}

//! Reading and writing through real sockets on 127.0.0.1.

mod http;
mod s3;
mod seaweed;
mod web;

use std::sync::Arc;

use arrow_array::RecordBatch;
use silverpack::series::Run;
use silverpack::storage::{Storage, UnmappedFiles};
use silverpack::{Dataset, Labels, OpenOptions, ReaderBuilder, Result, WriteOptions, Writer};

const EXAMPLE: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../examples/blocks");

/// An archive of `metrics` metrics, `m000` and on, of about 150 kB each.
fn archive(metrics: usize, seed: u64) -> Vec<u8> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    let times: Vec<_> = (0..2000).map(|step| step * 15_000 + random.i64(..10).rem_euclid(10)).collect();
    for series in 0..metrics * 10 {
        let labels: Labels = format!(r#"m{:03}{{host="{}"}}"#, series / 10, series % 10).parse().unwrap();
        let values: Vec<_> = times.iter().map(|_| random.f64()).collect();
        writer.write(labels.as_ref(), Run::of_floats(&times, &values)).unwrap();
    }
    writer.finish().unwrap()
}

fn open(storage: impl Storage + 'static, path: &str) -> Result<Dataset> {
    Dataset::open_with([path], &OpenOptions { storage: Arc::new(storage), ..OpenOptions::default() })
}

fn scan(dataset: &Dataset, selector: &str) -> Result<Vec<RecordBatch>> {
    let scan = ReaderBuilder::new(dataset.clone()).with_selector(selector.parse()?);
    Ok(scan.with_columns(&["series", "timestamp", "value"])?.build().collect::<Result<_, _>>()?)
}

/// What a scan of a local, mapped copy gives.
fn expected(bytes: &[u8], selector: &str) -> Vec<RecordBatch> {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.svp"), bytes).unwrap();
    let batches = scan(&Dataset::open([folder.path()]).unwrap(), selector).unwrap();
    assert!(!batches.is_empty());
    batches
}

const EVERYTHING: &str = r#"{__name__=~".+"}"#;

#[test]
fn unmapped_files_read_as_mapped_ones_do() {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("a.svp"), archive(8, 0)).unwrap();
    for (path, selector) in [(folder.path().to_str().unwrap(), r#"m003{host="2"}"#), (EXAMPLE, "node_load1")] {
        let (mapped, unmapped) = (Dataset::open([path]).unwrap(), open(UnmappedFiles::default(), path).unwrap());
        for selector in [selector, EVERYTHING] {
            assert!(scan(&unmapped, selector).unwrap() == scan(&mapped, selector).unwrap());
        }
        unmapped.verify(|_| ()).unwrap();
    }
}

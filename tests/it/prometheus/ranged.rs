//! Blocks that are read by range, as in a bucket: the same samples, from little of the index.

use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::{fs, io};

use bytes::Bytes;
use silverpack::prometheus::BlockWriter;
use silverpack::storage::{Blob, Entry, Fetch, MappedFiles, RangeCache, Ranged, Storage};
use silverpack::{Labels, OpenOptions, Plan, Result};
use tempfile::tempdir;

use super::directory::up;
use super::fixtures::*;
use crate::support::EXAMPLE;

/// Local files by range. It counts the bytes fetched of indexes.
#[derive(Default)]
struct Bucket {
    cache: Arc<RangeCache>,
    index_bytes: Arc<AtomicU64>,
}

struct Object(Bytes, Arc<AtomicU64>);

impl Fetch for Object {
    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.1.fetch_add(range.end - range.start, Ordering::Relaxed);
        Ok(self.0.slice(range.start as usize..range.end as usize))
    }

    fn gap(&self) -> u64 {
        1 << 10
    }
}

impl Storage for Bucket {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        MappedFiles.list(path)
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        let (bytes, count) = (self.read(path)?, path.ends_with("index").then(|| self.index_bytes.clone()));
        Ok(Arc::new(Ranged::new(
            path,
            bytes.len() as u64,
            Object(bytes, count.unwrap_or_default()),
            self.cache.clone(),
        )))
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        MappedFiles.read(path)
    }
}

fn in_bucket(path: &Path, cache_bytes: u64) -> (Plan, Arc<AtomicU64>) {
    let bucket = Bucket { cache: Arc::new(RangeCache::new(cache_bytes)), ..Bucket::default() };
    let count = bucket.index_bytes.clone();
    (open(path, OpenOptions { storage: Arc::new(bucket), ..OpenOptions::default() }), count)
}

/// 40 metrics of `pods` pods, whose names have `name_bytes`. One series has an entry of several pages.
fn block(folder: &Path, pods: usize, name_bytes: usize) -> PathBuf {
    let series = |(metric, pod): (usize, usize)| {
        let (name, pod_name) = (format!("m{metric:02}"), format!("{:0name_bytes$}", pod / 2));
        let labels = Labels::new([("__name__", &*name), ("le", ["10", "9"][pod % 2]), ("pod", &pod_name)]).unwrap();
        let chunks = if (metric, pod) == (7, 3) { 5_000 } else { 1 };
        (labels, (0..chunks).flat_map(|time| float_chunks(&[(time, pod as f64)])).collect())
    };
    let mut all: Vec<_> = (0..40).flat_map(|metric| (0..pods).map(move |pod| (metric, pod))).collect();
    all.sort_by_key(|&(metric, pod)| (metric, pod % 2, pod));
    write_chunks(BlockWriter::create(folder).unwrap(), all.into_iter().map(series))
}

fn selecting(mut plan: Plan, selector: &str) -> Plan {
    plan.selectors = vec![selector.parse().unwrap()];
    plan
}

#[test]
fn one_metric_takes_a_small_part_of_the_index() {
    let folder = tempdir().unwrap();
    let path = block(folder.path(), 1_000, 8);
    let size = fs::metadata(path.join("index")).unwrap().len();
    for (selector, series) in [("m07", 1_000), (r#"m31{pod=~"0+12.",le!="9"}"#, 10)] {
        let (plan, fetched) = in_bucket(&path, 256 << 20);
        let found = rows(&selecting(plan, selector)).unwrap();
        assert!(
            found.len() == series && found == rows(&selecting(open(&path, OpenOptions::default()), selector)).unwrap()
        );
        assert!(fetched.load(Ordering::Relaxed) < size / 10, "{fetched:?} of {size}");
    }
}

#[test]
fn tables_larger_than_the_cache_read_as_in_place() {
    let folder = tempdir().unwrap();
    let path = block(folder.path(), 100, 8_000);
    let (plan, in_place) = (in_bucket(&path, 64 << 10).0, open(&path, OpenOptions::default()));
    assert!(crate::support::read(&plan).unwrap() == crate::support::read(&in_place).unwrap());
    plan.dataset.verify(|_| ()).unwrap();
}

#[test]
fn label_names_are_the_same_by_range() {
    let (plan, in_place) = (in_bucket(EXAMPLE.as_ref(), 1 << 20).0, open(EXAMPLE.as_ref(), OpenOptions::default()));
    assert_eq!(plan.dataset.label_names().unwrap(), in_place.dataset.label_names().unwrap());
}

#[test]
fn damage_to_an_index_never_changes_samples() {
    let folder = tempdir().unwrap();
    let path = up(folder.path(), &[(1, 1.0), (2, 2.5)]);
    let (index, sound) = (path.join("index"), rows_at(&path).unwrap());
    let bytes = fs::read(&index).unwrap();
    let mut errors = 0;
    for (at, is_cut) in (0..bytes.len()).flat_map(|at| [(at, false), (at, true)]) {
        let mut damaged = bytes[..if is_cut { at } else { bytes.len() }].to_vec();
        damaged.get_mut(at).into_iter().for_each(|byte| *byte ^= 0x10);
        fs::write(&index, damaged).unwrap();
        match rows(&in_bucket(&path, 1 << 20).0) {
            Ok(found) => assert_eq!(found, sound, "byte {at}"),
            Err(error) => errors += usize::from(error.to_string().contains("index: byte ")),
        }
    }
    assert!(errors > bytes.len() * 3 / 2, "{errors}");
}

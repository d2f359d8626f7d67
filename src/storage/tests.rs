use std::io;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;

use super::{Blob, Fetch, RangeCache, Ranged, Storage, UnmappedFiles};

/// A file whose bytes follow from their offsets, and which notes each request.
#[derive(Clone, Default)]
struct Logged {
    requests: Arc<Mutex<Vec<Range<u64>>>>,
    is_down: Arc<AtomicBool>,
}

fn contents(range: Range<u64>) -> Bytes {
    range.map(|offset| (offset % 251) as u8).collect()
}

impl Fetch for Logged {
    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        self.requests.lock().unwrap().push(range.clone());
        if self.is_down.load(Ordering::Relaxed) { Err(io::Error::other("down")) } else { Ok(contents(range)) }
    }

    fn gap(&self) -> u64 {
        100
    }
}

impl Logged {
    fn open(&self, size: u64, cache: &Arc<RangeCache>) -> Ranged {
        Ranged::new("file", size, self.clone(), cache.clone())
    }

    fn requests(&self) -> Vec<Range<u64>> {
        let mut requests = self.requests.lock().unwrap().clone();
        requests.sort_by_key(|range| range.start);
        requests
    }

    fn bytes(&self) -> u64 {
        self.requests().iter().map(|range| range.end - range.start).sum()
    }
}

fn check_read(blob: &Ranged, range: Range<u64>) {
    assert_eq!(blob.read(range.start, range.end - range.start).unwrap(), contents(range));
}

#[test]
fn near_ranges_share_a_request() {
    let source = Logged::default();
    let blob = source.open(10_000, &Arc::default());
    let ranges = [5000..5100, 0..10, 110..200, 150..160, 9990..10_000];
    blob.prefetch(&ranges);
    ranges.into_iter().for_each(|range| check_read(&blob, range));
    assert_eq!(source.requests(), [0..200, 5000..5100, 9990..10_000]);
}

#[test]
fn wider_gaps_are_bridged_while_they_add_little() {
    let source = Logged::default();
    let blob = source.open(10_000, &Arc::default());
    let ranges = [0..500, 1200..1700, 2100..2600];
    blob.prefetch(&ranges);
    ranges.into_iter().for_each(|range| check_read(&blob, range));
    assert_eq!(source.requests(), [0..500, 1200..2600]);
}

#[test]
fn files_larger_than_the_cache_are_fetched_once_and_a_window_ahead() {
    const SIZE: u64 = 1 << 20;
    for files in [1, 12] {
        let (source, cache) = (Logged::default(), Arc::new(RangeCache::new(SIZE / 4)));
        let blobs: Vec<_> = (0..files).map(|_| source.open(SIZE, &cache)).collect();
        blobs.iter().for_each(|blob| blob.prefetch(&[0..SIZE / 2, SIZE / 2..SIZE]));
        for start in (0..SIZE).step_by(1000) {
            blobs.iter().for_each(|blob| check_read(blob, start..SIZE.min(start + 1000)));
            assert!(source.bytes() <= start * files + SIZE / 4);
        }
        assert_eq!(source.bytes(), SIZE * files);
        assert!(files > 1 || source.requests().len() <= 130, "{}", source.requests().len());
    }
}

#[test]
fn unannounced_reads_in_sequence_grow_their_requests() {
    let source = Logged::default();
    let blob = source.open(1 << 20, &Arc::default());
    (0..10_000).for_each(|step| check_read(&blob, step * 100..step * 100 + 100));
    assert!(source.requests().len() < 20, "{:?}", source.requests());
}

#[test]
fn any_reads_and_announcements_give_the_files_bytes() {
    const SIZE: u64 = 50_000;
    let blob = Logged::default().open(SIZE, &Arc::new(RangeCache::new(8192))).with_tail(contents(SIZE - 500..SIZE));
    std::thread::scope(|scope| {
        for seed in 0..3 {
            let (blob, mut random) = (&blob, fastrand::Rng::with_seed(seed));
            scope.spawn(move || {
                for _ in 0..300 {
                    blob.prefetch(&[0; 3].map(|_| random.u64(..SIZE)..random.u64(..2 * SIZE)));
                    let (start, scale) = (random.u64(..=SIZE), random.u32(..15));
                    check_read(blob, start..SIZE.min(start + random.u64(..1 << scale)));
                }
            });
        }
    });
}

#[test]
fn a_failed_request_names_the_file_and_is_made_again() {
    let source = Logged::default();
    let blob = source.open(1000, &Arc::default());
    source.is_down.store(true, Ordering::Relaxed);
    assert_eq!(blob.read(0, 10).unwrap_err().to_string(), "file: down");
    source.is_down.store(false, Ordering::Relaxed);
    check_read(&blob, 0..10);
}

#[test]
fn a_local_file_rewritten_while_open_is_an_error() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("file");
    std::fs::write(&path, contents(0..1000)).unwrap();
    let blob = UnmappedFiles::default().open(&path).unwrap();
    assert_eq!(blob.read(10, 5).unwrap(), contents(10..15));
    std::fs::write(&path, contents(1..2000)).unwrap();
    assert!(blob.read(900, 5).unwrap_err().to_string().contains("replaced while being read"));
}

//! Samples that arrive one by one.

use std::time::Duration;

use silverpack::ingest::append::{Appender, Error as AppendError, Options};
use silverpack::series::{Bucket, Histogram, MetricMetadata, MetricType, Omission, Run, STALE_BITS, Samples, Value};
use silverpack::{Dataset, Error, Labels, Time, TimeUnit, WriteOptions, Writer};
use tempfile::tempdir;

use super::{files, floats, open, series};
use crate::support::read_path;

fn commit(appender: &mut Appender, samples: &[(i64, f64)]) {
    for &(time, value) in samples {
        appender.push(series("m").as_ref(), Time::millis(time), Value::Float(value)).unwrap();
    }
    appender.commit().unwrap();
}

#[test]
fn readers_see_what_is_committed_and_no_more() {
    let folder = tempdir().unwrap();
    let mut appender = open(folder.path());
    assert_eq!(floats(folder.path()), []);
    commit(&mut appender, &[(1, 1.0)]);
    appender.push(series("m").as_ref(), Time::millis(2), Value::Float(2.0)).unwrap();
    assert_eq!(floats(folder.path()), [(1, 1.0)]);
    drop(appender);
    drop(open(folder.path()));
    assert_eq!(floats(folder.path()), [(1, 1.0)]);
    assert_eq!((files(folder.path(), "svp").len(), files(folder.path(), "svplog").len()), (1, 0));
}

#[test]
fn one_writer_at_a_time() {
    let folder = tempdir().unwrap();
    let first = open(folder.path());
    assert!(matches!(
        Appender::open(folder.path(), Options::default()),
        Err(Error::Append(AppendError::Locked { .. }))
    ));
    drop(first);
    open(folder.path());
}

#[test]
fn every_kind_of_sample_in_any_order_comes_back() {
    let mut random = fastrand::Rng::with_seed(7);
    let positive = vec![Bucket { index: 1, count: 3 }, Bucket { index: 4, count: 2 }];
    let histogram = Histogram { count: 5, sum: 12.5, schema: 3, positive, ..Histogram::default() };
    let mut times: Vec<_> = (0..3000).map(|_| random.i64(..)).chain([i64::MIN, i64::MAX]).collect();
    times.sort();
    let mut samples = Samples::default();
    for (row, &time) in times.iter().enumerate() {
        let value = match row / 100 % 8 {
            0 => Value::Int(random.i64(..)),
            1 => Value::Uint(random.u64(..)),
            2 => Value::Bool(random.bool()),
            3 => Value::Text(["", "a,\"b\"\n", "<é>"][row % 3]),
            4 => Value::Histogram(&histogram),
            5 => Value::Float(f64::from_bits([STALE_BITS, 0x7ff8_0000_dead_beef, 1 << 63][row % 3])),
            _ => Value::Float(f64::from_bits(random.u64(..))),
        };
        samples.push(time, value, if row % 7 == 0 { random.i64(..) } else { 0 });
    }
    let labels = Labels::new([(&b"__name__"[..], &b"a.b"[..]), (b"le", b"10"), (b"raw", b"\0\x01\xff")]).unwrap();
    let folder = tempdir().unwrap();
    let (archive, growing) = (folder.path().join("sorted.svp"), folder.path().join("made/here"));
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    samples.runs(0..samples.len()).for_each(|run| writer.write(labels.as_ref(), run).unwrap());
    std::fs::write(&archive, writer.finish().unwrap()).unwrap();

    let mut appender = open(&growing);
    let mut rows: Vec<_> = (0..samples.len()).collect();
    random.shuffle(&mut rows);
    for batch in rows.chunks(1000) {
        let runs = batch.iter().flat_map(|&row| samples.runs(row..row + 1));
        runs.for_each(|run| appender.write(labels.as_ref(), TimeUnit::Millisecond, run).unwrap());
        appender.commit().unwrap();
    }
    assert_eq!(read_path(&growing).unwrap(), read_path(&archive).unwrap());
    appender.seal().unwrap();
    assert_eq!(read_path(&growing).unwrap(), read_path(&archive).unwrap());
}

#[test]
fn a_series_outgrows_one_chunk() {
    let folder = tempdir().unwrap();
    let samples: Vec<_> = (0..140_000).map(|time| (time, (time % 97) as f64)).collect();
    commit(&mut open(folder.path()), &samples);
    assert_eq!(floats(folder.path()), samples);
}

#[test]
fn samples_sent_again_count_once_wherever_the_seal_falls() {
    let batches = [&[(1, 5.0), (2, 9.0)][..], &[(2, 9.0), (2, 3.0)], &[(1, 5.0), (3, 1.0)]];
    for seal_bytes in [0, u64::MAX] {
        let (folder, options) = (tempdir().unwrap(), Options { seal_bytes, ..Options::default() });
        let mut appender = Appender::open(folder.path(), options.clone()).unwrap();
        batches.iter().for_each(|batch| commit(&mut appender, batch));
        assert_eq!(files(folder.path(), "svp").len(), if seal_bytes == 0 { 3 } else { 0 });
        appender.compact(|_| ()).unwrap();
        assert_eq!(floats(folder.path()), [(1, 5.0), (2, 9.0), (2, 3.0), (3, 1.0)]);
        assert_eq!(options.tally.counts()[&Omission::DUPLICATE], 2);
        assert_eq!(files(folder.path(), "svp").len(), 1);
    }
}

#[test]
fn an_idle_log_is_sealed_by_age() {
    let folder = tempdir().unwrap();
    let seal_age = Duration::from_millis(30);
    let mut appender = Appender::open(folder.path(), Options { seal_age, ..Options::default() }).unwrap();
    let about = MetricMetadata { metric_type: MetricType::Gauge, unit: "volts".into(), help: "A level".into() };
    appender.describe("m", &about).unwrap();
    commit(&mut appender, &[(1, 1.0)]);
    std::thread::sleep(seal_age);
    commit(&mut appender, &[]);
    assert_eq!((files(folder.path(), "svp").len(), files(folder.path(), "svplog").len()), (1, 0));
    assert_eq!(Dataset::open([folder.path()]).unwrap().metadata().unwrap()["m"], about);
}

#[test]
fn what_would_spoil_the_folder_is_refused() {
    let folder = tempdir().unwrap();
    let (mut appender, labels) = (open(folder.path()), series("m"));
    commit(&mut appender, &[(1, 1.0)]);
    appender.push(labels.as_ref(), Time::nanos(1_000_001), Value::Float(2.0)).unwrap();
    let far = appender.write(labels.as_ref(), TimeUnit::Millisecond, Run::of_floats(&[1 << 50], &[0.0]));
    assert!(matches!(far, Err(Error::Append(AppendError::OutOfReach { .. }))));
    let long = "x".repeat(1 << 24);
    assert!(matches!(appender.push(labels.as_ref(), Time::millis(2), Value::Text(&long)), Err(Error::Limit { .. })));
    appender.seal().unwrap();
    assert_eq!(floats(folder.path()), [(1_000_000, 1.0), (1_000_001, 2.0)]);
}

/// A log of three commits, and its length after each.
fn three_commits(folder: &std::path::Path) -> (std::path::PathBuf, Vec<usize>) {
    let (mut appender, mut ends) = (open(folder), Vec::new());
    for time in 0..3 {
        commit(&mut appender, &[(time, 1.5)]);
        ends.push(files(folder, "svplog")[0].metadata().unwrap().len() as usize);
    }
    (files(folder, "svplog").remove(0), ends)
}

#[test]
fn a_log_cut_anywhere_keeps_its_whole_commits() {
    const HEADER: usize = 20;
    const MARK: usize = 8;
    let folder = tempdir().unwrap();
    let (path, ends) = three_commits(folder.path());
    let log = std::fs::read(&path).unwrap();
    for len in HEADER..=log.len() {
        // A power cut leaves the file short, or at its full length with zeros or old bytes at the end.
        for filler in [&[][..], &[0; 40], &[0xab; 40]] {
            std::fs::write(&path, [&log[..len], filler].concat()).unwrap();
            assert_eq!(floats(folder.path()).len(), ends.iter().filter(|&&end| end - MARK <= len).count(), "{len}");
        }
    }
}

#[test]
fn a_flipped_bit_in_a_commit_is_an_error() {
    let folder = tempdir().unwrap();
    let (path, _) = three_commits(folder.path());
    let log = std::fs::read(&path).unwrap();
    for bit in 0..(log.len() - 8) * 8 {
        let mut damaged = log.clone();
        damaged[bit / 8] ^= 1 << (bit % 8);
        std::fs::write(&path, damaged).unwrap();
        assert!(matches!(read_path(folder.path()), Err(Error::Corrupt(found)) if found.path == path), "bit {bit}");
    }
    assert!(Appender::open(folder.path(), Options::default()).is_err() && path.exists());
}

#[test]
#[ignore = "takes over a minute"]
fn a_log_too_varied_for_one_archive_is_sealed_into_several() {
    let count =
        |folder: &std::path::Path| read_path(folder).unwrap().iter().map(|series| series.1.len()).sum::<usize>();
    let folder = tempdir().unwrap();
    let (mut appender, labels) = (open(folder.path()), series("m"));
    for time in 0..2_200_000 {
        let value = if time % 2 == 0 { Value::Int(time) } else { Value::Float(0.5) };
        appender.push(labels.as_ref(), Time::millis(time), value).unwrap();
    }
    appender.commit().unwrap();
    drop(appender);
    open(folder.path()).compact(|_| ()).unwrap();
    assert_eq!((count(folder.path()), files(folder.path(), "svplog").len()), (2_200_000, 0));

    let folder = tempdir().unwrap();
    let mut appender = open(folder.path());
    for series in 0..11_000 {
        let names = (0..100).map(|label| (format!("l{series}_{label}"), "x"));
        let labels = Labels::new(names.chain([("__name__".into(), "m")])).unwrap();
        appender.push(labels.as_ref(), Time::millis(0), Value::Float(1.0)).unwrap();
    }
    appender.commit().unwrap();
    assert_eq!(read_path(folder.path()).unwrap().len(), 11_000);
    drop(appender);
    open(folder.path()).compact(|_| ()).unwrap();
    assert_eq!((count(folder.path()), files(folder.path(), "svplog").len()), (11_000, 0));
}

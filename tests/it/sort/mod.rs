//! The sorter against a stable sort in memory.

use std::collections::BTreeMap;
use std::sync::Arc;

use arrow_array::{ArrayRef, Float64Array, RecordBatch, StringArray, TimestampNanosecondArray};
use silverpack::ingest::sort::{Batch, Options, Sorted, Sorter};
use silverpack::series::{Kind, Run, STALE_BITS, Value};
use silverpack::{Dataset, Error, Labels, OpenOptions, ReaderBuilder, Time, TimeUnit, WriteOptions};

use crate::support::{Contents, EXAMPLE, Sample, in_memory, read, read_path, whole};

fn sorter(memory: usize) -> Sorter {
    Sorter::new(Options { write: WriteOptions { memory, ..WriteOptions::default() }, ..Options::default() })
}

fn contents(sorted: &Sorted) -> Contents {
    read(&whole(Dataset::from_sources(vec![sorted.source()], &OpenOptions::default()).unwrap())).unwrap()
}

fn series(number: usize) -> Labels {
    format!(r#"m{{n="{number}"}}"#).parse().unwrap()
}

#[test]
fn any_order_sorts_stably_however_often_it_spills() {
    // The last case has runs of one series that are longer than a step of the merge.
    for (memory, series_count, times, rows) in
        [(1 << 30, 50, 40, 20_000), (1 << 20, 3, 7, 200_000), (1 << 20, 2_000, 500, 150_000), (16 << 20, 1, 9, 500_000)]
    {
        let mut random = fastrand::Rng::with_seed(rows as u64);
        let names: Vec<_> = (0..series_count).map(series).collect();
        let (mut sorter, mut expected) = (sorter(memory), BTreeMap::<_, Vec<_>>::new());
        for row in 0..rows {
            let (labels, time, text) = (&names[random.usize(..series_count)], random.i64(-3..times), format!("t{row}"));
            let (value, kind, word) = match random.u32(..1000) {
                0 => (Value::Text(&text), Kind::Text, 0),
                1 => (Value::Int(-row), Kind::Int, -row as u64),
                2 => (Value::Float(f64::from_bits(STALE_BITS)), Kind::Float, STALE_BITS),
                small => (Value::Float((small % 5).into()), Kind::Float, f64::from(small % 5).to_bits()),
            };
            sorter.push(labels.as_ref(), Time::millis(time), value).unwrap();
            let text = (kind == Kind::Text).then(|| text.into());
            expected.entry(labels).or_default().push(Sample { time, kind, word, text, start: 0 });
        }
        expected.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time));
        let expected: Contents = expected.into_iter().map(|(labels, samples)| (labels.clone(), samples)).collect();
        assert!(contents(&sorter.seal("input").unwrap()) == expected, "{series_count} series in {memory} bytes");
    }
}

#[test]
fn what_a_scan_gives_packs_back_unchanged() {
    for columns in [&["series", "timestamp", "value"][..], &["job", "series", "value", "timestamp"]] {
        let mut sorter = sorter(1 << 20);
        for batch in
            ReaderBuilder::open(EXAMPLE).unwrap().with_stale_markers(true).with_columns(columns).unwrap().build()
        {
            sorter.write_arrow(&batch.unwrap()).unwrap();
        }
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("sorted.svp");
        std::fs::write(&path, sorter.finish(Vec::new()).unwrap()).unwrap();
        assert!(read_path(path).unwrap() == read_path(EXAMPLE).unwrap());
    }
}

#[test]
fn a_finer_time_after_a_spill_refines_all_before_it() {
    let (mut sorter, labels) = (sorter(1 << 20), series(0));
    let times: Vec<_> = (0..100_000).collect();
    sorter.write(labels.as_ref(), TimeUnit::Millisecond, Run::of_floats(&times, &vec![1.0; times.len()])).unwrap();
    sorter.push(labels.as_ref(), Time::nanos(1_000), Value::Float(2.0)).unwrap();
    let sorted = sorter.seal("input").unwrap();
    assert_eq!(sorted.source().info().unit, TimeUnit::Microsecond);
    let found: Vec<_> = contents(&sorted)[0].1.iter().map(|sample| sample.time).collect();
    assert_eq!((&found[..4], found[100_000]), (&[0, 1, 1_000, 2_000][..], 99_999_000));
}

#[test]
fn arrow_times_get_the_coarsest_unit_that_holds_them() {
    for (nanos, unit) in [(2_000_000, TimeUnit::Millisecond), (2_000, TimeUnit::Microsecond), (2, TimeUnit::Nanosecond)]
    {
        let columns: [(_, ArrayRef); 3] = [
            ("__name__", Arc::new(StringArray::from(vec!["m"; 2]))),
            ("timestamp", Arc::new(TimestampNanosecondArray::from(vec![0, nanos]))),
            ("value", Arc::new(Float64Array::from(vec![1.0, 2.0]))),
        ];
        let mut sorter = sorter(1 << 20);
        sorter.write_arrow(&RecordBatch::try_from_iter(columns).unwrap()).unwrap();
        let sorted = sorter.seal("input").unwrap();
        assert_eq!((sorted.source().info().unit, contents(&sorted)[0].1[1].time), (unit, 2));
    }
}

#[test]
fn times_that_no_one_unit_holds_are_refused() {
    let (mut sorter, labels) = (sorter(1 << 20), series(0));
    sorter.push(labels.as_ref(), Time::millis(i64::MAX / 2), Value::Float(1.0)).unwrap();
    let error = sorter.push(labels.as_ref(), Time::nanos(1), Value::Float(1.0)).unwrap_err();
    assert!(matches!(error, Error::Sort(silverpack::ingest::sort::Error::TimeOverflow(TimeUnit::Nanosecond))));
}

#[test]
fn each_sealed_input_is_an_origin_of_its_own() {
    let mut sorter = sorter(1 << 20);
    let sources = [("a.csv", 1.0), ("b.csv", 2.0)].map(|(origin, value)| {
        sorter.push(series(0).as_ref(), Time::millis(0), Value::Float(value)).unwrap();
        sorter.seal(origin).unwrap().source()
    });
    let error = read(&whole(Dataset::from_sources(sources.into(), &OpenOptions::default()).unwrap())).unwrap_err();
    assert!(error.to_string().starts_with("a.csv and b.csv overlap"), "{error}");
}

#[test]
fn rows_in_time_order_give_the_same_samples_whatever_breaks_that_order() {
    const TIMES: i64 = 40_000;
    // A time and a series that come after two thirds of the rows: in order, last by name, first by name, and late.
    for (time, number) in [(TIMES * 2 / 3, 2), (0, 9), (TIMES, 0), (5, 3)] {
        let (mut sorter, mut expected) = (sorter(4 << 20), BTreeMap::<_, Vec<_>>::new());
        let names: Vec<_> = (0..10).map(series).collect();
        for now in 0..TIMES {
            let extra = (now == TIMES * 2 / 3).then_some((time, number));
            // One series pauses for longer than a stretch.
            let usual = [3, 1, 2, 4].into_iter().filter(|&number| number != 4 || now / 15_000 != 1);
            for (position, (time, number)) in usual.map(|number| (now, number)).chain(extra).enumerate() {
                let word = (now as f64 + position as f64 / 8.0).to_bits();
                sorter.push(names[number].as_ref(), Time::millis(time), Value::Float(f64::from_bits(word))).unwrap();
                let sample = Sample { time, kind: Kind::Float, word, text: None, start: 0 };
                expected.entry(&names[number]).or_default().push(sample);
            }
        }
        expected.values_mut().for_each(|samples| samples.sort_by_key(|sample| sample.time));
        let expected: Contents = expected.into_iter().map(|(labels, samples)| (labels.clone(), samples)).collect();
        let file = sorter.finish(Vec::new()).unwrap();
        let plan = whole(in_memory(&[&file]).unwrap());
        assert!(read(&plan).unwrap() == expected, "series {number} at {time}");
        assert!(crate::reference::read(&file, usize::MAX).is_some());
        plan.dataset.verify(|_| ()).unwrap();
    }
}

#[test]
fn two_spellings_of_a_series_keep_their_order_in_a_batch() {
    let mut batch = Batch::default();
    for row in 0..1000 {
        let spelling = [&b"a"[..], b"other", b"\"a\"", b"other"][row % 4];
        let id = batch.series(spelling, || Ok::<_, Error>(series(row % 2))).unwrap();
        batch.push(id, Time::millis(0), Value::Int(row as i64)).unwrap();
    }
    batch.group();
    let mut sorter = sorter(1 << 20);
    sorter.add(&mut batch).unwrap();
    assert!(contents(&sorter.seal("input").unwrap())[0].1.is_sorted_by_key(|sample| sample.word));
}

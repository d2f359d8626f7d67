//! Selecting, merging and the Arrow columns.

use std::collections::BTreeMap;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type, TimestampNanosecondType, UInt64Type};
use arrow_array::{Array, RecordBatch, RecordBatchReader};
use fastrand::Rng;
use silverpack::scan::{Needs, Stretch};
use silverpack::series::{Omission, STALE_BITS, Samples, Value};
use silverpack::{
    Dataset, Error, Labels, OpenOptions, Plan, ReaderBuilder, Selector, Time, TimeUnit, WriteOptions, Writer,
};

use crate::support::{EXAMPLE, in_memory, in_memory_with, whole};
use crate::{bridge, generate, reference};

fn archive(unit: TimeUnit, from_prometheus: bool, series: &[(&str, &[(i64, Value<'_>)])]) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), WriteOptions { unit, ..WriteOptions::default() }).unwrap();
    for (name, rows) in series {
        let (labels, mut samples) = (name.parse::<Labels>().unwrap(), Samples::default());
        rows.iter().for_each(|&(time, value)| samples.push(time, value, 0));
        samples.runs(0..rows.len()).for_each(|run| writer.write_from(labels.as_ref(), from_prometheus, run).unwrap());
    }
    writer.finish().unwrap()
}

fn floats(from_prometheus: bool, rows: &[(i64, f64)]) -> Vec<u8> {
    let rows: Vec<_> = rows.iter().map(|&(time, value)| (time, Value::Float(value))).collect();
    archive(TimeUnit::Millisecond, from_prometheus, &[("m", &rows)])
}

fn rows(dataset: Dataset) -> silverpack::Result<Vec<(i64, f64)>> {
    let contents = crate::support::read(&Plan::new(dataset))?;
    Ok(contents
        .iter()
        .flat_map(|(_, samples)| samples)
        .map(|sample| (sample.time, f64::from_bits(sample.word)))
        .collect())
}

fn only_batch(builder: ReaderBuilder) -> RecordBatch {
    let [batch] = builder.build().collect::<Result<Vec<_>, _>>().unwrap().try_into().unwrap();
    batch
}

fn texts(column: &dyn Array) -> Vec<Option<&str>> {
    column.as_dictionary::<Int32Type>().downcast_dict::<arrow_array::StringArray>().unwrap().into_iter().collect()
}

#[test]
fn selectors_ranges_and_splits_keep_what_a_plain_filter_keeps() {
    let selectors = [
        r#"{job="a"}"#,
        r#"{job!="a",le=~"1.*|2"}"#,
        r#"{zone=""}"#,
        r#"ab{"a.b"!~".+"}"#,
        r#"{"\xff"}"#,
        r#"{none="x"}"#,
        r#"{Job=~".\\\\."}"#,
    ];
    for seed in 0..40 {
        let mut random = Rng::with_seed(seed);
        let series = generate::series(&mut random, 60, if seed % 8 == 0 { 12_000 } else { 200 });
        let mut plan = Plan::new(in_memory(&[&generate::write(&series, WriteOptions::default())]).unwrap());
        plan.selectors = (0..random.usize(..3)).map(|_| random.choice(selectors).unwrap().parse().unwrap()).collect();
        let times = &series[random.usize(..series.len())].1.times;
        let range = times[random.usize(..times.len())]..times[times.len() - 1];
        plan.time_range = Time::millis(range.start)..Time::millis(range.end);

        let is_selected =
            |labels: &Labels| plan.selectors.is_empty() || plan.selectors.iter().any(|it| it.matches(labels.as_ref()));
        let mut expected =
            generate::contents(&series.iter().filter(|(labels, _)| is_selected(labels)).cloned().collect());
        let is_stale = |value: &reference::Value| {
            *value == reference::Value::Number(0, STALE_BITS)
                || matches!(value, reference::Value::Histogram(it) if it.sum == STALE_BITS)
        };
        expected
            .iter_mut()
            .for_each(|(_, samples)| samples.retain(|sample| range.contains(&sample.time) && !is_stale(&sample.value)));
        expected.retain(|(_, samples)| !samples.is_empty());
        assert!(bridge::scan(&plan).unwrap() == expected, "seed {seed}");

        let count: usize = expected.iter().map(|(_, samples)| samples.len()).sum();
        let builder = ReaderBuilder::from(plan.clone()).with_batch_size(1_000);
        for builder in [builder.clone().with_columns(&[""; 0]).unwrap(), builder] {
            assert_eq!(
                builder
                    .build()
                    .map(|batch| batch.unwrap().num_rows())
                    .inspect(|&rows| assert!(rows <= 1_000))
                    .sum::<usize>(),
                count
            );
        }
        let mut stretched = 0;
        for task in plan.tasks().unwrap() {
            let add = |_, stretch: Stretch<'_>| {
                stretched += match stretch {
                    Stretch::Run(run) => run.len(),
                    Stretch::Constant { times, .. } => times.len(),
                }
            };
            task.unwrap().for_each_stretch(Needs::ALL, add).unwrap();
        }
        assert_eq!(stretched, count);
        let splits = plan.splits(5).unwrap();
        let part = |split| {
            plan.split = split;
            bridge::scan(&plan).unwrap()
        };
        assert!(splits.into_iter().flat_map(part).eq(expected));
    }
}

#[test]
fn series_text_parses_back_and_is_a_selector_for_its_series() {
    let series = generate::series(&mut Rng::with_seed(8), 3_000, 1);
    let mut names = Vec::new();
    for batch in
        ReaderBuilder::from(whole(in_memory(&[&generate::write(&series, WriteOptions::default())]).unwrap())).build()
    {
        names.extend(texts(&batch.unwrap()["series"]).into_iter().map(|name| name.unwrap().to_owned()));
    }
    assert!(names.len() == series.len() && names.len() > 100);
    for (name, (labels, _)) in names.iter().zip(&series) {
        assert_eq!((name, &name.parse::<Labels>().unwrap()), (&labels.to_string(), labels));
        assert!(name.parse::<Selector>().unwrap().matches(labels.as_ref()));
    }
    for text in
        ["{}", "up", r#"a:b{Job="1",job="2",le="+Inf",zone="\x00\xff\"\n"}"#, r#"{"a.b","c d"="x"}"#, r#"{le="1"}"#]
    {
        assert_eq!(text.parse::<Labels>().unwrap().to_string(), text);
    }
    for bad in ["", "up{", "up{a}", r#"up{a="b"} x"#, r#"{a="\q"}"#, r#"{a=~"("}"#, "a.b"] {
        assert!(bad.parse::<Selector>().is_err(), "{bad}");
    }
    assert!(matches!(r#"up{a="1",a="2"}"#.parse::<Labels>(), Err(Error::RepeatedLabel { .. })));
}

#[test]
fn buckets_come_in_numeric_order() {
    let scan = ReaderBuilder::open(EXAMPLE).unwrap().with_selector(r#"{le!=""}"#.parse().unwrap());
    let mut bounds = BTreeMap::<_, Vec<f64>>::new();
    for (labels, _) in bridge::scan(scan.plan()).unwrap() {
        let ((_, bound), rest) = labels.split_last().unwrap();
        bounds.entry(rest.to_vec()).or_default().push(String::from_utf8_lossy(bound).parse().unwrap());
    }
    assert!(!bounds.is_empty() && bounds.values().all(|bounds| bounds.len() > 1 && bounds.is_sorted()));
}

#[test]
fn labels_that_clash_with_columns_or_each_other_stay_apart() {
    let one: &[_] = &[(0, Value::Float(1.0))];
    let file = archive(
        TimeUnit::Millisecond,
        false,
        &[(r#"m{Job="A",job="a",label_value="l",timestamp="t",value="v"}"#, one), ("n", one)],
    );
    let builder = ReaderBuilder::new(in_memory(&[&file]).unwrap());
    let batch = only_batch(
        builder
            .clone()
            .with_columns(&["Job", "job", "label_label_value", "label_timestamp", "label_value", "__name__"])
            .unwrap(),
    );
    let expected = [
        [Some("A"), None],
        [Some("a"), None],
        [Some("l"), None],
        [Some("t"), None],
        [Some("v"), None],
        [Some("m"), Some("n")],
    ];
    assert_eq!(batch.columns().iter().map(|column| texts(column)).collect::<Vec<_>>(), expected);
    assert!(matches!(builder.with_columns(&["JOB"]), Err(Error::UnknownColumn { .. })));
}

#[test]
fn each_type_has_its_exact_column_and_units_meet_at_the_finest() {
    let values = [
        Value::Float(0.5),
        Value::Int(i64::MIN + 1),
        Value::Uint(u64::MAX),
        Value::Bool(true),
        Value::Text(""),
        Value::Int(STALE_BITS as i64),
    ];
    let coarse = archive(TimeUnit::Millisecond, false, &[("m", &(1..).zip(values).collect::<Vec<_>>())]);
    let fine = archive(TimeUnit::Nanosecond, false, &[("n", &[(7, Value::Float(1.0))])]);
    let batch = only_batch(ReaderBuilder::new(in_memory(&[&coarse, &fine]).unwrap()));
    let names: Vec<_> = batch.schema_ref().fields().iter().map(|field| field.name().as_str()).collect();
    assert_eq!(names, ["series", "timestamp", "value", "value_int", "value_uint", "value_bool", "value_text"]);
    assert_eq!(batch["timestamp"].as_primitive::<TimestampNanosecondType>().values()[5..], [6_000_000, 7]);
    let doubles: Vec<_> = batch["value"].as_primitive::<Float64Type>().iter().take(5).collect();
    assert_eq!(doubles, [Some(0.5), Some(i64::MIN as f64), Some(u64::MAX as f64), Some(1.0), None]);
    assert!(batch["value_int"].as_primitive::<Int64Type>().iter().flatten().eq([i64::MIN + 1, STALE_BITS as i64]));
    assert!(batch["value_uint"].as_primitive::<UInt64Type>().iter().flatten().eq([u64::MAX]));
    assert!(batch["value_bool"].as_boolean().iter().flatten().eq([true]));
    assert!(batch["value_text"].as_string::<i32>().iter().flatten().eq([""]));
    assert!(matches!(in_memory(&[&floats(false, &[(1 << 50, 0.0)]), &fine]), Err(Error::TimeOverflow { .. })));
}

#[test]
fn a_column_is_the_same_whichever_others_are_read() {
    for seed in 0..20 {
        let file = generate::write(&generate::series(&mut Rng::with_seed(seed), 12, 200), WriteOptions::default());
        for files in [&[&file[..]][..], &[&file, &file]] {
            let builder = || ReaderBuilder::new(in_memory(files).unwrap());
            let all: Vec<_> = builder().build().map(Result::unwrap).collect();
            for field in all.iter().take(1).flat_map(|batch| batch.schema_ref().fields()) {
                let alone = builder().with_columns(&[field.name()]).unwrap().build();
                let alone: Vec<_> = alone.map(|batch| batch.unwrap().column(0).clone()).collect();
                assert!(all.iter().map(|batch| &batch[field.name().as_str()]).eq(&alone), "{seed}: {field}");
            }
        }
    }
}

#[test]
fn a_sample_appears_as_often_as_in_the_source_that_holds_it_most() {
    let (twice, once) =
        (floats(false, &[(1, 9.0), (1, 5.0), (1, 5.0), (2, 1.0)]), floats(false, &[(1, 5.0), (2, 1.0), (3, 1.0)]));
    for files in [[&twice[..], &once], [&once, &twice]] {
        let dataset = in_memory(&files).unwrap();
        assert_eq!(rows(dataset.clone()).unwrap(), [(1, 9.0), (1, 5.0), (1, 5.0), (2, 1.0), (3, 1.0)]);
        assert_eq!(dataset.tally().counts(), [(Omission::DUPLICATE, 2)].into());
    }
}

#[test]
fn unrelated_series_never_merge_unasked() {
    let stale = f64::from_bits(STALE_BITS);
    let files = [floats(true, &[(1, 1.0), (2, stale), (4, 1.0)]), floats(true, &[(1, 2.0), (2, 0.0), (3, 2.0)])];
    for files in [[&files[0][..], &files[1]], [&files[1], &files[0]]] {
        let message = rows(in_memory(&files).unwrap()).unwrap_err().to_string();
        assert!(["0.svp", "1.svp", "--source-label", "--merge"].iter().all(|part| message.contains(part)), "{message}");
        let merged = in_memory_with(&files, &OpenOptions { merge: true, ..OpenOptions::default() }).unwrap();
        assert_eq!(rows(merged).unwrap(), [(1, 2.0), (2, 0.0), (3, 2.0), (4, 1.0)]);
        let labelled =
            in_memory_with(&files, &OpenOptions { source_label: Some("from".into()), ..OpenOptions::default() })
                .unwrap();
        let batch = only_batch(ReaderBuilder::new(labelled).with_selector(r#"{from="1"}"#.parse().unwrap()));
        assert_eq!(texts(&batch["series"])[0], Some(r#"m{from="1"}"#));
    }
}

#[test]
fn long_overlaps_merge_in_bounded_batches() {
    let series = |times: &mut dyn Iterator<Item = i64>| {
        floats(false, &times.map(|time| (time, time as f64)).collect::<Vec<_>>())
    };
    let (even, odd) = (series(&mut (0..600_000).step_by(2)), series(&mut (100_001..700_000).step_by(2)));
    let dataset = in_memory_with(&[&even, &odd], &OpenOptions { merge: true, ..OpenOptions::default() }).unwrap();
    let expected = (0..700_000).filter(|time| if time % 2 == 0 { *time < 600_000 } else { *time > 100_000 });
    assert!(rows(dataset.clone()).unwrap().into_iter().eq(expected.map(|time| (time, time as f64))));
    assert!(ReaderBuilder::new(dataset).build().all(|batch| batch.unwrap().num_rows() < 300_000));
}

#[test]
fn batches_are_the_same_on_any_thread_count_and_outlive_the_reader() {
    let scan = |threads| {
        rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            let reader = ReaderBuilder::open(EXAMPLE).unwrap().build();
            assert_eq!(reader.schema().fields().len(), 3);
            reader.collect::<Result<Vec<_>, _>>().unwrap()
        })
    };
    let one = scan(1);
    assert!(one.len() > 1 && one == scan(7));
}

#[test]
fn damage_in_a_block_names_the_file_and_the_offset() {
    let block = std::fs::read_dir(EXAMPLE).unwrap().next().unwrap().unwrap().path();
    let folder = tempfile::tempdir().unwrap();
    std::fs::create_dir(folder.path().join("chunks")).unwrap();
    let names = ["meta.json", "index", "chunks/000001"];
    names
        .iter()
        .for_each(|name| std::fs::write(folder.path().join(name), std::fs::read(block.join(name)).unwrap()).unwrap());
    let (mut random, expected) = (Rng::with_seed(6), bridge::scan(&whole(Dataset::open([EXAMPLE]).unwrap())).unwrap());
    for name in names[1..].repeat(30) {
        let (path, mut bytes) = (folder.path().join(name), std::fs::read(block.join(name)).unwrap());
        let at = random.usize(..bytes.len());
        if random.bool() {
            bytes.truncate(at)
        } else {
            bytes[at] ^= 1 << random.u8(..8)
        }
        std::fs::write(&path, bytes).unwrap();
        match Dataset::open([folder.path()]).and_then(|dataset| bridge::scan(&whole(dataset))) {
            Err(Error::Corrupt(corrupt)) => assert_eq!(corrupt.path, path),
            // A scan has no use for padding and most postings lists.
            other => assert!(name == "index" && other.unwrap() == expected),
        }
        std::fs::write(&path, std::fs::read(block.join(name)).unwrap()).unwrap();
    }
}

#[test]
fn row_counts_that_wrap_are_refused() {
    let [a, b] = ["a", "b"].map(|name| name.parse::<silverpack::Labels>().unwrap());
    let mut list = silverpack::series::SeriesList::default();
    [a, b].iter().for_each(|labels| list.push(labels.as_ref()));
    let series = silverpack::scan::SeriesBatch::from(list);
    for rows in [&[usize::MAX, 100_001][..], &[i32::MAX as usize, 100_001], &[1]] {
        assert!(series.columns(&[silverpack::scan::Column::Series], rows).is_err());
    }
}

//! Files that each version wrote. Every later one must read them as these samples, so never change a released version's.

use std::path::{Path, PathBuf};

use silverpack::ingest::append::{Appender, Options};
use silverpack::scan::Inventory;
use silverpack::series::{Bucket, Histogram, MetricMetadata, MetricType, STALE_BITS, Samples, Value};
use silverpack::{Codec, Dataset, Labels, SimdLevel, TimeUnit, WriteOptions, Writer};

use crate::generate::{self, Series};
use crate::support::whole;
use crate::{bridge, reference};

const LEN: u64 = 300;
const ULID: u128 = 0x0195_3a2b_7c00_1234_5678_9abc_def0_1234;

/// Arbitrary bits that no library's update can change.
fn noise(index: u64) -> u64 {
    let mixed = (index + 1).wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 29).wrapping_mul(0xbf58_476d_1ce4_e5b9) ^ mixed >> 32
}

/// A scrape every 15 s, with jitter.
fn time(index: u64) -> i64 {
    (1_735_689_600_000 + index * 15_000 + noise(index) % 5) as i64
}

fn series(name: &str, len: u64, mut push: impl FnMut(&mut Samples, u64)) -> (Labels, Samples) {
    let mut samples = Samples::default();
    (0..len).for_each(|index| push(&mut samples, index));
    (name.parse().unwrap(), samples)
}

fn values(name: &str, value: impl Fn(u64) -> Value<'static>) -> (Labels, Samples) {
    series(name, LEN, |samples, index| samples.push(time(index), value(index), 0))
}

fn floats(name: &str, value: impl Fn(u64) -> f64) -> (Labels, Samples) {
    values(name, |index| Value::Float(value(index)))
}

fn histogram(index: u64) -> Histogram {
    let (is_float, is_custom) = (index >= 20, index % 20 >= 10);
    let count = |count: u64| if is_float { (count as f64 / 4.0).to_bits() } else { count };
    let bucket = |place: i32| Bucket { index: place, count: count(1 + index / 2 * place.unsigned_abs() as u64) };
    match index {
        39 => Histogram::stale_marker(true),
        _ => Histogram {
            is_float,
            hint: (index / 2 % 4) as u8,
            schema: if is_custom { Histogram::CUSTOM_SCHEMA } else { 3 },
            zero_threshold: if is_custom { 0.0 } else { 1e-9 },
            zero_count: if is_custom { 0 } else { count(2) },
            count: count(9 * (index / 2)),
            sum: (index / 2) as f64 * 1.25,
            positive: [0, 2].map(bucket).into(),
            negative: if is_custom { Vec::new() } else { vec![bucket(-7)] },
            custom_bounds: if is_custom { [0.5, 2.0].into() } else { [].into() },
        },
    }
}

fn of_every_type() -> Series {
    vec![
        values("bool", |index| Value::Bool(noise(index).is_multiple_of(2))),
        series("histogram", 40, |samples, index| samples.push(time(index), Value::Histogram(&histogram(index)), 0)),
        values("int", |index| Value::Int(i64::MIN + (index * index) as i64)),
        series("starts", LEN, |samples, index| samples.push(time(index), Value::Float(1.0), time(index / 100))),
        values("text", |index| Value::Text(["", "open", "geschlossen \u{2713}"][noise(index) as usize % 3])),
        values("uint", |index| Value::Uint(u64::MAX - noise(index) % 1000)),
    ]
}

/// Each file's name, a codec that it uses, and its series.
fn cases() -> Vec<(&'static str, &'static str, Series)> {
    let reading = |index| (2_000 + noise(index) % 300) as f64 / 100.0;
    let counter = |index| (index * 900 + noise(index) % 700) as f64;
    let specials = [STALE_BITS, 0x7ff8_0000_0000_0001, 0xfff0_0000_0000_0000, 1 << 63, u64::MAX];
    let late = |samples: &mut Samples, index| {
        let index = index + if index < 100 { 20 } else { 40 };
        samples.push(time(index), Value::Float(reading(index)), 0);
    };
    let mut cases = vec![
        ("constant", "constant", vec![floats("a", |_| 0.25), floats("b", |_| 1e300), values("c", |_| Value::Int(-7))]),
        ("integers", "integers", vec![floats("m", |index| f64::from_bits(noise(index)))]),
        ("decimal", "decimal", vec![floats("m", reading), floats("thirds", |index| counter(index) / 60.0)]),
        ("near-decimal", "near-decimal", vec![floats("m", |index| (0..index).map(reading).fold(0.0, |a, b| a + b))]),
        ("runs", "runs", vec![floats("m", |index| reading(index / 25))]),
        ("dictionary", "dictionary", vec![floats("m", |index| f64::from_bits(noise(noise(index) % 6) >> 2))]),
        ("copy", "copy", vec![floats("a", reading), floats("b", reading)]),
        ("gorilla", "gorilla", vec![floats("a", reading), floats("b", |_| 1.0)]),
        ("specials", "dictionary", vec![floats("m", |index| f64::from_bits(specials[noise(index) as usize % 5]))]),
        ("slices", "decimal", vec![floats("a", reading), series("late", 200, late)]),
        ("types", "histogram", of_every_type()),
        ("microseconds", "decimal", vec![floats("m", reading)]),
        ("nanoseconds", "decimal", vec![floats("m", reading)]),
    ];
    let mut word = 1;
    let drift = |samples: &mut Samples, index| {
        word ^= (1 + noise(index) % 2047) << [10, 45][index as usize / 64 % 2];
        samples.push(time(index), Value::Float(f64::from_bits(word)), 0);
    };
    cases.push(("xor", "xor", vec![series("m", LEN, drift)]));
    let upper = |index| counter(index) + (index / 50) as f64;
    cases.push(("difference", "difference", vec![floats(r#"m{le="2"}"#, counter), floats(r#"m{le="10"}"#, upper)]));
    let repeats = |samples: &mut Samples, index| samples.push(index as i64 / 3 - 9, Value::Float(reading(index)), 0);
    let odd_labels = r#"{"a.b","\x01"="\x00\xff",Job="\u00e9",job="x",le="+Inf"}"#;
    cases.push(("labels", "decimal", vec![floats("{}", reading), series(odd_labels, LEN, repeats)]));
    // Long enough for several blocks of integers, several timelines and several pages.
    let long = |samples: &mut Samples, index| samples.push(index as i64, Value::Int((index * index / 7) as i64), 0);
    cases.push(("long", "integers", vec![series("m", 9_000, long)]));
    // Enough groups for a label index.
    let numbered = |id: u64| {
        let name = format!(r#"m{{high="{:03}",low="{:03}"}}"#, id / 256, id % 256);
        series(&name, 1, |samples, _| samples.push(0, Value::Float((id / 1000) as f64), 0))
    };
    cases.push(("indexed", "constant", (0..50_000).map(numbered).collect()));
    cases
}

fn about() -> MetricMetadata {
    MetricMetadata { metric_type: MetricType::Gauge, unit: "seconds".into(), help: "A reading.".into() }
}

fn options(name: &str) -> WriteOptions {
    let unit = match name {
        "microseconds" => TimeUnit::Microsecond,
        "nanoseconds" => TimeUnit::Nanosecond,
        _ => TimeUnit::Millisecond,
    };
    WriteOptions { codec: if name == "gorilla" { Codec::Gorilla } else { Codec::Auto }, unit, ..Default::default() }
}

/// The version that is written now.
const VERSION: u8 = 2;

pub fn folder(version: u8) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join(format!("tests/data/v{version}"))
}

/// A file's path. For a new case it is made by `write`, if `SILVERPACK_ADD_GOLDEN` is set.
fn golden(version: u8, name: &str, write: impl FnOnce(&Path)) -> PathBuf {
    let path = folder(version).join(name);
    if !path.exists() && std::env::var_os("SILVERPACK_ADD_GOLDEN").is_some() {
        write(&path);
    }
    path
}

#[test]
fn archives_of_each_version_read_as_they_were_written() {
    let cases = cases();
    for (version, &(name, codec, ref series)) in (1..=VERSION).flat_map(|it| cases.iter().map(move |case| (it, case))) {
        let path = golden(version, &format!("{name}.svp"), |path| {
            assert_eq!(version, VERSION, "only a release of that version can write it");
            let mut writer = Writer::new(Vec::new(), options(name)).unwrap();
            for (labels, samples) in series {
                samples.runs(0..samples.len()).for_each(|run| writer.write(labels.as_ref(), run).unwrap());
            }
            writer.describe("m".into(), about());
            writer.set_blocks([ULID]);
            std::fs::write(path, writer.finish().unwrap()).unwrap();
        });
        let (mut plan, expected) = (whole(Dataset::open([&path]).unwrap()), generate::contents(series));
        assert_eq!(std::fs::read(&path).unwrap()[0], version);
        for level in SimdLevel::available() {
            plan.level = level;
            assert!(bridge::scan(&plan).unwrap() == expected, "{name} on {level:?}");
        }
        assert!(reference::read(&std::fs::read(&path).unwrap(), usize::MAX) == Some(expected), "{name} by the spec");
        plan.dataset.verify(|_| ()).unwrap();
        assert_eq!((plan.dataset.unit(), &plan.dataset.metadata().unwrap()["m"]), (options(name).unit, &about()));
        assert_eq!(plan.dataset.sources().next().unwrap().info().blocks, [ULID]);
        let Inventory { codecs, parts, .. } = Inventory::of(&plan, |_| ()).unwrap();
        assert!(codecs.contains_key(codec), "{name} has {codecs:?}");
        if name == "indexed" {
            plan.selectors = vec![r#"{high="190",low="007"}"#.parse().unwrap()];
            assert!(parts["label index"] > 0);
            assert!(bridge::scan(&plan).unwrap() == generate::contents(&series[190 * 256 + 7..][..1].to_vec()));
        }
    }
}

#[test]
fn archives_of_both_versions_read_as_one() {
    let mixed = tempfile::tempdir().unwrap();
    let mut expected = Vec::new();
    for (name, versions) in [("indexed", &[1, 2][..]), ("types", &[1]), ("labels", &[2]), ("difference", &[1, 2])] {
        for version in versions {
            let to = mixed.path().join(format!("{name}{version}.svp"));
            std::fs::copy(folder(*version).join(format!("{name}.svp")), to).unwrap();
        }
        expected.extend(cases().into_iter().filter(|case| case.0 == name).flat_map(|case| case.2));
    }
    expected.sort_by(|a, b| a.0.as_ref().cmp(&b.0.as_ref()));
    let mut plan = whole(Dataset::open([mixed.path()]).unwrap());
    assert!(bridge::scan(&plan).unwrap() == generate::contents(&expected));
    let repacked = silverpack::pack(&plan, Vec::new(), WriteOptions::default(), |_| ()).unwrap();
    assert!(reference::read(&repacked, usize::MAX) == Some(generate::contents(&expected)));
    plan.selectors = vec![r#"{low=~"007|008",high!="001"}"#.parse().unwrap()];
    expected.retain(|(labels, _)| plan.selectors[0].matches(labels.as_ref()));
    assert!(expected.len() == 390 && bridge::scan(&plan).unwrap() == generate::contents(&expected));
}

#[test]
fn a_log_of_version_1_reads_and_seals() {
    let series = of_every_type();
    let log = golden(1, "00000001-x00000000.svplog", |path| {
        let folder = tempfile::tempdir().unwrap();
        let mut appender = Appender::open(folder.path(), Options::default()).unwrap();
        appender.describe("m", &about()).unwrap();
        for (labels, samples) in &series {
            let mut runs = samples.runs(0..samples.len());
            runs.try_for_each(|run| appender.write(labels.as_ref(), TimeUnit::Microsecond, run)).unwrap();
            appender.commit().unwrap();
        }
        let mut files = std::fs::read_dir(folder.path()).unwrap().map(|entry| entry.unwrap().path());
        std::fs::copy(files.find(|file| file.extension() == path.extension()).unwrap(), path).unwrap();
    });
    let folder = tempfile::tempdir().unwrap();
    std::fs::copy(&log, folder.path().join(log.file_name().unwrap())).unwrap();
    for _ in ["as a log", "sealed"] {
        let dataset = Dataset::open([folder.path()]).unwrap();
        assert_eq!((dataset.unit(), &dataset.metadata().unwrap()["m"]), (TimeUnit::Microsecond, &about()));
        assert!(bridge::scan(&whole(dataset)).unwrap() == generate::contents(&series));
        Appender::open(folder.path(), Options::default()).unwrap();
    }
}

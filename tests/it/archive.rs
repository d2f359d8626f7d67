//! The `.svp` file: round trips, the reference reader, determinism, damage and limits.

use std::collections::BTreeSet;

use fastrand::Rng;
use silverpack::scan::Inventory;
use silverpack::series::{MetricMetadata, MetricType, Run, Samples, Value, ValueRanges, order_key};
use silverpack::{Codec, Dataset, Error, Fault, Labels, Plan, SimdLevel, WriteOptions, Writer};

use crate::support::{EXAMPLE, Sample, in_memory, read, whole};
use crate::{bridge, generate, reference};

/// Checks both readers against what was written, and returns the codecs used.
fn round_trip(series: &generate::Series, options: WriteOptions) -> Vec<&'static str> {
    let (file, expected) = (generate::write(series, options), generate::contents(series));
    assert!(reference::read(&file, usize::MAX).as_ref() == Some(&expected), "the reference reader differs");
    let mut plan = whole(in_memory(&[&file]).unwrap());
    for level in SimdLevel::available() {
        plan.level = level;
        assert!(bridge::scan(&plan).unwrap() == expected, "{level:?} differs");
    }
    plan.dataset.verify(|_| ()).unwrap();
    Inventory::of(&plan, |_| ()).unwrap().codecs.into_keys().collect()
}

const CODECS: usize = 12;

#[test]
fn any_series_round_trip_through_both_readers_and_every_codec() {
    let mut codecs = BTreeSet::new();
    for seed in 0..120 {
        let series = generate::series(&mut Rng::with_seed(seed), 16, if seed % 10 == 0 { 9_000 } else { 400 });
        let codec = if seed % 7 == 0 { Codec::Gorilla } else { Codec::Auto };
        codecs.extend(round_trip(&series, WriteOptions { codec, ..WriteOptions::default() }));
    }
    assert_eq!(codecs.len(), CODECS, "{codecs:?}");
}

fn long_series() -> generate::Series {
    let mut random = Rng::with_seed(1);
    let (mut times, mut values) = (Vec::new(), Vec::new());
    let series = |name: &str| {
        if name < "c" {
            times = generate::times(&mut random, 150_000);
        }
        values = generate::floats(&mut random, times.len(), &values);
        let mut samples = Samples::default();
        samples.extend(Run::of_floats(&times, &values));
        (name.parse().unwrap(), samples)
    };
    ["a", "b", "c", "d"].map(series).into()
}

#[test]
fn long_series_round_trip_in_any_memory() {
    for memory in [0, 1 << 30] {
        round_trip(&long_series(), WriteOptions { memory, ..WriteOptions::default() });
    }
}

#[test]
fn the_bytes_do_not_depend_on_threads_or_simd_level() {
    let blocks = whole(Dataset::open([EXAMPLE]).unwrap());
    let series = [long_series(), generate::series(&mut Rng::with_seed(5), 200, 500)];
    let mut outputs = BTreeSet::new();
    for (level, threads) in SimdLevel::available().into_iter().flat_map(|level| [(level, 1), (level, 5)]) {
        let options = WriteOptions { level, memory: 16 << 20, ..WriteOptions::default() };
        outputs.insert(rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap().install(|| {
            (
                silverpack::pack(&blocks, Vec::new(), options, |_| ()).unwrap(),
                series.each_ref().map(|series| generate::write(series, options)),
            )
        }));
    }
    assert_eq!(outputs.len(), 1);
    assert!(reference::read(&outputs.first().unwrap().0, usize::MAX) == Some(bridge::scan(&blocks).unwrap()));
}

#[test]
fn many_series_are_found_through_the_label_index() {
    let one = |id: usize| {
        let mut samples = Samples::default();
        samples.push(id as i64 % 7, Value::Float(id as f64), 0);
        (Labels::new([("__name__", "m"), ("id", &format!("{id:06}")), ("odd", &"x".repeat(id % 2))]).unwrap(), samples)
    };
    let series = (0..70_000).map(one).collect();
    round_trip(&series, WriteOptions::default());
    let mut file = generate::write(&series, WriteOptions::default());
    assert!(Inventory::of(&whole(in_memory(&[&file]).unwrap()), |_| ()).unwrap().parts["label index"] > 0);
    // Damage in the first group goes unseen, because the index leads past it.
    file[20] ^= 1;
    let mut plan = whole(in_memory(&[&file]).unwrap());
    assert!(bridge::scan(&plan).is_err());
    plan.selectors = vec![r#"{id="061234"}"#.parse().unwrap()];
    assert!(bridge::scan(&plan).unwrap() == generate::contents(&vec![one(61_234)]));
}

/// Flips each of `bits` in turn, and cuts the file at each of them that starts a byte.
fn assert_damage_is_caught(
    file: &[u8],
    expected: &[(reference::Labels, Vec<reference::Sample>)],
    bits: impl Iterator<Item = usize>,
) {
    let damages = |bit: usize| {
        let mut flipped = file.to_vec();
        flipped[bit / 8] ^= 1 << (bit % 8);
        [flipped].into_iter().chain(bit.is_multiple_of(8).then(|| file[..bit / 8].to_vec()))
    };
    for damaged in bits.flat_map(damages) {
        let scanned = in_memory(&[&damaged]).and_then(|dataset| bridge::scan(&whole(dataset)));
        assert!(scanned.is_err() || scanned.unwrap() == expected, "wrong samples");
        match in_memory(&[&damaged]).and_then(|dataset| dataset.verify(|_| ())) {
            Err(Error::Corrupt(corrupt)) => {
                assert!(corrupt.path.ends_with("0.svp") && corrupt.offset <= file.len() as u64)
            }
            other => panic!("verify gave {other:?}"),
        }
    }
}

#[test]
fn every_flipped_bit_of_version_1_is_caught() {
    for name in ["constant.svp", "labels.svp", "difference.svp"] {
        let file = std::fs::read(crate::golden::folder(1).join(name)).unwrap();
        assert_damage_is_caught(&file, &reference::read(&file, usize::MAX).unwrap(), 0..file.len() * 8);
    }
}

/// Series of one sample, under each of `metrics` for each of `pods`.
fn pods(metrics: &[String], pods: usize) -> generate::Series {
    let one = |metric: &str, pod: usize| {
        let mut samples = Samples::default();
        samples.push(0, Value::Float(1.0), 0);
        let (name, node) = (format!("pod-{pod:06}"), format!("node-{}", pod * 7 % 13));
        (Labels::new([("__name__", metric), ("pod", &name), ("zone", &node)]).unwrap(), samples)
    };
    metrics.iter().flat_map(|metric| (0..pods).map(move |pod| one(metric, pod))).collect()
}

#[test]
fn flipped_bits_in_the_label_index_and_the_tables_are_caught() {
    // The first and last metrics' names are in the tables, which so become too large for the footer.
    let series = [pods(&["a".repeat(4_090)], 1), pods(&["m".into()], 13_000), pods(&["z".repeat(4_090)], 1)].concat();
    let file = generate::write(&series, WriteOptions::default());
    let parts = Inventory::of(&whole(in_memory(&[&file]).unwrap()), |_| ()).unwrap().parts;
    let footer_bytes = u32::from_le_bytes(file[file.len() - 16..][..4].try_into().unwrap());
    assert!(parts["label index"] > 0 && parts["footer"] > 24 + u64::from(footer_bytes), "{parts:?}");
    round_trip(&series, WriteOptions::default());
    let (bits, tail) = (file.len() * 8, 8 * parts["footer"] as usize);
    let spread = (0..bits - tail).step_by(bits / 20).chain((bits - tail..bits).step_by(tail / 20));
    assert_damage_is_caught(&file, &generate::contents(&series), spread);
}

#[test]
fn labels_are_stored_once_while_memory_lasts_and_read_alike_after() {
    let metrics = ["a", "b", "c"].map(String::from);
    let (one, series) = (pods(&metrics[..1], 50_000), pods(&metrics, 50_000));
    let (ample, scarce) = (WriteOptions::default(), WriteOptions { memory: 0, ..WriteOptions::default() });
    let index_bytes =
        |file: &[u8]| Inventory::of(&whole(in_memory(&[file]).unwrap()), |_| ()).unwrap().parts["label index"];
    let (once, again) = (generate::write(&series, ample), generate::write(&series, scarce));
    assert_eq!(index_bytes(&once), index_bytes(&generate::write(&one, ample)));
    assert!(index_bytes(&again) > index_bytes(&once), "nothing was forgotten");
    round_trip(&series, scarce);
    for file in [once, again] {
        let mut plan = whole(in_memory(&[&file]).unwrap());
        assert_eq!(plan.label_values(b"pod").unwrap().len(), 50_000);
        let pod = Inventory::of(&plan, |_| ()).unwrap().labels["pod"];
        assert_eq!((pod.values, pod.bytes, pod.series), (50_000, 500_000, 150_000));
        plan.selectors = vec![r#"{pod="pod-043210"}"#.parse().unwrap()];
        assert_eq!(read(&plan).unwrap().len(), 3);
    }
}

#[test]
fn every_flipped_bit_and_every_truncation_is_caught() {
    let mut codecs = BTreeSet::new();
    for seed in 0.. {
        let series = generate::series(&mut Rng::with_seed(seed), 3, 80);
        let options =
            WriteOptions { codec: if seed == 0 { Codec::Gorilla } else { Codec::Auto }, ..WriteOptions::default() };
        let (file, expected, before) = (generate::write(&series, options), generate::contents(&series), codecs.len());
        codecs.extend(round_trip(&series, options));
        if codecs.len() == before {
            continue;
        }
        assert_damage_is_caught(&file, &expected, 0..file.len() * 8);
        if codecs.len() == CODECS {
            break;
        }
    }
}

#[test]
fn a_later_version_is_refused_by_name() {
    let mut file = generate::write(&Vec::new(), WriteOptions::default());
    assert!(bridge::scan(&whole(in_memory(&[&file]).unwrap())).unwrap().is_empty());
    let version_at = file.len() - 8;
    file[version_at] = 3;
    let Err(Error::Corrupt(corrupt)) = in_memory(&[&file]) else { panic!("it opened") };
    assert_eq!((corrupt.fault, corrupt.offset), (Fault::Unknown { what: "format version", id: 3 }, version_at as u64));
}

#[test]
fn the_writer_refuses_disorder_and_what_a_reader_would() {
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    let mut write = |name: &str, times: &[i64]| {
        writer
            .write(Labels::new([("__name__", name)]).unwrap().as_ref(), Run::of_floats(times, &vec![0.0; times.len()]))
    };
    write("b", &[5, 5]).unwrap();
    for (name, times) in [("a", &[9][..]), ("b", &[4]), ("c", &[2, 1])] {
        assert!(matches!(write(name, times), Err(Error::Unordered { .. })));
    }
    assert!(matches!(write(&"c".repeat(1 << 20), &[1]), Err(Error::Limit { .. })));
    write(&"c".repeat((1 << 20) - 16), &[1]).unwrap();
    assert_eq!(bridge::scan(&whole(in_memory(&[&writer.finish().unwrap()]).unwrap())).unwrap().len(), 2);
}

#[test]
fn metadata_and_block_ids_survive_packing_again() {
    let about = MetricMetadata { metric_type: MetricType::Gauge, unit: "seconds".into(), help: "A \"help\"\n".into() };
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    writer.describe("up".into(), about.clone());
    writer.set_blocks([7]);
    let mut plan = whole(in_memory(&[&writer.finish().unwrap()]).unwrap());
    let again =
        |plan: &_| in_memory(&[&silverpack::pack(plan, Vec::new(), WriteOptions::default(), |_| ()).unwrap()]).unwrap();
    assert_eq!(again(&plan).metadata().unwrap()["up"], about);
    assert_eq!(again(&plan).sources().next().unwrap().info().blocks, [7]);
    plan.selectors.push("up".parse().unwrap());
    assert!(again(&plan).sources().next().unwrap().info().blocks.is_empty(), "a part of a block is not the block");
}

#[test]
fn noise_costs_barely_more_than_its_bits_and_constants_almost_nothing() {
    let mut random = Rng::with_seed(3);
    let times: Vec<_> = (0..100_000).map(|index| index * 15_000).collect();
    let noise: Vec<_> = times.iter().map(|_| f64::from_bits(random.u64(..))).collect();
    for (values, most) in [(noise, 8.05), (vec![0.1; times.len()], 0.01)] {
        let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
        writer.write("m".parse::<Labels>().unwrap().as_ref(), Run::of_floats(&times, &values)).unwrap();
        assert!(writer.finish().unwrap().len() as f64 <= most * times.len() as f64);
    }
}

#[test]
fn a_value_hint_skips_pages_but_never_a_wanted_sample() {
    let above = |least: f64| Some(ValueRanges([(order_key(least.to_bits()), i64::MAX)].into()));
    let rising = |scale: f64| {
        let mut samples = Samples::default();
        (0..600_000).for_each(|time| samples.push(time, Value::Float(time as f64 * scale), 0));
        generate::write(&vec![("m".parse().unwrap(), samples)], WriteOptions::default())
    };
    let times = |plan: &Plan| -> Vec<_> { read(plan).unwrap()[0].1.iter().map(|sample| sample.time).collect() };
    let mut plan = Plan::new(in_memory(&[&rising(1.0)]).unwrap());
    plan.value_hint = above(590_000.0);
    let found = times(&plan);
    assert!(found.len() < 300_000 && found.ends_with(&Vec::from_iter(590_000..600_000)));
    // Skipping would hide that these two disagree.
    plan.dataset = in_memory(&[&rising(1.0), &rising(0.5)]).unwrap();
    assert!(matches!(read(&plan), Err(Error::Conflict { .. })));

    for seed in 0..60 {
        let series = generate::series(&mut Rng::with_seed(seed), 2, 50);
        let mut plan = Plan::new(in_memory(&[&generate::write(&series, WriteOptions::default())]).unwrap());
        let is_wanted =
            |sample: &Sample| sample.kind.to_f64(sample.word).is_some_and(|it| it.total_cmp(&500.0).is_ge());
        let wanted = |plan: &Plan| read(plan).unwrap().into_iter().flat_map(|it| it.1).filter(is_wanted).count();
        let expected = wanted(&plan);
        plan.value_hint = above(500.0);
        assert_eq!(wanted(&plan), expected);
    }
}

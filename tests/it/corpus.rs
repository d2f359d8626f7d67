//! The real blocks, against sums taken with `promtool tsdb dump`.

use std::collections::HashSet;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, TimestampMillisecondType};
use silverpack::series::STALE_BITS;
use silverpack::{Codec, Dataset, ReaderBuilder, SimdLevel, WriteOptions};

use crate::support::{EXAMPLE, pack_into, read_path, shared, whole};

/// Series, samples, stale markers, and the wrapping sums of timestamps and of value bits.
fn sums(builder: ReaderBuilder) -> [u64; 5] {
    let (mut series, mut sums) = (HashSet::new(), [0u64; 5]);
    for batch in builder.build() {
        let batch = batch.unwrap();
        batch.columns().iter().for_each(|column| column.to_data().validate_full().unwrap());
        let names = batch["series"].as_dictionary::<Int32Type>().values().as_string::<i32>();
        series.extend(names.iter().flatten().map(str::to_owned));
        let times = batch["timestamp"].as_primitive::<TimestampMillisecondType>().values();
        for (&time, value) in times.iter().zip(batch["value"].as_primitive::<Float64Type>().values()) {
            let row = [0, 1, (value.to_bits() == STALE_BITS).into(), time as u64, value.to_bits()];
            sums = std::array::from_fn(|index| sums[index].wrapping_add(row[index]));
        }
    }
    sums[0] = series.len() as u64;
    sums
}

fn check(blocks: &std::path::Path, expected: [u64; 5]) {
    let folder = tempfile::tempdir().unwrap();
    let plan = whole(Dataset::open([blocks]).unwrap());
    let pack = |name, codec| pack_into(&folder, name, &plan, WriteOptions { codec, ..WriteOptions::default() });
    let (auto, gorilla) = (pack("auto.svp", Codec::Auto), pack("gorilla.svp", Codec::Gorilla));
    for paths in [&[blocks][..], &[&auto], &[&gorilla], &[blocks, &auto, &gorilla]] {
        let builder = ReaderBuilder::new(Dataset::open(paths).unwrap());
        for level in SimdLevel::available().into_iter().rev().take(if paths.len() == 1 { 9 } else { 1 }) {
            assert_eq!(
                sums(builder.clone().with_level(level).with_stale_markers(true)),
                expected,
                "{paths:?}, {level:?}"
            );
        }
        assert_eq!(sums(builder)[1..3], [expected[1] - expected[2], 0], "{paths:?} without stale markers");
    }
    Dataset::open([blocks, &auto, &gorilla]).unwrap().verify(|_| ()).unwrap();
    if expected[1] < 3_000_000 {
        assert!(read_path(blocks).unwrap() == read_path(&auto).unwrap());
    }
}

#[test]
fn the_example_block_matches_promtool() {
    check(EXAMPLE.as_ref(), [872, 241_740, 15, 434_863_100_492_840_129, 3_587_247_955_743_021_926]);
}

#[test]
#[ignore = "needs the public test data"]
fn every_real_set_matches_promtool_in_place_and_packed() {
    let table = std::fs::read_to_string(shared("corpus/expected.tsv")).unwrap();
    assert!(table.lines().count() > 10);
    for line in table.lines().skip(1) {
        let fields: Vec<_> = line.split('\t').collect();
        check(&shared("corpus").join(fields[0]), std::array::from_fn(|index| fields[index + 1].parse().unwrap()));
    }
}

#[test]
#[ignore = "needs the public test data"]
fn a_version_1_index_reads() {
    let contents = read_path(shared("corpus/public/blocks-index-v1")).unwrap();
    assert_eq!((contents.len(), contents.iter().map(|(_, samples)| samples.len()).sum()), (102, 102));
    assert!(contents.is_sorted_by_key(|(labels, _)| labels));
    assert!(contents.iter().any(|(labels, _)| labels.to_string() == r#"{foo="bar"}"#));
}

//! Native histograms in every form that they take.

use arrow_array::RecordBatch;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use silverpack::prometheus::{ChunkEncoder, decode_chunk};
use silverpack::scan::{histogram_array, histogram_rows};
use silverpack::series::{Bucket, Histogram, Samples, Value};
use silverpack::{ReaderBuilder, WriteOptions};
use tempfile::tempdir;

use super::fixtures::*;

fn word() -> impl Strategy<Value = u64> {
    prop_oneof![0..4u64, (0..9u8).prop_map(|halves| (f64::from(halves) / 2.0).to_bits()), any::<u64>(), Just(u64::MAX)]
}

fn histogram() -> impl Strategy<Value = Histogram> {
    let side = || {
        let buckets = prop::collection::btree_map(prop_oneof![9 => -4..4, 1 => any::<i32>()], word(), 0..6);
        buckets.prop_map(|buckets| buckets.into_iter().map(|(index, count)| Bucket { index, count }).collect())
    };
    let (schema, threshold) = (prop::sample::select(vec![3, 3, 3, -4, -53]), prop_oneof![9 => Just(0), 1 => word()]);
    let shape = (prop::bool::weighted(0.3), prop::sample::select(vec![0, 3, 3]), schema, threshold);
    let live = (shape, [word(), word(), word()], side(), side(), prop::collection::vec(word(), 0..3)).prop_map(
        |((is_float, hint, schema, threshold), [zero_count, count, sum], positive, negative, bounds)| Histogram {
            is_float,
            hint,
            schema,
            zero_threshold: f64::from_bits(threshold),
            zero_count,
            count,
            sum: f64::from_bits(sum),
            positive,
            negative,
            custom_bounds: bounds.into_iter().filter(|_| schema == -53).map(f64::from_bits).collect(),
        },
    );
    prop_oneof![9 => live, 1 => any::<bool>().prop_map(Histogram::stale_marker)]
}

fn same(a: &Histogram, b: &Histogram) -> bool {
    a.cmp_bits(b).is_eq() && a.hint == b.hint
}

fn column(batch: &RecordBatch) -> Vec<Histogram> {
    batch["histogram"].to_data().validate_full().unwrap();
    histogram_rows(&batch["histogram"]).unwrap().into_iter().flatten().collect()
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_histograms_survive_every_form(runs in prop::collection::vec((histogram(), 1..3usize), 1..60)) {
        let all: Vec<_> = runs.iter().flat_map(|(histogram, repeats)| std::iter::repeat_n(histogram, *repeats)).collect();
        let mut samples = Samples::default();
        for (time, &histogram) in (0..).zip(&all) {
            prop_assert!(same(&histogram.to_string().parse().unwrap(), histogram), "{histogram}");
            prop_assert!(serde_json::from_str::<serde::de::IgnoredAny>(&histogram.to_string()).is_ok());
            samples.push(time, Value::Histogram(histogram), 0);
        }
        let folder = tempdir().unwrap();
        let plan = write_archive(&folder.path().join("in.svp"), WriteOptions::default(), &[("m", &samples)]);
        assert_survives(&plan, &[("m".into(), samples.runs(0..all.len()).flat_map(run_rows).collect())].into());
        let batches = ReaderBuilder::new(plan.dataset).with_stale_markers(true).build();
        let scanned: Vec<_> = batches.flat_map(|batch| column(&batch.unwrap())).collect();
        prop_assert!(scanned.len() == all.len() && scanned.iter().zip(all).all(|(a, b)| same(a, b)));
    }
}

#[test]
fn samples_that_share_no_bucket_survive() {
    let mut samples = Samples::default();
    for time in 0..600 {
        let positive = (0..10).map(|bucket| Bucket { index: time * 10 + bucket, count: 1 }).collect();
        let histogram = Histogram { hint: Histogram::GAUGE, count: 10, positive, ..Histogram::default() };
        samples.push(time.into(), Value::Histogram(&histogram), 0);
    }
    let folder = tempdir().unwrap();
    let plan = write_archive(&folder.path().join("in.svp"), WriteOptions::default(), &[("m", &samples)]);
    assert!(rows(&plan).unwrap()["m"].iter().cloned().eq(samples.runs(0..600).flat_map(run_rows)));
}

#[test]
fn bounds_are_those_of_prometheus() {
    let bounds = |json: &str| {
        let histogram: Histogram = format!(r#"{{"count":1,"sum":1,{json}}}"#).parse().unwrap();
        histogram.buckets().map(|bucket| (bucket.lower, bucket.upper)).collect::<Vec<_>>()
    };
    let buckets = |indexes: &[i32]| {
        serde_json::Value::from_iter(indexes.iter().map(|index| serde_json::json!({"index": index, "count": 1})))
    };
    let (negative, positive) = (buckets(&[1, 2]), buckets(&[0, 1024, 1025]));
    assert_eq!(
        bounds(&format!(
            r#""schema":0,"zero_threshold":0.75,"zero_count":1,"negative":{negative},"positive":{positive}"#
        )),
        [
            (-4.0, -2.0),
            (-2.0, -1.0),
            (-0.75, 0.75),
            (0.75, 1.0),
            (2f64.powi(1023), f64::MAX),
            (f64::MAX, f64::INFINITY)
        ]
    );
    assert_eq!(bounds(&format!(r#""schema":-2,"positive":{}"#, buckets(&[2]))), [(16.0, 256.0)]);
    assert_eq!(bounds(&format!(r#""schema":1,"positive":{}"#, buckets(&[2]))), [(2f64.sqrt(), 2.0)]);
    assert_eq!(
        bounds(&format!(r#""schema":-53,"custom_bounds":[-1,5],"positive":{}"#, buckets(&[0, 1, 2]))),
        [(f64::NEG_INFINITY, -1.0), (-1.0, 5.0), (5.0, f64::INFINITY)]
    );
}

#[test]
fn what_is_no_histogram_is_refused() {
    for (json, cause) in [
        (r#"{"count":1.5,"sum":1,"schema":0}"#, "float"),
        (r#"{"count":1,"sum":1,"schema":99}"#, "schema"),
        (r#"{"count":1,"sum":"much","schema":0}"#, "not a number"),
        (r#"{"count":1,"sum":1,"schema":0,"buckets":[]}"#, "buckets"),
        (r#"{"count":1,"sum":1,"schema":0,"positive":[{"index":2,"count":1},{"index":2,"count":1}]}"#, "do not rise"),
    ] {
        assert!(json.parse::<Histogram>().unwrap_err().to_string().contains(cause), "{json}");
    }
    let bad = Histogram { schema: 99, ..Histogram::default() };
    assert!(histogram_rows(&histogram_array([None, Some(&bad)].into_iter()).unwrap()).is_err());
    assert!(histogram_rows(&arrow_array::Float64Array::from(vec![1.0])).is_err());
}

#[test]
fn a_chunk_ends_at_a_reset_and_a_truncated_one_is_an_error() {
    let (mut encoder, mut chunks) = (ChunkEncoder::default(), Vec::new());
    for (time, (index, count)) in (0..).zip([(1, 2), (1, 300), (2, 300), (2, 400), (2, 1)]) {
        let histogram = Histogram { count, positive: vec![Bucket { index, count }], ..Histogram::default() };
        encoder.push_histogram(time, &histogram, 0, &mut chunks);
    }
    encoder.flush(&mut chunks);
    assert_eq!(chunks.iter().map(|chunk| chunk.span.min).collect::<Vec<_>>(), [0, 2, 4]);
    assert!((0..chunks[0].data.len()).all(|len| decode_chunk(2, &chunks[0].data[..len]).is_err()));
}

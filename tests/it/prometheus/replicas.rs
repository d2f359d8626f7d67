//! Two servers that scrape the same targets, read as one.

use std::ops::Range;
use std::path::Path;

use fastrand::Rng;
use serde_json::json;
use silverpack::ingest::append::{Appender, Options};
use silverpack::{Dataset, OpenOptions, Plan, Time, WriteOptions};
use tempfile::tempdir;

use super::fixtures::*;
use crate::support::{pack_into, whole};

type Series = Vec<(i64, f64)>;

fn merging() -> OpenOptions {
    OpenOptions { replica_labels: vec!["replica".into()], ..OpenOptions::default() }
}

/// Scrapes every 15 s, `offset` seconds late.
fn scrapes(steps: impl IntoIterator<Item = i64>, offset: i64, value: impl Fn(f64) -> f64) -> Series {
    steps.into_iter().map(|step| ((step * 15 + offset) * 1000, value(step as f64))).collect()
}

/// Joins the replicas from external labels and again from an archive, each in blocks of 50 scrapes.
fn joined(metric: &str, replicas: [&Series; 2]) -> Vec<Row> {
    let folder = tempdir().unwrap();
    let bucket = folder.path().join("bucket");
    for (replica, samples) in replicas.iter().enumerate() {
        for part in samples.chunks(50) {
            block(&bucket, &[(metric, part)], json!({"thanos": {"labels": {"replica": replica.to_string()}}}));
        }
    }
    let plan = open(&bucket, merging());
    let mut found = rows(&plan).unwrap();
    assert_eq!(found[metric].len() + left_out(&plan, "other replicas") as usize, replicas[0].len() + replicas[1].len());
    let archive = pack_into(&folder, "both.svp", &open(&bucket, OpenOptions::default()), WriteOptions::default());
    assert_eq!(rows(&open(&archive, merging())).unwrap(), found);
    assert_eq!(found.len(), 1);
    found.remove(metric).unwrap()
}

#[test]
fn one_replica_is_followed_while_it_has_samples() {
    let first = scrapes(0..200, 0, |step| step);
    for offset in [0, 1, 7, 14] {
        let second = scrapes(0..199, offset, |step| step + 1000.0);
        assert_eq!(joined("jobs_total", [&first, &second]), floats(&first));
    }
}

#[test]
fn a_gap_is_filled_from_the_other_replica_without_its_stale_marker() {
    let first = [scrapes(0..60, 0, |step| step), vec![(900_000, STALE)], scrapes(100..200, 0, |step| step)].concat();
    let second = scrapes(0..150, 4, |step| step);
    let expected = [&first[..60], &second[60..100], &first[61..]].concat();
    assert_eq!(joined("jobs_total", [&first, &second]), floats(&expected));
}

#[test]
fn a_target_that_both_lose_goes_stale() {
    let lose = |offset, back| {
        [scrapes(0..10, offset, |_| 1.0), scrapes([10], offset, |_| STALE), scrapes(back..70, offset, |_| 1.0)]
    };
    let (first, second) = (lose(0, 60).concat(), lose(5, 50).concat());
    assert_eq!(joined("up", [&first, &second]), floats(&[&first[..11], &second[11..21], &first[11..]].concat()));
}

#[test]
fn a_lagging_counter_invents_no_reset() {
    let (first, second) = (scrapes(0..20, 0, |step| step), scrapes(0..40, 3, |step| step - 3.5));
    assert_eq!(joined("jobs", [&first, &second]), floats(&[&first[..], &second[23..]].concat()));

    // One that never catches up is passed over, if its own replica comes back.
    let first = scrapes((0..20).chain(30..40), 0, |step| step + 1000.0);
    assert_eq!(joined("jobs_total", [&first, &scrapes(0..39, 3, |step| step)]), floats(&first));
}

#[test]
fn real_resets_and_lower_gauges_are_kept() {
    let first = scrapes(0..20, 0, |step| step);
    let reset = scrapes(0..40, 3, |step| step % 20.0);
    assert_eq!(joined("jobs_total", [&first, &reset]), floats(&[&first[..], &reset[20..]].concat()));
    let lower = scrapes(0..40, 3, |_| 1.0);
    assert_eq!(joined("peers", [&first, &lower]), floats(&[&first[..], &lower[20..]].concat()));
}

#[test]
fn the_label_is_gone_for_selectors_and_other_series_are_untouched() {
    let folder = tempdir().unwrap();
    let samples = scrapes(0..3, 0, |step| step);
    let names = [r#"m{replica="a",zone="2"}"#, r#"m{replica="b",zone="1"}"#, r#"m{replica="b",zone="2"}"#, "m", "n"];
    block(folder.path(), &names.map(|name| (name, &samples[..])), json!({}));
    let mut plan = open(folder.path(), merging());
    let expected = ["m", r#"m{zone="1"}"#, r#"m{zone="2"}"#, "n"].map(|name| (name.to_owned(), floats(&samples)));
    assert_eq!(rows(&plan).unwrap(), expected.clone().into());
    let mut by_split = Rows::new();
    for split in plan.splits(4).unwrap() {
        let mut part = plan.clone();
        part.split = split;
        by_split.extend(rows(&part).unwrap());
    }
    assert_eq!(by_split, expected.into());
    assert!(!plan.dataset.label_names().unwrap().contains(&b"replica"[..]));
    plan.selectors = vec![r#"m{replica="a"}"#.parse().unwrap()];
    assert!(rows(&plan).unwrap().is_empty());
}

#[test]
fn two_data_directories_can_be_replicas() {
    let folder = tempdir().unwrap();
    let folders = [("b", 5), ("a", 0)].map(|(name, offset)| {
        block(&folder.path().join(name), &[("up", &scrapes(0..10, offset, |_| 1.0))], json!({}));
        folder.path().join(name)
    });
    let options = OpenOptions { source_label: Some("replica".into()), ..merging() };
    let plan = whole(Dataset::open_with(&folders, &options).unwrap());
    assert_eq!(rows(&plan).unwrap()["up"], floats(&scrapes(0..10, 0, |_| 1.0)));
}

const HOUR: i64 = 3_600_000;
const DAY: i64 = 24 * HOUR;

/// Writes a replica's series as its server would: in blocks of `width`.
fn upload(bucket: &Path, replica: &str, series: &[(&str, Series)], width: i64) {
    let last = series.iter().filter_map(|(_, samples)| samples.last()).map(|sample| sample.0).max().unwrap_or(0);
    for start in (0..=last).step_by(width as usize) {
        let count_before = |samples: &Series, end| samples.partition_point(|sample| sample.0 < end);
        let parts =
            series.iter().map(|(name, all)| (*name, &all[count_before(all, start)..count_before(all, start + width)]));
        let parts: Vec<_> = parts.filter(|(_, part)| !part.is_empty()).collect();
        if !parts.is_empty() {
            block(bucket, &parts, json!({"thanos": {"labels": {"replica": replica}}}));
        }
    }
}

fn during(path: &Path, range: &Range<i64>) -> Plan {
    let mut plan = open(path, merging());
    plan.time_range = Time::millis(range.start)..Time::millis(range.end);
    plan
}

/// Twelve hours of scrapes with outages of any length, some of which leave a stale marker.
fn unreliable(random: &mut Rng, value: impl Fn(f64) -> f64) -> Series {
    let (mut samples, mut step, offset) = (Series::new(), random.i64(0..300), random.i64(0..15));
    while step < 2880 {
        let end = 2880.min(step + random.i64(1..900));
        samples.extend(scrapes(step..end, offset, &value));
        samples.extend(scrapes(random.bool().then_some(end), offset, |_| STALE));
        let longest = random.choice([3, 40, 700]).unwrap();
        step = end + random.i64(1..longest);
    }
    samples.iter_mut().for_each(|sample| sample.0 += random.i64(0..20));
    samples
}

#[test]
fn any_range_is_that_slice_of_the_whole_scan() {
    let mut random = Rng::with_seed(3);
    for _ in 0..6 {
        let folder = tempdir().unwrap();
        let bucket = folder.path().join("bucket");
        for replica in &["a", "b", "c"][..random.usize(2..=3)] {
            let lag = random.choice([0.0, 2.5, 400.0]).unwrap();
            let series = [
                ("jobs_total", unreliable(&mut random, |step| (step + lag) % 1700.0)),
                ("level", unreliable(&mut random, |step| step.sin() + lag)),
                ("rising", unreliable(&mut random, |step| step - lag)),
            ];
            upload(&bucket, replica, &series, random.choice([HOUR / 2, 2 * HOUR, DAY]).unwrap());
        }
        let all = rows(&open(&bucket, merging())).unwrap();
        let archive = pack_into(&folder, "all.svp", &open(&bucket, OpenOptions::default()), WriteOptions::default());
        for _ in 0..12 {
            let start = random.i64(0..12 * HOUR);
            let longest = random.choice([60_000, HOUR, 8 * HOUR]).unwrap();
            let range = start..start + random.i64(1..longest);
            let mut expected = all.clone();
            expected.values_mut().for_each(|rows| rows.retain(|row| range.contains(&row.0)));
            expected.retain(|_, rows| !rows.is_empty());
            for plan in [during(&bucket, &range), during(&archive, &range)] {
                assert!(rows(&plan).unwrap() == expected, "{range:?}");
            }
        }
    }
}

#[test]
fn overlapping_ranges_append_each_scrape_once() {
    let folder = tempdir().unwrap();
    let (bucket, out) = (folder.path().join("bucket"), folder.path().join("out"));
    upload(&bucket, "a", &[("jobs_total", scrapes((0..1000).chain(1040..3 * 5760), 0, |step| step))], DAY);
    upload(&bucket, "b", &[("jobs_total", scrapes(0..3 * 5760, 7, |step| step))], DAY);
    let add = |range| Appender::open(&out, Options::default()).unwrap().add(&during(&bucket, &range), |_| ()).unwrap();
    assert_eq!([0..2 * DAY, DAY..3 * DAY, 0..3 * DAY].map(|range| add(range).samples), [2 * 5760, 5760, 0]);
    let stored = rows_at(&out).unwrap();
    let days = stored["jobs_total"].chunk_by(|a, b| a.0 / DAY == b.0 / DAY);
    assert_eq!(days.map(<[_]>::len).collect::<Vec<_>>(), [5760; 3]);
    assert_eq!(stored, rows(&open(&bucket, merging())).unwrap());
}

#[test]
fn samples_near_the_edges_of_windows_are_counted_once() {
    let folder = tempdir().unwrap();
    for (replica, offset) in [("a", 0), ("b", 7)] {
        upload(folder.path(), replica, &[("up", scrapes(0..2000, offset, |_| 1.0))], 2 * HOUR);
    }
    let plan = open(folder.path(), merging());
    assert_eq!((rows(&plan).unwrap()["up"].len(), left_out(&plan, "other replicas")), (2000, 2000));
}

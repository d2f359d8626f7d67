//! Two servers that scrape the same targets, read as one.

use serde_json::json;
use silverpack::{Dataset, OpenOptions, WriteOptions};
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
    let expected = [&first[..60], &second[60..], &first[111..]].concat();
    assert_eq!(joined("jobs_total", [&first, &second]), floats(&expected));
}

#[test]
fn a_target_that_both_lose_goes_stale() {
    let lose = |offset, back| {
        [scrapes(0..10, offset, |_| 1.0), scrapes([10], offset, |_| STALE), scrapes(back..70, offset, |_| 1.0)]
    };
    let (first, second) = (lose(0, 60).concat(), lose(5, 50).concat());
    assert_eq!(joined("up", [&first, &second]), floats(&[&first[..11], &second[11..]].concat()));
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
    let folders = [0, 5].map(|offset| {
        let folder = tempdir().unwrap();
        block(folder.path(), &[("up", &scrapes(0..10, offset, |_| 1.0))], json!({}));
        folder
    });
    let options = OpenOptions { source_label: Some("replica".into()), ..merging() };
    let plan = whole(Dataset::open_with(&folders, &options).unwrap());
    assert_eq!(rows(&plan).unwrap()["up"], floats(&scrapes(0..10, 0, |_| 1.0)));
}

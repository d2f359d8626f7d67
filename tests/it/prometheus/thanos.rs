//! External labels, Mimir's bookkeeping, and downsampled blocks.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use serde_json::json;
use silverpack::prometheus::{BlockWriter, EncodedChunk, Options};
use silverpack::series::Span;
use silverpack::{Labels, OpenOptions, Plan, Time};
use tempfile::tempdir;

use super::fixtures::*;
use crate::support::shared;

const ONE: &[(i64, f64)] = &[(1, 1.0)];

fn matching(plan: &Plan, selector: &str) -> Vec<String> {
    let mut plan = plan.clone();
    plan.selectors = vec![selector.parse().unwrap()];
    rows(&plan).unwrap().into_keys().collect()
}

fn at_resolutions(path: &Path, list: &[&str]) -> Plan {
    let prometheus = Options { resolutions: list.iter().map(|text| text.parse().unwrap()).collect() };
    open(path, OpenOptions { prometheus, ..OpenOptions::default() })
}

#[test]
fn external_labels_join_the_series_and_keep_streams_apart() {
    let folder = tempdir().unwrap();
    for site in ["a", "b"] {
        let labels = json!({"thanos": {"labels": {"site": site, "__org_id__": "tenant"}}});
        block(folder.path(), &[("up", ONE), (r#"down{site="a"}"#, ONE)], labels);
    }
    let plan = open(folder.path(), OpenOptions::default());
    let clash = r#"down{exported_site="a",site="b"}"#;
    assert_eq!(matching(&plan, r#"{site="a"}"#), [r#"down{site="a"}"#, r#"up{site="a"}"#]);
    assert_eq!(matching(&plan, r#"{site="b"}"#), [clash, r#"up{site="b"}"#]);
    assert_eq!(matching(&plan, r#"{exported_site="a"}"#), [clash]);
    let names = plan.dataset.label_names().unwrap();
    assert!(names.iter().map(|name| &**name).eq([&b"__name__"[..], b"exported_site", b"site"]));
}

#[test]
fn series_stay_in_order_whatever_labels_they_gain() {
    let mut random = fastrand::Rng::with_seed(1);
    for added in [&["A"][..], &["b"], &["d", "f"], &["f", "le"], &["b", "z"], &["z"], &["c"]] {
        let mut label = |name| (name, random.choice(["", "10", "2", "3"]).unwrap());
        let all: BTreeSet<_> = (0..1200).map(|_| ["a", "c", "e", "g", "m", "le"].map(&mut label)).collect();
        let labels =
            |pairs: Vec<(String, &str)>| Labels::new(pairs.into_iter().chain([("__name__".into(), "m")])).unwrap();
        let own = |pairs: &[(&str, &str); 6]| labels(pairs.map(|(name, value)| (name.into(), value)).into());
        let gained = |pairs: &[(&str, &str); 6]| {
            let prefix = |name| if added.contains(&name) { "exported_" } else { "" };
            let kept = pairs.iter().map(|&(name, value)| (format!("{}{name}", prefix(name)), value));
            labels(kept.chain(added.iter().map(|&name| (name.into(), "5"))).collect()).to_string()
        };
        let folder = tempdir().unwrap();
        let series = all.iter().map(|pairs| (own(pairs), float_chunks(ONE)));
        let path = write_chunks(BlockWriter::create(folder.path()).unwrap(), series);
        amend(
            &path,
            json!({"thanos": {"labels": added.iter().map(|&name| (name, "5")).collect::<serde_json::Value>()}}),
        );
        assert!(rows_at(&path).unwrap().into_keys().eq(all.iter().map(gained).collect::<BTreeSet<_>>()), "{added:?}");
    }
}

#[test]
fn mimirs_shards_marks_and_tenants_are_understood() {
    let folder = tempdir().unwrap();
    let root = folder.path();
    let parent = block(root, &[("a", ONE), ("b", ONE)], json!({}));
    let shard = json!({"thanos": {"labels": {"__compactor_shard_id__": "1_of_2"}}, "compaction": {"parents": [{"ulid": name(&parent)}]}});
    block(root, &[("a", ONE)], shard);
    let marked = block(root, &[("c", ONE)], json!({}));
    std::fs::create_dir(root.join("markers")).unwrap();
    std::fs::write(root.join(format!("markers/{}-deletion-mark.json", name(&marked))), "{}").unwrap();
    assert_eq!(rows_at(root).unwrap(), [("a".into(), floats(ONE)), ("b".into(), floats(ONE))].into());

    for (tenant, value) in [("x", 1.0), ("y", 2.0)] {
        block(root, &[("d", &[(1, value)])], json!({"thanos": {"labels": {"__org_id__": tenant}}}));
    }
    assert!(failure(root).contains("--source-label"));
}

/// A block with one chunk of three windows, whose counter is reset in the last.
fn downsampled(folder: &Path, compaction: serde_json::Value) -> PathBuf {
    let windows = |values: [f64; 3]| [100, 200, 300].into_iter().zip(values).collect::<Vec<_>>();
    let counter = [&[(50, 10.0)][..], &windows([20.0, 30.0, 34.0]), &[(300, 4.0)]].concat();
    let slots = [windows([2.0; 3]), windows([30.0, 55.0, 5.0]), vec![], windows([20.0, 30.0, 4.0]), counter];
    let slot = |samples: &Vec<_>| match float_chunks(samples).pop() {
        Some(chunk) => [varint(chunk.data.len() as u64), vec![chunk.encoding], chunk.data].concat(),
        None => vec![0],
    };
    let chunk =
        EncodedChunk { encoding: 0xff, span: Span { min: 100, max: 300 }, data: slots.iter().flat_map(slot).collect() };
    let path = write_chunks(BlockWriter::create(folder).unwrap(), [("m".parse().unwrap(), vec![chunk])]);
    amend(&path, json!({"thanos": {"downsample": {"resolution": 300_000}}, "compaction": compaction}));
    path
}

#[test]
fn downsampled_blocks_are_read_on_request_and_never_missed_in_silence() {
    let folder = tempdir().unwrap();
    let raw = block(folder.path(), &[("m", &[(200, 30.0), (300, 4.0)])], json!({}));
    let coarse = downsampled(folder.path(), json!({"parents": [{"ulid": name(&raw)}]}));
    assert!(failure(folder.path()).contains("--resolution 5m"));
    assert!(failure(coarse).contains("--resolution 5m"));
    let mut recent = open(folder.path(), OpenOptions::default());
    recent.time_range.start = Time::millis(200);
    for plan in [recent, at_resolutions(folder.path(), &["raw"])] {
        assert_eq!(rows(&plan).unwrap(), [("m".into(), floats(&[(200, 30.0), (300, 4.0)]))].into());
        assert_eq!(left_out(&plan, "downsampled"), 1);
    }

    let series = |aggregate, values: [f64; 3]| {
        let samples: Vec<_> = [100, 200, 300].into_iter().zip(values).collect();
        (format!(r#"m{{aggregate="{aggregate}",resolution="5m"}}"#), floats(&samples))
    };
    let expected = [
        series("count", [2.0; 3]),
        series("sum", [30.0, 55.0, 5.0]),
        series("max", [20.0, 30.0, 4.0]),
        (
            r#"m{aggregate="counter",resolution="5m"}"#.into(),
            floats(&[(50, 10.0), (100, 20.0), (200, 30.0), (300, 4.0)]),
        ),
    ];
    assert_survives(&at_resolutions(folder.path(), &["5m"]), &expected.into());
    assert_eq!(rows(&at_resolutions(folder.path(), &["raw", "5m"])).unwrap().len(), 5);
}

#[test]
#[ignore = "needs the public test data"]
fn a_raw_block_beside_its_downsampled_twins_reads_once() {
    let path = shared("corpus/public/blocks-thanos");
    let plan = open(&path, OpenOptions::default());
    let raw = rows(&plan).unwrap();
    assert_eq!((raw.len(), raw.values().flatten().count(), left_out(&plan, "downsampled")), (4, 480, 2));
    assert!(raw.keys().all(|series| series.contains(r#"prometheus="test",replica="0""#)));
    let total = |rows: &Rows, part: &str| -> f64 {
        let rows = rows.iter().filter(|(series, _)| series.contains(part)).flat_map(|(_, rows)| rows);
        rows.map(|row| row.2.parse::<f64>().unwrap()).sum()
    };
    for resolution in ["5m", "1h"] {
        let plan = at_resolutions(&path, &[resolution]);
        plan.dataset.verify(|_| ()).unwrap();
        let coarse = rows(&plan).unwrap();
        assert_eq!((coarse.len(), total(&coarse, r#""count""#)), (20, 480.0));
        assert!((total(&coarse, r#""sum""#) / total(&raw, "") - 1.0).abs() < 1e-12);
    }
}

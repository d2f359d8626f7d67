//! Samples that are only in the write-ahead logs.

use std::fs;
use std::path::Path;

use serde_json::json;
use silverpack::OpenOptions;
use silverpack::series::MetricType;
use tempfile::tempdir;

use super::directory::Racing;
use super::fixtures::*;

const PAGE: usize = 32 << 10;
const SNAPPY: u8 = 0x08;
const ZSTD: u8 = 0x10;

fn pairs(pairs: &[(&str, &str)]) -> Vec<u8> {
    let texts = pairs.iter().flat_map(|&(name, value)| [name, value]);
    let texts = texts.flat_map(|text| [&varint(text.len() as u64), text.as_bytes()].concat());
    varint(pairs.len() as u64).into_iter().chain(texts).collect()
}

fn series(reference: u64, metric: &str) -> Vec<u8> {
    [&[1][..], &reference.to_be_bytes(), &pairs(&[("__name__", metric)])].concat()
}

fn samples(reference: u64, samples: &[(i64, f64)]) -> Vec<u8> {
    let entry = |&(time, value): &(i64, f64)| [&signed(0), &signed(time), &value.to_be_bytes()[..]].concat();
    [&[2][..], &reference.to_be_bytes(), &[0; 8], &samples.iter().flat_map(entry).collect::<Vec<_>>()].concat()
}

fn tombstone(reference: u64, min: i64, max: i64) -> Vec<u8> {
    [&[3][..], &reference.to_be_bytes(), &signed(min), &signed(max)].concat()
}

fn segment(records: &[Vec<u8>], compression: u8) -> Vec<u8> {
    let mut out = Vec::new();
    for record in records {
        let stored = match compression {
            SNAPPY => snap::raw::Encoder::new().compress_vec(record).unwrap(),
            ZSTD => zstd::bulk::compress(record, 1).unwrap(),
            _ => record.clone(),
        };
        let (mut rest, mut is_first) = (&stored[..], true);
        while !rest.is_empty() {
            if PAGE - out.len() % PAGE < 7 {
                out.resize(out.len().next_multiple_of(PAGE), 0);
            }
            let payload = rest.split_off(..rest.len().min(PAGE - out.len() % PAGE - 7)).unwrap();
            let place = [[3, 4], [2, 1]][usize::from(std::mem::take(&mut is_first))][usize::from(rest.is_empty())];
            out.extend(
                [&[place | compression][..], &(payload.len() as u16).to_be_bytes(), &crc(payload), payload].concat(),
            );
        }
    }
    out
}

fn put(root: &Path, path: &str, bytes: &[u8]) {
    fs::create_dir_all(root.join(path).parent().unwrap()).unwrap();
    fs::write(root.join(path), bytes).unwrap();
}

#[test]
fn records_that_span_pages_read_with_every_compression() {
    let many: Vec<_> = (0..20_000).map(|time| (time * 1000, (time as f64).sin())).collect();
    for compression in [0, SNAPPY, ZSTD] {
        let folder = tempdir().unwrap();
        let bytes = segment(&[series(7, "up"), samples(7, &many)], compression);
        assert!(bytes.len() > 3 * PAGE);
        put(folder.path(), "wal/00000000", &bytes);
        assert!(rows_at(folder.path()).unwrap()["up"] == floats(&many));
    }
}

#[test]
fn the_head_joins_the_blocks_by_the_servers_rules() {
    let folder = tempdir().unwrap();
    let (root, log) = (folder.path(), |path, records: &[_]| put(folder.path(), path, &segment(records, SNAPPY)));
    block(root, &[("up", &[(10, 1.0)])], json!({"maxTime": 100}));
    block(root, &[("gone", &[(110, 1.0)])], json!({"maxTime": 900, "compaction": {"hints": ["from-stale-series"]}}));
    let help = [&[6, 1, 2][..], &pairs(&[("UNIT", ""), ("HELP", "Whether it is.")])].concat();
    log("wal/checkpoint.00000001/00000000", &[series(1, "ancient"), samples(1, &[(500, 0.0)])]);
    log("wal/checkpoint.00000003.tmp/00000000", &[samples(1, &[(800, 0.0)])]);
    log("wal/checkpoint.00000002/00000000", &[series(1, "up"), help, samples(1, &[(90, 0.0), (100, 2.0)])]);
    log("wal/00000002", &[samples(1, &[(700, 0.0)])]);
    log("wal/00000003", &[series(2, "gone"), samples(2, &[(110, 9.0)]), tombstone(2, i64::MIN, i64::MAX)]);
    log("wal/00000004", &[series(3, "up"), samples(3, &[(200, 3.0), (50, 4.0), (150, 0.0), (300, 0.0), (400, STALE)])]);
    log("wal/00000005", &[tombstone(1, 250, 350), samples(44, &[(500, 0.0)])]);
    log("wbl/00000000", &[samples(3, &[(260, 0.0), (50, 4.0)])]);

    let plan = open(root, OpenOptions::default());
    let up = floats(&[(10, 1.0), (50, 4.0), (100, 2.0), (200, 3.0), (400, STALE)]);
    assert_survives(&plan, &[("gone".into(), floats(&[(110, 1.0)])), ("up".into(), up)].into());
    assert_eq!((left_out(&plan, "blocks cover"), left_out(&plan, "unknown series")), (2, 1));
    let metadata = &plan.dataset.metadata().unwrap()["up"];
    assert_eq!((metadata.metric_type, &*metadata.help), (MetricType::Gauge, "Whether it is."));

    fs::remove_file(root.join("wal/00000003")).unwrap();
    assert!(failure(root).contains("segment 00000003 of the log is missing"));
}

#[test]
fn a_torn_last_record_is_normal_and_damage_before_it_is_an_error() {
    let folder = tempdir().unwrap();
    let records = [series(1, "up"), samples(1, &[(1, 1.0)]), samples(1, &[(2, 2.0)])];
    let (bytes, last) = (segment(&records, 0), segment(&records[..2], 0).len());
    for at in 0..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x41;
        let zeroed = [&bytes[..at], &vec![0; PAGE - at]].concat();
        for torn in [&damaged, &bytes[..at], &zeroed].into_iter().filter(|torn| at > last && !torn.starts_with(&bytes))
        {
            put(folder.path(), "wal/00000000", torn);
            let plan = open(folder.path(), OpenOptions::default());
            assert_eq!(rows(&plan).unwrap()["up"], floats(&[(1, 1.0)]), "byte {at}");
            // Flags and then zeros are a sound, empty record.
            assert!(left_out(&plan, "unfinished") == 1 || torn[last + 1..].iter().all(|&byte| byte == 0), "byte {at}");
        }
        put(folder.path(), "wal/00000000", &damaged);
        assert!(at >= last || failure(folder.path()).contains("00000000: byte "), "byte {at}");
    }
    put(folder.path(), "wal/00000000", &bytes[..bytes.len() - 1]);
    put(folder.path(), "wal/00000001", &[]);
    assert_eq!(rows_at(folder.path()).unwrap()["up"].len(), 1);
    put(folder.path(), "wal/00000001", &segment(&[samples(1, &[(3, 3.0)])], 0));
    assert!(failure(folder.path()).contains(&format!("00000000: byte {last}")));
}

#[test]
fn a_block_cut_from_the_head_while_opening_loses_nothing() {
    let folder = tempdir().unwrap();
    let root = folder.path().to_owned();
    put(&root, "wal/00000000", &segment(&[series(1, "up"), samples(1, &[(1, 1.0)])], 0));
    put(&root, "wal/00000001", &segment(&[samples(1, &[(2, 2.0)])], 0));
    let cut = move || {
        block(&root, &[("up", &[(1, 1.0)])], json!({}));
        put(&root, "wal/checkpoint.00000000/00000000", &segment(&[series(1, "up")], 0));
        fs::remove_file(root.join("wal/00000000")).unwrap();
    };
    let plan = open(folder.path(), Racing::options("00000000", cut));
    assert_eq!(rows(&plan).unwrap()["up"], floats(&[(1, 1.0), (2, 2.0)]));
}

#[test]
fn many_series_replay_alike_on_any_number_of_threads() {
    let (folder, mut random) = (tempdir().unwrap(), fastrand::Rng::with_seed(2));
    let (mut records, mut references, mut expected) = (Vec::new(), Vec::new(), Rows::new());
    for time in 0..60_000 {
        // A series may get a further reference, or be evicted and come back.
        if time % 10 == 0 {
            let (metric, reference) =
                (format!("m{}", random.u32(..4000)), time as u64 / 10 * random.u64(1..=2).pow(40));
            records.push(series(reference, &metric));
            references.push((reference, metric));
        }
        let (reference, metric) = references[random.usize(..references.len())].clone();
        if random.u8(..100) == 0 {
            records.extend([tombstone(reference, i64::MIN, i64::MAX), series(reference, &metric)]);
            references.retain(|(other, name)| *name != metric || *other == reference);
            expected.remove(&metric);
        }
        records.push(samples(reference, &[(time, time as f64)]));
        expected.entry(metric).or_default().extend(floats(&[(time, time as f64)]));
    }
    put(folder.path(), "wal/00000000", &segment(&records, SNAPPY));
    for threads in [1, 3] {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        assert!(pool.install(|| rows_at(folder.path())).unwrap() == expected);
    }
}

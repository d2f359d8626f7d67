//! Builds blocks, and reads datasets into a form that compares by bits.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use serde_json::Value as Json;
use silverpack::ingest::export::export;
use silverpack::prometheus::{BlockWriter, ChunkEncoder, EncodedChunk};
use silverpack::scan::Needs;
use silverpack::series::{Run, STALE_BITS, Samples, Value};
use silverpack::{Dataset, Labels, OpenOptions, Plan, Result, WriteOptions, Writer};

use crate::support::{pack_into, whole};

pub const STALE: f64 = f64::from_bits(STALE_BITS);

/// A time, a start timestamp, and a value as text that keeps every bit.
pub type Row = (i64, i64, String);
pub type Rows = BTreeMap<String, Vec<Row>>;

pub fn text(value: Value<'_>) -> String {
    match value {
        Value::Float(value) if value.is_nan() => format!("NaN({:x})", value.to_bits()),
        Value::Float(value) => value.to_string(),
        Value::Histogram(histogram) => histogram.to_string(),
        other => format!("{other:?}"),
    }
}

pub fn run_rows(run: Run<'_>) -> impl Iterator<Item = Row> {
    (0..run.len()).map(move |index| (run.times[index], run.start(index), text(run.value(index))))
}

pub fn floats(samples: &[(i64, f64)]) -> Vec<Row> {
    samples.iter().map(|&(time, value)| (time, 0, text(Value::Float(value)))).collect()
}

/// Also checks that the series come in order.
pub fn rows(plan: &Plan) -> Result<Rows> {
    let (mut rows, mut last) = (Rows::new(), None);
    for decoded in plan.map_tasks(|task| task.decode(Needs::ALL)) {
        for (labels, _, run) in decoded?.runs() {
            assert!(last.replace(labels.to_owned()) <= Some(labels.to_owned()), "{labels} is out of order");
            rows.entry(labels.to_string()).or_default().extend(run_rows(run));
        }
    }
    Ok(rows)
}

pub fn rows_at(path: impl AsRef<Path>) -> Result<Rows> {
    rows(&whole(Dataset::open([path])?))
}

pub fn open(path: &Path, options: OpenOptions) -> Plan {
    whole(Dataset::open_with([path], &options).unwrap())
}

/// The message of the error that opening or scanning gives.
pub fn failure(path: impl AsRef<Path>) -> String {
    rows_at(path).unwrap_err().to_string()
}

/// How many were left out for the reason that includes `words`.
pub fn left_out(plan: &Plan, words: &str) -> u64 {
    plan.dataset.tally().counts().into_iter().filter(|(why, _)| why.0.contains(words)).map(|(_, count)| count).sum()
}

/// Checks the plan's samples in place, after packing, and after exporting that archive.
pub fn assert_survives(plan: &Plan, expected: &Rows) {
    let folder = tempfile::tempdir().unwrap();
    let archive = pack_into(&folder, "all.svp", plan, WriteOptions::default());
    let blocks = folder.path().join("blocks");
    export(&Plan::new(Dataset::open([&archive]).unwrap()), &blocks, false, |_| ()).unwrap();
    Dataset::open([&archive, &blocks]).unwrap().verify(|_| ()).unwrap();
    for (stage, found) in [("in place", rows(plan)), ("packed", rows_at(archive)), ("exported", rows_at(blocks))] {
        let found = found.unwrap();
        assert!(found.keys().eq(expected.keys()), "{stage}: {:?}", found.keys());
        for (series, rows) in expected {
            assert_eq!(rows.iter().zip(&found[series]).find(|(a, b)| a != b), None, "{stage}: {series}");
            assert_eq!(found[series].len(), rows.len(), "{stage}: {series}");
        }
    }
}

pub fn write_archive(path: &Path, options: WriteOptions, series: &[(&str, &Samples)]) -> Plan {
    let mut writer = Writer::new(Vec::new(), options).unwrap();
    for (labels, samples) in series {
        let labels: Labels = labels.parse().unwrap();
        samples.runs(0..samples.len()).for_each(|run| writer.write(labels.as_ref(), run).unwrap());
    }
    std::fs::write(path, writer.finish().unwrap()).unwrap();
    whole(Dataset::open([path]).unwrap())
}

pub fn float_chunks(samples: &[(i64, f64)]) -> Vec<EncodedChunk> {
    let (mut encoder, mut chunks) = (ChunkEncoder::default(), Vec::new());
    samples.iter().for_each(|&(time, value)| encoder.push_float(time, value, 0, &mut chunks));
    encoder.flush(&mut chunks);
    chunks
}

pub fn write_chunks(mut writer: BlockWriter, series: impl IntoIterator<Item = (Labels, Vec<EncodedChunk>)>) -> PathBuf {
    for (labels, chunks) in series.into_iter().collect::<BTreeMap<_, _>>() {
        let labels = Arc::new(labels);
        chunks.iter().for_each(|chunk| writer.push(&labels, chunk).unwrap());
    }
    writer.finish().unwrap()
}

/// Writes a block of floats, with the entries of `meta` in its `meta.json`.
pub fn block(folder: &Path, series: &[(&str, &[(i64, f64)])], meta: Json) -> PathBuf {
    let series = series.iter().map(|(labels, samples)| (labels.parse().unwrap(), float_chunks(samples)));
    let path = write_chunks(BlockWriter::create(folder).unwrap(), series);
    amend(&path, meta);
    path
}

pub fn amend(block: &Path, entries: Json) {
    let path = block.join("meta.json");
    let mut meta: Json = serde_json::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    meta.as_object_mut().unwrap().extend(entries.as_object().unwrap().clone());
    std::fs::write(path, meta.to_string()).unwrap();
}

pub fn name(path: &Path) -> &str {
    path.file_name().unwrap().to_str().unwrap()
}

pub fn copy_folder(from: &Path, to: &Path) {
    std::fs::create_dir_all(to).unwrap();
    for path in std::fs::read_dir(from).unwrap().map(|entry| entry.unwrap().path()) {
        let copy = to.join(name(&path));
        if path.is_dir() {
            copy_folder(&path, &copy)
        } else {
            std::fs::write(copy, std::fs::read(path).unwrap()).unwrap()
        }
    }
}

pub fn varint(mut value: u64) -> Vec<u8> {
    let mut bytes = Vec::new();
    while value >= 0x80 {
        bytes.push(value as u8 | 0x80);
        value >>= 7;
    }
    [bytes, vec![value as u8]].concat()
}

pub fn signed(value: i64) -> Vec<u8> {
    varint((value << 1 ^ value >> 63) as u64)
}

pub fn crc(bytes: &[u8]) -> [u8; 4] {
    crc_fast::crc32_iscsi(bytes).to_be_bytes()
}

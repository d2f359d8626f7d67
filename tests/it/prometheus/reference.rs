//! Chunks and directories that Prometheus wrote, against what Prometheus reads from them.

use std::io::{BufRead, BufReader};

use serde_json::Value as Json;
use silverpack::prometheus::{BlockWriter, ChunkEncoder, EncodedChunk, decode_chunk};
use silverpack::series::{Bucket, Histogram, Kind, Kinds, Samples, Span, Value};
use silverpack::{Dataset, Labels, OpenOptions, WriteOptions};

use super::fixtures::{Row, Rows, assert_survives, open, run_rows, write_chunks};
use crate::support::{pack_into, shared};

const VECTORS: [&str; 7] =
    ["xor", "xor_written_by_2.42", "xor2", "histogram", "float_histogram", "histogram_st", "float_histogram_st"];

fn lines(path: &str) -> Vec<Json> {
    let file = std::fs::File::open(shared(&format!("prometheus/{path}.jsonl.gz"))).unwrap();
    let lines = BufReader::new(flate2::read::GzDecoder::new(file)).lines();
    lines.map(|line| serde_json::from_str(&line.unwrap()).unwrap()).collect()
}

fn items(list: &Json) -> &[Json] {
    list.as_array().map_or(&[], Vec::as_slice)
}

fn word(json: &Json) -> u64 {
    let number = || json.as_u64().or(json.as_i64().map(|signed| signed as u64)).unwrap();
    json.as_str().map_or_else(number, |hex| u64::from_str_radix(hex, 16).unwrap())
}

fn histogram(json: &Json, is_float: bool) -> Histogram {
    let side = |side: &str| {
        let (mut indexes, mut next, mut count) = (Vec::new(), 0, 0u64);
        for span in items(&json[format!("{side}_spans")]) {
            let first = next + span[0].as_i64().unwrap();
            next = first + span[1].as_i64().unwrap();
            indexes.extend(first..next);
        }
        let bucket = |(index, stored): (i64, &Json)| {
            count = word(stored).wrapping_add(if is_float { 0 } else { count });
            Bucket { index: index.try_into().unwrap(), count }
        };
        indexes.into_iter().zip(items(&json[format!("{side}_buckets")])).map(bucket).collect()
    };
    Histogram {
        is_float,
        hint: if json["hint"] == 3 { Histogram::GAUGE } else { Histogram::UNKNOWN },
        schema: word(&json["schema"]) as i32,
        zero_threshold: f64::from_bits(word(&json["zero_threshold"])),
        zero_count: word(&json["zero_count"]),
        count: word(&json["count"]),
        sum: f64::from_bits(word(&json["sum"])),
        positive: side("positive"),
        negative: side("negative"),
        custom_bounds: items(&json["custom_values"]).iter().map(|bound| f64::from_bits(word(bound))).collect(),
    }
}

fn samples(line: &Json) -> Samples {
    let mut samples = Samples::default();
    for sample in items(&line["samples"]) {
        let (time, start) = (sample["t"].as_i64().unwrap(), sample["st"].as_i64().unwrap_or(0));
        match sample.get("h").or(sample.get("fh")) {
            Some(json) => samples.push(time, Value::Histogram(&histogram(json, sample.get("fh").is_some())), start),
            None => samples.push(time, Value::Float(f64::from_bits(word(&sample["v"]))), start),
        }
    }
    samples
}

fn as_rows(samples: &Samples) -> Vec<Row> {
    samples.runs(0..samples.len()).flat_map(run_rows).collect()
}

fn chunk(vector: &Json) -> EncodedChunk {
    let hex = vector["chunk"].as_str().unwrap();
    let data = (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap()).collect();
    EncodedChunk { encoding: word(&vector["encoding"]) as u8, span: Span::of_sorted(&samples(vector).times), data }
}

#[test]
#[ignore = "needs the public test data"]
fn every_vector_decodes_and_survives_pack_and_export() {
    for file in VECTORS {
        let (mut series, mut expected) = (Vec::new(), Rows::new());
        for vector in lines(&format!("vectors/{file}")) {
            let (chunk, samples, name) = (chunk(&vector), samples(&vector), vector["name"].as_str().unwrap());
            let decoded =
                decode_chunk(chunk.encoding, &chunk.data).unwrap_or_else(|error| panic!("{file} {name}: {error}"));
            assert_eq!(as_rows(&decoded), as_rows(&samples), "{file} {name}");
            // No database would hold the others.
            if samples.times.is_sorted_by(|a, b| a < b) && samples.times.last().is_some_and(|&last| last < i64::MAX) {
                let labels = Labels::new([("__name__", "vector"), ("name", name)]).unwrap();
                expected.insert(labels.to_string(), as_rows(&samples));
                series.push((labels, vec![chunk]));
            }
        }
        assert!(series.len() > 10, "{file}");
        let folder = tempfile::tempdir().unwrap();
        write_chunks(BlockWriter::create(folder.path()).unwrap(), series);
        assert_survives(&open(folder.path(), OpenOptions::default()), &expected);
    }
}

#[test]
#[ignore = "needs the public test data"]
fn histograms_encode_to_prometheus_own_bytes() {
    for file in &VECTORS[3..] {
        let mut compared = 0;
        for vector in lines(&format!("vectors/{file}")).iter().filter(|vector| vector["canonical"] == true) {
            let (theirs, samples) = (chunk(vector), samples(vector));
            let (mut encoder, mut ours, histograms) = (ChunkEncoder::default(), Vec::new(), &samples.extras.histograms);
            for (row, histogram) in histograms.iter().enumerate() {
                encoder.push_histogram(samples.times[row], histogram, samples.extras.start(row), &mut ours);
            }
            encoder.flush(&mut ours);
            // We list no bucket that stays empty, and no span that is empty or touches the one before.
            let is_used = |at: usize| {
                let counts = histograms.iter().filter_map(|h| h.positive.iter().chain(&h.negative).nth(at));
                counts.clone().count() == 0 || counts.clone().any(|bucket| bucket.count != 0)
            };
            let first = vector["samples"][0].get("h").unwrap_or(&vector["samples"][0]["fh"]);
            let is_tight =
                |key| items(&first[key]).iter().enumerate().all(|(at, span)| span[1] != 0 && (at == 0 || span[0] != 0));
            if let [ours] = &ours[..]
                && ours.encoding == theirs.encoding
                && (0..1000).all(is_used)
                && ["positive_spans", "negative_spans"].into_iter().all(is_tight)
            {
                let mut data = theirs.data;
                // How a counter follows on from the chunk before is input to their encoder.
                data[if theirs.encoding > 4 { 0 } else { 2 }] &= if vector["reset_header"] == 3 { 0xff } else { 0x3f };
                assert_eq!(ours.data, data, "{file} {}", vector["name"]);
                compared += 1;
            }
        }
        assert!(compared > 15, "{file}: {compared}");
    }
}

fn expected(directory: &str) -> Rows {
    let series = |line: &Json| {
        let pairs = line["labels"].as_object().unwrap().iter().map(|(name, value)| (name, value.as_str().unwrap()));
        (Labels::new(pairs).unwrap().to_string(), as_rows(&samples(line)))
    };
    lines(&format!("datadirs/{directory}.expected")).iter().map(series).filter(|(_, rows)| !rows.is_empty()).collect()
}

#[test]
#[ignore = "needs the public test data"]
fn every_directory_reads_as_its_server_answers() {
    for directory in ["v2.42-overlap", "v3.14-blocks", "v3.14-head", "v3.14-head-st"] {
        let mut expected = expected(directory);
        let plan = open(&shared(&format!("prometheus/datadirs/{directory}")), OpenOptions::default());
        // Where two blocks disagree Prometheus may give either value, and we give the greater.
        for (_, rows) in expected.iter_mut().filter(|(series, _)| series.starts_with("tie_conflict")) {
            let found = super::fixtures::rows(&plan)
                .unwrap()
                .into_iter()
                .find(|(series, _)| series.starts_with("tie_conflict"));
            let raised =
                rows.iter_mut().zip(found.unwrap().1).filter(|(theirs, ours)| theirs.2 == "1" && ours.2 == "2");
            assert_eq!(raised.map(|(theirs, _)| theirs.2 = "2".into()).count(), 6);
        }
        assert_survives(&plan, &expected);
        let (kinds, mut rows) = (plan.kinds().unwrap(), expected.values().flatten());
        assert_eq!(kinds.has(Kinds::STARTS), rows.any(|row| row.1 != 0), "{directory}");
        assert_eq!(kinds.has(Kind::Histogram), directory != "v2.42-overlap");
    }
}

#[test]
#[ignore = "needs the public test data"]
fn metadata_in_the_log_reaches_the_archive() {
    let plan = open(&shared("prometheus/datadirs/v3.14-head"), OpenOptions::default());
    let (metadata, folder) = (plan.dataset.metadata().unwrap(), tempfile::tempdir().unwrap());
    assert!(metadata.values().any(|family| !family.help.is_empty()));
    let archive = pack_into(&folder, "head.svp", &plan, WriteOptions::default());
    assert_eq!(Dataset::open([archive]).unwrap().metadata().unwrap(), metadata);
}

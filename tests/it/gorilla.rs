//! The Gorilla codec, against Prometheus's vectors, the reference decoder and the textbook.

use std::io::BufRead;

use fastrand::Rng;
use silverpack::bits::{BitReader, BitWriter};
use silverpack::gorilla::{AppendError, Appender, BatchDecoder, ChunkError, Dialect};
use silverpack::{Fault, SimdLevel};

use crate::support::shared;
use crate::{generate, reference};

/// Time, value bits and start.
type Sample = (i64, u64, i64);

fn encode(dialect: Dialect, samples: &[Sample]) -> Vec<u8> {
    let mut appender = Appender::new(dialect);
    samples
        .iter()
        .for_each(|&(time, bits, start)| appender.append_with_start(time, f64::from_bits(bits), start).unwrap());
    appender.finish()
}

/// Decodes on every level, which must agree.
fn decode(dialect: Dialect, chunks: &[Vec<u8>]) -> Result<Vec<Sample>, ChunkError> {
    let on = |level| {
        let (mut decoder, mut times, mut values) =
            (BatchDecoder::new(dialect).with_level(level), Vec::new(), Vec::new());
        decoder.decode(chunks, &mut times, &mut values)?;
        Ok((0..times.len()).map(|row| (times[row], values[row].to_bits(), decoder.start(row))).collect())
    };
    let mut results: Vec<Result<Vec<_>, _>> = SimdLevel::available().into_iter().map(on).collect();
    results.dedup_by(|a, b| a.as_ref().ok() == b.as_ref().ok());
    assert_eq!(results.len(), 1, "the levels disagree");
    results.remove(0)
}

fn by_reference(dialect: Dialect, chunk: &[u8]) -> Option<Vec<Sample>> {
    match dialect {
        Dialect::Xor2 => reference::gorilla::xor2(chunk),
        _ => Some(
            reference::gorilla::xor(chunk, dialect == Dialect::Paper)?
                .into_iter()
                .map(|(time, bits)| (time, bits, 0))
                .collect(),
        ),
    }
}

fn random_samples(random: &mut Rng, dialect: Dialect) -> Vec<Sample> {
    let len = random.usize(1..900) >> random.u32(..5);
    let mut times = generate::times(random, len);
    if dialect == Dialect::Paper {
        times.iter_mut().for_each(|time| *time = *time / 500 % (1 << 29));
    }
    let starts_from = if dialect == Dialect::Xor2 && random.bool() { random.usize(..200) } else { usize::MAX };
    let start = |index: usize| if index >= starts_from { times[index / 30] } else { 0 };
    generate::floats(random, len, &[])
        .iter()
        .enumerate()
        .map(|(index, value)| (times[index], value.to_bits(), start(index)))
        .collect()
}

#[test]
fn batches_round_trip_in_every_dialect_on_every_level() {
    let mut random = Rng::with_seed(2);
    for dialect in [Dialect::Paper, Dialect::Prometheus, Dialect::Xor2].repeat(4) {
        let mut series: Vec<_> = (0..random.usize(..200)).map(|_| random_samples(&mut random, dialect)).collect();
        // Chunks that differ only by a constant XOR take a path of their own.
        let twin = |samples: &Vec<Sample>| {
            samples
                .iter()
                .map(|&(time, bits, start)| (time, if bits == 0x7ff0_0000_0000_0002 { bits } else { bits ^ 8 }, start))
                .collect()
        };
        series.extend(series.iter().step_by(3).map(twin).collect::<Vec<_>>());
        let chunks: Vec<_> = series.iter().map(|samples| encode(dialect, samples)).collect();
        assert!(decode(dialect, &chunks).unwrap() == series.concat());
        assert!(
            chunks.iter().zip(&series).all(|(chunk, samples)| by_reference(dialect, chunk).as_ref() == Some(samples))
        );
        for (chunk, samples) in chunks.iter().zip(&series).filter(|_| dialect != Dialect::Xor2) {
            let (times, values): (Vec<_>, Vec<_>) =
                samples.iter().map(|&(time, bits, _)| (time, f64::from_bits(bits))).unzip();
            let mut appender = Appender::new(dialect);
            appender.extend(&times, &values).unwrap();
            assert_eq!(appender.finish(), *chunk);
        }
    }
}

#[test]
fn a_damaged_chunk_among_sound_ones_is_named_or_decoded_as_the_reference_does() {
    let mut random = Rng::with_seed(4);
    for dialect in [Dialect::Paper, Dialect::Prometheus].repeat(150) {
        let mut chunks: Vec<_> = (0..20).map(|_| encode(dialect, &random_samples(&mut random, dialect))).collect();
        let (victim, len) = (&mut chunks[7], random.usize(..));
        let at = len % victim.len();
        if random.bool() {
            victim.truncate(at)
        } else {
            victim[at] ^= 1 << random.u8(..8)
        }
        match chunks.iter().map(|chunk| by_reference(dialect, chunk)).collect::<Option<Vec<_>>>() {
            Some(expected) => assert!(decode(dialect, &chunks).unwrap() == expected.concat()),
            None => assert_eq!(decode(dialect, &chunks).unwrap_err().chunk, 7),
        }
    }
}

#[test]
fn a_window_wider_than_a_word_is_an_error() {
    let mut writer = BitWriter::new(vec![0, 2, 0, 0, 0, 0, 0, 0, 0, 0, 0, 1]);
    [(0b11, 2), (31, 5), (40, 6), (0, 40)].into_iter().for_each(|(field, bits)| writer.write(field, bits));
    assert_eq!(
        decode(Dialect::Prometheus, &[writer.finish()]).unwrap_err().damage.fault,
        Fault::Window { lead: 31, len: 40 }
    );
}

#[test]
fn faults_that_other_decoders_shipped() {
    let one = 1f64.to_bits();
    let cases: [&[Sample]; 3] = [
        &[(0, one, 0), (1, one + 1, 0)],
        &[(0, 0, 0), (1, 0x8000_0000_0000_0001, 0)],
        &[(0, 0, 0), (1, 0, 0), (1 << 33, 0, 0), ((1 << 33) + 1, 0, 0)],
    ];
    for samples in cases {
        assert_eq!(decode(Dialect::Prometheus, &[encode(Dialect::Prometheus, samples)]).unwrap(), samples);
    }
    let mut appender = Appender::paper(0);
    assert_eq!(appender.append(18_000, 1.0), Err(AppendError::TimeOutOfRange(18_000)));
    appender.append(16_383, 1.0).unwrap();
    assert_eq!(appender.append(1 << 33, 1.0), Err(AppendError::TimeOutOfRange(1 << 33)));
    assert_eq!(decode(Dialect::Paper, &[appender.finish()]).unwrap(), [(16_383, one, 0)]);
    let mut appender = Appender::new(Dialect::Prometheus);
    assert_eq!(appender.extend(&[0; 65_536], &[0.0; 65_536]), Err(AppendError::Full));
    assert_eq!(appender.len(), 65_535);
}

#[test]
fn the_textbook_sizes_hold() {
    let mut appender = Appender::paper(0);
    appender.append(60, 12.0).unwrap();
    let before = appender.bits();
    appender.append(120, 24.0).unwrap();
    assert_eq!(appender.bits() - before, 1 + 14);
    let mut random = Rng::with_seed(1);
    let mut bytes_each = |mask: u64| {
        let samples: Vec<_> = (0..50_000).map(|index| (index * 60, random.u64(..) & mask, 0)).collect();
        encode(Dialect::Paper, &samples).len() as f64 / 50_000.0
    };
    assert!((0.25..0.251).contains(&bytes_each(0)));
    assert!(bytes_each(u64::MAX) > 8.0);
}

#[test]
fn bit_fields_of_every_width_round_trip() {
    let mut random = Rng::with_seed(9);
    let fields: Vec<_> = (0..2_000).map(|_| (random.u64(..) >> random.u32(..64), random.u32(..=65))).collect();
    let mut writer = BitWriter::default();
    fields.iter().for_each(|&(field, bits)| if bits == 65 { writer.varint(field) } else { writer.write(field, bits) });
    let bytes = writer.finish();
    let mut reader = BitReader::new(&bytes, 0);
    for (field, bits) in fields {
        let read = if bits == 65 { reader.varint().unwrap() } else { reader.read(bits) };
        assert_eq!(read, field & !u64::MAX.unbounded_shl(bits));
    }
    reader.check().unwrap();
    assert_eq!((reader.read(9), reader.check().unwrap_err().fault), (0, Fault::Truncated));
}

#[test]
#[ignore = "needs the public test data"]
fn prometheus_vectors_decode_on_every_level_and_encode_byte_for_byte() {
    for (name, dialect) in
        [("xor", Dialect::Prometheus), ("xor_written_by_2.42", Dialect::Prometheus), ("xor2", Dialect::Xor2)]
    {
        let file = std::fs::File::open(shared(&format!("prometheus/vectors/{name}.jsonl.gz"))).unwrap();
        let (mut chunks, mut all) = (Vec::new(), Vec::new());
        for line in std::io::BufReader::new(flate2::read::GzDecoder::new(file)).lines() {
            let vector: serde_json::Value = serde_json::from_str(&line.unwrap()).unwrap();
            let (hex, number) = (vector["chunk"].as_str().unwrap(), |hex: &str| u64::from_str_radix(hex, 16).unwrap());
            let chunk: Vec<_> = (0..hex.len()).step_by(2).map(|at| number(&hex[at..at + 2]) as u8).collect();
            let sample = |it: &serde_json::Value| {
                (it["t"].as_i64().unwrap(), number(it["v"].as_str().unwrap()), it["st"].as_i64().unwrap_or(0))
            };
            let samples: Vec<_> =
                vector["samples"].as_array().map_or(Vec::new(), |samples| samples.iter().map(sample).collect());
            assert!(decode(dialect, std::slice::from_ref(&chunk)).unwrap() == samples, "{}", vector["name"]);
            assert!(vector["canonical"] == false || encode(dialect, &samples) == chunk, "{}", vector["name"]);
            chunks.push(chunk);
            all.extend(samples);
        }
        assert!(chunks.len() > 32 && decode(dialect, &chunks).unwrap() == all, "{name} in one batch");
    }
}

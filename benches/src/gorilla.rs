//! Gorilla chunks on one core, against `tsz` and `rusty-chunkenc`.

use std::hint::black_box;

use silverpack::SimdLevel;
use silverpack::gorilla::{Appender, BatchDecoder, Dialect};
use tsz::stream::{BufferedReader, BufferedWriter};
use tsz::{DataPoint, Decode, Encode, StdDecoder, StdEncoder};

use crate::Result;
use crate::corpus::{self, Corpus, SETS};
use crate::measure::{Table, best, best_with, on_threads};

/// Chunks decoded into one pair of reused vectors, by every decoder.
const BATCH: usize = 256;

pub type Samples = (Vec<i64>, Vec<f64>);

pub fn run(corpus: &Corpus) -> Result<()> {
    let levels = SimdLevel::available();
    let ours = levels.iter().flat_map(|level| [(level.name().to_owned(), 0), ("ratio".to_owned(), 1)]);
    let peers = [("tsz".to_owned(), 0), ("rusty-chunkenc".to_owned(), 0)];
    let mut decoding =
        Table::new("Chunk decoding, M/s", peers.into_iter().chain(ours).chain([("XOR2 over XOR".to_owned(), 2)]));
    let mut arrow = Table::new("Blocks to Arrow, M/s", [("tsz, decoding only", 0), ("silverpack", 0), ("ratio", 1)]);
    let mut encoding = Table::new("Encoding, M/s", [("tsz", 0), ("silverpack", 0), ("ratio", 1)]);
    for set in SETS {
        let chunks = corpus::xor_chunks(&corpus.blocks(set))?;
        let samples = decode_each(&chunks)?;
        let millions = samples.iter().map(|(times, _)| times.len()).sum::<usize>() as f64 / 1e6;
        let (tsz, chunkenc) = (millions / tsz_decoding(&samples), millions / chunkenc_decoding(&chunks, &samples));
        let rates: Vec<_> =
            levels.iter().map(|&level| millions / our_decoding(Dialect::Prometheus, level, &chunks)).collect();
        let xor2: Vec<_> = samples.iter().map(|samples| encode(Dialect::Xor2, samples)).collect();
        let xor2 = millions / our_decoding(Dialect::Xor2, levels[levels.len() - 1], &xor2) / rates[rates.len() - 1];
        decoding.row(
            set,
            [tsz, chunkenc]
                .into_iter()
                .chain(rates.iter().flat_map(|&rate| [rate, rate / tsz.max(chunkenc)]))
                .chain([xor2]),
        );

        let scan = millions / on_threads(1, || best(|| corpus::scan(&corpus.blocks(set))));
        arrow.row(set, [tsz, scan, scan / tsz]);

        let theirs =
            millions / best(|| samples.iter().map(|samples| black_box(tsz_encode(samples)).len()).sum::<usize>());
        let ours = millions
            / best(|| {
                samples.iter().map(|samples| black_box(encode(Dialect::Prometheus, samples)).len()).sum::<usize>()
            });
        encoding.row(set, [theirs, ours, ours / theirs]);
    }
    for mut table in [decoding, arrow, encoding] {
        table.mean();
        table.print();
    }
    Ok(())
}

pub fn decode_each(chunks: &[Vec<u8>]) -> Result<Vec<Samples>> {
    let mut decoder = BatchDecoder::new(Dialect::Prometheus);
    let decode = |chunk| {
        let mut samples = Samples::default();
        decoder.decode(&[chunk], &mut samples.0, &mut samples.1)?;
        Ok(samples)
    };
    chunks.iter().map(decode).collect()
}

pub fn encode(dialect: Dialect, (times, values): &Samples) -> Vec<u8> {
    let mut appender = Appender::new(dialect);
    appender.extend(times, values).expect("the samples fit a chunk");
    appender.finish()
}

fn our_decoding(dialect: Dialect, level: SimdLevel, chunks: &[Vec<u8>]) -> f64 {
    let (mut decoder, (mut times, mut values)) = (BatchDecoder::new(dialect).with_level(level), Samples::default());
    best(|| {
        for batch in chunks.chunks(BATCH) {
            decoder.decode(batch, &mut times, &mut values).expect("the chunks are sound");
            black_box((&times, &values));
        }
    })
}

fn tsz_encode((times, values): &Samples) -> Box<[u8]> {
    let mut encoder = StdEncoder::new(times[0] as u64, BufferedWriter::with_capacity(256));
    times.iter().zip(values).for_each(|(&time, &value)| encoder.encode(DataPoint::new(time as u64, value)));
    encoder.close()
}

fn tsz_decode(chunk: Box<[u8]>, (times, values): &mut Samples) {
    let mut decoder = StdDecoder::new(BufferedReader::new(chunk));
    while let Ok(point) = decoder.next() {
        times.push(point.get_time() as i64);
        values.push(point.get_value());
    }
}

/// Seconds for `tsz` to decode the same samples, cut the same way, from its own format.
pub fn tsz_decoding(samples: &[Samples]) -> f64 {
    let chunks: Vec<_> = samples.iter().map(tsz_encode).collect();
    for (chunk, expected) in chunks.iter().zip(samples) {
        let mut decoded = Samples::default();
        tsz_decode(chunk.clone(), &mut decoded);
        assert!(same(&decoded, expected), "tsz gives other samples");
    }
    let mut out = Samples::default();
    // Its reader owns its bytes, so they are copied before the clock starts.
    best_with(
        || chunks.clone(),
        |chunks| {
            for (index, chunk) in chunks.into_iter().enumerate() {
                if index % BATCH == 0 {
                    black_box(&mut out).0.clear();
                    out.1.clear();
                }
                tsz_decode(chunk, &mut out);
            }
        },
    )
}

fn chunkenc_decoding(chunks: &[Vec<u8>], samples: &[Samples]) -> f64 {
    let decode = |chunk: &Vec<u8>| rusty_chunkenc::xor::read_xor_chunk_data(chunk).expect("the chunks are sound").1;
    for (chunk, expected) in chunks.iter().zip(samples) {
        let decoded = decode(chunk).samples().iter().map(|sample| (sample.timestamp, sample.value)).unzip();
        assert!(same(&decoded, expected), "rusty-chunkenc gives other samples");
    }
    best(|| chunks.iter().map(|chunk| black_box(decode(chunk)).samples().len()).sum::<usize>())
}

fn same(a: &Samples, b: &Samples) -> bool {
    a.0 == b.0 && a.1.iter().map(|value| value.to_bits()).eq(b.1.iter().map(|value| value.to_bits()))
}

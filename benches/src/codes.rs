//! Gorilla's sizes on textbook series, and how often the real blocks use each code.

use silverpack::bits::{BitReader, BitWriter};
use silverpack::gorilla::{Appender, Dialect, sample_count};

use crate::Result;
use crate::corpus::{self, Corpus, SETS};
use crate::gorilla::{Samples, encode};
use crate::measure::Table;

pub fn run(corpus: &Corpus) -> Result<()> {
    textbook()?;
    let headings = ["time `0`", "`10`", "`110`", "`1110`", "`1111`", "value `0`", "`10`", "`11`"];
    let mut table =
        Table::new("Share of codes, %", headings.map(|heading| (heading, 1)).into_iter().chain([("B a sample", 2)]));
    for set in SETS {
        let (chunks, mut counts) = (corpus::xor_chunks(&corpus.blocks(set))?, [0u64; 8]);
        chunks.iter().try_for_each(|chunk| count_codes(chunk, &mut counts))?;
        let (times, values) = counts.split_at(5);
        let shares = |counts: &[u64]| {
            counts.iter().map(|&count| count as f64 * 100.0 / counts.iter().sum::<u64>() as f64).collect::<Vec<_>>()
        };
        let bytes = chunks.iter().map(Vec::len).sum::<usize>() as f64
            / chunks.iter().map(|chunk| sample_count(chunk)).sum::<usize>() as f64;
        table.row(set, [shares(times), shares(values), vec![bytes]].concat());
    }
    table.print();
    println!("The paper reports 96% one-bit timestamps, value codes at 51, 30 and 19%, and 1.37 B a sample.");
    Ok(())
}

fn textbook() -> Result<()> {
    let mut appender = Appender::paper(0);
    appender.append(60, 12.0)?;
    let before = appender.bits();
    appender.append(120, 24.0)?;
    println!("24.0 after 12.0 costs {} bits, and its timestamp 1.\n", appender.bits() - before - 1);

    const LEN: i64 = 60_000;
    let mut random = fastrand::Rng::with_seed(1);
    let constant: Samples = (0..LEN).map(|index| (index * 60, 1.0)).unzip();
    let noise: Samples = (0..LEN).map(|index| (index * 60, f64::from_bits(random.u64(..)))).unzip();
    let mut table = Table::new("B a sample", [("Gorilla", 2), ("delta + varint, raw values", 2)]);
    for (name, samples) in [("constant, steady clock", constant), ("random bit patterns", noise)] {
        table.row(
            name,
            [encode(Dialect::Paper, &samples).len(), baseline_bytes(&samples)].map(|bytes| bytes as f64 / LEN as f64),
        );
    }
    table.print();
    Ok(())
}

/// Deltas of milliseconds as varints, and values as they are.
fn baseline_bytes((seconds, values): &Samples) -> usize {
    let (mut writer, mut before) = (BitWriter::default(), 0);
    for (time, value) in seconds.iter().map(|time| time * 1000).zip(values) {
        writer.signed_varint(time - std::mem::replace(&mut before, time));
        writer.write(value.to_bits(), 64);
    }
    writer.finish().len()
}

/// Walks a Prometheus chunk's prefixes: five timestamp codes, then three value codes.
fn count_codes(chunk: &[u8], counts: &mut [u64; 8]) -> Result<()> {
    let (mut reader, mut window) = (BitReader::new(chunk, 16), 64);
    let prefix = |reader: &mut BitReader<'_>, longest: u32| {
        let ones = reader.peek().leading_ones().min(longest);
        reader.skip((ones + 1).min(longest));
        ones as usize
    };
    reader.varint()?;
    reader.skip(64);
    for index in 1..sample_count(chunk) {
        if index == 1 {
            reader.varint()?;
        } else {
            let code = prefix(&mut reader, 4);
            reader.skip([0, 14, 17, 20, 64][code]);
            counts[code] += 1;
        }
        let code = prefix(&mut reader, 2);
        if code == 2 {
            window = (reader.read(11) as u32 + 63) % 64 + 1;
        }
        reader.skip(if code == 0 { 0 } else { window });
        counts[5 + code] += 1;
    }
    Ok(reader.check()?)
}

//! Any bytes as a histogram chunk. What decodes must survive as a chunk, as JSON and in an archive.

#![no_main]

use silverpack::prometheus::{ChunkEncoder, decode_chunk};
use silverpack::scan::Needs;
use silverpack::series::Histogram;
use silverpack::{Labels, Plan, WriteOptions, Writer};
use silverpack_fuzz::Files;

fn assert_same(found: &[Histogram], expected: &[Histogram]) {
    assert_eq!(found.len(), expected.len());
    assert!(found.iter().zip(expected).all(|(a, b)| a.cmp_bits(b).is_eq() && a.hint == b.hint));
}

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let Some((choice, chunk)) = data.split_first() else { return };
    let Ok(mut samples) = decode_chunk([2, 3, 5, 6][usize::from(choice % 4)], chunk) else { return };
    if samples.is_empty() {
        return;
    }
    samples.times = (0..samples.len() as i64).collect();
    let expected = &samples.extras.histograms;

    let (mut encoder, mut chunks) = (ChunkEncoder::default(), Vec::new());
    for (row, histogram) in expected.iter().enumerate() {
        encoder.push_histogram(samples.times[row], histogram, samples.extras.start(row), &mut chunks);
    }
    encoder.flush(&mut chunks);
    let again = chunks.iter().flat_map(|chunk| decode_chunk(chunk.encoding, &chunk.data).unwrap().extras.histograms);
    assert_same(&again.collect::<Vec<_>>(), expected);

    assert_same(&[expected[0].to_string().parse().unwrap()], &expected[..1]);

    let labels: Labels = "m".parse().unwrap();
    let mut writer = Writer::new(Vec::new(), WriteOptions::default()).unwrap();
    samples.runs(0..samples.len()).for_each(|run| writer.write(labels.as_ref(), run).unwrap());
    let mut plan = Plan::new(Files::open("a.svp", [("a.svp", &*writer.finish().unwrap())]).unwrap());
    plan.keeps_stale = true;
    let mut packed = Vec::new();
    for task in plan.tasks().unwrap() {
        let collect = |_, run: silverpack::series::Run<'_>| {
            packed.extend(run.words.iter().map(|&word| run.tables.histograms[word as usize].clone()));
        };
        task.unwrap().for_each_run(Needs::ALL, collect).unwrap();
    }
    assert_same(&packed, expected);
});

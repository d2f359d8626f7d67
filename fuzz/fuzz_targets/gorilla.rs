//! Each SIMD level against the reference decoder. The first byte picks the dialect; the rest is a chunk.

#![no_main]

use silverpack::SimdLevel;
use silverpack::gorilla::{BatchDecoder, Dialect};
use silverpack_fuzz::reference::gorilla::{xor, xor2};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let Some((choice, chunk)) = data.split_first() else { return };
    let dialect = [Dialect::Prometheus, Dialect::Xor2, Dialect::Paper][usize::from(choice % 3)];
    let expected = match dialect {
        Dialect::Xor2 => xor2(chunk),
        _ => xor(chunk, dialect == Dialect::Paper)
            .map(|samples| samples.into_iter().map(|(time, bits)| (time, bits, 0)).collect()),
    };
    // Different padding keeps the copies from being twins, so that they fill the lanes. The last is a twin.
    let padded = |copy: u8| [chunk, &vec![0; usize::from(copy % 9) * usize::from(expected.is_some())]].concat();
    let chunks: Vec<_> = (0..10).map(padded).collect();
    let mut first = None;
    for level in SimdLevel::available() {
        let (mut decoder, mut times, mut values) =
            (BatchDecoder::new(dialect).with_level(level), Vec::new(), Vec::new());
        let outcome = decoder.decode(&chunks, &mut times, &mut values).ok();
        let samples = outcome.map(|()| {
            (0..times.len()).map(|row| (times[row], values[row].to_bits(), decoder.start(row))).collect::<Vec<_>>()
        });
        // The reference also refuses some odd spellings that are harmless.
        assert!(expected.as_ref().is_none_or(|expected| samples == Some(expected.repeat(chunks.len()))));
        assert_eq!(*first.get_or_insert(samples.clone()), samples);
    }
});

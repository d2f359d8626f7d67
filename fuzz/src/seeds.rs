//! Small valid inputs for each target: generated ones, and those in `seeds/`.

use std::fs;
use std::path::Path;

use silverpack::gorilla::{Appender, Dialect};
use silverpack::{Codec, WriteOptions};

use crate::generate;

/// Writes a target's seeds to where `cargo fuzz run` keeps its corpus. Each target calls this as it starts.
pub fn seed(target: &str) {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let corpus = root.join("corpus").join(target);
    fs::create_dir_all(&corpus).unwrap();
    for seed in 0..96 {
        if let Some(input) = generated(target, seed) {
            fs::write(corpus.join(seed.to_string()), input).unwrap();
        }
    }
    // Nothing writes version 1 any more, so the golden files stand for it.
    let golden = (target == "archive").then(|| root.join("../tests/data/v1"));
    for file in golden.into_iter().chain([root.join("seeds").join(target)]).flat_map(fs::read_dir).flatten().flatten() {
        fs::copy(file.path(), corpus.join(file.file_name())).unwrap();
    }
}

fn generated(target: &str, seed: u8) -> Option<Vec<u8>> {
    let mut random = fastrand::Rng::with_seed(seed.into());
    Some(match target {
        "archive" => {
            let codec = if seed.is_multiple_of(8) { Codec::Gorilla } else { Codec::Auto };
            generate::write(&generate::series(&mut random, 3, 150), WriteOptions { codec, ..WriteOptions::default() })
        }
        "gorilla" => {
            let mut appender = Appender::new([Dialect::Prometheus, Dialect::Xor2, Dialect::Paper][seed as usize % 3]);
            // The paper's dialect stops at the first long gap, which leaves a shorter chunk.
            let _ = appender.extend(&generate::times(&mut random, 150), &generate::floats(&mut random, 150, &[]));
            [vec![seed], appender.finish()].concat()
        }
        "archive_round_trip" | "bits" => {
            let words = generate::floats(&mut random, seed.into(), &[]).into_iter().flat_map(f64::to_le_bytes);
            [seed, random.u8(..)].into_iter().chain(words).collect()
        }
        _ => return None,
    })
}

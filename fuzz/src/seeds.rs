//! Writes small valid inputs for the `archive` and `gorilla` targets to `corpus/`, and copies `seeds/` there.

use std::fs;

use std::path::Path;

use silverpack::gorilla::{Appender, Dialect};
use silverpack::{Codec, WriteOptions};
use silverpack_fuzz::generate;

fn main() -> std::io::Result<()> {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let save = |target: &Path, name: &Path, bytes: &[u8]| {
        let folder = root.join("corpus").join(target);
        fs::create_dir_all(&folder).and_then(|()| fs::write(folder.join(name), bytes))
    };
    for seed in 0..96 {
        let (mut random, name) = (fastrand::Rng::with_seed(seed), seed.to_string());
        let options =
            WriteOptions { codec: if seed % 8 == 0 { Codec::Gorilla } else { Codec::Auto }, ..WriteOptions::default() };
        save("archive".as_ref(), name.as_ref(), &generate::write(&generate::series(&mut random, 3, 150), options))?;

        let mut appender = Appender::new([Dialect::Prometheus, Dialect::Xor2, Dialect::Paper][seed as usize % 3]);
        // The paper's dialect stops at the first long gap, which leaves a shorter chunk.
        let _ = appender.extend(&generate::times(&mut random, 150), &generate::floats(&mut random, 150, &[]));
        save("gorilla".as_ref(), name.as_ref(), &[vec![seed as u8], appender.finish()].concat())?;
    }
    for target in fs::read_dir(root.join("seeds"))? {
        let target = target?;
        for seed in fs::read_dir(target.path())? {
            let seed = seed?;
            save(target.file_name().as_ref(), seed.file_name().as_ref(), &fs::read(seed.path())?)?;
        }
    }
    Ok(())
}

//! Whole-file sizes, beside the smallest peer recorded in the corpus's README.

use silverpack::series::Run;
use silverpack::{Codec, Dataset, Labels, Plan, WriteOptions, Writer};

use crate::Result;
use crate::corpus::{Corpus, SETS};
use crate::measure::Table;

pub fn run(corpus: &Corpus) -> Result<()> {
    let readme = std::fs::read_to_string(corpus.0.join("README.md"))?;
    let columns = [("`--codec gorilla`", 3), ("`--codec auto`", 3), ("smallest peer", 3), ("ratio", 2)];
    let mut table = Table::new("B a sample", columns);
    let public = SETS.map(|set| (format!("blocks-{set}"), corpus.blocks(set)));
    let recorded = ["every-second", "every-15s"].map(|set| (set.to_owned(), corpus.0.join("recorded").join(set)));
    for (position, (name, path)) in public.into_iter().chain(recorded).enumerate() {
        let row = readme.lines().find(|line| line.starts_with(&format!("| `{name}` |")) && line.contains("**"));
        let peer: f64 = row.and_then(|row| row.split("**").nth(1)).ok_or("no peer size in the README")?.parse()?;
        let plan = Plan::new(Dataset::open([path])?);
        let size = |codec| {
            let mut samples = 0;
            let archive =
                silverpack::pack(&plan, Vec::new(), WriteOptions { codec, ..WriteOptions::default() }, |more| {
                    samples += more
                });
            archive.map(|archive| archive.len() as f64 / samples as f64)
        };
        let auto = size(Codec::Auto)?;
        table.row(name.trim_start_matches("blocks-"), [size(Codec::Gorilla)?, auto, peer, auto / peer]);
        if position + 1 == SETS.len() {
            table.mean();
        }
    }
    table.print();

    let mut random = fastrand::Rng::with_seed(1);
    let (times, values): (Vec<_>, Vec<_>) =
        (0..1_000_000).map(|index| (index * 15_000, f64::from_bits(random.u64(..)))).unzip();
    let mut writer = Writer::new(Vec::new(), WriteOptions::default())?;
    writer.write("noise".parse::<Labels>()?.as_ref(), Run::of_floats(&times, &values))?;
    println!(
        "Random bit patterns on a steady clock: {:.3} B a sample.",
        writer.finish()?.len() as f64 / times.len() as f64
    );
    Ok(())
}

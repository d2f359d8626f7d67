//! Large archives: a second thread, heap, and reading one series out of a million.

use std::path::{Path, PathBuf};

use silverpack::storage::OutputFile;
use silverpack::{Codec, ReaderBuilder};

use crate::Result;
use crate::corpus::{self, Corpus};
use crate::fleet::{self, Shape};
use crate::measure::{Table, best, on_threads};

#[global_allocator]
static HEAP: peak_alloc::PeakAlloc = peak_alloc::PeakAlloc;

#[derive(clap::Args)]
pub struct Args {
    /// Where the generated archives are kept between runs; they take 1.5 GB
    folder: PathBuf,
}

pub fn run(corpus: &Corpus, args: &Args) -> Result<()> {
    let generate = |name: &str, hosts, hours, codec| -> Result<PathBuf> {
        let path = args.folder.join(name);
        if !path.exists() {
            let shape = Shape { hosts, hours, dense: false, seed: 1 };
            fleet::write(&corpus.template(), shape, codec, OutputFile::create(&path, false)?)?.commit()?;
        }
        Ok(path)
    };
    let columns = [("million samples", 0), ("one thread, M/s", 0), ("two", 0), ("ratio", 2), ("peak heap, MiB", 1)];
    let mut table = Table::new("25 hosts for a day", columns);
    for (name, codec) in [("auto", Codec::Auto), ("gorilla", Codec::Gorilla)] {
        let path = generate(&format!("{name}.svp"), 25, 24, codec)?;
        HEAP.reset_peak_usage();
        let millions = on_threads(2, || corpus::scan(&path)) as f64 / 1e6;
        let heap = HEAP.peak_usage_as_mb().into();
        let [one, two] = [1, 2].map(|threads| millions / on_threads(threads, || best(|| corpus::scan(&path))));
        table.row(name, [millions, one, two, two / one, heap]);
    }
    table.print();

    let path = generate("million.svp", 280, 1, Codec::Auto)?;
    let mut table = Table::new("A million series", [("ms", 2), ("% of a full scan", 2)]);
    let full = best(|| corpus::scan(&path));
    table.row("full scan", [full * 1e3, 100.0]);
    let one = best(|| assert_eq!(read_one(&path).expect("it reads"), 240));
    table.row("open, and read one", [one * 1e3, one * 100.0 / full]);
    table.print();
    Ok(())
}

fn read_one(path: &Path) -> Result<usize> {
    let reader = ReaderBuilder::open(path)?.with_selector(r#"node_load1{instance=~"host-0123:.*"}"#.parse()?).build();
    reader.map(|batch| Ok(batch?.num_rows())).sum()
}

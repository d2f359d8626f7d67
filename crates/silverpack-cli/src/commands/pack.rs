//! `silverpack pack`.

use std::path::PathBuf;

use bytesize::ByteSize;
use indicatif::{HumanBytes, HumanCount};
use silverpack::WriteOptions;

use crate::failure::Result;
use crate::options::storage::write_whole;
use crate::options::{Filter, Sources};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The archive to write
    #[arg(short, long, value_name = "OUT.svp")]
    output: PathBuf,
    /// How to store floats
    #[arg(long, value_enum, default_value_t)]
    codec: Codec,
    /// Memory to work in
    #[arg(long, default_value = "1GiB", value_name = "SIZE")]
    memory: ByteSize,
    /// Replace an existing output
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum Codec {
    /// The smallest lossless form for each chunk
    #[default]
    Auto,
    /// Prometheus's XOR chunks
    Gorilla,
}

pub fn run(args: &Args) -> Result<()> {
    let plan = args.filter.plan(args.sources.open()?)?;
    let codec = match args.codec {
        Codec::Auto => silverpack::Codec::Auto,
        Codec::Gorilla => silverpack::Codec::Gorilla,
    };
    let options = WriteOptions { codec, memory: args.memory.as_u64() as usize, ..WriteOptions::default() };
    let bar = report::progress(plan.dataset.stored_samples());
    let bytes = write_whole(&args.output, args.force, |out| {
        Ok(silverpack::pack(&plan, out, options, |samples| bar.inc(samples)).map(drop)?)
    })?;
    let samples = bar.position();
    drop(bar);
    report::omissions(plan.dataset.tally());
    let each = bytes as f64 / samples.max(1) as f64;
    report::note(format_args!(
        "{}: {} samples in {}, {each:.3} B a sample",
        args.output.display(),
        HumanCount(samples),
        HumanBytes(bytes)
    ));
    Ok(())
}

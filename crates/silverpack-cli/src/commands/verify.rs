//! `silverpack verify`.

use indicatif::HumanCount;

use crate::failure::Result;
use crate::options::Sources;
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: &Args) -> Result<()> {
    let dataset = args.sources.open()?;
    let bar = report::progress(dataset.stored_samples());
    dataset.verify(|samples| bar.inc(samples))?;
    let samples = bar.position();
    drop(bar);
    report::omissions(dataset.tally());
    report::note(format_args!("ok: {} samples, every checksum and chunk sound", HumanCount(samples)));
    Ok(())
}

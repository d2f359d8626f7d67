//! `silverpack pack`.

mod input_flags;

use std::path::PathBuf;

use indicatif::{HumanBytes, HumanCount, ProgressBar, ProgressFinish, ProgressStyle};
use silverpack_formats::input;

pub use self::input_flags::InputFlags;
use crate::failure::Result;
use crate::options::storage::write_whole;
use crate::options::{Filter, Opening};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Sources, tables, metrics as text, or folders of any of these; `-` is standard input
    #[arg(required = true, value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// The archive to write
    #[arg(short, long, value_name = "OUT.svp")]
    output: PathBuf,
    /// How to store floats
    #[arg(long, value_enum, default_value_t)]
    codec: Codec,
    /// Replace an existing output
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    input: Box<InputFlags>,
    #[command(flatten)]
    opening: Opening,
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
    let (mut options, opening) = (args.input.options(), args.opening.options());
    (options.force, options.output) = (args.force, Some(args.output.clone()));
    options.sort.write.codec = match args.codec {
        Codec::Auto => silverpack::Codec::Auto,
        Codec::Gorilla => silverpack::Codec::Gorilla,
    };
    let mut samples = 0;
    // Reading starts only once the output is known to be free.
    let bytes = write_whole(&args.output, args.force, |out| {
        let counter = parsing_progress();
        let input = input::open_with_progress(&args.inputs, &options, &opening, |samples| counter.inc(samples))?;
        drop(counter);
        report::input(&input);
        let plan = args.filter.plan(input.dataset().clone())?;
        let bar = report::progress(plan.dataset.stored_samples());
        input.pack(&plan, out, |samples| bar.inc(samples))?;
        samples = bar.position();
        Ok(())
    })?;
    report::omissions(&opening.tally);
    let each = bytes as f64 / samples.max(1) as f64;
    report::note(format_args!(
        "{}: {} samples in {}, {each:.3} B a sample",
        silverpack::storage::shown(&args.output).display(),
        HumanCount(samples),
        HumanBytes(bytes)
    ));
    Ok(())
}

/// A file does not say how many samples it has, so this only counts.
fn parsing_progress() -> ProgressBar {
    let style = ProgressStyle::with_template("{spinner} {human_pos} samples read").expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}

//! `silverpack append`.

mod stream;

use std::io::IsTerminal;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use silverpack::ingest::append::{Appender, Options};
use silverpack::storage::is_url;
use silverpack::{Dataset, OpenOptions};
use silverpack_formats::input;

use super::pack::InputFlags;
use crate::failure::{Result, Usage};
use crate::options::{Filter, Opening};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// The folder of archives; it is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Blocks, data directories, archives or tables to add, or - for a stream [default: -, unless --compact is given]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Merge small archives afterwards
    #[arg(long)]
    compact: bool,
    /// Seal a stream's log into an archive at this size
    #[arg(long, default_value = "64MiB", value_name = "SIZE")]
    seal_size: ByteSize,
    /// Seal a stream's log into an archive at this age
    #[arg(long, default_value = "2h", value_name = "DURATION", value_parser = parse_duration)]
    seal_age: Duration,
    #[command(flatten)]
    input: Box<InputFlags>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    opening: Opening,
}

fn parse_duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>().ok().filter(|span| span.is_positive());
    let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    duration.map(|duration| duration.unsigned_abs()).ok_or("write it as 30s, 15m, 2h or 1d")
}

impl Args {
    /// Standard input or a named pipe, either of which may never end.
    fn stream(&self) -> Result<Option<&Path>> {
        let stdin = Path::new("-");
        match &self.inputs[..] {
            [] if self.compact => Ok(None),
            [] if std::io::stdin().is_terminal() => Err(Usage("name the inputs, or pipe samples in".into()).into()),
            [] => Ok(Some(stdin)),
            [only] if only == stdin || only.exists() && !only.is_file() && !only.is_dir() => Ok(Some(only)),
            _ => Ok(None),
        }
    }

    fn check(&self, is_stream: bool, opening: &OpenOptions) -> Result<()> {
        let refuse = |message: &str| Err(Usage(message.into()).into());
        let selects = !self.filter.plan(Dataset::from_sources(Vec::new(), &OpenOptions::default())?)?.is_whole();
        let relabels = opening.source_label.is_some() || !opening.replica_labels.is_empty();
        if is_url(&self.folder) {
            refuse("append needs a local folder, which it can lock; pack writes to object stores")
        } else if (is_stream || self.inputs.is_empty()) && (selects || relabels) {
            refuse("--match, --from, --to, --source-label and --replica-label apply to named blocks and files only")
        } else if self.inputs.is_empty() && self.compact && !self.folder.is_dir() {
            Err(silverpack::Error::NoSource { path: self.folder.clone() }.into())
        } else {
            Ok(())
        }
    }
}

pub fn run(args: &Args) -> Result<()> {
    let (stream, opening, reading) = (args.stream()?, args.opening.options(), args.input.options());
    args.check(stream.is_some(), &opening)?;
    let options = Options {
        write: reading.sort.write,
        seal_bytes: args.seal_size.as_u64(),
        seal_age: args.seal_age,
        merge: opening.merge,
        tally: opening.tally.clone(),
        ..Options::default()
    };
    let folder = args.folder.display();
    let mut appender = Appender::open(&args.folder, options)?;
    if let Some(path) = stream {
        let (samples, outcome) = stream::run(&mut appender, path, reading, &opening.tally, args.compact);
        report::note(format_args!("{folder}: committed {} samples", HumanCount(samples)));
        outcome?;
    } else if !args.inputs.is_empty() {
        let input = input::open(&args.inputs, &reading, &opening)?;
        input.layouts().iter().for_each(report::note);
        let bar = report::progress(input.dataset().stored_samples());
        let added = appender.add(&args.filter.plan(input.dataset().clone())?, |samples| bar.inc(samples))?;
        drop(bar);
        if added.known_blocks > 0 {
            report::note(format_args!("{} blocks were there already", HumanCount(added.known_blocks as u64)));
        }
        report::note(format_args!("{folder}: added {} samples", HumanCount(added.samples)));
    }
    if args.compact {
        let bar = report::progress(Dataset::open([&args.folder])?.stored_samples());
        let merged = appender.compact(|samples| bar.inc(samples))?;
        drop(bar);
        report::note(format_args!("{folder}: merged {} archives", HumanCount(merged as u64)));
    }
    report::omissions(&opening.tally);
    Ok(())
}

//! `silverpack append`.

mod stream;

use std::io::{BufRead, IsTerminal};
use std::path::{Path, PathBuf};
use std::sync::mpsc;
use std::time::Duration;

use bytesize::ByteSize;
use indicatif::HumanCount;
use silverpack::ingest::append::{Appender, Options};
use silverpack::storage::is_url;
use silverpack::{Dataset, OpenOptions};
use silverpack_formats::input;

use super::pack::InputFlags;
use crate::failure::{Result, Usage};
use crate::options::{Filter, Opening, parse_duration};
use crate::report;

/// How long `--compact` alone waits to learn whether a pipe brings samples.
const PIPE_PATIENCE: Duration = Duration::from_secs(3);

#[derive(clap::Args)]
pub struct Args {
    /// The folder of archives; it is made if need be
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Blocks, data directories, archives or tables to add, or - for a stream [default: -, if anything is piped in]
    #[arg(value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Merge small archives afterwards
    #[arg(long)]
    compact: bool,
    /// Seal a stream's log into an archive at this size [default: 64MiB]
    #[arg(long, value_name = "SIZE")]
    seal_size: Option<ByteSize>,
    /// Seal a stream's log into an archive at this age [default: 2h]
    #[arg(long, value_name = "DURATION", value_parser = parse_duration)]
    seal_age: Option<Duration>,
    #[command(flatten)]
    input: Box<InputFlags>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    opening: Opening,
}

impl Args {
    fn is_sealing_set(&self) -> bool {
        self.seal_size.is_some() || self.seal_age.is_some()
    }

    /// Standard input or a named pipe, either of which may never end.
    fn stream(&self, reading: &input::Options) -> Result<Option<&Path>> {
        let stdin = Path::new("-");
        let may_only_compact = self.compact && !reading.describes_input() && !self.is_sealing_set();
        match &self.inputs[..] {
            [] if may_only_compact => Ok(has_piped_input()?.then_some(stdin)),
            [] if std::io::stdin().is_terminal() => Err(Usage("name the inputs, or pipe samples in".into()).into()),
            [] => Ok(Some(stdin)),
            [only] if only == stdin || only.exists() && !only.is_file() && !only.is_dir() => Ok(Some(only)),
            _ => Ok(None),
        }
    }

    fn check(&self, is_stream: bool, opening: &OpenOptions) -> Result<()> {
        let refuse = |message: &str| Err(Usage(message.into()).into());
        let selects = !self.filter.plan(Dataset::from_sources(Vec::new(), &OpenOptions::default())?)?.is_whole();
        let combines = opening.source_label.is_some()
            || !opening.replica_labels.is_empty()
            || !opening.prometheus.resolutions.is_empty();
        if is_url(&self.folder) {
            refuse("append needs a local folder, which it can lock; pack writes to object stores")
        } else if (is_stream || self.inputs.is_empty()) && (selects || combines) {
            refuse(
                "--match, --from, --to, --source-label, --replica-label and --resolution apply to named blocks and files only",
            )
        } else if !is_stream && self.is_sealing_set() {
            refuse("--seal-size and --seal-age apply to a stream only")
        } else if !is_stream && self.inputs.is_empty() && !self.folder.is_dir() {
            Err(silverpack::Error::NoSource { path: self.folder.clone() }.into())
        } else {
            Ok(())
        }
    }
}

/// A pipe that stays silent may be a slow producer, or one that was merely inherited and never ends.
fn has_piped_input() -> Result<bool> {
    if std::io::stdin().is_terminal() {
        return Ok(false);
    }
    let (sender, answer) = mpsc::channel();
    std::thread::spawn(move || sender.send(std::io::stdin().lock().fill_buf().is_ok_and(|bytes| !bytes.is_empty())));
    let silent = "standard input is open but silent; pass - to wait for its samples, or add </dev/null to only compact";
    Ok(answer.recv_timeout(PIPE_PATIENCE).map_err(|_| Usage(silent.into()))?)
}

pub fn run(args: &Args) -> Result<()> {
    let (opening, reading) = (args.opening.options(), input::Options { is_appending: true, ..args.input.options() });
    let stream = args.stream(&reading)?;
    args.check(stream.is_some(), &opening)?;
    let usual = Options::default();
    let options = Options {
        write: reading.sort.write,
        temp_dir: reading.sort.temp_dir.clone(),
        seal_bytes: args.seal_size.map_or(usual.seal_bytes, |size| size.as_u64()),
        seal_age: args.seal_age.unwrap_or(usual.seal_age),
        merge: opening.merge,
        tally: opening.tally.clone(),
        ..usual
    };
    let mut appender = Appender::open(&args.folder, options)?;
    append(args, &mut appender, stream, reading, &opening).inspect_err(|_| appender.abandon())
}

fn append(
    args: &Args,
    appender: &mut Appender,
    stream: Option<&Path>,
    reading: input::Options,
    opening: &OpenOptions,
) -> Result<()> {
    let folder = args.folder.display();
    if let Some(path) = stream {
        let (samples, outcome) = stream::run(appender, path, reading, &opening.tally, args.compact);
        report::note(format_args!("{folder}: committed {} samples", HumanCount(samples)));
        outcome?;
    } else if !args.inputs.is_empty() {
        let input = input::open(&args.inputs, &reading, opening)?;
        report::input(&input);
        let (plan, bar) =
            (args.filter.plan(input.dataset().clone())?, report::progress(input.dataset().stored_samples()));
        let added = appender.add(&plan, |samples| bar.inc(samples))?;
        drop(bar);
        // A logger's new file may rightly be empty. A selection of nothing is a slip.
        if !added.found_any && !plan.is_whole() && plan.dataset.stored_samples() > 0 {
            return Err(silverpack::Error::NoSamples.into());
        }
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

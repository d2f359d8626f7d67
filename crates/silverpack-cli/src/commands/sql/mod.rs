//! `silverpack sql`.

mod prompt;

use std::io::IsTerminal;

use arrow_array::{RecordBatch, RecordBatchReader};
use bytesize::ByteSize;
use silverpack::series::Tally;
use silverpack::{OpenOptions, Plan};
use silverpack_datafusion::{Query, Rows, Script, Session, SessionOptions};

use crate::failure::{Result, Usage};
use crate::options::Sources;
use crate::output::{Format, Output};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Run these statements [default: a script on standard input, or a prompt on a terminal]
    #[arg(short, long, value_name = "QUERY", allow_hyphen_values = true)]
    command: Option<String>,
    /// Memory for sorts, joins and aggregates; past it they spill to the temporary folder
    #[arg(long, value_name = "SIZE", default_value = "4GiB")]
    memory: ByteSize,
    /// Keep the markers with which Prometheus ends a series
    #[arg(long)]
    keep_stale: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    sources: Sources,
}

impl Args {
    pub fn is_interactive(&self) -> bool {
        self.command.is_none() && std::io::stdin().is_terminal()
    }
}

pub fn run(args: &Args) -> Result<()> {
    args.output.check()?;
    if args.is_interactive() && args.output.path().is_some() {
        return Err(Usage("-o holds one result; give its query with -c or on standard input".into()).into());
    }
    let mut plan = Plan::new(args.sources.open()?);
    args.output.spare(&plan.dataset)?;
    plan.keeps_stale = args.keep_stale;
    let tally = plan.dataset.tally().clone();
    let (memory_limit, open) = (Some(args.memory.as_u64() as usize), args.sources.opening.options());
    let open = OpenOptions { tally: tally.clone(), ..open };
    let session = Session::new(&SessionOptions { memory_limit, open, ..SessionOptions::default() })?;
    session.register(plan)?;
    report::omissions(&tally);
    match &args.command {
        Some(text) => run_script(&session, text, &args.output, &tally),
        None if args.is_interactive() => prompt::run(&session, &args.output, &tally),
        None => run_script(&session, &std::io::read_to_string(std::io::stdin())?, &args.output, &tally),
    }
}

/// Runs each statement in turn, and stops at the first that fails.
fn run_script(session: &Session, text: &str, output: &Output, tally: &Tally) -> Result<()> {
    // A file or a binary stream holds one result, so it is written only once that is known to be the only one.
    let holds_one = output.path().is_some() || matches!(output.format()?, Format::Arrow | Format::Parquet);
    let mut only = None;
    for statement in Script::new(text.trim_start_matches('\u{feff}')).statements {
        let query = plan(session, statement)?;
        if query.schema().fields().is_empty() {
            count_rows(&query)?;
        } else if !holds_one {
            write(query.run()?, output)?;
        } else if only.replace(query).is_some() {
            return Err(Usage("this output holds one result, but the script has several queries".into()).into());
        }
        report::omissions(tally);
    }
    match only {
        Some(query) => write(query.run()?, output).map(|_| report::omissions(tally)),
        None if holds_one => Err(Usage("the script has no query whose result could be written".into()).into()),
        None => Ok(()),
    }
}

pub fn plan(session: &Session, statement: &str) -> Result<Query> {
    session
        .query(statement)
        .map_err(|error| if error.is_usage() { Usage(error.to_string()).into() } else { error.into() })
}

/// Runs a query for its effect, or its time.
pub fn count_rows(query: &Query) -> Result<u64> {
    batches(query.run()?).map(|batch| Ok(batch?.num_rows() as u64)).sum()
}

fn write(rows: Rows, output: &Output) -> Result<u64> {
    output.write_batches(rows.schema(), batches(rows))
}

fn batches(mut rows: Rows) -> impl Iterator<Item = Result<RecordBatch>> {
    std::iter::from_fn(move || rows.next_batch().map_err(Into::into).transpose())
}

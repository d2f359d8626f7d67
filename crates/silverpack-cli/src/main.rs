//! The `silverpack` command: argument parsing and reporting over the libraries.

mod commands;
mod failure;
mod options;
mod output;
mod report;
#[cfg(unix)]
mod signals;

use std::num::NonZeroUsize;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use silverpack::SimdLevel;

use crate::commands::{append, bench, info, pack, plot, scan, verify};
use crate::failure::Result;

/// Reads Prometheus blocks and sensor files exactly, and archives them in .svp files.
#[derive(Parser)]
#[command(name = "silverpack", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    /// Threads to use [default: one a core]
    #[arg(long, global = true, value_name = "N")]
    threads: Option<NonZeroUsize>,
}

#[derive(Subcommand)]
enum Command {
    /// Write sources into one archive
    Pack(pack::Args),
    /// Print or export samples
    Scan(scan::Args),
    /// Query sources with SQL
    #[cfg(feature = "sql")]
    Sql(commands::sql::Args),
    /// Show series, samples, span, and bytes by part, codec and metric
    Info(info::Args),
    /// Check every checksum and every chunk
    Verify(verify::Args),
    /// Time a scan
    Bench(bench::Args),
    /// Chart series in the terminal or as SVG
    Plot(plot::Args),
    /// Add to a folder of archives
    Append(append::Args),
}

impl Command {
    #[cfg(unix)]
    fn has_prompt(&self) -> bool {
        match self {
            #[cfg(feature = "sql")]
            Self::Sql(args) => args.is_interactive(),
            _ => false,
        }
    }
}

fn main() -> ExitCode {
    match run(Cli::parse()) {
        Ok(()) => ExitCode::SUCCESS,
        Err(failure) => failure.report(),
    }
}

fn run(cli: Cli) -> Result<()> {
    SimdLevel::from_env()?;
    silverpack_formats::input::hide_decoder_panics();
    #[cfg(unix)]
    signals::clean_up_on_stop(cli.command.has_prompt())?;
    if let Some(threads) = cli.threads {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads.get());
        pool.build_global().map_err(std::io::Error::other)?;
    }
    match cli.command {
        Command::Pack(args) => pack::run(&args),
        Command::Scan(args) => scan::run(&args),
        #[cfg(feature = "sql")]
        Command::Sql(args) => commands::sql::run(&args),
        Command::Plot(args) => plot::run(&args),
        Command::Append(args) => append::run(&args),
        Command::Info(args) => info::run(&args),
        Command::Verify(args) => verify::run(&args),
        Command::Bench(args) => bench::run(&args),
    }
}

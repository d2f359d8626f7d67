//! `silverpack plot`.

use std::io::Write;
use std::path::PathBuf;

use clap::value_parser;
use indicatif::HumanCount;
use silverpack_formats::chart::Chart;

use crate::failure::{Result, Usage};
use crate::options::storage::{spare_sources, write_whole};
use crate::options::{Filter, Sources};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Write the chart to this file, as SVG
    #[arg(short, long, value_name = "CHART.svg")]
    output: Option<PathBuf>,
    /// Replace an existing output
    #[arg(long)]
    force: bool,
    /// Draw at most this many series: those that go furthest from zero
    #[arg(long, default_value_t = 10, value_name = "N", value_parser = value_parser!(u16).range(1..=1000))]
    limit: u16,
    /// Width of the chart [default: the terminal's, or 960 pixels]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(40..=10_000))]
    width: Option<u16>,
    /// Height of the plot [default: up to 20 lines, or 380 pixels]
    #[arg(long, value_name = "N", value_parser = value_parser!(u16).range(4..=4000))]
    height: Option<u16>,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    sources: Sources,
}

#[derive(Debug, thiserror::Error)]
#[error("nothing to plot: no selected series has a finite number; check --match, --from and --to")]
struct NothingToPlot;

pub fn run(args: &Args) -> Result<()> {
    let (rows, columns) = console::Term::stdout().size_checked().unwrap_or((40, 100));
    let (width, height) = match &args.output {
        Some(path) if !path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("svg")) => {
            return Err(Usage(format!("{}: charts are SVG, so the name must end in .svg", path.display())).into());
        }
        Some(path) if path.exists() && !args.force => {
            return Err(silverpack::Error::Exists { path: path.clone() }.into());
        }
        Some(_) => (960, 380),
        None => (columns, (rows / 2).min(20)),
    };
    let (width, height) = (usize::from(args.width.unwrap_or(width)), usize::from(args.height.unwrap_or(height)));

    let plan = args.filter.plan(args.sources.open()?)?;
    args.output.iter().try_for_each(|path| spare_sources(path, &plan.dataset))?;
    let bar = report::progress(plan.dataset.stored_samples());
    // A terminal's cell is two dots wide, and most screens have two pixels for each of a picture's.
    let chart = Chart::read(&plan, 2 * width, args.limit.into(), |samples| bar.inc(samples))?;
    drop(bar);
    report::omissions(plan.dataset.tally());
    let chart = chart.ok_or(NothingToPlot)?;
    match &args.output {
        Some(path) => {
            write_whole(path, args.force, |out| Ok(out.write_all(chart.to_svg(width, height).as_bytes())?))?;
        }
        None => std::io::stdout().write_all(chart.to_text(width, height, console::colors_enabled()).as_bytes())?,
    }
    if chart.left_out() > 0 {
        let count = HumanCount(chart.left_out());
        report::note(format_args!("{count} smaller series not drawn; narrow --match, or raise --limit"));
    }
    Ok(())
}

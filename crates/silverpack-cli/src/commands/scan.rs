//! `silverpack scan`.

use silverpack::ReaderBuilder;

use crate::failure::{Result, Usage};
use crate::options::{Filter, Sources};
use crate::output::{Format, Output};
use crate::report;

#[derive(clap::Args)]
pub struct Args {
    /// Columns to give, such as timestamp,value,instance [default: series,timestamp,value and any others in use]
    #[arg(long, value_delimiter = ',', value_name = "A,B")]
    columns: Option<Vec<String>>,
    /// Keep the markers with which Prometheus ends a series
    #[arg(long)]
    keep_stale: bool,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    filter: Filter,
    #[command(flatten)]
    sources: Sources,
}

pub fn run(args: &Args) -> Result<()> {
    args.output.check()?;
    if args.columns.is_some() && matches!(args.output.format()?, Format::Openmetrics | Format::Prometheus) {
        return Err(Usage("this format holds whole samples; leave out --columns".into()).into());
    }
    let dataset = args.sources.open()?;
    args.output.spare(&dataset)?;
    let mut scan = ReaderBuilder::from(args.filter.plan(dataset.clone())?).with_stale_markers(args.keep_stale);
    if let Some(columns) = &args.columns {
        scan = scan.with_columns(columns)?;
    }
    args.output.write_scan(&scan)?;
    report::omissions(dataset.tally());
    Ok(())
}

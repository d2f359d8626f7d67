//! Arguments that several commands share.

mod combining;
pub mod storage;

use std::path::PathBuf;
use std::time::Duration;

use silverpack::{Dataset, OpenOptions, Plan, Selector, Time};
pub use silverpack_formats::parse_time;

use crate::failure::{Result, Usage};

#[derive(clap::Args)]
pub struct Sources {
    /// Archives, Prometheus blocks or data directories, or folders of these
    #[arg(required = true, value_name = "SOURCE")]
    pub paths: Vec<PathBuf>,
    #[command(flatten)]
    pub opening: Opening,
}

#[derive(clap::Args)]
pub struct Opening {
    #[command(flatten)]
    combining: combining::Combining,
    #[command(flatten)]
    access: storage::Access,
}

impl Opening {
    pub fn options(&self) -> OpenOptions {
        OpenOptions { storage: self.access.storage(), ..self.combining.open_options() }
    }
}

impl Sources {
    pub fn open(&self) -> Result<Dataset> {
        Ok(Dataset::open_with(&self.paths, &self.opening.options())?)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Selecting")]
pub struct Filter {
    /// Keep series that match this PromQL selector; repeat it to keep those that match any
    #[arg(long = "match", value_name = "SELECTOR")]
    selectors: Vec<Selector>,
    /// Keep samples from this time on: 2025-03-01, 2025-03-01T12:00:00Z or Unix seconds
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    from: Option<Time>,
    /// Keep samples before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time, allow_negative_numbers = true)]
    to: Option<Time>,
}

impl Filter {
    pub fn plan(&self, dataset: Dataset) -> Result<Plan> {
        let mut plan = Plan::new(dataset);
        plan.selectors.clone_from(&self.selectors);
        plan.time_range = self.from.unwrap_or(Time::MIN)..self.to.unwrap_or(Time::MAX);
        if plan.time_range.start > plan.time_range.end {
            return Err(Usage("--from is later than --to".into()).into());
        }
        Ok(plan)
    }
}

pub fn parse_duration(text: &str) -> std::result::Result<Duration, &'static str> {
    let span = text.parse::<jiff::Span>().ok().filter(|span| span.is_positive());
    let duration = span.and_then(|span| span.to_duration(jiff::SpanRelativeTo::days_are_24_hours()).ok());
    duration.map(|duration| duration.unsigned_abs()).ok_or("write it as 30s, 15m, 2h or 1d")
}

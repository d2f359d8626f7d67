//! Arguments that several commands share.

mod combining;
pub mod storage;

use std::path::PathBuf;

use jiff::Timestamp;
use jiff::civil::DateTime;
use jiff::tz::TimeZone;
use silverpack::{Dataset, OpenOptions, Plan, Selector, Time};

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

/// Times without a zone are UTC. Numbers are seconds, or the finer unit that puts them before the year 5000.
pub fn parse_time(text: &str) -> std::result::Result<Time, String> {
    if let Ok(count) = text.parse::<i64>() {
        let fits = |nanos: &i128| (i128::from(count) * nanos).abs() < 100_000_000_000 * 1_000_000_000;
        return Ok(Time::nanos(
            i128::from(count) * [1_000_000_000, 1_000_000, 1_000].into_iter().find(fits).unwrap_or(1),
        ));
    }
    if let Ok(seconds) = format!("{text}s").parse::<jiff::SignedDuration>() {
        return Ok(Time::nanos(seconds.as_nanos()));
    }
    let zoneless = |_| text.parse::<DateTime>().and_then(|civil| TimeZone::UTC.to_timestamp(civil));
    let instant = text.parse::<Timestamp>().or_else(zoneless);
    instant
        .map(|instant| Time::nanos(instant.as_nanosecond()))
        .map_err(|_| "write it as 2025-03-01, 2025-03-01T12:00:00Z or Unix seconds".into())
}

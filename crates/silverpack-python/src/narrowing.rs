//! What a scan is narrowed by: selectors and times as the command takes them, and a range of series.

use pyo3::prelude::*;
use silverpack::scan::Split;
use silverpack::{Dataset, Plan, Time};

use crate::failure::{Failure, Result};

#[derive(FromPyObject)]
pub(crate) struct Narrowing {
    selectors: Vec<String>,
    start: Option<String>,
    end: Option<String>,
    split: (Option<String>, Option<String>),
    keep_stale: bool,
}

impl Narrowing {
    pub(crate) fn plan(self, dataset: Dataset) -> Result<Plan> {
        let mut plan = Plan::new(dataset);
        plan.keeps_stale = self.keep_stale;
        plan.selectors = self.selectors.iter().map(|text| text.parse()).collect::<silverpack::Result<_>>()?;
        let start = self.start.as_deref().map_or(Ok(Time::MIN), parse_time)?;
        let end = self.end.as_deref().map_or(Ok(Time::MAX), parse_time)?;
        if start > end {
            return Err(Failure::usage("start is later than end"));
        }
        plan.time_range = start..end;
        let parse = |bound: Option<String>| bound.map(|text| text.parse()).transpose();
        plan.split = Split { start: parse(self.split.0)?, end: parse(self.split.1)? };
        Ok(plan)
    }
}

pub(crate) fn parse_time(text: &str) -> Result<Time> {
    silverpack_formats::parse_time(text).map_err(|advice| Failure::usage(format!("bad time `{text}`: {advice}")))
}

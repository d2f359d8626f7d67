//! What a scan is narrowed by: selectors and times as the command takes them, and an engine's filters.

use std::sync::Arc;

use pyo3::prelude::*;
use silverpack::scan::{Column, Split};
use silverpack::series::{Matcher, SeriesList, label_text};
use silverpack::{Dataset, Plan, Time};

use crate::failure::{Failure, Result};

#[derive(FromPyObject)]
pub(crate) struct Narrowing {
    selectors: Vec<String>,
    start: Option<String>,
    end: Option<String>,
    /// A sample must be at or after all of these, as well.
    floors: Vec<String>,
    /// And before all of these.
    ceilings: Vec<String>,
    conditions: Vec<Condition>,
    split: (Option<String>, Option<String>),
    keep_stale: bool,
}

/// A test of a label's column, or of `series`. As in SQL, an absent label passes none but `is_null`.
#[derive(FromPyObject)]
struct Condition {
    column: String,
    test: String,
    operands: Vec<String>,
    negated: bool,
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
        let start = self.floors.iter().try_fold(start, |start, text| parse_time(text).map(|floor| start.max(floor)))?;
        let end = self.ceilings.iter().try_fold(end, |end, text| parse_time(text).map(|ceiling| end.min(ceiling)))?;
        plan.time_range = start..end;
        let parse = |bound: Option<String>| bound.map(|text| text.parse()).transpose();
        plan.split = Split { start: parse(self.split.0)?, end: parse(self.split.1)? };

        let mut series_tests = Vec::new();
        for condition in self.conditions {
            let Column::Label(label) = Column::named(&condition.column) else {
                series_tests.push(condition.into_test()?);
                continue;
            };
            let matcher = condition.into_matcher(&label)?;
            plan.selectors.resize_with(plan.selectors.len().max(1), Default::default);
            plan.selectors.iter_mut().for_each(|selector| selector.matchers.push(matcher.clone()));
        }
        if !series_tests.is_empty() {
            plan.filter = Some(Arc::new(move |series: &SeriesList| {
                let texts = series.iter().map(|labels| labels.to_string());
                Ok(texts.map(|text| series_tests.iter().all(|test| test(&text))).collect())
            }));
        }
        Ok(plan)
    }
}

pub(crate) fn parse_time(text: &str) -> Result<Time> {
    silverpack_formats::parse_time(text).map_err(|advice| Failure::usage(format!("bad time `{text}`: {advice}")))
}

impl Condition {
    fn into_matcher(self, label: &[u8]) -> Result<Matcher> {
        // Indexes serve equality. A backslash may stand for a byte that is not UTF-8, so that goes by text.
        if let ("in", [value], false) = (&*self.test, &*self.operands, self.negated)
            && !value.is_empty()
            && !value.contains('\\')
        {
            return Ok(Matcher::equal(label, value));
        }
        let test = self.into_test()?;
        Ok(Matcher::predicate(label, move |value| test(&label_text(value))))
    }

    fn into_test(self) -> Result<impl Fn(&str) -> bool + Send + Sync> {
        let passes: fn(&str, &str) -> bool = match &*self.test {
            "in" | "is_null" => |text, operand| text == operand,
            "starts_with" => |text, operand| text.starts_with(operand),
            "ends_with" => |text, operand| text.ends_with(operand),
            "contains" => |text, operand| text.contains(operand),
            "<" => |text, operand| text < operand,
            ">" => |text, operand| text > operand,
            other => return Err(Failure::usage(format!("unknown test `{other}`"))),
        };
        Ok(move |text: &str| match &*self.test {
            "is_null" => text.is_empty() != self.negated,
            _ => !text.is_empty() && self.operands.iter().any(|operand| passes(text, operand)) != self.negated,
        })
    }
}

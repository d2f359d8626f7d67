//! The table functions, and the reading of their arguments.

use std::sync::Arc;

use datafusion::catalog::{TableFunctionArgs, TableFunctionImpl, TableProvider};
use datafusion::common::{plan_datafusion_err, plan_err};
use datafusion::error::Result;
use datafusion::logical_expr::Expr;
use datafusion::scalar::ScalarValue;
use silverpack::{Selector, TimeUnit};

use super::{Function, Grid};
use crate::SamplesTable;

const MILLISECOND: i128 = 1_000_000;
const SECOND: i128 = 1_000 * MILLISECOND;
const DAY: i128 = 86_400 * SECOND;
/// How far back `resample` looks for a value, as Prometheus does by default.
const LOOKBACK: i128 = 300 * SECOND;
/// PromQL's units, and two finer ones.
const UNITS: [(&str, i128); 9] = [
    ("y", 365 * DAY),
    ("w", 7 * DAY),
    ("d", DAY),
    ("h", 3_600 * SECOND),
    ("m", 60 * SECOND),
    ("s", SECOND),
    ("ms", MILLISECOND),
    ("us", 1_000),
    ("ns", 1),
];

/// `rate`, `increase` or `resample` over one table.
#[derive(Debug)]
pub(crate) struct GridFunction {
    function: Function,
    samples: SamplesTable,
}

impl GridFunction {
    pub(crate) fn new(function: Function, samples: SamplesTable) -> Self {
        Self { function, samples }
    }
}

impl TableFunctionImpl for GridFunction {
    fn call_with_args(&self, args: TableFunctionArgs) -> Result<Arc<dyn TableProvider>> {
        let (name, dataset) = (self.function.name(), &self.samples.plan.dataset);
        let literals: Option<Vec<_>> = args.exprs().iter().map(Expr::as_literal).collect();
        let (selector, window, step) = match (self.function, literals.as_deref()) {
            (Function::Resample, Some(&[selector, step])) => (selector, None, step),
            (_, Some(&[selector, window, step])) if self.function != Function::Resample => {
                (selector, Some(window), step)
            }
            (Function::Resample, _) => return plan_err!("resample takes a selector and a step: resample('up', '1m')"),
            _ => return plan_err!("{name} takes a selector, a window and a step: {name}('errors_total', '5m', '1m')"),
        };
        let Some(Some(text)) = selector.try_as_str() else {
            return plan_err!("the selector of {name} must be text, such as 'up{{job=\"node\"}}'");
        };
        let selector: Selector = text.parse().map_err(|error| plan_datafusion_err!("{name}: {error}"))?;
        let unit = dataset.unit();
        let window = match window {
            Some(window) => steps(window, unit, name, "window")?,
            None => (LOOKBACK / i128::from(unit.nanos())) as i64,
        };
        let call = format!("{name}({})", crate::tables::listed(literals.iter().flatten()));
        let grid = Grid::new(self.function, window, steps(step, unit, name, "step")?, dataset, call);
        Ok(Arc::new(self.samples.on_grid(&selector, grid)))
    }
}

/// A duration, as a count of `unit`.
fn steps(literal: &ScalarValue, unit: TimeUnit, function: &str, role: &str) -> Result<i64> {
    let nanos = match interval_nanos(literal) {
        Some((0, nanos)) => Some(nanos),
        Some(_) => return plan_err!("the {role} of {function} cannot be in months, which vary in length; use '30d'"),
        None => literal.try_as_str().flatten().and_then(parse_duration),
    };
    let Some(nanos) = nanos.filter(|&nanos| nanos > 0) else {
        return plan_err!(
            "the {role} of {function} is {literal}; write a duration above zero, as '5m', '1h30m' or INTERVAL '5 minutes'"
        );
    };
    match i64::try_from(nanos / i128::from(unit.nanos())) {
        Ok(count) if nanos % i128::from(unit.nanos()) == 0 => Ok(count),
        _ => plan_err!("the {role} of {function} must be a whole number of {unit} that fits in 64 bits"),
    }
}

/// The months of an interval, and the rest of it in nanoseconds.
pub(crate) fn interval_nanos(literal: &ScalarValue) -> Option<(i32, i128)> {
    match *literal {
        ScalarValue::IntervalMonthDayNano(Some(parts)) => {
            Some((parts.months, i128::from(parts.days) * DAY + i128::from(parts.nanoseconds)))
        }
        ScalarValue::IntervalDayTime(Some(parts)) => {
            Some((0, i128::from(parts.days) * DAY + i128::from(parts.milliseconds) * MILLISECOND))
        }
        _ => None,
    }
}

/// Reads a PromQL duration, such as `1h30m`, as nanoseconds.
pub fn parse_duration(mut text: &str) -> Option<i128> {
    let (mut units, mut nanos) = (UNITS.iter(), 0);
    while !text.is_empty() {
        let (count, rest) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
        let (unit, rest) = rest.split_at(rest.find(|c: char| c.is_ascii_digit()).unwrap_or(rest.len()));
        nanos += i128::from(count.parse::<u64>().ok()?) * units.find(|(name, _)| *name == unit)?.1;
        text = rest;
    }
    Some(nanos)
}

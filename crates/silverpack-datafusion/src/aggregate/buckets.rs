//! The widest buckets of time within which a query's expressions stay constant.

use datafusion::arrow::datatypes::DataType;
use datafusion::common::tree_node::{TreeNode, TreeNodeRecursion};
use datafusion::logical_expr::Expr;
use silverpack::Dataset;

use crate::narrow::{instant, is_column, timestamp_zone};
use crate::promql::interval_nanos;

const SECOND: i128 = 1_000_000_000;
const MINUTE: i128 = 60 * SECOND;
const DAY: i128 = 24 * 60 * MINUTE;
/// Since 1973 every zone's offset has been whole minutes, and has changed on the minute.
const WHOLE_MINUTES_SINCE: i128 = 3 * 366 * DAY;

/// Buckets that start at `origin` plus any multiple of `width`, in the dataset's unit.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Buckets {
    pub width: i64,
    /// Less than `width`, and not negative.
    origin: i64,
}

impl Buckets {
    /// The buckets for `exprs`, unless none of them uses `timestamp`.
    pub(super) fn of(exprs: &[Expr], dataset: &Dataset) -> Option<Self> {
        let mut all = Vec::new();
        let mut visit = |expr: &Expr| {
            let edges = edges(expr, dataset).or(is_column(expr, "timestamp").then_some((1, 0)));
            all.extend(edges);
            Ok(if edges.is_some() { TreeNodeRecursion::Jump } else { TreeNodeRecursion::Continue })
        };
        exprs.iter().for_each(|expr| drop(expr.apply(&mut visit)));
        let (width, origin) = all.into_iter().reduce(|a, b| (gcd(gcd(a.0, b.0), (a.1 - b.1).abs()), a.1))?;
        let unit = i128::from(dataset.unit().nanos());
        Some(match i64::try_from(width / unit) {
            Ok(steps) if width % unit == 0 && origin % unit == 0 => {
                Self { width: steps, origin: (origin.rem_euclid(width) / unit) as i64 }
            }
            _ => Self { width: 1, origin: 0 },
        })
    }

    /// The first and last timestamps of the bucket that holds `time`.
    pub(super) fn around(self, time: i64) -> (i64, i64) {
        let before = (time.rem_euclid(self.width) - self.origin).rem_euclid(self.width);
        (time.saturating_sub(before), time.saturating_add(self.width - 1 - before))
    }
}

/// If `expr` is a function of `timestamp` that changes only at regular instants: their distance and one of
/// them, in nanoseconds.
fn edges(expr: &Expr, dataset: &Dataset) -> Option<(i128, i128)> {
    let unit = dataset.unit();
    let calendar = |time: &Expr, period: i128| match timestamp_zone(time, unit)? {
        "UTC" | "+00:00" => Some((period, 0)),
        _ if i128::from(dataset.span().min) * i128::from(unit.nanos()) >= WHOLE_MINUTES_SINCE => {
            Some((period.min(MINUTE), 0))
        }
        _ => None,
    };
    match expr {
        Expr::Cast(cast) if *cast.field.data_type() == DataType::Date32 => calendar(&cast.expr, DAY),
        Expr::ScalarFunction(call) => match (call.name(), &call.args[..]) {
            ("date_bin", [Expr::Literal(stride, _), time, origin @ ..]) => {
                timestamp_zone(time, unit)?;
                let origin = origin.first().map_or(Some(0), |origin| instant(origin.as_literal()?))?;
                // Months vary in length, but always change at the origin's time of day.
                let (months, nanos) = interval_nanos(stride)?;
                Some((if months == 0 { nanos } else { DAY }, origin)).filter(|(width, _)| *width > 0)
            }
            (name @ ("date_trunc" | "date_part"), [Expr::Literal(part, _), time]) => {
                let period = match part.try_as_str()??.to_ascii_lowercase().as_str() {
                    "second" if name == "date_trunc" => SECOND,
                    "minute" => MINUTE,
                    "hour" => 60 * MINUTE,
                    "day" | "dow" | "isodow" | "doy" | "week" | "month" | "quarter" | "year" => DAY,
                    _ => return None,
                };
                calendar(time, period)
            }
            _ => None,
        },
        _ => None,
    }
}

fn gcd(a: i128, b: i128) -> i128 {
    if b == 0 { a } else { gcd(b, a % b) }
}

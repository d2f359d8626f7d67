//! Conditions on `timestamp`.

use std::ops::Range;

use datafusion::arrow::datatypes::{DataType, TimeUnit as ArrowUnit};
use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;
use silverpack::{Time, TimeUnit};

use super::{comparison, is_column};

/// The times at which a condition can hold.
#[derive(Debug, Clone)]
pub(crate) struct TimeBounds {
    pub range: Range<Time>,
    /// Whether it holds at all of them.
    pub is_exact: bool,
}

impl TimeBounds {
    pub(crate) const ALL: Self = Self { range: Time::MIN..Time::MAX, is_exact: true };

    /// The bounds of a condition, if it has any.
    pub(crate) fn of(condition: &Expr, unit: TimeUnit) -> Option<Self> {
        let either = |a: Self, b: Self| Self {
            range: a.range.start.min(b.range.start)..a.range.end.max(b.range.end),
            is_exact: false,
        };
        match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => {
                match (Self::of(left, unit), Self::of(right, unit)) {
                    (Some(left), Some(right)) => Some(left.and(&right)),
                    (left, right) => Some(Self { is_exact: false, ..left.or(right)? }),
                }
            }
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => {
                Some(either(Self::of(left, unit)?, Self::of(right, unit)?))
            }
            Expr::InList(list) if !list.negated => {
                let each = list.list.iter().map(|item| Self::of(&Expr::clone(&list.expr).eq(item.clone()), unit));
                each.collect::<Option<Vec<_>>>()?.into_iter().reduce(either)
            }
            _ => {
                let (subject, op, literal) = comparison(condition)?;
                timestamp_zone(subject, unit)?;
                let (at, after) = instant(literal).map(|nanos| (Time::nanos(nanos), Time::nanos(nanos + 1)))?;
                let range = match op {
                    Operator::Eq => at..after,
                    Operator::Lt => Time::MIN..at,
                    Operator::LtEq => Time::MIN..after,
                    Operator::Gt => after..Time::MAX,
                    Operator::GtEq => at..Time::MAX,
                    _ => return None,
                };
                Some(Self { range, is_exact: true })
            }
        }
    }

    pub(crate) fn and(self, other: &Self) -> Self {
        let range = self.range.start.max(other.range.start)..self.range.end.min(other.range.end);
        Self { range, is_exact: self.is_exact && other.is_exact }
    }
}

/// If `expr` is the `timestamp` column, bare or cast so that it keeps its instant: the zone that it is shown in.
pub(crate) fn timestamp_zone(expr: &Expr, unit: TimeUnit) -> Option<&str> {
    let Expr::Cast(cast) = expr else { return is_column(expr, "timestamp").then_some("UTC") };
    match cast.field.data_type() {
        DataType::Timestamp(to, zone) if nanos_in(*to) <= unit.nanos() => {
            // A zoneless time is read as local time by the next cast, so only UTC may pass through one.
            let zone = zone.as_deref().unwrap_or("UTC");
            (is_column(&cast.expr, "timestamp") || zone == "UTC" && timestamp_zone(&cast.expr, unit)? == "UTC")
                .then_some(zone)
        }
        _ => None,
    }
}

/// A timestamp literal, as nanoseconds after the epoch.
pub(crate) fn instant(literal: &ScalarValue) -> Option<i128> {
    let (count, unit) = match *literal {
        ScalarValue::TimestampSecond(count, _) => (count?, ArrowUnit::Second),
        ScalarValue::TimestampMillisecond(count, _) => (count?, ArrowUnit::Millisecond),
        ScalarValue::TimestampMicrosecond(count, _) => (count?, ArrowUnit::Microsecond),
        ScalarValue::TimestampNanosecond(count, _) => (count?, ArrowUnit::Nanosecond),
        _ => return None,
    };
    Some(i128::from(count) * i128::from(nanos_in(unit)))
}

fn nanos_in(unit: ArrowUnit) -> i64 {
    match unit {
        ArrowUnit::Second => 1_000_000_000,
        ArrowUnit::Millisecond => 1_000_000,
        ArrowUnit::Microsecond => 1_000,
        ArrowUnit::Nanosecond => 1,
    }
}

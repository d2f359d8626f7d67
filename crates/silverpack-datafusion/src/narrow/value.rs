//! Conditions on `value`, as ranges in DataFusion's order of doubles: NaN is above infinity (or, with its sign
//! bit set, below minus infinity) and equal to itself, and the two zeros are equal.

use datafusion::logical_expr::{BinaryExpr, Expr, Operator};
use datafusion::scalar::ScalarValue;
use silverpack::series::{ValueRanges, order_key};

use super::{comparison, is_column};

/// Each range takes a pass over the values.
const MAX_RANGES: usize = 16;

/// The values for which a condition is true.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(crate) struct ValueSet {
    /// The first and last [`order_key`] of each range, rising and apart.
    pub ranges: Vec<(i64, i64)>,
    /// What the condition gives for a null.
    on_null: Option<bool>,
}

impl ValueSet {
    pub(crate) fn all() -> Self {
        Self { ranges: vec![(i64::MIN, i64::MAX)], on_null: Some(true) }
    }

    pub(crate) fn has_null(&self) -> bool {
        self.on_null == Some(true)
    }

    /// What a scan may skip by. It knows nothing of nulls.
    pub(crate) fn hint(&self) -> Option<ValueRanges> {
        (!self.has_null()).then(|| ValueRanges(self.ranges.as_slice().into()))
    }

    /// Reads comparisons of `value` with numbers, `isnan` and `IS NULL`, joined by `AND`, `OR` and `NOT`.
    pub(crate) fn of(condition: &Expr) -> Option<Self> {
        let is_value = |expr: &Expr| is_column(expr, "value");
        let set = match condition {
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::And, right }) => Self::of(left)?.and(&Self::of(right)?),
            Expr::BinaryExpr(BinaryExpr { left, op: Operator::Or, right }) => Self::of(left)?.or(Self::of(right)?),
            Expr::Not(inner) => Self::of(inner)?.not(),
            Expr::IsNull(inner) if is_value(inner) => Self { ranges: Vec::new(), on_null: Some(true) },
            Expr::IsNotNull(inner) if is_value(inner) => Self { on_null: Some(false), ..Self::all() },
            Expr::ScalarFunction(call) if call.name() == "isnan" && call.args.iter().all(is_value) => {
                Self::between(order_key(f64::NEG_INFINITY.to_bits()), order_key(f64::INFINITY.to_bits())).not()
            }
            Expr::InList(list) if list.list.len() <= MAX_RANGES => {
                let each = list.list.iter().map(|item| Self::of(&Expr::clone(&list.expr).eq(item.clone())));
                let any = each.collect::<Option<Vec<_>>>()?.into_iter().reduce(Self::or)?;
                if list.negated { any.not() } else { any }
            }
            _ => match comparison(condition)? {
                (subject, op, ScalarValue::Float64(Some(number))) if is_value(subject) => Self::compared(op, *number)?,
                _ => return None,
            },
        };
        (set.ranges.len() <= MAX_RANGES).then_some(set)
    }

    fn compared(op: Operator, number: f64) -> Option<Self> {
        let (low, high) = if number == 0.0 { (-0.0, 0.0) } else { (number, number) };
        let (low, high) = (order_key(low.to_bits()), order_key(high.to_bits()));
        Some(match op {
            Operator::Eq => Self::between(low, high),
            Operator::GtEq => Self::between(low, i64::MAX),
            Operator::LtEq => Self::between(i64::MIN, high),
            Operator::NotEq | Operator::Lt | Operator::Gt => Self::compared(op.negate()?, number)?.not(),
            _ => return None,
        })
    }

    fn between(first: i64, last: i64) -> Self {
        Self { ranges: vec![(first, last)], on_null: None }
    }

    pub(crate) fn and(self, other: &Self) -> Self {
        let shared = |a: (i64, i64)| other.ranges.iter().map(move |b| (a.0.max(b.0), a.1.min(b.1)));
        let on_null = match (self.on_null, other.on_null) {
            (Some(false), _) | (_, Some(false)) => Some(false),
            (left, right) => left.and(right),
        };
        Self {
            ranges: self.ranges.into_iter().flat_map(shared).filter(|(first, last)| first <= last).collect(),
            on_null,
        }
    }

    fn or(self, other: Self) -> Self {
        self.not().and(&other.not()).not()
    }

    fn not(self) -> Self {
        let firsts = [Some(i64::MIN)].into_iter().chain(self.ranges.iter().map(|range| range.1.checked_add(1)));
        let lasts = self.ranges.iter().map(|range| range.0.checked_sub(1)).chain([Some(i64::MAX)]);
        let gaps = firsts.zip(lasts).filter_map(|(first, last)| first.zip(last));
        Self { ranges: gaps.filter(|(first, last)| first <= last).collect(), on_null: self.on_null.map(|holds| !holds) }
    }
}

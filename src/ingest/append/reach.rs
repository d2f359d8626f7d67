//! Keeps a folder readable: its sources combine at the finest unit, so all their times must fit in that.

use super::Error;
use crate::series::Span;
use crate::{Result, Time, TimeUnit};

/// The finest unit so far, and the first and last instants.
#[derive(Debug, Clone, Copy)]
pub(super) struct Reach {
    unit: TimeUnit,
    first: Time,
    last: Time,
}

impl Reach {
    pub(super) const NONE: Self = Self { unit: TimeUnit::Millisecond, first: Time::MAX, last: Time::MIN };

    /// The reach with `span` in it. `what` names those samples, should they not fit.
    pub(super) fn with(self, unit: TimeUnit, span: Span, what: impl ToString) -> Result<Self> {
        if span.is_empty() {
            return Ok(self);
        }
        let (first, last) = (self.first.min(Time::new(span.min, unit)), self.last.max(Time::new(span.max, unit)));
        let unit = self.unit.max(unit);
        if first < Time::new(i64::MIN, unit) || last > Time::new(i64::MAX, unit) {
            return Err(Error::OutOfReach { what: what.to_string(), unit }.into());
        }
        Ok(Self { unit, first, last })
    }

    pub(super) fn unit(self) -> TimeUnit {
        self.unit
    }
}

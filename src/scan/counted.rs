//! Lets the scans of one query count each omission once between them.

use super::{Plan, SeriesBatch};
use crate::Result;
use crate::series::{Omission, Span};

/// The samples of a task that earlier scans read too, and so have counted.
#[derive(Default)]
pub(super) struct Counted(Vec<Earlier>);

struct Earlier {
    span: Span,
    keeps_stale: bool,
    /// Whether it reads each of the task's series.
    reads: Vec<bool>,
}

impl Counted {
    pub(super) fn new(earlier: &[Plan], series: &SeriesBatch) -> Result<Self> {
        let of =
            |plan: &Plan| Ok(Earlier { span: plan.span(), keeps_stale: plan.keeps_stale, reads: plan.reads(series)? });
        earlier.iter().map(of).collect::<Result<_>>().map(Self)
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Whether it falls to this scan to count a sample that it leaves out.
    #[inline]
    pub(super) fn lacks(&self, omission: Omission, series: usize, time: i64) -> bool {
        let has = |scan: &Earlier| {
            scan.reads[series] && scan.span.contains(time) && !(scan.keeps_stale && omission == Omission::STALE)
        };
        !self.0.iter().any(has)
    }
}

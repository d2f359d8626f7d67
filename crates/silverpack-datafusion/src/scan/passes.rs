//! The scans that one run of a query has started, so that it counts what they leave out only once.

use std::sync::{Arc, Mutex};

use silverpack::Plan;

use super::Scan;
use super::queue::locked;

/// An extension of the session's configuration, new for each run.
#[derive(Default)]
pub(crate) struct Passes(Mutex<Vec<Arc<Scan>>>);

impl Passes {
    /// Returns the plan for another pass of `scan`, and whether the same table function has been run already.
    pub(super) fn start(&self, scan: &Arc<Scan>) -> (Plan, bool) {
        let (mut started, mut plan) = (locked(&self.0), scan.plan.clone());
        let earlier = || started.iter().filter(|earlier| earlier.plan.dataset.is(&scan.plan.dataset));
        plan.counted_by = earlier().map(|earlier| earlier.plan.clone()).collect();
        let is_repeat = earlier().any(|earlier| rows_of(earlier).eq(rows_of(scan)));
        if !started.iter().any(|earlier| Arc::ptr_eq(earlier, scan)) {
            started.push(scan.clone());
        }
        (plan, is_repeat)
    }
}

/// What says which rows a scan reads.
fn rows_of(scan: &Scan) -> impl Iterator<Item = &(&'static str, String)> {
    scan.details.iter().filter(|(name, _)| matches!(*name, "function" | "labels" | "time"))
}

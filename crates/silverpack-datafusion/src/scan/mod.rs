//! The one physical operator: partitions that share a plan's tasks, and turn them into batches.

mod exec;
mod passes;
mod queue;

pub(crate) use exec::{Batches, Scan};
pub(crate) use passes::Passes;
pub(crate) use queue::Claims;
pub(crate) use silverpack::scan::Share;

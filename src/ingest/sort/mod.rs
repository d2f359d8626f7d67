//! Samples in any order, sorted within a memory budget.

/// Why it failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {}

//! A folder of archives that keeps growing.

/// Why it failed.
#[derive(Debug, thiserror::Error)]
pub enum Error {}

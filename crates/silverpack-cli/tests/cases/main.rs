//! Ways to lose data or get a wrong answer without an error, each tried as a user would.

mod arguments;
#[cfg(unix)]
mod interruptions;
mod originals;
mod stores;
mod support;
mod tables;

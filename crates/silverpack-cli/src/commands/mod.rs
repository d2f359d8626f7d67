//! One module a command.

pub mod append;
pub mod bench;
pub mod info;
pub mod pack;
pub mod plot;
pub mod scan;
#[cfg(feature = "sql")]
pub mod sql;
pub mod verify;

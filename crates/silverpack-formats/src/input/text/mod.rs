//! The line protocols of monitoring systems.

pub(super) mod exposition;
pub(super) mod influx;
mod syntax;

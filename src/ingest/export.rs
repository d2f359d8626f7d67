//! Writes what a plan selects as Prometheus blocks.

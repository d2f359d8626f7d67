//! Prometheus, Thanos and Mimir directories, and blocks written back.

mod directory;
mod export;
mod fixtures;
mod histograms;
mod log;
mod ranged;
mod reference;
mod replicas;
mod server;
mod thanos;

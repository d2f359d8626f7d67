//! All tests share one binary, since linking DataFusion is slow.

mod differential;
mod functions;
mod promqltest;
mod session;
mod support;
mod tables;

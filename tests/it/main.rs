//! Integration tests, in one binary so that they link once.

mod append;
mod corpus;
mod prometheus;
mod sort;
mod support;

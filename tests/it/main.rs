//! Integration tests, in one binary so that they link once.

mod append;
mod archive;
mod bridge;
mod corpus;
mod files;
mod forged;
mod generate;
mod golden;
mod gorilla;
mod output;
mod prometheus;
mod reference;
mod scan;
mod selectors;
mod sort;
mod support;

//! Getting samples into archives.

pub mod append;
pub mod export;
mod pack;
pub mod sort;

pub use pack::{pack, pack_in};

//! Bytes to slices and back. No I/O, and no Arrow.

pub mod gorilla;
pub(crate) mod histogram;
pub(crate) mod ints;
mod scratch;
pub(crate) mod text;
mod varbit;
pub(crate) mod words;

pub(crate) use scratch::Scratch;

/// The most values that the archive's codecs take at once.
pub(crate) const MAX_VALUES: usize = 1 << 16;

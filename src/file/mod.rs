//! The `.svp` archive. `format-spec.md` gives every byte.
//!
//! ```text
//! header | data pages | timeline pages | group indexes | sets and values | label index | metadata | footer | trailer
//! ```
//! Series are sorted and cut into *groups*, each with a table of its series and one of its pages. A *page* holds
//! the chunks of some series over some time. Chunks keep no timestamps: they refer to shared *timelines*.

mod directory;
mod footer;
mod labels;
mod layout;
mod limits;
pub(crate) mod log;
mod packed;
mod read;
mod statistics;
mod write;

pub(crate) use read::{Archive, Caches};
pub use write::{Codec, WriteOptions, Writer};

/// The file name extension of archives.
pub const EXTENSION: &str = "svp";

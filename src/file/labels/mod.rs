//! How labels are stored.
//!
//! ```text
//! series table (one a group)     set blocks                    value blocks
//! metric, le, set  ------------> a code for each label ------> the text of each value, once a file
//! ```
//! A *set* is a series' labels other than its metric name and `le`. The metrics of one container or target share it,
//! so it too is stored once. Sets and values are numbered in the order first seen, which lets a writer stream, and keeps
//! those that are read together in the same blocks.

pub(super) mod column;
pub(super) mod index;
pub(super) mod series_table;
pub(super) mod sets;
pub(super) mod values;
pub(super) mod version1;

/// In memory, a value is 1 more than its number in the file, so that this can mean that there is none.
pub(super) const ABSENT: u32 = 0;

//! The write-ahead log of an append folder, and how such a folder is read. `docs/append.md` gives every byte.
//!
//! ```text
//! header | record mark | record mark | ...
//! ```
//! A *record* is one commit. Its *mark* is written once the record is on disk, so bad bytes before a mark are
//! damage, and bad bytes after the last one are a commit that never finished.

mod adopted;
mod folder;
mod frame;
mod head;
mod record;

pub(crate) use adopted::{adopt, join_adopted};
pub(crate) use folder::{FileName, LOCK_NAME, is_append_folder, open_archive, open_folder};
pub(crate) use frame::LogFile;
pub(crate) use head::{Head, Settings};
pub(crate) use record::Encoder;

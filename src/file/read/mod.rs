//! Reading an archive: opening costs one footer, and every other part is fetched and checked when needed.

mod announce;
mod archive;
mod bases;
mod cache;
mod cursor;
mod dictionary;
mod directory;
mod group;
mod group_labels;
mod listing;
mod matching;
mod page;
mod printed;
mod timelines;
mod verify;

pub(crate) use archive::Archive;
pub(crate) use cache::Caches;

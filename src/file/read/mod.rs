//! Reading an archive: opening costs one footer, and every other part is fetched and checked when needed.

mod archive;
mod cache;
mod cursor;
mod page;
mod timelines;
mod verify;

pub(crate) use archive::Archive;
pub(crate) use cache::Caches;

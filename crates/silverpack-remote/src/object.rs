//! One version of one object, read by range.

use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;
use object_store::path::Path as Key;
use object_store::{GetOptions, GetRange, ObjectMeta, ObjectStore};
use silverpack::storage::{Fetch, replaced};

use crate::failure::describe;
use crate::runtime::wait;

/// What an archive's reader asks for first, and all of most other small files.
pub(crate) const TAIL_BYTES: u64 = 256 << 10;

#[derive(Clone)]
pub(crate) struct Object {
    pub(crate) store: Arc<dyn ObjectStore>,
    pub(crate) meta: ObjectMeta,
}

impl Object {
    /// Finds an object and fetches its last bytes, in one request where the store can.
    pub(crate) fn find(store: Arc<dyn ObjectStore>, key: &Key) -> io::Result<(Self, Bytes)> {
        let tail = GetOptions { range: Some(GetRange::Suffix(TAIL_BYTES)), ..GetOptions::default() };
        let (meta, tail) = match get(&store, key, tail) {
            Err(error) if refuses_range(&error) => {
                (get(&store, key, GetOptions { head: true, ..GetOptions::default() })?.0, Bytes::new())
            }
            other => other?,
        };
        Ok((Self { store, meta }, tail))
    }

    fn is_same_version(&self, other: &ObjectMeta) -> bool {
        // Listings and replies quote the tag differently.
        let tag = |meta: &ObjectMeta| Some(meta.e_tag.as_ref()?.trim_start_matches("W/").trim_matches('"').to_owned());
        self.meta.size == other.size
            && match tag(&self.meta).zip(tag(other)) {
                Some((ours, theirs)) => ours == theirs,
                None => self.meta.last_modified.timestamp() == other.last_modified.timestamp(),
            }
    }
}

/// Azure and some web servers take no range from the end, and others none that is longer than the object.
fn refuses_range(error: &io::Error) -> bool {
    let message = error.to_string();
    error.kind() == io::ErrorKind::Unsupported
        || [" 400 ", " 416 ", " 501 "].iter().any(|status| message.contains(status))
}

impl Fetch for Object {
    fn fetch(&self, range: Range<u64>) -> io::Result<Bytes> {
        // A weak tag never matches, and not every server heeds the condition: so the reply is checked as well.
        let if_match = self.meta.e_tag.clone().filter(|tag| tag.starts_with('"'));
        let options = GetOptions { range: Some(range.into()), if_match, ..GetOptions::default() };
        let (meta, bytes) = get(&self.store, &self.meta.location, options)?;
        if self.is_same_version(&meta) { Ok(bytes) } else { Err(replaced()) }
    }

    fn gap(&self) -> u64 {
        512 << 10
    }
}

pub(crate) fn get(store: &Arc<dyn ObjectStore>, key: &Key, options: GetOptions) -> io::Result<(ObjectMeta, Bytes)> {
    let (store, key) = (store.clone(), key.clone());
    let request = async move {
        let has_body = !options.head;
        let reply = store.get_opts(&key, options).await?;
        Ok((reply.meta.clone(), if has_body { reply.bytes().await? } else { Bytes::new() }))
    };
    wait(request)?.map_err(describe)
}

//! Local files, memory-mapped, which another program may overwrite or truncate at any moment.
//!
//! [`Blob::read`] gives a copy, so bytes that pass a checksum stay as they were checked. Whoever reads the mapping
//! in place must ask its [`Watch`] afterwards, before trusting what they read.

use std::fs::{self, File, Metadata};
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use memmap2::Mmap;

use super::shield::Shield;
use super::{Blob, copies, replaced};
use crate::{Error, Result};

pub(super) struct MappedFile {
    watch: Watch,
    bytes: Bytes,
}

/// Tells whether a mapped file still has the bytes that it had when it was opened.
#[derive(Clone)]
pub struct Watch(Arc<Mapping>);

struct Mapping {
    path: PathBuf,
    /// The working directory may change.
    absolute: PathBuf,
    opened: Metadata,
    /// Declared before the map, so that it ends before those addresses can be used again.
    shield: Shield,
    map: Mmap,
}

impl MappedFile {
    pub(super) fn open(path: &Path) -> io::Result<Self> {
        let file = File::open(path)?;
        let (opened, absolute) = (file.metadata()?, std::path::absolute(path)?);
        // SAFETY: Rust assumes that mapped bytes never change, and no program can promise that of a file. So they
        // are only copied or read by bounds-checked code, and never decide what `unsafe` code does. The shield keeps
        // every address readable, and results are dropped unless a checksum of the copy or the watch vouches for them.
        let map = unsafe { Mmap::map(&file) }?;
        let watch =
            Watch(Arc::new(Mapping { path: path.to_owned(), absolute, opened, shield: Shield::over(&map)?, map }));
        Ok(Self { bytes: Bytes::from_owner(Owner(watch.0.clone())), watch })
    }
}

struct Owner(Arc<Mapping>);

impl AsRef<[u8]> for Owner {
    fn as_ref(&self) -> &[u8] {
        &self.0.map
    }
}

impl Blob for MappedFile {
    fn path(&self) -> &Path {
        &self.watch.0.path
    }

    fn size(&self) -> u64 {
        self.bytes.len() as u64
    }

    fn resident(&self) -> Option<&Bytes> {
        Some(&self.bytes)
    }

    fn watch(&self) -> Option<&Watch> {
        Some(&self.watch)
    }

    fn read_within(&self, range: Range<u64>) -> Result<Bytes> {
        copies::of(&self.bytes[range.start as usize..range.end as usize])
    }
}

impl Watch {
    /// Fails if anything read so far may not be from the file as it was opened. It takes one system call.
    ///
    /// A file that was removed, or replaced by renaming another over it, keeps its bytes and passes.
    pub fn check(&self) -> Result<()> {
        let Mapping { path, absolute, opened, shield, .. } = &*self.0;
        let version = |file: &Metadata| (file.len(), file.modified().ok());
        if fs::metadata(absolute).is_ok_and(|now| is_same_file(&now, opened) && version(&now) != version(opened)) {
            Err(Error::io(path)(replaced()))
        } else if shield.was_hit() {
            Err(Error::io(path)(io::Error::other("it changed, or its disk failed, while being read; open it again")))
        } else {
            Ok(())
        }
    }
}

#[cfg(unix)]
fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    use std::os::unix::fs::MetadataExt;
    (a.dev(), a.ino()) == (b.dev(), b.ino())
}

#[cfg(not(unix))]
fn is_same_file(a: &Metadata, b: &Metadata) -> bool {
    a.created().ok() == b.created().ok()
}

impl std::fmt::Debug for Watch {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.0.path.fmt(f)
    }
}

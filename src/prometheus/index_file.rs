//! The bytes of a block's `index`. A resident one is read in place, and any other by range: it can be tens of GB.

use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::bits::{Cursor, check_crc};
use crate::storage::{Blob, off_heap};
use crate::{Damage, Error, Fault, Result};

const MAGIC: u32 = 0xBAAA_D700;
const HEADER_BYTES: u64 = 5;
const CONTENTS_BYTES: u64 = 52;
/// An index up to this size is quicker to fetch whole than to find one's way in.
const SMALL_BYTES: u64 = 1 << 20;
const COPY_BYTES: u64 = 4 << 20;

pub(super) struct IndexFile {
    pub(super) blob: Arc<dyn Blob>,
    /// Where these sections start.
    pub(super) symbols: u64,
    series: u64,
    label_offsets: u64,
    pub(super) postings_offsets: u64,
}

/// The checked body of a section.
pub(super) struct Section {
    pub(super) bytes: Bytes,
    pub(super) offset: u64,
}

impl IndexFile {
    pub(super) fn open(blob: Arc<dyn Blob>) -> Result<Self> {
        let not_an_index = || Fault::Magic("a Prometheus index").in_file(blob.path(), 0);
        let at = blob.size().checked_sub(CONTENTS_BYTES).filter(|&at| at >= HEADER_BYTES).ok_or_else(not_an_index)?;
        if blob.size() <= SMALL_BYTES {
            blob.prefetch(std::slice::from_ref(&(0..blob.size())));
        }
        let bytes = blob.read(at, CONTENTS_BYTES)?;
        let offsets = checked(Cursor::new(&bytes), CONTENTS_BYTES as usize - 4, "table of contents")
            .and_then(|mut contents| (0..6).map(|_| contents.be_u64()).collect::<Result<Vec<_>, _>>());
        match offsets {
            Ok(at) => Ok(Self { blob, symbols: at[0], series: at[1], label_offsets: at[3], postings_offsets: at[5] }),
            Err(damage) => Err(version(&*blob).err().unwrap_or_else(|| damage.in_file(blob.path(), at))),
        }
    }

    pub(super) fn is_resident(&self) -> bool {
        self.blob.resident().is_some()
    }

    /// Places damage to a buffer that starts at `offset`.
    pub(super) fn locate(&self, offset: u64) -> impl Fn(Damage) -> Error + Copy {
        move |damage| damage.in_file(self.blob.path(), offset)
    }

    /// The format's version. It also starts to fetch the two tables that any reading needs.
    pub(super) fn start(&self) -> Result<u8> {
        self.blob.prefetch(&[0..self.series.max(HEADER_BYTES), self.postings_offsets..self.blob.size()]);
        version(&*self.blob)
    }

    /// Reads what lies within the file of `range`.
    pub(super) fn read(&self, range: Range<u64>) -> Result<Bytes> {
        let range = range.start.min(self.blob.size())..range.end.min(self.blob.size());
        match self.blob.resident() {
            Some(bytes) => Ok(bytes.slice(range.start as usize..range.end as usize)),
            None => self.blob.read_within(range),
        }
    }

    /// The `u32` at `offset`.
    pub(super) fn number(&self, offset: u64) -> Result<u32> {
        Cursor::new(&self.read(offset..offset.saturating_add(4))?).be_u32().map_err(self.locate(offset))
    }

    /// The section at `offset`: a length, the body, a checksum. One that `is_kept` for long stays off the heap.
    pub(super) fn section(&self, offset: u64, part: &'static str, is_kept: bool) -> Result<Section> {
        let (len, offset) = (self.number(offset)?, offset + 4);
        let end = offset + u64::from(len) + 4;
        let bytes = if end > self.blob.size() {
            return Err(Fault::Truncated.in_file(self.blob.path(), self.blob.size()));
        } else if is_kept && !self.is_resident() {
            let pieces = (offset..end).step_by(COPY_BYTES as usize).map(|at| self.read(at..end.min(at + COPY_BYTES)));
            off_heap(end - offset, pieces)?
        } else {
            self.read(offset..end)?
        };
        let body = checked(Cursor::new(&bytes), len as usize, part).map_err(self.locate(offset))?;
        Ok(Section { bytes: bytes.slice_ref(body.rest()), offset })
    }

    /// The label names, from the short table of them that some writers add.
    pub(super) fn listed_names(&self) -> Result<Option<Vec<Box<[u8]>>>> {
        if !(1..self.postings_offsets).contains(&self.label_offsets) {
            return Ok(None);
        }
        self.blob.prefetch(std::slice::from_ref(&(self.label_offsets..self.postings_offsets)));
        let section = self.section(self.label_offsets, "label offset table", false)?;
        let (mut table, mut names) = (Cursor::new(&section.bytes), Vec::new());
        let mut read = || {
            for _ in 0..table.be_u32()? {
                for _ in 0..table.varint()? {
                    names.push(table.str()?.into());
                }
                table.varint()?;
            }
            Ok(())
        };
        read().map_err(self.locate(section.offset))?;
        Ok(Some(names).filter(|names| !names.is_empty()))
    }
}

fn version(blob: &dyn Blob) -> Result<u8> {
    match *blob.read(0, HEADER_BYTES)? {
        [a, b, c, d, version] if u32::from_be_bytes([a, b, c, d]) == MAGIC => match version {
            1..=3 => Ok(version),
            _ => Err(Fault::Unknown { what: "index version", id: version.into() }.in_file(blob.path(), 4)),
        },
        _ => Err(Fault::Magic("a Prometheus index").in_file(blob.path(), 0)),
    }
}

/// The next `len` bytes, if they match the checksum behind them.
#[inline]
pub(super) fn checked<'a>(mut cursor: Cursor<'a>, len: usize, part: &'static str) -> Result<Cursor<'a>, Damage> {
    let body = cursor.part(len)?;
    check_crc(part, body.rest(), cursor.be_u32()?).map_err(|fault| fault.at(body.position()))?;
    Ok(body)
}

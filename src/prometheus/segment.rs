//! A block's chunk segment: a header, then records of `varint length, encoding, data, checksum`.
//!
//! A resident segment is read in place. Any other is read by range, a record at a time.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::chunk::{Encoded, Loose, any_has_starts};
use super::downsampled::Aggregate;
use super::index::checked;
use crate::bits::Cursor;
use crate::series::{Chunk, Kind, Kinds, RowsMut, Span, Store, Stored, Wanted};
use crate::storage::Blob;
use crate::{Damage, Error, Fault, Result};

pub(super) const HEADER: [u8; 8] = [0x85, 0xBD, 0x40, 0xDD, 1, 0, 0, 0];
const LOOKAHEAD: usize = 2048;
const MAX_LENGTH_BYTES: u64 = 10;

#[derive(Clone)]
pub(super) struct Segment {
    pub(super) blob: Arc<dyn Blob>,
    path: Arc<Path>,
    /// The whole file, or nothing if it is not resident.
    bytes: Bytes,
    /// In a downsampled block, the part of each chunk to read.
    aggregate: Option<Aggregate>,
}

struct Record<'a> {
    chunk: Encoded<'a>,
    /// At the encoding byte, where the checksummed bytes start.
    body: Cursor<'a>,
}

impl<'a> Record<'a> {
    #[inline(always)]
    fn at(bytes: &'a [u8], offset: u64) -> Result<Self, Damage> {
        let mut cursor = Cursor::at(bytes, offset)?;
        let (len, body) = (cursor.varint()?, cursor.clone());
        Ok(Self { chunk: Encoded { encoding: cursor.byte()?, data: cursor.take(len as usize)? }, body })
    }

    fn data_at(&self) -> u64 {
        self.body.position() as u64 + 1
    }

    fn end(&self) -> u64 {
        self.data_at() + self.chunk.data.len() as u64 + 4
    }

    #[inline(always)]
    fn check(&self) -> Result<(), Damage> {
        checked(self.body.clone(), 1 + self.chunk.data.len(), "chunk").map(drop)
    }

    /// Places what is wrong with the chunk, but blames the checksum if that is wrong too.
    #[cold]
    fn blame(&self, damage: Damage) -> Damage {
        self.check().err().unwrap_or(damage.fault.at(self.body.position() + damage.offset))
    }
}

impl Segment {
    pub(super) fn open(blob: Arc<dyn Blob>) -> Result<Self> {
        let bytes = blob.resident().cloned();
        let segment =
            Self { path: blob.path().into(), bytes: bytes.clone().unwrap_or_default(), blob, aggregate: None };
        // Elsewhere the check would cost a request for each segment, wanted or not.
        if bytes.is_some() {
            segment.check_header()?;
        }
        Ok(segment)
    }

    fn check_header(&self) -> Result<()> {
        match self.blob.read(0, self.size().min(HEADER.len() as u64))?.starts_with(&HEADER[..5]) {
            true => Ok(()),
            false => Err(Fault::Magic("a Prometheus chunk segment").in_file(&self.path, 0)),
        }
    }

    pub(super) fn reading(&self, aggregate: Aggregate) -> Self {
        Self { aggregate: Some(aggregate), ..self.clone() }
    }

    pub(super) fn size(&self) -> u64 {
        self.blob.size()
    }

    pub(super) fn is_resident(&self) -> bool {
        !self.bytes.is_empty()
    }

    fn damaged(&self, damage: Damage) -> Error {
        damage.in_file(&self.path, 0)
    }

    /// Reads and checks the record at `offset`. Returns it, and where it ends.
    fn fetch(&self, offset: u64) -> Result<(Loose, u64)> {
        let damaged = |damage: Damage| damage.in_file(&self.path, offset);
        let head = self.blob.read(offset, self.size().saturating_sub(offset).min(MAX_LENGTH_BYTES))?;
        let mut cursor = Cursor::new(&head);
        let len = cursor.varint().map_err(damaged)?.saturating_add(cursor.position() as u64 + 1 + 4);
        let bytes = self.blob.read(offset, len)?;
        let record = Record::at(&bytes, 0).and_then(|record| record.check().map(|()| record)).map_err(damaged)?;
        let Encoded { encoding, data } = record.chunk;
        let (path, data) = (self.path.clone(), bytes.slice_ref(data));
        Ok((Loose { encoding, data, path, offset: offset + record.data_at() }, offset + len))
    }

    pub(super) fn verify(&self) -> Result<()> {
        self.check_header()?;
        let mut offset = HEADER.len() as u64;
        while offset < self.size() {
            (_, offset) = self.fetch(offset)?;
        }
        Ok(())
    }

    /// Takes a pass over a resident segment's chunk headers.
    pub(super) fn kinds(&self) -> Result<Kinds> {
        if !self.is_resident() {
            return Ok(Kinds::ALL);
        }
        let (mut kinds, mut undecided, mut offset) = (Kinds::default(), Vec::new(), HEADER.len() as u64);
        while offset < self.bytes.len() as u64 {
            let record = Record::at(&self.bytes, offset).map_err(|damage| self.damaged(damage))?;
            offset = record.end();
            let blame = |damage| self.damaged(record.blame(damage));
            let chunk = match self.aggregate {
                Some(aggregate) => aggregate.slot(record.chunk).map_err(blame)?,
                None => record.chunk,
            };
            let (kind, has_starts) = chunk.header_kinds().map_err(blame)?;
            // The count of a chunk of histograms is floats.
            kinds = kinds | kind.into() | self.aggregate.map_or(kind, |_| Kind::Float).into();
            match has_starts {
                Some(false) => {}
                Some(true) => kinds = kinds | Kinds::STARTS,
                None => undecided.push(chunk),
            }
        }
        let has_starts = !undecided.is_empty() && !kinds.has(Kinds::STARTS) && any_has_starts(&undecided);
        Ok(if has_starts { kinds | Kinds::STARTS } else { kinds })
    }

    /// The chunk whose record is at `offset`. In a resident segment its checksum waits until it is read.
    #[inline(always)]
    pub(super) fn chunk(self: &Arc<Self>, offset: u32, span: Span) -> Result<Chunk> {
        if let Ok(record) = Record::at(&self.bytes, offset.into())
            && self.aggregate.is_none()
            && let bytes = (record.end() - u64::from(offset)) as u32
            && let Ok(chunk) = record.chunk.listed(self.clone(), offset.into(), span, bytes)
        {
            // Records are mostly read in file order, and each header is a cache miss.
            crate::bulk::prefetch(&self.bytes, offset as usize + LOOKAHEAD..record.end() as usize + LOOKAHEAD);
            return Ok(chunk);
        }
        self.fetch_chunk(offset, span)
    }

    /// Serves remote and downsampled chunks, and finds the cause for any that is wrong.
    #[cold]
    fn fetch_chunk(&self, offset: u32, span: Span) -> Result<Chunk> {
        let (loose, _) = self.fetch(offset.into())?;
        match self.aggregate {
            Some(aggregate) => aggregate.chunk(loose, span),
            None => loose.into_chunk(span),
        }
    }
}

impl Store for Segment {
    fn read(&self, chunk: &Chunk, rows: &mut RowsMut<'_>, at: usize, _: Wanted) -> Result<Stored<'_>> {
        let record = Record::at(&self.bytes, chunk.address).and_then(|record| record.check().map(|()| record));
        let record = record.map_err(|damage| self.damaged(damage))?;
        // The rows were set aside when the chunk was listed, and the file may have changed since.
        if record.chunk.sample_count().is_ok_and(|count| count != chunk.samples as usize) {
            return Err(self.locate(chunk, Fault::Invalid("count of samples").at(0)));
        }
        record.chunk.read(rows, at).map_err(|damage| self.locate(chunk, damage))
    }

    fn locate(&self, chunk: &Chunk, damage: Damage) -> Error {
        let data_at = Record::at(&self.bytes, chunk.address).map_or(chunk.address, |record| record.data_at());
        damage.in_file(&self.path, data_at)
    }

    fn codec(&self, chunk: &Chunk) -> &'static str {
        Record::at(&self.bytes, chunk.address).map_or("damaged", |record| record.chunk.codec())
    }
}

//! A block's chunk segment: a header, then records of `varint length, encoding, data, checksum`.
//!
//! A resident segment is read in place. Any other is read by range, a record at a time.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use super::chunk::{Encoded, Loose};
use super::downsampled::Aggregate;
use super::index_file::checked;
use crate::bits::Cursor;
use crate::series::{Kind, Span};
use crate::source::{Chunk, Decoding, Store};
use crate::storage::Blob;
use crate::{Damage, Error, Fault, Result};

pub(super) const HEADER: [u8; 8] = [0x85, 0xBD, 0x40, 0xDD, 1, 0, 0, 0];
const LOOKAHEAD: u64 = 4096;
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

    pub(super) fn is_downsampled(&self) -> bool {
        self.aggregate.is_some()
    }

    /// Asks the CPU for some bytes of a resident segment.
    #[inline(always)]
    pub(super) fn prefetch(&self, offsets: Range<u64>) {
        crate::bulk::prefetch(&self.bytes, offsets.start as usize..offsets.end as usize);
    }

    /// The chunk at `offset` of a resident segment, what [its header says](Encoded::header_kinds), and where it ends.
    #[inline(always)]
    pub(super) fn header(&self, offset: u64) -> Result<(Encoded<'_>, (Kind, Option<bool>), u64)> {
        let record = Record::at(&self.bytes, offset).map_err(|damage| self.damaged(damage))?;

        let blame = |damage| self.damaged(record.blame(damage));
        let chunk = self.aggregate.map_or(Ok(record.chunk), |aggregate| aggregate.slot(record.chunk)).map_err(blame)?;
        Ok((chunk, chunk.header_kinds().map_err(blame)?, record.end()))
    }

    /// The chunk whose record is at `offset`, if it can be read where it lies. Its checksum waits until then.
    #[inline(always)]
    pub(super) fn chunk_in_place(&self, offset: u32, span: Span) -> Option<Chunk> {
        let record = Record::at(&self.bytes, offset.into()).ok().filter(|_| self.aggregate.is_none())?;
        // Records are mostly read in file order, and each is a cache miss.
        self.prefetch(u64::from(offset) + LOOKAHEAD..record.end() + LOOKAHEAD);
        record.chunk.listed(offset, span).ok()
    }

    /// Serves remote and downsampled chunks, and finds the cause for any that is wrong.
    #[cold]
    pub(super) fn fetch_chunk(&self, offset: u32, span: Span) -> Result<(Loose, Chunk)> {
        let (loose, _) = self.fetch(offset.into())?;
        let (loose, span) = match self.aggregate {
            Some(aggregate) => aggregate.chunk(loose, span)?,
            None => (loose, span),
        };
        loose.chunk(span).map(|chunk| (loose, chunk))
    }

    fn record(&self, chunk: &Chunk) -> Result<Record<'_>, Damage> {
        Record::at(&self.bytes, chunk.address.into())
    }
}

impl Store for Segment {
    fn read<'a>(&'a self, chunks: &[Chunk], decoding: &mut Decoding<'a, '_>) -> Result<()> {
        for chunk in chunks {
            let record = self.record(chunk).and_then(|record| record.check().map(|()| record));
            let record = record.map_err(|damage| self.damaged(damage))?;
            // The rows were set aside when the chunk was listed, and the file may have changed since.
            if record.chunk.sample_count().is_ok_and(|count| count != chunk.samples as usize) {
                return Err(self.locate(chunk, Fault::Invalid("count of samples").at(0)));
            }
            record.chunk.read(chunk, decoding).map_err(|damage| self.locate(chunk, damage))?;
        }
        Ok(())
    }

    fn locate(&self, chunk: &Chunk, damage: Damage) -> Error {
        damage.in_file(&self.path, self.record(chunk).map_or(chunk.address.into(), |record| record.data_at()))
    }

    fn starts_live(&self, chunk: &Chunk) -> bool {
        self.record(chunk).is_ok_and(|record| record.chunk.starts_live() && record.check().is_ok())
    }

    fn codec(&self, chunk: &Chunk) -> &'static str {
        self.record(chunk).map_or("damaged", |record| record.chunk.codec())
    }

    fn size(&self, chunk: &Chunk) -> u32 {
        self.record(chunk).map_or(0, |record| (record.end() - u64::from(chunk.address)) as u32)
    }
}

//! A block's chunk segment: a header, then records of `varint length, encoding, data, checksum`.

use std::sync::Arc;

use bytes::Bytes;

use super::index::checked;
use crate::bits::Cursor;
use crate::gorilla::{self, BatchDecoder, Dialect, sample_count};
use crate::series::{Chunk, Kind, Kinds, RowsMut, Span, Store, Stored, Wanted};
use crate::storage::Blob;
use crate::{Damage, Error, Fault, Result};

const HEADER: [u8; 5] = [0x85, 0xBD, 0x40, 0xDD, 1];
const HEADER_BYTES: u64 = 8;

const XOR: u8 = 1;
const XOR2: u8 = 4;

pub(super) struct Segment {
    blob: Arc<dyn Blob>,
    bytes: Bytes,
}

struct Record<'a> {
    encoding: u8,
    data: &'a [u8],
    /// At the encoding byte, where the checksummed bytes start.
    body: Cursor<'a>,
}

impl Record<'_> {
    fn end(&self) -> u64 {
        (self.body.position() + 1 + self.data.len() + 4) as u64
    }

    fn check(&self) -> Result<(), Damage> {
        checked(self.body.clone(), 1 + self.data.len(), "chunk").map(drop)
    }

    /// Blames damage if there is any, and the encoding otherwise.
    fn unknown(&self) -> Damage {
        self.check()
            .err()
            .unwrap_or(Fault::Unknown { what: "chunk encoding", id: self.encoding.into() }.at(self.body.position()))
    }
}

impl Segment {
    pub(super) fn open(blob: Arc<dyn Blob>) -> Result<Self> {
        let bytes = blob.read(0, blob.size())?;
        if !bytes.starts_with(&HEADER) {
            return Err(Fault::Magic("a Prometheus chunk segment").in_file(blob.path(), 0));
        }
        Ok(Self { blob, bytes })
    }

    pub(super) fn size(&self) -> u64 {
        self.blob.size()
    }

    fn damaged(&self, damage: Damage) -> Error {
        damage.in_file(self.blob.path(), 0)
    }

    #[inline(always)]
    fn record(&self, offset: u64) -> Result<Record<'_>, Damage> {
        let mut cursor = Cursor::at(&self.bytes, offset)?;
        let (len, body) = (cursor.varint()?, cursor.clone());
        Ok(Record { encoding: cursor.byte()?, data: cursor.take(len as usize)?, body })
    }

    /// Calls `visit` with every record.
    fn walk(&self, mut visit: impl FnMut(Record<'_>) -> Result<(), Damage>) -> Result<()> {
        let mut offset = HEADER_BYTES;
        while offset < self.size() {
            let record = self.record(offset).map_err(|damage| self.damaged(damage))?;
            offset = record.end();
            visit(record).map_err(|damage| self.damaged(damage))?;
        }
        Ok(())
    }

    pub(super) fn verify(&self) -> Result<()> {
        self.walk(|record| record.check())
    }

    pub(super) fn kinds(&self) -> Result<Kinds> {
        let mut kinds = Kinds::default();
        let mut undecided = Vec::new();
        self.walk(|record| {
            match (record.encoding, record.data.get(2).copied().map_or(Some(false), gorilla::has_starts)) {
                (XOR, _) | (XOR2, Some(false)) => {}
                (XOR2, Some(true)) => kinds = kinds | Kinds::STARTS,
                (XOR2, None) => undecided.push(self.bytes.slice_ref(record.data)),
                _ => return Err(record.unknown()),
            }
            kinds = kinds | Kind::Float.into();
            Ok(())
        })?;
        if !undecided.is_empty() {
            let (mut decoder, mut times, mut values) = (BatchDecoder::new(Dialect::Xor2), Vec::new(), Vec::new());
            let mut has_starts = |chunks: &[Bytes]| {
                decoder.decode(chunks, &mut times, &mut values).is_err()
                    || (0..times.len()).any(|row| decoder.start(row) != 0)
            };
            if !kinds.has(Kinds::STARTS) && undecided.chunks(128).any(&mut has_starts) {
                kinds = kinds | Kinds::STARTS;
            }
        }
        Ok(kinds)
    }

    /// The chunk whose record is at `offset`. Its checksum waits until it is read.
    #[inline]
    pub(super) fn chunk(self: &Arc<Self>, offset: u32, span: Span) -> Result<Chunk> {
        let record = self.record(offset.into()).map_err(|damage| self.damaged(damage))?;
        let samples = match record.encoding {
            XOR | XOR2 => sample_count(record.data) as u32,
            _ => return Err(self.damaged(record.unknown())),
        };
        let bytes = (record.end() - u64::from(offset)) as u32;
        Ok(Chunk { store: self.clone(), address: offset.into(), span, clipped: false, samples, bytes, constant: None })
    }
}

impl Store for Segment {
    fn read(&self, chunk: &Chunk, _: &mut RowsMut<'_>, _: usize, _: Wanted) -> Result<Stored<'_>> {
        let record = self.record(chunk.address).and_then(|record| record.check().map(|()| record));
        let record = record.map_err(|damage| self.damaged(damage))?;
        Ok(if record.encoding == XOR { Stored::Xor(record.data) } else { Stored::Xor2(record.data) })
    }

    fn locate(&self, chunk: &Chunk, damage: Damage) -> Error {
        let data_at = self.record(chunk.address).map_or(chunk.address, |record| record.body.position() as u64 + 1);
        damage.in_file(self.blob.path(), data_at)
    }

    fn codec(&self, chunk: &Chunk) -> &'static str {
        if self.record(chunk.address).is_ok_and(|record| record.encoding == XOR2) { "xor2" } else { "gorilla" }
    }
}

//! Bytes that may be compressed: a varint 0 and the bytes, or their length and a zstd frame.

use std::cell::RefCell;

use bytes::Bytes;
use zstd::zstd_safe::{CCtx, DCtx};

use super::layout::Extent;
use super::limits::PART_BYTES;
use crate::bits::{Cursor, put_varint};
use crate::storage::Blob;
use crate::{Damage, Error, Fault, Result};

thread_local! {
    static COMPRESSOR: RefCell<CCtx<'static>> = RefCell::new(CCtx::create());
    static DECOMPRESSOR: RefCell<DCtx<'static>> = RefCell::new(DCtx::create());
}

/// How hard to try, and what it must gain.
#[derive(Debug, Clone, Copy)]
pub(super) enum Effort {
    /// Leave the bytes as they are, to be used in place.
    None,
    /// For values: compress only if that saves enough to pay for decompressing at each scan.
    Quick,
    /// For indexes, which are small beside the values and read once.
    Thorough,
    /// For the few kilobytes of text that are much of a small file.
    Utmost,
}

pub(super) fn pack(bytes: &[u8], effort: Effort) -> Result<Vec<u8>> {
    PART_BYTES.check_archive(bytes.len())?;
    let mut out = Vec::with_capacity(zstd::zstd_safe::compress_bound(bytes.len()) + 10);
    let (level, worthwhile) = match effort {
        Effort::None => (0, 0),
        Effort::Quick => (3, bytes.len() - bytes.len() / 8),
        Effort::Utmost if bytes.len() <= 128 << 10 => (15, bytes.len()),
        Effort::Thorough | Effort::Utmost => (9, bytes.len()),
    };
    if worthwhile > 32 {
        put_varint(&mut out, bytes.len() as u64);
        let mut frame = std::io::Cursor::new(&mut out);
        frame.set_position(frame.get_ref().len() as u64);
        let outcome = COMPRESSOR.with_borrow_mut(|context| context.compress(&mut frame, bytes, level));
        if outcome.is_ok() && out.len() < worthwhile {
            return Ok(out);
        }
        out.clear();
    }
    out.push(0);
    out.extend_from_slice(bytes);
    Ok(out)
}

pub(super) fn unpack(packed: Bytes) -> Result<Bytes, Damage> {
    let mut cursor = Cursor::new(&packed);
    let len = PART_BYTES.check(cursor.varint()?)?;
    if len == 0 {
        return PART_BYTES.check(cursor.rest().len()).map(|_| packed.slice(cursor.position()..));
    }
    let mut bytes = Vec::new();
    bytes.try_reserve_exact(len).map_err(|_| Fault::Memory(len as u64).at(0))?;
    match DECOMPRESSOR.with_borrow_mut(|context| context.decompress(&mut bytes, cursor.rest())) {
        Ok(written) if written == len => Ok(bytes.into()),
        _ => Err(cursor.invalid("zstd frame")),
    }
}

impl Extent {
    /// Reads, checks and unpacks the bytes, then parses them.
    pub(super) fn parse<T>(
        &self,
        blob: &dyn Blob,
        part: &'static str,
        parse: impl FnOnce(Bytes) -> Result<T, Damage>,
    ) -> Result<T> {
        unpack(self.read(blob, part)?).and_then(parse).map_err(|damage| self.locate(blob, damage))
    }

    /// Positions in unpacked bytes are not positions in the file, so damage is placed at the start of the part.
    pub(super) fn locate(&self, blob: &dyn Blob, damage: Damage) -> Error {
        damage.fault.in_file(blob.path(), self.offset.get())
    }
}

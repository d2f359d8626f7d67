//! `chunks_head/`, where the server saves each chunk as it fills up: a header, then records up to a run of zeros.
//!
//! ```text
//! series:64   first time:64   last time:64   encoding   varint length   data   checksum:32
//! ```
//! The logs hold the same samples, unless the server has cut them short at some damage. Then these are the only copy.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;

use super::numbered;
use crate::bits::Cursor;
use crate::prometheus::Context;
use crate::prometheus::chunk::{Encoded, Loose};
use crate::prometheus::index_file::checked;
use crate::series::{Omission, Span};
use crate::{Damage, Fault, Result};

const HEADER: [u8; 8] = [0x01, 0x30, 0xBC, 0x91, 1, 0, 0, 0];
const OUT_OF_ORDER: u8 = 0x80;
const DAMAGED: Omission = Omission("files of chunks_head/ read only up to their damage, as the server does");

/// Where a chunk is, and the times wanted of it.
#[derive(Debug, Clone, Copy)]
pub(super) struct SavedChunk {
    pub(super) span: Span,
    /// Whether its samples came out of order.
    pub(super) is_late: bool,
    samples: u16,
    file: u32,
    offset: u32,
}

impl SavedChunk {
    /// Whether the sorted `times` have its first and last, and enough between.
    pub(super) fn is_among(&self, times: &[i64]) -> bool {
        let inside = &times[self.span.positions_in(times)];
        Span::of_sorted(inside) == self.span && inside.len() >= self.samples.into()
    }
}

struct Record<'a> {
    series: u64,
    span: Span,
    encoding: u8,
    data: &'a [u8],
    end: usize,
}

fn record(file: &[u8], offset: usize) -> Result<Record<'_>, Damage> {
    let start = Cursor::at(file, offset as u64)?;
    let mut cursor = start.clone();
    let (series, min, max, encoding) =
        (cursor.be_u64()?, cursor.be_u64()? as i64, cursor.be_u64()? as i64, cursor.byte()?);
    let data = cursor.str()?;
    checked(start, cursor.position() - offset, "head chunk")?;
    Ok(Record { series, span: Span { min, max }, encoding, data, end: cursor.position() + 4 })
}

/// The files, which are read once to list their chunks, and again only if the logs lack any of those.
pub(super) struct Saved<'a> {
    context: Context<'a>,
    files: Vec<PathBuf>,
    reread: HashMap<u32, Bytes>,
}

impl<'a> Saved<'a> {
    /// Also returns the chunks by series reference.
    pub(super) fn list(context: Context<'a>, folder: Option<&Path>) -> Result<(Self, HashMap<u64, Vec<SavedChunk>>)> {
        let entries = folder.map(|folder| context.storage.list(folder)).transpose()?.flatten().unwrap_or_default();
        let files: Vec<_> = numbered(&entries, "").into_iter().map(|(_, path)| path).collect();
        let mut chunks = HashMap::<_, Vec<_>>::default();
        for (file, path) in (0..).zip(&files) {
            let bytes = context.storage.read(path)?;
            let mut end = if bytes.starts_with(&HEADER) { HEADER.len() } else { 0 };
            while let Ok(offset @ 1..) = u32::try_from(end)
                && let Ok(found) = record(&bytes, end)
            {
                let is_late = found.encoding & OUT_OF_ORDER != 0;
                let encoded = Encoded { encoding: found.encoding & !OUT_OF_ORDER, data: found.data };
                let samples = encoded.sample_count().map_or(u16::MAX, |count| count as u16);
                chunks.entry(found.series).or_default().push(SavedChunk {
                    span: found.span,
                    is_late,
                    samples,
                    file,
                    offset,
                });
                end = found.end;
            }
            // The newest file may end in a record that is still being written.
            let is_damaged = file as usize + 1 < files.len() && bytes[end..].iter().any(|&byte| byte != 0);
            context.tally.add(DAMAGED, is_damaged.into());
        }
        Ok((Self { context, files, reread: HashMap::default() }, chunks))
    }

    /// The chunk, and all the times that it covers.
    pub(super) fn read(&mut self, chunk: SavedChunk) -> Result<(Loose, Span)> {
        let path = &self.files[chunk.file as usize];
        if !self.reread.contains_key(&chunk.file) {
            self.reread.insert(chunk.file, self.context.storage.read(path)?);
        }
        let found =
            record(&self.reread[&chunk.file], chunk.offset as usize).map_err(|damage| damage.in_file(path, 0))?;
        if found.span.max != chunk.span.max {
            return Err(Fault::Invalid("head chunk, which has changed").in_file(path, chunk.offset.into()));
        }
        let (encoding, data) = (found.encoding & !OUT_OF_ORDER, Bytes::copy_from_slice(found.data));
        let offset = (found.end - 4 - data.len()) as u64;
        Ok((Loose { encoding, data, path: Arc::from(&**path), offset }, found.span))
    }
}

//! Writes one block.
//!
//! An index sorts series otherwise than a scan does, and Thanos and Mimir want chunks to lie in the index's order.
//! So they wait in a file of their own until the index is written.

use std::fs::{self, File};
use std::hash::{BuildHasher, RandomState};
use std::io::{self, BufReader, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::SystemTime;

use serde_json::json;
use ulid::Ulid;

use super::EncodedChunk;
use super::index::{self, SeriesEntry};
use super::segments::{BUFFER_BYTES, Segments};
use crate::bits::{crc, put_varint};
use crate::prometheus::chunk::Encoded;
use crate::prometheus::{meta, tombstones};
use crate::series::Span;
use crate::{Error, Labels, Result};

const UNSORTED: &str = "chunks.tmp";
const SEGMENT_BYTES: u64 = 512 << 20;

/// Writes a block. It keeps no file open between calls, so any number can be written at once.
pub struct BlockWriter {
    ulid: Ulid,
    path: PathBuf,
    series: Vec<SeriesEntry>,
    span: Span,
    samples: u64,
    chunks: u64,
    /// The size of all records so far, and the last of them, which are not in the file yet.
    record_bytes: u64,
    pending: Vec<u8>,
    segment_limit: u64,
}

impl BlockWriter {
    /// Starts a block, under a new ULID, inside `folder`. Until it is finished, readers pass over it.
    pub fn create(folder: &Path) -> Result<Self> {
        let random = |half| u128::from(RandomState::new().hash_one(half)) << half;
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        let ulid = Ulid::from_parts(now.as_millis() as u64, random(0u8) | random(64));
        let path = folder.join(ulid.to_string());
        fs::create_dir_all(&path).map_err(Error::io(&path))?;
        Ok(Self {
            ulid,
            path,
            series: Vec::new(),
            span: Span::EMPTY,
            samples: 0,
            chunks: 0,
            record_bytes: 0,
            pending: Vec::new(),
            segment_limit: SEGMENT_BYTES,
        })
    }

    /// Starts a new segment file after this many bytes, in place of 512 MiB.
    #[must_use]
    pub fn with_segment_bytes(self, bytes: u32) -> Self {
        Self { segment_limit: bytes.into(), ..self }
    }

    /// Adds a chunk. Series must come in label order, and each one's chunks in time order without overlap.
    pub fn push(&mut self, labels: &Arc<Labels>, chunk: &EncodedChunk) -> Result<()> {
        match self.series.last().map(|last| (last.labels.cmp(labels), last.end)) {
            None | Some((std::cmp::Ordering::Less, _)) => {
                self.series.push(SeriesEntry::new(labels.clone(), self.record_bytes))
            }
            Some((std::cmp::Ordering::Equal, end)) if end < chunk.span.min => {}
            _ => return Err(Error::Unordered { series: labels.to_string() }),
        }
        let start = self.pending.len();
        put_varint(&mut self.pending, chunk.data.len() as u64);
        let body = self.pending.len();
        self.pending.push(chunk.encoding);
        self.pending.extend(&chunk.data);
        self.pending.extend(crc(&self.pending[body..]).to_be_bytes());
        let len = (self.pending.len() - start) as u64;
        self.series.last_mut().into_iter().for_each(|entry| entry.push(chunk.span, len));
        self.record_bytes += len;
        self.samples += Encoded { encoding: chunk.encoding, data: &chunk.data }.sample_count().unwrap_or(0) as u64;
        (self.chunks, self.span) = (self.chunks + 1, self.span.union(chunk.span));
        if self.pending.len() >= BUFFER_BYTES { self.write_pending() } else { Ok(()) }
    }

    fn write_pending(&mut self) -> Result<()> {
        let path = self.path.join(UNSORTED);
        let file = File::options().create(true).append(true).open(&path);
        file.and_then(|mut file| file.write_all(&self.pending)).map_err(Error::io(&path))?;
        self.pending.clear();
        Ok(())
    }

    fn write_index_and_chunks(&self, index: &File) -> io::Result<()> {
        let mut segments = Segments::create(self.path.join("chunks"), self.segment_limit)?;
        let (mut unsorted, mut position) = (BufReader::new(File::open(self.path.join(UNSORTED))?), 0);
        index::write(&self.series, BufWriter::with_capacity(BUFFER_BYTES, index), |offset, len| {
            unsorted.seek_relative(offset as i64 - position as i64)?;
            position = offset + len;
            segments.copy(&mut unsorted, len)
        })?;
        segments.sync()?;
        fs::remove_file(self.path.join(UNSORTED))
    }

    fn write_file(&self, name: &str, write: impl FnOnce(&File) -> io::Result<()>) -> Result<()> {
        let path = self.path.join(name);
        File::create_new(&path).and_then(|file| write(&file).and_then(|()| file.sync_all())).map_err(Error::io(&path))
    }

    /// Completes the block on disk, and returns its folder.
    pub fn finish(mut self) -> Result<PathBuf> {
        self.write_pending()?;
        self.write_file("index", |file| self.write_index_and_chunks(file))?;
        let nothing_deleted = [&tombstones::HEADER[..], &crc(&[]).to_be_bytes()].concat();
        self.write_file(tombstones::FILE_NAME, |mut file| file.write_all(&nothing_deleted))?;
        let ulid = self.ulid.to_string();
        let meta = json!({
            "ulid": ulid,
            "minTime": self.span.min,
            "maxTime": self.span.max.saturating_add(1),
            "stats": {"numSamples": self.samples, "numSeries": self.series.len(), "numChunks": self.chunks},
            "compaction": {"level": 1, "sources": [ulid]},
            "version": 1,
        });
        self.write_file(meta::FILE_NAME, |mut file| file.write_all(format!("{meta:#}\n").as_bytes()))?;
        #[cfg(unix)]
        for folder in [&self.path.join("chunks"), &self.path] {
            File::open(folder).and_then(|folder| folder.sync_all()).map_err(Error::io(folder))?;
        }
        Ok(self.path)
    }
}

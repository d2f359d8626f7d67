//! An input's bytes, decompressed, in order or by range.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use silverpack::storage::{Blob, Storage, UnmappedFiles};
use tempfile::NamedTempFile;

use super::{Error, Result};

/// Where bytes come from.
pub(super) enum Origin<'a> {
    /// A local file. It is read rather than mapped, so that it adds nothing to the process's size.
    File(&'a Path),
    Object(Arc<dyn Blob>),
    Stream(Box<dyn Read + 'a>),
}

/// What the first bytes say.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Container {
    Nothing,
    Gzip,
    Zstd,
    Parquet,
    ArrowFile,
    ArrowStream,
    Foreign(&'static str),
    Text,
}

pub(super) struct Content<'a> {
    pub(super) container: Container,
    pub(super) reader: Box<dyn Read + 'a>,
    /// The same bytes, if they can be read by range.
    blob: Option<Arc<dyn Blob>>,
}

impl<'a> Origin<'a> {
    pub(super) fn at(path: &'a Path, storage: &dyn Storage) -> Result<Self> {
        Ok(match path.metadata() {
            _ if path == Path::new("-") => Self::Stream(Box::new(io::stdin().lock())),
            Ok(metadata) if metadata.is_file() => Self::File(path),
            Ok(_) => Self::Stream(Box::new(File::open(path).map_err(silverpack::Error::io(path))?)),
            Err(_) => Self::Object(storage.open(path)?),
        })
    }

    pub(super) fn open(self) -> Result<Content<'a>> {
        let (reader, blob): (Box<dyn Read>, _) = match self {
            Self::File(path) => {
                (Box::new(File::open(path).map_err(Error::of)?), Some(UnmappedFiles::default().open(path)?))
            }
            Self::Object(blob) => (Box::new(RandomAccess::new(blob.clone())), Some(blob)),
            Self::Stream(reader) => (reader, None),
        };
        let (container, reader) = peek(reader).map_err(Error::of)?;
        let unpacked: Box<dyn Read> = match container {
            Container::Gzip => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(1 << 17, reader)))
            }
            Container::Zstd => Box::new(zstd::Decoder::new(reader).map_err(Error::of)?),
            _ => return Ok(Content { container, reader, blob }),
        };
        let (container, reader) = peek(unpacked).map_err(Error::of)?;
        Ok(Content { container, reader, blob: None })
    }
}

fn peek<'a>(mut reader: Box<dyn Read + 'a>) -> io::Result<(Container, Box<dyn Read + 'a>)> {
    // The shortest record has four bytes, and a live stream must not be kept waiting for more.
    let mut magic = Vec::new();
    reader.by_ref().take(4).read_to_end(&mut magic)?;
    if magic == b"ARRO" {
        reader.by_ref().take(4).read_to_end(&mut magic)?;
    }
    let container = match &magic[..] {
        [] => Container::Nothing,
        [0x1f, 0x8b, ..] => Container::Gzip,
        [0x28, 0xb5, 0x2f, 0xfd] | [0x50..=0x5f, 0x2a, 0x4d, 0x18] => Container::Zstd,
        b"PAR1" => Container::Parquet,
        b"ARROW1\0\0" => Container::ArrowFile,
        [0xff, 0xff, 0xff, 0xff] => Container::ArrowStream,
        b"PK\x03\x04" => Container::Foreign("a zip file or a spreadsheet"),
        [0xd0, 0xcf, 0x11, 0xe0] => Container::Foreign("an Excel workbook"),
        b"\xfd7zX" => Container::Foreign("an xz file"),
        [b'B', b'Z', b'h', b'1'..=b'9'] => Container::Foreign("a bzip2 file"),
        _ => Container::Text,
    };
    Ok((container, Box::new(Cursor::new(magic).chain(reader))))
}

impl Content<'_> {
    /// The last few bytes, if they can be had without reading the rest.
    pub(super) fn tail(&self) -> Result<Bytes> {
        let read = |blob: &Arc<dyn Blob>| blob.read(blob.size().saturating_sub(64), blob.size().min(64));
        Ok(self.blob.as_ref().map(read).transpose()?.unwrap_or_default())
    }

    /// The bytes by range. A stream is first copied to a temporary file.
    pub(super) fn into_blob(mut self, temp_dir: &Path) -> Result<RandomAccess> {
        if let Some(blob) = self.blob {
            return Ok(RandomAccess::new(blob));
        }
        let mut copy = NamedTempFile::new_in(temp_dir).map_err(silverpack::Error::io(temp_dir))?;
        io::copy(&mut self.reader, &mut copy).map_err(Error::of)?;
        Ok(RandomAccess { blob: UnmappedFiles::default().open(copy.path())?, position: 0, _copy: Some(Arc::new(copy)) })
    }
}

/// A blob as a file. Clones keep their own positions.
#[derive(Clone)]
pub(super) struct RandomAccess {
    pub(super) blob: Arc<dyn Blob>,
    pub(super) position: u64,
    _copy: Option<Arc<NamedTempFile>>,
}

impl RandomAccess {
    fn new(blob: Arc<dyn Blob>) -> Self {
        Self { blob, position: 0, _copy: None }
    }
}

impl Read for RandomAccess {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let len = self.blob.size().saturating_sub(self.position).min(buffer.len() as u64);
        if len > 0 {
            buffer[..len as usize].copy_from_slice(&self.blob.read(self.position, len).map_err(io::Error::other)?);
        }
        self.position += len;
        Ok(len as usize)
    }
}

impl Seek for RandomAccess {
    fn seek(&mut self, to: SeekFrom) -> io::Result<u64> {
        let position = match to {
            SeekFrom::Start(position) => Some(position),
            SeekFrom::End(offset) => self.blob.size().checked_add_signed(offset),
            SeekFrom::Current(offset) => self.position.checked_add_signed(offset),
        };
        self.position = position.ok_or(io::ErrorKind::UnexpectedEof)?;
        Ok(self.position)
    }
}

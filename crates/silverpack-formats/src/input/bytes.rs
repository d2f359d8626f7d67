//! An input's bytes, decompressed, in order or by range.

use std::fs::File;
use std::io::{self, BufReader, Cursor, Read, Seek, SeekFrom};
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use silverpack::storage::{Blob, Storage, UnmappedFiles};

use super::growing::LocalFile;
use super::{Error, Result};

/// How many of an input's last bytes [`Content::tail`] gives.
const TAIL_BYTES: u64 = 64;

/// Where bytes come from.
pub(super) enum Origin<'a> {
    /// It is read rather than mapped, so that it adds nothing to the process's size.
    File(&'a Path, Box<LocalFile>),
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
    whole: Option<Whole<'a>>,
    pub(super) is_compressed: bool,
}

enum Whole<'a> {
    File(&'a Path),
    Object(Arc<dyn Blob>),
}

impl<'a> Origin<'a> {
    pub(super) fn at(path: &'a Path, storage: &dyn Storage) -> Result<Self> {
        let io = silverpack::Error::io(path);
        Ok(match path.metadata() {
            _ if path == Path::new("-") => Self::Stream(Box::new(io::stdin().lock())),
            Ok(metadata) if metadata.is_file() => Self::File(path, LocalFile::open(path).map_err(io)?.into()),
            Ok(_) => Self::Stream(Box::new(File::open(path).map_err(io)?)),
            Err(_) => Self::Object(storage.open(path)?),
        })
    }

    /// Fails if what has been read is no longer what the file holds. Objects are checked at each request.
    pub(super) fn check(&self) -> Result<()> {
        if let Self::File(_, file) = self { file.check().map_err(Error::of) } else { Ok(()) }
    }

    pub(super) fn open(&mut self) -> Result<Content<'_>> {
        let (reader, whole): (Box<dyn Read>, _) = match self {
            Self::File(path, file) => (Box::new(&**file), Some(Whole::File(path))),
            Self::Object(blob) => (Box::new(RandomAccess::new(blob.clone())), Some(Whole::Object(blob.clone()))),
            Self::Stream(reader) => (Box::new(reader), None),
        };
        let (container, reader) = peek(reader).map_err(Error::of)?;
        let unpacked: Box<dyn Read> = match container {
            Container::Gzip => {
                Box::new(flate2::bufread::MultiGzDecoder::new(BufReader::with_capacity(1 << 17, reader)))
            }
            Container::Zstd => Box::new(zstd::Decoder::new(reader).map_err(Error::of)?),
            _ => return Ok(Content { container, reader, whole, is_compressed: false }),
        };
        let (container, reader) = peek(unpacked).map_err(Error::of)?;
        Ok(Content { container, reader, whole: None, is_compressed: true })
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
        let of_file = |path| {
            let (mut file, mut tail) = (File::open(path)?, Vec::new());
            file.seek(SeekFrom::Start(file.metadata()?.len().saturating_sub(TAIL_BYTES)))?;
            file.take(TAIL_BYTES).read_to_end(&mut tail).map(|_| tail.into())
        };
        match &self.whole {
            Some(Whole::File(path)) => of_file(path).map_err(|error: io::Error| Error::of(error)),
            Some(Whole::Object(blob)) => {
                Ok(blob.read(blob.size().saturating_sub(TAIL_BYTES), blob.size().min(TAIL_BYTES))?)
            }
            None => Ok(Bytes::new()),
        }
    }

    /// The bytes by range. A stream is first copied to a temporary file.
    pub(super) fn into_blob(mut self, temp_dir: &Path) -> Result<RandomAccess> {
        Ok(RandomAccess::new(match self.whole {
            Some(Whole::File(path)) => UnmappedFiles::default().open(path)?,
            Some(Whole::Object(blob)) => blob,
            None => {
                let mut copy = tempfile::tempfile_in(temp_dir).map_err(silverpack::Error::io(temp_dir))?;
                let failed = |error: io::Error| {
                    io::Error::new(error.kind(), format!("copying it to {}: {error}", temp_dir.display()))
                };
                io::copy(&mut self.reader, &mut copy).map_err(failed).map_err(Error::of)?;
                UnmappedFiles::default().adopt(temp_dir, copy)?
            }
        }))
    }
}

/// A blob as a file. Clones keep their own positions.
#[derive(Clone)]
pub(super) struct RandomAccess {
    pub(super) blob: Arc<dyn Blob>,
    pub(super) position: u64,
}

impl RandomAccess {
    fn new(blob: Arc<dyn Blob>) -> Self {
        Self { blob, position: 0 }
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

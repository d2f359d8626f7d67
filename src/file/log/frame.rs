//! Records on disk: their checksums, and the marks that tell damage from an unfinished write.

use std::fs::File;
use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use crate::bits::{Cursor, check_crc, crc};

use crate::storage::OutputFile;
use crate::{Damage, Error, Fault, Result};

const MAGIC: [u8; 4] = *b"SVPL";
/// Logs count their versions apart from archives.
const VERSION: u32 = 1;

/// Random for each log, so that no sample's text can pass for one.
type Mark = [u8; 8];

pub(super) fn random() -> u64 {
    RandomState::new().hash_one(())
}

/// A log that is being written.
pub(crate) struct LogFile {
    file: File,
    path: PathBuf,
    mark: Mark,
    len: u64,
}

impl LogFile {
    /// The file appears with its whole header, or not at all.
    pub(crate) fn create(path: PathBuf) -> Result<Self> {
        // No record is 2 GiB long, so with this bit set none starts like a mark.
        let mark = (random() | 1 << 31).to_le_bytes();
        let mut header = [&VERSION.to_le_bytes()[..], &MAGIC, &mark].concat();
        header.extend(crc(&header).to_le_bytes());
        let mut created = OutputFile::create(&path, false)?;
        created.write_all(&header).map_err(Error::Write)?;
        created.commit()?;
        let file = File::options().append(true).open(&path).map_err(Error::io(&path))?;
        Ok(Self { file, path, mark, len: header.len() as u64 })
    }

    pub(crate) fn path(&self) -> &Path {
        &self.path
    }

    pub(crate) fn len(&self) -> u64 {
        self.len
    }

    /// Returns once the record, of under 2 GiB, is on disk. After an error nothing more may be added.
    pub(crate) fn append(&mut self, record: &[u8]) -> Result<()> {
        let mut write = || -> io::Result<()> {
            self.file.write_all([(record.len() as u32).to_le_bytes(), crc(record).to_le_bytes()].as_flattened())?;
            self.file.write_all(record)?;
            self.file.sync_data()?;
            self.file.write_all(&self.mark)
        };
        write().map_err(Error::io(&self.path))?;
        self.len += 16 + record.len() as u64;
        Ok(())
    }
}

/// Calls `visit` with each whole record of a log.
pub(super) fn for_each_record(
    log: &[u8],
    mut visit: impl FnMut(Cursor<'_>) -> Result<(), Damage>,
) -> Result<(), Damage> {
    let mut cursor = Cursor::new(log);
    let mark = read_header(&mut cursor)?;
    while !cursor.is_empty() {
        let rest = cursor.rest();
        if rest.starts_with(&mark) {
            cursor.take(mark.len())?;
            continue;
        }
        match read_record(&mut cursor) {
            Ok(record) => visit(record)?,
            Err(damage) if memchr::memmem::find(rest, &mark).is_some() => return Err(damage),
            Err(_) => break,
        }
    }
    Ok(())
}

fn read_header(cursor: &mut Cursor<'_>) -> Result<Mark, Damage> {
    let start = cursor.rest();
    let version = u32::from_le_bytes(cursor.array()?);
    if cursor.array()? != MAGIC {
        return Err(Fault::Magic("an append log").at(0));
    } else if version != VERSION {
        return Err(Fault::Unknown { what: "format version", id: version.into() }.at(0));
    }
    let (mark, checked) = (cursor.array()?, &start[..cursor.position()]);
    check_crc("log header", checked, u32::from_le_bytes(cursor.array()?)).map_err(|fault| fault.at(0))?;
    Ok(mark)
}

fn read_record<'a>(cursor: &mut Cursor<'a>) -> Result<Cursor<'a>, Damage> {
    let start = cursor.position();
    let (len, stored) = (u32::from_le_bytes(cursor.array()?), u32::from_le_bytes(cursor.array()?));
    // A power cut can leave zeros, and zero is the checksum of nothing.
    let record = cursor.part(len as usize).ok().filter(|_| len > 0);
    let record = record.ok_or_else(|| Fault::Invalid("length of a log record").at(start))?;
    check_crc("log record", record.rest(), stored).map_err(|fault| fault.at(start))?;
    Ok(record)
}

//! The file that lists bad records: CSV with the columns `file`, `line`, `reason` and `record`.

use std::fs::File;
use std::io::Write;
use std::path::Path;

use silverpack::storage::OutputFile;

use super::job::Bad;
use super::{Options, Place, Result};

const HEADER: &[u8] = b"file,line,reason,record\n";

pub(super) enum Rejects {
    Refused,
    Whole(OutputFile),
    Appended(File),
}

impl Rejects {
    /// A list that appears at [`commit`](Self::commit).
    pub(super) fn whole(options: &Options) -> Result<Self> {
        let Some(path) = &options.rejects else { return Ok(Self::Refused) };
        let mut rejects = Self::Whole(OutputFile::create(path, options.force)?);
        rejects.write(HEADER)?;
        Ok(rejects)
    }

    /// A list that grows as a stream is read, and from one run to the next.
    pub(super) fn appending(options: &Options) -> Result<Self> {
        let Some(path) = &options.rejects else { return Ok(Self::Refused) };
        let file = File::options().append(true).create(true).open(path).map_err(silverpack::Error::io(path))?;
        let is_new = file.metadata().map_err(silverpack::Error::io(path))?.len() == 0;
        let mut rejects = Self::Appended(file);
        rejects.write(if is_new { HEADER } else { b"" })?;
        Ok(rejects)
    }

    pub(super) fn add(&mut self, path: &Path, records: &[Bad]) -> Result<()> {
        let mut text = Vec::new();
        for Bad { place, problem, record } in records {
            let number = match place {
                Place::Line(number) | Place::Row(number) => number.to_string(),
                Place::File => String::new(),
            };
            let reason = problem.to_string();
            let cause = reason
                .rsplit_once("; ")
                .filter(|(_, advice)| advice.contains("--"))
                .map_or(&*reason, |(cause, _)| cause);
            let fields = [path.as_os_str().as_encoded_bytes(), number.as_bytes(), cause.as_bytes(), record];
            for (field, end) in fields.into_iter().zip(*b",,,\n") {
                text.push(b'"');
                field.iter().for_each(|&byte| text.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
                text.extend([b'"', end]);
            }
        }
        self.write(&text)
    }

    fn write(&mut self, text: &[u8]) -> Result<()> {
        let written = match self {
            Self::Refused => Ok(()),
            Self::Whole(file) => file.write_all(text),
            Self::Appended(file) => file.write_all(text),
        };
        Ok(written.map_err(silverpack::Error::Write)?)
    }

    pub(super) fn commit(self) -> Result<()> {
        match self {
            Self::Whole(file) => Ok(file.commit()?),
            _ => Ok(()),
        }
    }
}

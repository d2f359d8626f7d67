//! The file that lists bad records: CSV with the columns `file`, `line`, `reason` and `record`.

use std::fs::File;
use std::io::{Read, Write};
use std::path::Path;

use silverpack::storage::OutputFile;

use super::job::Bad;
use super::{Error, Options, Place, Problem, Result};
use crate::formula::{GUARD, needs_guard};

const HEADER: &[u8] = b"file,line,reason,record\n";

enum List {
    Refused,
    Whole(OutputFile),
    Appended(File),
}

pub(super) struct Rejects {
    list: List,
    raw_text: bool,
}

impl Rejects {
    /// The list grows as records are read, and from one run to the next, or else appears at [`commit`](Self::commit).
    pub(super) fn new(options: &Options, grows: bool) -> Result<Self> {
        let raw_text = options.raw_text;
        let Some(path) = &options.rejects else { return Ok(Self { list: List::Refused, raw_text }) };
        let io = silverpack::Error::io(path);
        // Only an earlier list is added to or replaced, so that a slip cannot spoil an input or an archive.
        let mut start = Vec::new();
        if path.is_file() {
            File::open(path).and_then(|file| file.take(HEADER.len() as u64).read_to_end(&mut start)).map_err(&io)?;
        }
        let absolute = |path| std::path::absolute(path).ok();
        if !start.is_empty() && start != HEADER
            || options.output.as_ref().is_some_and(|output| absolute(output) == absolute(path))
        {
            return Err(Error::from(Problem::NotRejects).in_file(path));
        }
        let list = match grows {
            true => List::Appended(File::options().append(true).create(true).open(path).map_err(io)?),
            false => List::Whole(OutputFile::create(path, options.force)?),
        };
        let mut rejects = Self { list, raw_text };
        rejects.write(if grows && !start.is_empty() { b"" } else { HEADER })?;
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
                text.extend((!self.raw_text && needs_guard(field)).then_some(GUARD));
                field.iter().for_each(|&byte| text.extend(std::iter::repeat_n(byte, 1 + usize::from(byte == b'"'))));
                text.extend([b'"', end]);
            }
        }
        self.write(&text)
    }

    fn write(&mut self, text: &[u8]) -> Result<()> {
        let written = match &mut self.list {
            List::Refused => Ok(()),
            List::Whole(file) => file.write_all(text),
            List::Appended(file) => file.write_all(text),
        };
        Ok(written.map_err(silverpack::Error::Write)?)
    }

    pub(super) fn commit(self) -> Result<()> {
        match self.list {
            List::Whole(file) => Ok(file.commit()?),
            _ => Ok(()),
        }
    }
}

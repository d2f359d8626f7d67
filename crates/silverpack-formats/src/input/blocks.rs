//! Text, cut into blocks of whole records that can be parsed on any thread.

use std::io::{ErrorKind, Read};
use std::path::Path;
use std::sync::mpsc::{Receiver, Sender, channel};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr_iter, memrchr};
use serde::de::IgnoredAny;
use silverpack::series::{Omission, Tally};

use super::csv::split::end_of_records;
use super::growing::may_be_growing;
use super::{Error, Options, Place, Problem, Result};

const BLOCK_BYTES: usize = 1 << 20;
const MAX_RECORD_MIB: usize = 64;
const OPEN_END: Omission = Omission("inputs end without a line break; if one was cut short, so may its last value be");
const HELD_BACK: Omission = Omission(
    "last lines NOT added, since they have no line break and may still be being written; run it again once the line \
     is ended, or its file has not changed for five minutes",
);

/// Whole records. Each ends with a line feed, except perhaps the file's last.
pub(super) struct Block {
    pub(super) text: Vec<u8>,
    pub(super) first_line: u64,
    /// Takes its memory back for a later block: fresh pages would cost more than parsing.
    recycler: Sender<Vec<u8>>,
}

impl Drop for Block {
    fn drop(&mut self) {
        // The reader may be gone.
        let _ = self.recycler.send(std::mem::take(&mut self.text));
    }
}

impl Block {
    /// Each line's number, its text without the line end, and whether it had one.
    pub(super) fn lines(&self) -> impl Iterator<Item = (u64, &[u8], bool)> {
        let mut rest = &self.text[..];
        (self.first_line..).map_while(move |number| {
            let end = memchr(b'\n', rest);
            let line = rest.split_off(..end.unwrap_or(rest.len())).filter(|line| end.is_some() || !line.is_empty())?;
            rest.split_off_first();
            Some((number, line.strip_suffix(b"\r").unwrap_or(line), end.is_some()))
        })
    }
}

pub(super) struct Blocks<'a> {
    reader: Box<dyn Read + 'a>,
    pending: Vec<u8>,
    spare: (Sender<Vec<u8>>, Receiver<Vec<u8>>),
    next_line: u64,
    is_live: bool,
    is_finished: bool,
    /// Whether lines end with a carriage return alone, once that is known.
    has_bare_returns: Option<bool>,
    /// If set, line feeds inside quoted fields end no record.
    pub(super) delimiter: Option<u8>,
    /// Whether the last line lacked its line end.
    ends_open: bool,
    /// A local file, whose last line is held back if it lacks its line end and the file may still be growing.
    pub(super) growing: Option<&'a Path>,
    has_held_back: bool,
}

impl<'a> Blocks<'a> {
    pub(super) fn new(reader: impl Read + 'a, options: &Options, is_live: bool) -> Result<Self> {
        let named =
            |name: &String| Encoding::for_label_no_replacement(name.as_bytes()).ok_or(Error::Encoding(name.clone()));
        let encoding = options.encoding.as_ref().map(named).transpose()?.filter(|&known| known != encoding_rs::UTF_8);
        let mut decoder = DecodeReaderBytesBuilder::new();
        let reader = Box::new(decoder.encoding(encoding).utf8_passthru(true).strip_bom(true).build(reader));
        let (pending, has_bare_returns, delimiter, ends_open) = Default::default();
        Ok(Self {
            reader,
            pending,
            spare: channel(),
            next_line: 1,
            is_live,
            is_finished: false,
            has_bare_returns,
            delimiter,
            ends_open,
            growing: None,
            has_held_back: false,
        })
    }

    /// The text not yet taken: at least so many lines that are not blank, if there are as many.
    pub(super) fn head(&mut self, lines: usize) -> Result<&[u8]> {
        let is_whole = |line: &&[u8]| line.ends_with(b"\n") && !line.trim_ascii().is_empty();
        while !self.is_finished
            && self.pending.split_inclusive(|&byte| byte == b'\n').filter(is_whole).nth(lines - 1).is_none()
        {
            self.read_more()?;
        }
        Ok(&self.pending)
    }

    pub(super) fn is_finished(&self) -> bool {
        self.is_finished
    }

    /// Counts how the text ended. `may_be_cut` says that a last line would read well even if it had been cut short.
    pub(super) fn report_end(&self, tally: &Tally, may_be_cut: bool) {
        tally.add(OPEN_END, u64::from(self.ends_open && may_be_cut));
        tally.add(HELD_BACK, self.has_held_back.into());
    }

    /// Whether some of the text was left for a later run.
    pub(super) fn has_held_back(&self) -> bool {
        self.has_held_back
    }

    /// At the end of the text, drops what follows the last whole record, if more of that may be on its way.
    fn hold_back(&mut self, end: usize) {
        let rest = self.pending[end..].trim_ascii();
        let is_whole =
            || rest == b"# EOF" || rest.starts_with(b"{") && serde_json::from_slice::<IgnoredAny>(rest).is_ok();
        if !rest.is_empty() && self.growing.is_some_and(may_be_growing) && !is_whole() {
            self.pending.truncate(end);
            self.has_held_back = true;
        }
    }

    /// Drops the first `len` bytes of the head.
    pub(super) fn discard(&mut self, len: usize) {
        self.next_line += memchr_iter(b'\n', &self.pending[..len]).count() as u64;
        self.pending.drain(..len);
    }

    fn read_more(&mut self) -> Result<()> {
        let start = self.pending.len();
        if start > MAX_RECORD_MIB << 20 {
            return Err(Error::at(Place::Line(self.next_line), Problem::LongRecord(MAX_RECORD_MIB)));
        }
        let wanted = start.max(if self.is_live { BLOCK_BYTES / 16 } else { BLOCK_BYTES });
        let mut text = self.spare.1.try_recv().unwrap_or_else(|_| Vec::with_capacity(BLOCK_BYTES / 8 * 9));
        text.resize(start + wanted, 0);
        text[..start].copy_from_slice(&self.pending);
        let mut end = start;
        while !self.is_finished && end < if self.is_live { start + 1 } else { text.len() } {
            match self.reader.read(&mut text[end..]) {
                Ok(len) => (end, self.is_finished) = (end + len, len == 0),
                Err(error) if error.kind() == ErrorKind::Interrupted => {}
                Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(Problem::Truncated.into()),
                Err(error) => return Err(Error::of(error)),
            }
        }
        text.truncate(end);
        self.pending = text;
        if self.has_bare_returns.is_none() {
            let is_bare = |at: usize| at + 1 < end || self.is_finished;
            let has_feed = self.pending.contains(&b'\n');
            self.has_bare_returns =
                if has_feed { Some(false) } else { memchr(b'\r', &self.pending).map(is_bare).filter(|&bare| bare) };
        }
        if self.has_bare_returns == Some(true) {
            self.pending.iter_mut().for_each(|byte| *byte = if *byte == b'\r' { b'\n' } else { *byte });
        }
        if self.is_finished {
            self.hold_back(memrchr(b'\n', &self.pending).map_or(0, |at| at + 1));
        }
        Ok(())
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        let end = loop {
            let end = match self.delimiter {
                Some(delimiter) if self.is_finished && self.growing.is_some() => {
                    // The last line end may be inside quotes.
                    self.hold_back(end_of_records(&self.pending, delimiter).unwrap_or(0));
                    break self.pending.len();
                }
                _ if self.is_finished => break self.pending.len(),
                Some(delimiter) => end_of_records(&self.pending, delimiter),
                None => memrchr(b'\n', &self.pending).map(|at| at + 1),
            };
            match end {
                Some(end) => break end,
                None => self.read_more()?,
            }
        };
        let rest = self.pending.split_off(end);
        let text = std::mem::replace(&mut self.pending, rest);
        let block = Block { text, first_line: self.next_line, recycler: self.spare.0.clone() };
        self.next_line += memchr_iter(b'\n', &block.text).count() as u64;
        self.ends_open |= block.text.last().is_some_and(|&last| last != b'\n');
        Ok((end > 0).then_some(block))
    }
}

impl Iterator for Blocks<'_> {
    type Item = Result<Block>;

    fn next(&mut self) -> Option<Self::Item> {
        self.next_block().transpose()
    }
}

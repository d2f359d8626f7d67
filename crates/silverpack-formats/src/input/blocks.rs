//! Text, cut into blocks of whole records that can be parsed on any thread.

use std::io::{ErrorKind, Read};
use std::sync::mpsc::{Receiver, Sender, channel};

use encoding_rs::Encoding;
use encoding_rs_io::DecodeReaderBytesBuilder;
use memchr::{memchr, memchr_iter, memrchr};

use super::csv::split::end_of_records;
use super::{Error, Options, Place, Problem, Result};

const BLOCK_BYTES: usize = 1 << 20;
const MAX_RECORD_MIB: usize = 64;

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
    pub(super) ends_open: bool,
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
        Ok(())
    }

    fn next_block(&mut self) -> Result<Option<Block>> {
        let end = loop {
            let end = match self.delimiter {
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

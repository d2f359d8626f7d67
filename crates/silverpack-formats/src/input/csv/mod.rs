//! CSV and TSV.

mod header;
pub(super) mod split;

use std::sync::atomic::{AtomicU64, Ordering};

use memchr::memchr_iter;
use silverpack::series::Omission;

use self::split::Records;
use super::blocks::{Block, Blocks};
use super::error::Outcome;
use super::job::{Bad, Job};
use super::table::{self, Cell, Header, Rows};
use super::{Place, Problem, Result, parts};
use crate::formula::{GUARD, unguarded};

const TITLES: Omission = Omission("lines above the header skipped");
const HEADERS: Omission = Omission("repeats of the header skipped");
/// How many lines of a live stream may come before its first row of data.
const MAX_LIVE_HEAD: usize = 200;

struct Chunk<'a> {
    block: Block,
    delimiter: u8,
    /// The header as it was written. Files that were joined have it again.
    header_text: &'a [u8],
    repeated_headers: AtomicU64,
    /// Whether a scan wrote it, and so guarded its text.
    is_guarded: bool,
}

impl Rows for Chunk<'_> {
    fn size(&self) -> usize {
        self.block.text.capacity()
    }

    #[inline]
    fn for_each(
        &self,
        header: &Header,
        mut visit: impl FnMut(&[Cell<'_>]) -> Outcome,
        mut fail: impl FnMut(Bad) -> Result<()>,
    ) -> Result<()> {
        let (text, expected) = (&self.block.text[..], header.names.len() - header.partitions.len());
        let has_guards = self.is_guarded && text.contains(&GUARD);
        let (mut records, mut cells) = (Records::new(text, self.delimiter), Vec::new());
        let (mut line, mut counted, mut repeated_headers) = (self.block.first_line, 0, 0);
        while let Some((range, soundness)) = records.next(&mut cells) {
            let is_empty = |cell: &Cell<'_>| matches!(cell, Cell::Bare([]) | Cell::Quoted([]));
            let record = &text[range.clone()];
            if soundness.is_ok() && cells.iter().all(is_empty) {
                continue;
            }
            // The header has at most a byte-order mark before it and a carriage return after.
            if record.len().wrapping_sub(self.header_text.len()) <= 4 && self.is_header(record) {
                repeated_headers += 1;
                continue;
            }
            for cell in cells.iter_mut().take_while(|_| has_guards) {
                if let Cell::Bare(text) | Cell::Quoted(text) = cell {
                    *text = unguarded(text);
                }
            }
            let outcome = soundness.and_then(|()| match cells.get(expected..) {
                Some(more) if more.iter().all(is_empty) => {
                    cells.truncate(expected);
                    cells.extend(
                        header.partitions.iter().map(|(_, text)| text.as_deref().map_or(Cell::Null, Cell::Text)),
                    );
                    visit(&cells)
                }
                None if range.end == text.len() => Err(Problem::Truncated.into()),
                _ => Err(Problem::FieldCount { found: cells.len(), expected }.into()),
            });
            if let Err(problem) = outcome {
                line += memchr_iter(b'\n', &text[counted..range.start]).count() as u64;
                counted = range.start;
                fail(Bad { place: Place::Line(line), problem, record: record.trim_ascii_end().into() })?;
            }
        }
        self.repeated_headers.store(repeated_headers, Ordering::Relaxed);
        Ok(())
    }
}

impl Chunk<'_> {
    fn is_header(&self, record: &[u8]) -> bool {
        record.strip_prefix("\u{feff}".as_bytes()).unwrap_or(record).trim_ascii() == self.header_text
    }
}

/// `usual` is the delimiter that the file's name suggests.
pub(super) fn read(job: &mut Job<'_>, mut blocks: Blocks<'_>, usual: Option<u8>) -> Result<()> {
    let mut lines = job.options.skip_lines.unwrap_or(0).saturating_add(1);
    let mut found = loop {
        blocks.head(lines)?;
        let is_all = blocks.is_finished();
        let head = blocks.head(1)?;
        let whole = if is_all { head.len() } else { memchr::memrchr(b'\n', head).map_or(0, |at| at + 1) };
        match header::find(&head[..whole], usual, job.options) {
            Ok(found) if found.has_data => break found,
            found if is_all || lines > MAX_LIVE_HEAD => break found?,
            _ => lines += 1,
        }
    };
    found.header.add_partitions(parts::partitions(job.path));
    let is_guarded = !job.options.raw_text && found.header.is_scan(job.options);
    for name in found.header.names.iter_mut().filter(|name| is_guarded && unguarded(name.as_bytes()).len() < name.len())
    {
        name.remove(0);
    }
    job.tally.add(TITLES, found.skipped as u64);
    blocks.discard(found.end);
    blocks.delimiter = Some(found.delimiter);
    let chunk = |block| Chunk {
        block,
        delimiter: found.delimiter,
        header_text: &found.text,
        repeated_headers: 0.into(),
        is_guarded,
    };
    let mut chunks = blocks.by_ref().map(|block| block.map(chunk));
    let (layout, taken) = table::settle(job, found.header, &mut chunks)?;
    table::check_columns(&layout, job.options)?;
    let tally = job.tally;
    job.run(taken.into_iter().map(Ok).chain(chunks), |chunk, parsed| {
        table::parse(&layout, &chunk, parsed, tally)
            .inspect(|()| tally.add(HEADERS, chunk.repeated_headers.into_inner()))
    })?;
    blocks.report_end(tally, true);
    Ok(())
}

//! The write-ahead logs: the newest checkpoint, the segments of `wal/` after it, then those of `wbl/`.
//!
//! They hold every sample that is not in a block yet, but for any that only [`saved`] chunks still have.

mod frames;
mod head;
mod records;
mod references;
mod replay;
mod saved;
mod shard;

use std::path::{Path, PathBuf};

use rayon::prelude::*;

use self::frames::{Decompressor, Frame};
use self::head::Head;
use self::records::Record;
use self::replay::Replay;
use self::saved::Saved;
use super::{Context, Error};
use crate::series::Omission;
use crate::source::Source;
use crate::storage::Entry;
use crate::{Damage, Result};

pub(super) const FOLDER: &str = "wal";
const CHECKPOINT: &str = "checkpoint.";
/// Records are taken this many bytes a thread at a time, so that what is parsed is still in the cache when it is used.
const BYTES_A_THREAD: usize = 512 << 10;
const TORN: Omission = Omission("unfinished record at the end of a log left out");

/// The files, or the folders, named `prefix` and a number, by number.
fn numbered(entries: &[Entry], prefix: &str) -> Vec<(u64, PathBuf)> {
    let number = |entry: &Entry| {
        entry.name().strip_prefix(prefix)?.parse().ok().filter(|_| entry.is_folder != prefix.is_empty())
    };
    let mut found: Vec<_> = entries.iter().filter_map(|entry| Some((number(entry)?, entry.path.clone()))).collect();
    found.sort();
    found
}

/// Whether a folder with these entries is a log.
pub(super) fn is_log(entries: &[Entry]) -> bool {
    ["", CHECKPOINT].iter().any(|prefix| !numbered(entries, prefix).is_empty())
}

/// Replays the logs of the data directory. Samples before `floor` are in its blocks.
pub(super) fn open(
    context: Context<'_>,
    directory: &Path,
    late_log: Option<&Path>,
    saved_chunks: Option<&Path>,
    floor: i64,
) -> Result<Source> {
    let list = |folder: &Path| Ok::<_, crate::Error>(context.storage.list(folder)?.unwrap_or_default());
    // These come first, so that on a running server the logs are the newer of the two.
    let (saved, chunks) = Saved::list(context, saved_chunks)?;
    let log = directory.join(FOLDER);
    let entries = list(&log)?;
    let mut reader = Reader { context, replay: Replay::new(floor, chunks), bytes: 0 };
    let checkpoint = numbered(&entries, CHECKPOINT).pop();
    if let Some((_, folder)) = &checkpoint {
        reader.read(folder, &list(folder)?, Some(0), false)?;
        // An agent, unlike a server, saves no chunks.
        if saved_chunks.is_none() {
            reader.replay.drop_placeholders(context.tally);
        }
    }
    reader.read(&log, &entries, checkpoint.map(|(last, _)| last.saturating_add(1)), true)?;
    if let Some(folder) = late_log {
        reader.replay.is_late = true;
        reader.read(folder, &list(folder)?, None, true)?;
    }
    Head::open(reader.replay, saved, &log, directory, reader.bytes, context.tally)
}

struct Reader<'a> {
    context: Context<'a>,
    replay: Replay,
    bytes: u64,
}

impl Reader<'_> {
    /// Replays the segments from number `first` on, or all that there are.
    fn read(&mut self, folder: &Path, entries: &[Entry], first: Option<u64>, is_growing: bool) -> Result<()> {
        let mut segments = numbered(entries, "");
        segments.retain(|&(number, _)| Some(number) >= first);
        let mut expected = first;
        for &(number, _) in &segments {
            if let Some(number) = expected.filter(|&expected| expected != number) {
                return Err(Error::MissingSegment { path: folder.to_owned(), number }.into());
            }
            expected = Some(number.saturating_add(1));
        }
        // A server that starts again opens a new segment before it repairs the last, so empty ones do not count.
        let mut newest = None;
        while newest.is_none()
            && let Some((_, path)) = segments.pop()
        {
            newest = Some((self.context.storage.read(&path)?, path)).filter(|(bytes, _)| !bytes.is_empty());
        }
        for (_, path) in &segments {
            self.replay_segment(&self.context.storage.read(path)?, path, false)?;
        }
        newest.map_or(Ok(()), |(bytes, path)| self.replay_segment(&bytes, &path, is_growing))
    }

    fn replay_segment(&mut self, bytes: &[u8], path: &Path, may_be_torn: bool) -> Result<()> {
        let (mut waiting, mut size, mut parsed) = (Vec::new(), 0, Vec::new());
        // Part of replaying is serial, so other threads parse the next records meanwhile.
        let mut advance = |frames: Vec<Frame<'_>>| {
            let (mut earlier, replay) = (std::mem::take(&mut parsed), &mut self.replay);
            rayon::join(move || replay.apply(&mut earlier), || parse(frames)).1.map(|next| parsed = next)
        };
        let is_torn = frames::for_each(bytes, may_be_torn, |frame| {
            size += size_of::<Frame<'_>>() + frame.most_bytes();
            waiting.push(frame);
            if size < BYTES_A_THREAD * rayon::current_num_threads() {
                return Ok(());
            }
            size = 0;
            advance(std::mem::take(&mut waiting))
        });
        // Of two faults, the earlier is reported.
        let is_torn = advance(waiting).and(is_torn).map_err(|damage| damage.in_file(path, 0))?;
        self.replay.apply(&mut parsed);
        self.context.tally.add(TORN, is_torn.into());
        self.bytes += bytes.len() as u64;
        Ok(())
    }
}

fn parse(frames: Vec<Frame<'_>>) -> Result<Vec<Record>, Damage> {
    let parse = |decompressor: &mut Decompressor, frame: Frame<'_>| {
        // Positions inside a record mean nothing in the file.
        let record = decompressor.record(&frame).and_then(|record| records::parse(record).map_err(|it| it.fault));
        record.map_err(|fault| fault.at(frame.offset))
    };
    // Rayon's own collection of results would pick any one of the errors.
    frames.into_par_iter().map_init(Decompressor::default, parse).collect::<Vec<_>>().into_iter().collect()
}

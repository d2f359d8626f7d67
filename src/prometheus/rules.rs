//! Which of a folder's blocks count, going by their `meta.json` and their marks.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use super::Resolution;
use super::meta::{Meta, SHARD, TENANT};
use crate::series::{Omission, Span, Tally};
use crate::storage::Entry;

const MARKED: Omission = Omission("blocks marked for deletion left out");
const SUPERSEDED: Omission = Omission("blocks left out because a compacted block replaces them");
const REPEATED: Omission = Omission("further copies of a block left out");
const DOWNSAMPLED: Omission = Omission("downsampled blocks left out (--resolution reads them)");
const RAW: Omission = Omission("raw blocks left out (add `raw` to --resolution to read them)");

/// A block that has not been opened yet.
pub(super) struct Candidate {
    pub(super) path: PathBuf,
    pub(super) entries: Vec<Entry>,
    pub(super) meta: Meta,
    /// Whether Thanos or Mimir has marked it for deletion.
    pub(super) is_marked: bool,
}

fn leave_out(blocks: &mut Vec<Candidate>, tally: &Tally, why: Omission, mut test: impl FnMut(&Candidate) -> bool) {
    tally.add(why, blocks.extract_if(.., |block| test(block)).count() as u64);
}

/// Removes the blocks that a server would not read.
pub(super) fn keep_live(blocks: &mut Vec<Candidate>, tally: &Tally) {
    leave_out(blocks, tally, MARKED, |block| block.is_marked);
    let mut seen = BTreeSet::new();
    leave_out(blocks, tally, REPEATED, |block| {
        !seen.insert((block.meta.ulid.clone(), block.meta.note(TENANT).map(String::from)))
    });

    // Cortex's partitions share out their parents' series, so it takes all of them to replace a parent.
    let mut partitions = BTreeMap::<_, BTreeSet<_>>::new();
    for partition in blocks.iter().filter_map(|block| block.meta.partition()) {
        partitions.entry((partition.group, partition.count)).or_default().insert(partition.id);
    }
    let is_complete =
        |meta: &&Meta| meta.partition().is_none_or(|it| partitions[&(it.group, it.count)].len() >= it.count);
    // A downsampled block copies its raw twin's parents, and one of Mimir's shards holds only part of theirs.
    let claim =
        |meta: &Meta, ulid: &str, shard: Option<&str>| (ulid.to_owned(), meta.resolution(), shard.map(String::from));
    let metas = blocks.iter().map(|block| &block.meta).filter(is_complete);
    let replaced: BTreeSet<_> =
        metas.flat_map(|meta| meta.parents().map(move |ulid| claim(meta, ulid, meta.note(SHARD)))).collect();
    leave_out(blocks, tally, SUPERSEDED, |Candidate { meta, .. }| {
        [None, meta.note(SHARD)].into_iter().any(|shard| replaced.contains(&claim(meta, &meta.ulid, shard)))
    });
    leave_out(blocks, tally, MARKED, |block| block.meta.compaction.deletable);
}

/// Removes the blocks of other resolutions. With none named, raw blocks stay.
pub(super) fn keep_resolutions(blocks: &mut Vec<Candidate>, wanted: &[Resolution], tally: &Tally) {
    let wanted = if wanted.is_empty() { &[Resolution::RAW] } else { wanted };
    leave_out(blocks, tally, RAW, |block| {
        block.meta.resolution() == Resolution::RAW && !wanted.contains(&Resolution::RAW)
    });
    leave_out(blocks, tally, DOWNSAMPLED, |block| !wanted.contains(&block.meta.resolution()));
}

/// The times in downsampled blocks that no raw block with the same external labels covers, finest first.
pub(super) fn only_downsampled(blocks: &[Candidate]) -> Vec<(&Candidate, Span)> {
    let stream = |block| Meta::external_labels(block).collect::<Vec<_>>();
    let (mut raw, mut downsampled): (Vec<_>, Vec<_>) =
        blocks.iter().partition(|block| block.meta.resolution() == Resolution::RAW);
    raw.sort_by_key(|block| block.meta.min_time);
    downsampled.sort_by_key(|block| block.meta.resolution());
    let mut covered = BTreeMap::<_, Vec<Span>>::new();
    raw.iter().for_each(|block| covered.entry(stream(&block.meta)).or_default().push(block.meta.span()));
    let mut gaps = Vec::new();
    for block in downsampled {
        let mut rest = block.meta.span();
        for span in covered.get(&stream(&block.meta)).into_iter().flatten() {
            if span.overlaps(rest) {
                gaps.extend((rest.min < span.min).then(|| (block, Span { min: rest.min, max: span.min - 1 })));
                rest.min = span.max + 1;
            }
        }
        gaps.extend((!rest.is_empty()).then_some((block, rest)));
    }
    gaps
}

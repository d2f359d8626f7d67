//! Tells a file that is read by range which of its parts a scan is about to need.

use std::ops::Range;
use std::sync::atomic::Ordering;

use super::Archive;
use super::cursor::may_match;
use super::group::Group;
use super::page::Page;
use crate::Result;
use crate::file::layout::{NumberedPart, PageRecord};
use crate::source::{Ids, Selection};

/// Timelines or labels this small cost less than finding out which of them are needed.
const FEW_TIMELINE_BYTES: u64 = 512 << 10;
const FEW_LABEL_BYTES: u64 = 2 << 20;

/// Announces the series tables and page tables of `groups`.
pub(super) fn group_indexes(archive: &Archive, groups: &[usize]) -> Result<()> {
    if archive.blob.resident().is_none() {
        let records = &archive.tables()?.groups;
        let ranges =
            groups.iter().flat_map(|&group| [records[group].labels.range(), records[group].page_table.range()]);
        archive.blob.prefetch(&ranges.collect::<Vec<_>>());
    }
    Ok(())
}

/// Announces all sets and values, if they are small and this is the first time that any is needed.
pub(super) fn labels(archive: &Archive) -> Result<()> {
    if archive.blob.resident().is_none() && !archive.has_announced_labels.swap(true, Ordering::Relaxed) {
        let tables = archive.tables()?;
        let extents = || tables.set_blocks.iter().map(|block| &block.extent).chain(&*tables.value_blocks);
        if extents().map(|extent| extent.size()).sum::<u64>() <= FEW_LABEL_BYTES {
            archive.blob.prefetch(&extents().map(|extent| extent.range()).collect::<Vec<_>>());
        }
    }
    Ok(())
}

/// Announces a group's pages that may hold these series' wanted samples, and every timeline if that adds little.
/// Otherwise it returns the series, for [`push_timelines`].
pub(super) fn pages(group: &Group, ids: &Ids, selection: &Selection) -> Result<Ids> {
    let archive = &group.archive;
    let is_wanted = |page: &&PageRecord| {
        let first = ids.partition_point(|&id| (id as usize) < *page.series().start());
        may_match(page, selection) && ids.get(first).is_some_and(|&id| page.series().contains(&(id as usize)))
    };
    let extents = || group.pages.iter().filter(is_wanted).flat_map(|page| [page.directory, page.payload()]);
    archive.blob.prefetch(&extents().map(|extent| extent.range()).collect::<Vec<_>>());
    let (page_bytes, timelines) =
        (extents().map(|extent| extent.size()).sum::<u64>(), &archive.tables()?.timeline_pages);
    let Some((first, last)) = timelines.first().zip(timelines.last()) else { return Ok(ids.slice(0, 0)) };
    let all = first.extent.range().start..last.extent.range().end;
    if page_bytes == 0 || all.end.saturating_sub(all.start) > FEW_TIMELINE_BYTES.max(page_bytes / 2) {
        return Ok(ids.clone());
    }
    archive.blob.prefetch(std::slice::from_ref(&all));
    Ok(ids.slice(0, 0))
}

/// Adds the timeline pages that these sorted series' chunks in `page` refer to.
pub(super) fn push_timelines(archive: &Archive, page: &Page, ids: &[u32], ranges: &mut Vec<Range<u64>>) -> Result<()> {
    if ids.is_empty() {
        return Ok(());
    }
    let parts = &archive.tables()?.timeline_pages;
    let entries = page.directory.entries.iter().filter(|entry| ids.binary_search(&entry.series.into()).is_ok());
    for slice in entries.flat_map(|entry| page.directory.slices_of(entry)) {
        let range = NumberedPart::find(parts, slice.timeline).map(|position| parts[position].extent.range());
        ranges.extend(range.filter(|range| ranges.last() != Some(range)));
    }
    Ok(())
}

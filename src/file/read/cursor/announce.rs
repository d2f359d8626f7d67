//! Tells a file that is read by range which of its parts a scan is about to need.

use std::ops::Range;

use super::pages::may_match;
use crate::Result;
use crate::file::layout::{GroupRecord, PageRecord};
use crate::file::read::Archive;
use crate::file::read::page::Page;
use crate::series::Selection;

/// Timelines this small cost less than finding out which of them are needed.
const FEW_TIMELINE_BYTES: u64 = 512 << 10;

/// Announces the labels and page tables of `groups`.
pub(super) fn group_indexes(archive: &Archive, groups: &[usize]) {
    let records = groups.iter().map(|&group| &archive.footer.groups[group]);
    let ranges = records.flat_map(|group| [group.labels.range(), group.page_table.range()]);
    archive.blob.prefetch(&ranges.collect::<Vec<_>>());
}

/// Announces a group's pages that may hold the `selected` series' wanted samples, and returns their size.
pub(super) fn pages(archive: &Archive, group: &GroupRecord, selected: &[u32], selection: &Selection) -> Result<u64> {
    let is_wanted = |page: &&PageRecord| {
        let first = selected.partition_point(|&series| (series as usize) < *page.series().start());
        may_match(page, selection)
            && selected.get(first).is_some_and(|&series| page.series().contains(&(series as usize)))
    };
    let table = archive.page_table(group)?;
    let extents = || table.iter().filter(is_wanted).flat_map(|page| [page.directory, page.payload()]);
    archive.blob.prefetch(&extents().map(|extent| extent.range()).collect::<Vec<_>>());
    Ok(extents().map(|extent| extent.size()).sum())
}

/// Announces every timeline if that adds little to `page_bytes`, and returns whether it did.
pub(super) fn all_timelines(archive: &Archive, page_bytes: u64) -> bool {
    let pages = &*archive.footer.timeline_pages;
    let Some((first, last)) = pages.first().zip(pages.last()) else { return true };
    let all = first.extent.range().start..last.extent.range().end;
    let are_few = page_bytes > 0 && all.end.saturating_sub(all.start) <= FEW_TIMELINE_BYTES.max(page_bytes / 2);
    if are_few {
        archive.blob.prefetch(std::slice::from_ref(&all));
    }
    are_few
}

/// Adds the timeline pages that the `selected` series' chunks in `page` refer to.
pub(super) fn push_timelines(archive: &Archive, page: &Page, selected: &[u32], ranges: &mut Vec<Range<u64>>) {
    if selected.is_empty() {
        return;
    }
    let entries = page.directory.entries.iter().filter(|entry| selected.binary_search(&entry.series).is_ok());
    for slice in entries.flat_map(|entry| page.directory.slices_of(entry)) {
        let range = archive.timeline_record(slice.timeline).map(|record| record.extent.range());
        ranges.extend(range.filter(|range| ranges.last() != Some(range)));
    }
}

//! Finds a series' chunks among its group's pages.

use std::ops::{Range, RangeInclusive};
use std::sync::Arc;

use super::announce;
use super::group::Group;
use super::listing::ArchiveListing;
use super::page::Page;
use crate::Result;
use crate::file::layout::PageRecord;
use crate::file::limits::SERIES_CHUNKS;
use crate::series::Span;
use crate::source::{Chunk, ChunkCursor, ChunkList, Selection};

/// Whether a page may hold wanted times and values.
pub(super) fn may_match(page: &PageRecord, selection: &Selection) -> bool {
    page.span.get().overlaps(selection.span)
        && selection.values.as_ref().is_none_or(|values| values.overlaps(page.values.get()))
}

pub(super) struct GroupCursor<'a> {
    listing: &'a ArchiveListing,
    group: Arc<Group>,
    /// The pages around the latest series, and the series for which those are the right ones.
    near: Range<usize>,
    near_series: RangeInclusive<usize>,
    latest_series: usize,
    /// For each page of the group.
    open: Vec<Option<OpenPage>>,
}

#[derive(Clone)]
struct OpenPage {
    page: Arc<Page>,
    /// What the list of chunks calls it.
    store: u32,
    /// Where the latest series' chunks ended.
    next: usize,
}

impl<'a> GroupCursor<'a> {
    pub(super) fn new(listing: &'a ArchiveListing, group: Arc<Group>) -> Self {
        let (near, near_series) = group.pages_near(0);
        Self { listing, near, near_series, latest_series: 0, open: vec![None; group.pages.len()], group }
    }

    /// Opens those of the pages near `series` that it may have wanted chunks in.
    #[cold]
    fn open_pages(&mut self, series: usize, list: &mut ChunkList) -> Result<()> {
        let (archive, mut timelines, mut held) = (&self.listing.archive, Vec::new(), 0);
        for (record, open) in self.group.pages[self.near.clone()].iter().zip(&mut self.open[self.near.clone()]) {
            if !record.series().contains(&series) || !may_match(record, &self.listing.selection) {
                continue;
            }
            if open.is_none() {
                let page =
                    self.listing.pages.get_or_load(record.directory.offset.get(), || Page::open(archive, *record))?;
                let unannounced = self.group.unannounced.get().map_or(&[][..], |ids| ids);
                announce::push_timelines(archive, &page, unannounced, &mut timelines)?;
                if archive.blob.resident().is_none() {
                    list.cached_bytes += record.payload().size();
                }
                *open = Some(OpenPage { store: list.add_store(page.clone()), page, next: 0 });
            }
            held += open.as_ref().map_or(0, |open| open.page.directory.size());
            SERIES_CHUNKS.check(held).map_err(|damage| record.directory.locate(&*archive.blob, damage))?;
        }
        if !timelines.is_empty() {
            archive.blob.prefetch(&timelines);
        }
        Ok(())
    }
}

impl ChunkCursor for GroupCursor<'_> {
    fn push_chunks(&mut self, id: u32, list: &mut ChunkList) -> Result<()> {
        let (series, first, selection) = (id as usize, list.chunks.len(), &self.listing.selection);
        self.latest_series = series;
        if !self.near_series.contains(&series) {
            (self.near, self.near_series) = self.group.pages_near(series);
        }
        for position in self.near.clone() {
            if self.open[position].is_none() {
                let record = &self.group.pages[position];
                if !record.series().contains(&series) || !may_match(record, selection) {
                    continue;
                }
                self.open_pages(series, list)?;
            }
            if let Some(OpenPage { page, store, next }) = &mut self.open[position] {
                *next = page.push_chunks(id, *next, *store, selection, &mut list.chunks)?;
            }
        }
        if list.chunks.len() > first + 1 {
            tighten(&mut list.chunks[first..]);
        }
        Ok(())
    }

    fn push_single_chunks(&mut self, ids: &[u32], room: usize, chunks: &mut Vec<Chunk>) -> Result<usize> {
        let (selection, [Some(open)]) = (&self.listing.selection, &mut self.open[self.near.clone()]) else {
            return Ok(0);
        };
        if selection.values.is_some() || !ids.first().is_some_and(|&first| self.near_series.contains(&(first as usize)))
        {
            return Ok(0);
        }
        let ids = &ids[..ids.partition_point(|&id| id as usize <= *self.near_series.end())];
        let count = open.page.push_single_chunks(ids, (&mut open.next, open.store), (selection.span, room), chunks)?;
        self.latest_series = ids[..count].last().map_or(self.latest_series, |&id| id as usize);
        Ok(count)
    }
}

/// The next range of the scan mostly starts in the pages that this one ended in. Only its chunks keep any other page,
/// so that a long series frees each payload as it is read.
impl Drop for GroupCursor<'_> {
    fn drop(&mut self) {
        let near = self.group.pages[self.near.clone()].iter().zip(self.open.drain(self.near.clone()));
        let unfinished = near.filter(|(record, _)| *record.series().end() > self.latest_series);
        self.listing.pages.keep(unfinished.filter_map(|(_, open)| Some(open?.page)).collect());
    }
}

/// Chunks take their page's span, but they are in time order: none starts before an earlier one or ends after a later one.
fn tighten(chunks: &mut [Chunk]) {
    let mut bound = Span::ALL;
    for chunk in chunks.iter_mut() {
        bound.min = bound.min.max(chunk.span.min);
        chunk.span.min = bound.min;
    }
    for chunk in chunks.iter_mut().rev() {
        bound.max = bound.max.min(chunk.span.max);
        chunk.span.max = bound.max;
    }
}

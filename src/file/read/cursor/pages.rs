//! Finds a series' chunks among its group's pages.

use std::ops::Range;
use std::sync::Arc;

use super::announce;
use crate::Result;
use crate::file::layout::{PageRecord, Records};
use crate::file::limits::SERIES_CHUNKS;
use crate::file::read::Archive;
use crate::file::read::page::Page;
use crate::series::{Chunk, Selection};

/// Whether a page may hold wanted times and values.
pub(super) fn may_match(page: &PageRecord, selection: &Selection) -> bool {
    page.span.get().overlaps(selection.span)
        && selection.values.as_ref().is_none_or(|values| values.overlaps(page.values.get()))
}

/// A group's pages, of which those around the latest series stay open.
pub(super) struct GroupPages {
    group: usize,
    latest_series: usize,
    table: Records<PageRecord>,
    /// For each page, the greatest series in it or any before, and the least in it or any after. Both rise.
    reach: Vec<(usize, usize)>,
    /// Each with where the latest series' chunks ended.
    open: Vec<Option<(Arc<Page>, usize)>>,
    current: Range<usize>,
    /// The series whose timelines are announced whenever pages open.
    unannounced: Vec<u32>,
}

impl GroupPages {
    pub(super) fn new(group: usize, table: Records<PageRecord>, unannounced: Vec<u32>) -> Self {
        let mut reach: Vec<_> = table.iter().map(|page| (*page.series().end(), *page.series().start())).collect();
        for index in 1..reach.len() {
            let mirror = reach.len() - 1 - index;
            reach[index].0 = reach[index].0.max(reach[index - 1].0);
            reach[mirror].1 = reach[mirror].1.min(reach[mirror + 1].1);
        }
        Self { group, latest_series: 0, open: vec![None; table.len()], table, reach, current: 0..0, unannounced }
    }

    /// The group, and the series in it that was asked for last.
    pub(super) fn place(&self) -> (usize, usize) {
        (self.group, self.latest_series)
    }

    pub(super) fn push_chunks(
        &mut self,
        archive: &Arc<Archive>,
        series: usize,
        selection: &Selection,
        chunks: &mut Vec<Chunk>,
    ) -> Result<()> {
        self.latest_series = series;
        let first = self.reach.partition_point(|reach| reach.0 < series);
        let near = first..self.reach.partition_point(|reach| reach.1 <= series).max(first);
        if near != self.current {
            for index in std::mem::replace(&mut self.current, near.clone()).filter(|index| !near.contains(index)) {
                self.open[index] = None;
            }
        }
        let (mut timelines, mut held) = (Vec::new(), 0);
        for (record, open) in self.table[near.clone()].iter().zip(&mut self.open[near]) {
            if record.series().contains(&series) && may_match(record, selection) {
                let (page, next) = match open {
                    Some(page) => page,
                    None => {
                        let page = Page::open(archive, *record)?;
                        announce::push_timelines(archive, &page, &self.unannounced, &mut timelines);
                        open.insert((page, 0))
                    }
                };
                held += page.directory.size();
                SERIES_CHUNKS.check(held).map_err(|damage| record.directory.locate(&*archive.blob, damage))?;
                let values = selection.values.as_ref();
                let may_match = |chunk: &Chunk| values.zip(chunk.constant).is_none_or(|(all, one)| all.contains(one));
                let positions = page.positions_of(series, *next);
                *next = positions.end;
                chunks.extend(positions.map(|position| page.chunk(position)).filter(may_match));
            }
            // Only its chunks keep a page now, so a long series frees each payload as it is read.
            if *record.series().end() <= series {
                *open = None;
            }
        }
        if !timelines.is_empty() {
            archive.blob.prefetch(&timelines);
        }
        Ok(())
    }
}

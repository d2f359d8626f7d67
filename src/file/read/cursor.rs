//! Walks an archive's selected series, opening only the groups and pages that can hold them.

mod announce;
mod pages;

use std::collections::VecDeque;
use std::sync::Arc;

use self::pages::GroupPages;
use super::Archive;
use crate::Result;
use crate::file::label_block::LabelBlock;
use crate::series::{Chunk, Found, Labels, Matcher, Provenance, Selection, Selector, SeriesCursor, SeriesList, Span};

const SERIES_AT_A_TIME: usize = 16;
const MOST_BOOKMARKS: usize = 64;

pub(super) struct ArchiveCursor {
    archive: Arc<Archive>,
    selection: Selection,
    /// The groups still to list.
    groups: std::vec::IntoIter<usize>,
    listing: Option<Listing>,
    /// The places where chunks were last asked for. A scan has one, or one for each replica that it joins.
    bookmarks: Vec<GroupPages>,
    /// The selected series of each listed group whose timelines are to be announced as its pages open.
    unannounced: VecDeque<(usize, Vec<u32>)>,
}

/// The group whose series are being listed.
struct Listing {
    group: usize,
    labels: Arc<LabelBlock>,
    selected: Vec<u32>,
    done: usize,
}

impl ArchiveCursor {
    pub(super) fn new(archive: Arc<Archive>, selection: &Selection) -> Result<Self> {
        let mut groups = Vec::new();
        for selector in selection.selectors.iter() {
            groups.extend(candidate_groups(&archive, selection, selector)?);
        }
        groups.sort_unstable();
        groups.dedup();
        if archive.blob.resident().is_none() {
            announce::group_indexes(&archive, &groups);
        }
        Ok(Self {
            archive,
            selection: selection.clone(),
            groups: groups.into_iter(),
            listing: None,
            bookmarks: Vec::new(),
            unannounced: VecDeque::new(),
        })
    }

    fn list(&mut self, group: usize) -> Result<Listing> {
        let (archive, record) = (&self.archive, &self.archive.footer.groups[group]);
        let labels = archive.labels(record)?;
        let mut selected = labels.select(&self.selection.selectors);
        let count_before = |bound: &Labels| {
            selected.partition_point(|&series| {
                let mut list = SeriesList::default();
                labels.push_labels(&[series], &mut list).is_ok() && list.get(0) < bound.as_ref()
            })
        };
        let done = self.selection.start.as_ref().map_or(0, count_before);
        if let Some(end) = self.selection.end.as_ref().map(count_before) {
            // One more, which ends the scan or reports the damage that stopped the search.
            selected.truncate(end + 1);
        }
        if done < selected.len() && archive.blob.resident().is_none() {
            let page_bytes = announce::pages(archive, record, &selected[done..], &self.selection)?;
            if !announce::all_timelines(archive, page_bytes) {
                self.unannounced.push_back((group, selected[done..].to_vec()));
            }
        }
        Ok(Listing { group, labels, selected, done })
    }

    /// The position of the nearest bookmark before a series, or of a new one, opened at the series' group.
    fn bookmark(&mut self, group: usize, series: usize) -> Result<usize> {
        let places = self.bookmarks.iter().map(GroupPages::place).zip(0..);
        let nearest = places.filter(|&(place, _)| place <= (group, series)).max().map(|(_, position)| position);
        let position = nearest.unwrap_or(self.bookmarks.len().min(MOST_BOOKMARKS - 1));
        if self.bookmarks.get(position).is_none_or(|pages| pages.place().0 != group) {
            let table = self.archive.page_table(&self.archive.footer.groups[group])?;
            let listed = self.unannounced.iter().position(|(listed, _)| *listed == group);
            let selected = listed.and_then(|position| self.unannounced.remove(position)).unwrap_or_default().1;
            let least = self.bookmarks.iter().map(|pages| pages.place().0).min().unwrap_or(0);
            self.unannounced.retain(|(listed, _)| *listed >= least);
            let pages = GroupPages::new(group, table, selected);
            self.bookmarks.splice(position..self.bookmarks.len().min(position + 1), [pages]);
        }
        Ok(position)
    }
}

/// The groups that the footer and the label index cannot rule out for one selector.
fn candidate_groups(archive: &Archive, selection: &Selection, selector: &Selector) -> Result<Vec<usize>> {
    let footer = &archive.footer;
    let metric = selector.matchers.iter().filter(|matcher| matcher.is_on_metric()).find_map(Matcher::required_value);
    let start = selection.start.as_ref().map(|start| start.as_ref().metric());
    let end = selection.end.as_ref().map(|end| end.as_ref().metric());
    let is_possible = |&group: &usize| {
        let (first, last) = (&*footer.group_metrics[2 * group], &*footer.group_metrics[2 * group + 1]);
        footer.groups[group].span.get().overlaps(selection.span)
            && start.as_deref().is_none_or(|start| start <= last)
            && end.as_deref().is_none_or(|end| first <= end)
            && metric.is_none_or(|metric| first <= metric && metric <= last)
            && (first != last || selector.allows_metric(first))
    };
    let mut groups: Vec<_> = (0..footer.groups.len()).filter(is_possible).collect();
    for matcher in selector.matchers.iter().filter(|matcher| !matcher.is_on_metric()) {
        if groups.len() > 2
            && let Some(value) = matcher.required_value()
            && let Some(holds) = archive.groups_with(matcher.label(), value)?
        {
            groups.retain(|&group| holds[group]);
        }
    }
    Ok(groups)
}

impl SeriesCursor for ArchiveCursor {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        let Listing { group, labels, selected, done } = loop {
            match &mut self.listing {
                Some(listing) if listing.done < listing.selected.len() => break listing,
                _ => match self.groups.next() {
                    Some(group) => self.listing = Some(self.list(group)?),
                    None => return Ok(()),
                },
            }
        };
        let batch = &selected[*done..selected.len().min(*done + SERIES_AT_A_TIME)];
        *done += batch.len();
        let extent = self.archive.footer.groups[*group].labels;
        labels.push_labels(batch, &mut found.labels).map_err(|damage| extent.locate(&*self.archive.blob, damage))?;
        let id = |&series: &u32| {
            (*group as u64) << 32 | u64::from(labels.is_from_prometheus(series as usize)) << 16 | u64::from(series)
        };
        found.ids.extend(batch.iter().map(id));
        Ok(())
    }

    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance> {
        let (group, from_prometheus, series) = ((id >> 32) as usize, id >> 16 & 1 == 1, usize::from(id as u16));
        let (bookmark, first) = (self.bookmark(group, series)?, chunks.len());
        self.bookmarks[bookmark].push_chunks(&self.archive, series, &self.selection, chunks)?;
        tighten(&mut chunks[first..]);
        Ok(Provenance { from_prometheus, replica: None })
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

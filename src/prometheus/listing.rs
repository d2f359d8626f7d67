//! A block's selected series. Each metric is a group, and a series' id is the one in the block's postings.

use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::block::Block;
use super::entries::Entries;
use super::index::{Index, Posting, PostingsList};
use super::order;
use super::postings::{Candidates, IdSet};
use super::segment::Segment;
use super::tombstones::push_surviving;
use crate::series::Span;
use crate::source::{Chunk, ChunkCursor, ChunkList, Ids, LabelReader, Listing, Outline, Selection, Size};
use crate::{Fault, Result};

/// The index gives no lengths. Prometheus cuts chunks at about half of this, and longer ones still read.
const LIKELY_RECORD_BYTES: u64 = 2048;
/// A guess at a series' labels, beside the longest symbol.
const LIKELY_LABEL_BYTES: u64 = 256;

pub(super) struct BlockListing {
    block: Arc<Block>,
    selection: Selection,
    /// For each selector.
    candidates: Vec<Candidates>,
    metrics: Vec<Metric>,
    /// The size of all series, and the share of them that the candidates are at most.
    size: Size,
    share: f64,
    disordering_lists: OnceLock<Vec<PostingsList>>,
}

struct Metric {
    name: Bytes,
    series: u32,
    /// The offset of its postings list. Series without a metric name have none.
    list: Option<u64>,
}

impl BlockListing {
    pub(super) fn new(block: Arc<Block>, selection: &Selection) -> Result<Self> {
        let index = block.index()?;
        let candidates = selection.selectors.iter().map(|selector| Candidates::of(index, selector));
        let candidates = candidates.collect::<Result<Vec<_>>>()?;
        let most = candidates.iter().map(Candidates::count).sum::<Option<usize>>();
        let series = index.all_series()?.map(|all| index.series_count(all)).transpose()?;
        let metrics = if most == Some(0) { Vec::new() } else { metrics(index, selection, series)? };
        let series = series.unwrap_or(0) as u64;
        let label_bytes = series * (LIKELY_LABEL_BYTES + index.longest_symbol as u64);
        let listing = Self {
            selection: Selection { span: block.stored_span(selection.span), ..selection.clone() },
            candidates,
            metrics,
            size: Size { series, samples: block.samples, label_bytes },
            share: most.map_or(1.0, |most| (most as f64 / series as f64).min(1.0)),
            disordering_lists: OnceLock::new(),
            block: block.clone(),
        };
        if !index.file.is_resident() {
            // Announced one metric at a time, the entries would cost a round trip for each.
            let mut pages = Vec::new();
            for metric in &listing.metrics {
                index.add_pages_of(&listing.ids(index, metric)?, &mut pages);
            }
            index.file.blob.prefetch(&pages);
        }
        Ok(listing)
    }

    /// Calls `visit` with the segment, offset and span of each of a series' chunks that may hold wanted times.
    #[inline(always)]
    pub(super) fn for_each_chunk<'a>(
        &'a self,
        entries: &mut Entries<'_>,
        id: u32,
        mut visit: impl FnMut(&'a Arc<Segment>, u32, Span) -> Result<()>,
    ) -> Result<()> {
        entries.chunks(id, |span, reference| {
            if !span.overlaps(self.selection.span) {
                return Ok(());
            }
            let missing = || {
                Fault::Invalid("chunk reference: a file is missing from chunks/")
                    .in_file(self.block.index_blob.path(), 0)
            };
            visit(self.block.segments.get((reference >> 32) as usize).ok_or_else(missing)?, reference as u32, span)
        })
    }

    /// Whether the index has these rising `ids` of a group in a scan's order.
    fn is_stored_in_order(&self, index: &Index, group: usize, ids: &[u32]) -> Result<bool> {
        let [first, .., last] = *ids else { return Ok(true) };
        let lists = match self.disordering_lists.get() {
            Some(lists) => lists,
            // Sorting costs less than fetching the lists.
            None if !index.file.is_resident() && !index.disordering_lists.is_empty() => return Ok(false),
            None => {
                let lists = index.disordering_lists.iter().map(|&list| index.list(list)).collect::<Result<_>>()?;
                self.disordering_lists.get_or_init(|| lists)
            }
        };
        Ok(self.metrics[group].list.is_some() && !lists.iter().any(|list| list.has_any(first, last)))
    }

    fn ids(&self, index: &Index, metric: &Metric) -> Result<Vec<u32>> {
        let mut ids: Vec<_> = match metric.list {
            Some(list) => index.list(list)?.ids().collect(),
            None => nameless(index)?,
        };
        if !self.selection.has_every_series() {
            let all = self.selection.selectors.iter().zip(&self.candidates);
            let allowed: Vec<_> = all.filter(|(selector, _)| selector.allows_metric(&metric.name)).collect();
            ids.retain(|&id| allowed.iter().any(|(_, candidates)| candidates.contains(id)));
        }
        Ok(ids)
    }
}

/// The metrics that `selection` allows, in order. The block has `series` in all, if it says.
fn metrics(index: &Index, selection: &Selection, series: Option<usize>) -> Result<Vec<Metric>> {
    let is_allowed = |name: &[u8]| selection.selectors.iter().any(|selector| selector.allows_metric(name));
    let mut named = index.metrics()?;
    named.sort_by_key(|metric| metric.value);
    // Series without a name are what the metrics leave of the total, so counting them takes every metric.
    let total = series.filter(|_| is_allowed(b""));
    named.retain(|metric| total.is_some() || is_allowed(metric.value));
    index.announce_lists(&named);
    let metric = |it: &Posting<'_>| {
        Ok(Metric { name: index.share(it.value), series: index.series_count(it.list)? as u32, list: Some(it.list) })
    };
    let mut metrics = named.iter().map(metric).collect::<Result<Vec<_>>>()?;
    let nameless = total.map_or(0, |all| all.abs_diff(metrics.iter().map(|it| it.series as usize).sum()));
    if nameless > 0 {
        metrics.insert(0, Metric { name: Bytes::new(), series: nameless as u32, list: None });
    }
    metrics.retain(|metric| is_allowed(&metric.name));
    Ok(metrics)
}

/// The series in none of the metrics' lists.
fn nameless(index: &Index) -> Result<Vec<u32>> {
    let Some(all) = index.all_series()? else { return Ok(Vec::new()) };
    let named = IdSet::of(index, &index.metrics()?)?;
    Ok(index.list(all)?.ids().filter(|&id| !named.contains(id)).collect())
}

impl Listing for BlockListing {
    fn group_count(&self) -> usize {
        self.metrics.len()
    }

    fn outline(&self, group: usize) -> Outline<'_> {
        let Metric { name, series, .. } = &self.metrics[group];
        let size = self.size.of((f64::from(*series) * self.share).ceil() as u64);
        Outline { first_metric: name, last_metric: name, size }
    }

    fn series(&self, group: usize) -> Result<Ids> {
        let index = self.block.index()?;
        let mut ids = self.ids(index, &self.metrics[group])?;
        if self.selection.wants_order && !self.is_stored_in_order(index, group, &ids)? && index.has_ordered_symbols() {
            order::sort(index, &mut ids)?;
        }
        Ok(ids.into())
    }

    fn is_sorted(&self, group: usize, ids: &[u32]) -> Result<bool> {
        let index = self.block.index()?;
        // The test of the symbols is slow, so it is made only once some metric has needed it.
        let is_in_order = ids.is_sorted() && self.is_stored_in_order(index, group, ids)?;
        Ok(is_in_order || self.selection.wants_order && index.has_ordered_symbols())
    }

    fn may_repeat_series(&self) -> bool {
        self.block.index().is_ok_and(|index| index.has_empty_values)
    }

    fn labels(self: Arc<Self>, _: usize) -> Result<Arc<dyn LabelReader>> {
        Ok(self.block.clone())
    }

    fn label_values(&self, label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let postings = self.block.index()?.postings(label)?;
        postings.iter().filter(|posting| !posting.value.is_empty()).for_each(|posting| visit(posting.value));
        Ok(())
    }

    fn is_remote(&self) -> bool {
        !self.block.is_resident()
    }

    fn announce(&self, series: &[(usize, &[u32])]) -> Result<()> {
        if self.block.is_resident() {
            return Ok(());
        }
        let (index, mut ranges) = (self.block.index()?, Vec::new());
        let ids: Vec<_> = series.iter().flat_map(|(_, ids)| *ids).copied().collect();
        let mut entries = index.entries(&ids);
        for id in ids {
            self.for_each_chunk(&mut entries, id, |segment, offset, _| {
                ranges.push((segment, u64::from(offset)..u64::from(offset) + LIKELY_RECORD_BYTES));
                Ok(())
            })?;
        }
        ranges.sort_by_key(|(segment, _)| Arc::as_ptr(segment));
        for ranges in ranges.chunk_by(|(a, _), (b, _)| Arc::ptr_eq(a, b)) {
            ranges[0].0.blob.prefetch(&ranges.iter().map(|(_, range)| range.clone()).collect::<Vec<_>>());
        }
        Ok(())
    }

    fn cursor(&self, _: usize) -> Result<Box<dyn ChunkCursor + '_>> {
        Ok(Box::new(BlockCursor { listing: self, entries: self.block.index()?.entries(&[]), latest: None }))
    }
}

struct BlockCursor<'a> {
    listing: &'a BlockListing,
    entries: Entries<'a>,
    /// The segment of the latest chunk, and what the list of chunks calls it.
    latest: Option<(&'a Arc<Segment>, u32)>,
}

impl ChunkCursor for BlockCursor<'_> {
    fn push_chunks(&mut self, id: u32, list: &mut ChunkList) -> Result<()> {
        let (first, deleted) = (list.chunks.len(), self.listing.block.tombstones.of(id.into()));
        self.listing.for_each_chunk(&mut self.entries, id, |segment, offset, span| {
            let chunk = match segment.chunk_in_place(offset, span) {
                Some(chunk) => {
                    self.latest.take_if(|(latest, _)| !Arc::ptr_eq(latest, segment));
                    Chunk {
                        store: self.latest.get_or_insert_with(|| (segment, list.add_store(segment.clone()))).1,
                        ..chunk
                    }
                }
                None => {
                    let (loose, chunk) = segment.fetch_chunk(offset, span)?;
                    Chunk { store: list.add_store(Arc::new(loose)), ..chunk }
                }
            };
            push_surviving(chunk, deleted, &mut list.chunks);
            Ok(())
        })?;
        // Faulty writers have left chunks out of order.
        if !list.chunks[first..].is_sorted_by_key(|chunk| chunk.span.min) {
            list.chunks[first..].sort_by_key(|chunk| chunk.span.min);
        }
        Ok(())
    }
}

//! Walks a block's selected series, a metric at a time: the index sorts `le` as text, so each metric is sorted again.

use std::sync::Arc;

use super::block::Block;
use super::index::Index;
use super::tombstones::push_surviving;
use crate::series::{Chunk, Found, METRIC_NAME, Provenance, Selection, Selector, SeriesCursor};
use crate::{Damage, Fault, Result};

/// Many blocks are open at once, so each holds the labels of about this many series only.
const SERIES_AT_A_TIME: usize = 128;

pub(super) struct BlockCursor {
    block: Arc<Block>,
    selection: Selection,
    /// The only series that can match, sorted, if the postings narrow them down.
    candidates: Option<Vec<u32>>,
    /// Whether conditions on labels other than the name still have to be checked.
    needs_matching: bool,
    /// The postings lists of the metrics still to come.
    metrics: std::vec::IntoIter<u64>,
    /// Series without a metric name, which come first.
    nameless: Vec<u32>,
    /// The rest of a large metric, in order.
    queue: std::vec::IntoIter<u32>,
    sorted: Found,
}

impl BlockCursor {
    pub(super) fn new(block: Arc<Block>, selection: &Selection) -> Result<Self> {
        let index = block.index()?;
        let plan = || {
            let mut metrics = index.postings(METRIC_NAME.as_bytes())?;
            metrics.sort_by_key(|metric| metric.value);
            let nameless = if selection.allows_metric(b"") {
                nameless(index, metrics.iter().map(|metric| metric.list))?
            } else {
                Vec::new()
            };
            let wanted =
                metrics.iter().filter(|metric| selection.allows_metric(metric.value)).map(|metric| metric.list);
            let each = selection.selectors.iter().map(|selector| candidates(index, selector));
            let candidates = each.collect::<Result<Option<Vec<_>>, _>>()?.map(|lists| distinct(lists.concat()));
            Ok((wanted.collect::<Vec<_>>(), nameless, candidates))
        };
        let (metrics, nameless, candidates) = plan().map_err(|damage| block.in_index(damage))?;
        let needs_matching =
            selection.selectors.iter().flat_map(|selector| &selector.matchers).any(|matcher| !matcher.is_on_metric());
        let (queue, sorted) = Default::default();
        Ok(Self {
            block,
            selection: selection.clone(),
            candidates,
            needs_matching,
            metrics: metrics.into_iter(),
            nameless,
            queue,
            sorted,
        })
    }

    /// Adds the series that match, in the order given.
    fn read(&self, index: &Index, ids: impl Iterator<Item = u32>, found: &mut Found) -> Result<(), Damage> {
        let mut pairs = Vec::with_capacity(16);
        for id in
            ids.filter(|id| self.candidates.as_ref().is_none_or(|candidates| candidates.binary_search(id).is_ok()))
        {
            found.ids.push(u64::from(id) << 32 | u64::from(index.labels(id, &mut pairs, &mut found.labels)?));
            if self.needs_matching && !found.labels.last().is_some_and(|labels| self.selection.matches(labels)) {
                found.truncate(found.ids.len() - 1);
            }
        }
        Ok(())
    }

    /// Adds one metric's series in order, or queues them if they are many.
    fn read_metric(&mut self, index: &Index, ids: impl Iterator<Item = u32>, found: &mut Found) -> Result<(), Damage> {
        let first = found.ids.len();
        self.read(index, ids, found)?;
        let is_large = found.ids.len() - first > 8 * SERIES_AT_A_TIME;
        if !is_large && (first..found.ids.len()).map(|position| found.labels.get(position)).is_sorted() {
            return Ok(());
        }
        let mut order: Vec<_> = (first..found.ids.len()).collect();
        order.sort_by_key(|&position| found.labels.get(position));
        if is_large {
            self.queue =
                order.iter().map(|&position| (found.ids[position] >> 32) as u32).collect::<Vec<_>>().into_iter();
            found.truncate(first);
            found.labels.shrink_to_fit();
            return Ok(());
        }
        self.sorted.truncate(0);
        order.iter().for_each(|&position| self.sorted.push(found.labels.get(position), found.ids[position]));
        found.truncate(first);
        self.sorted.labels.iter().zip(&self.sorted.ids).for_each(|(labels, &id)| found.push(labels, id));
        Ok(())
    }

    fn fill(&mut self, index: &Index, found: &mut Found) -> Result<(), Damage> {
        while found.ids.len() < SERIES_AT_A_TIME {
            if self.queue.len() > 0 {
                let ids: Vec<_> = self.queue.by_ref().take(SERIES_AT_A_TIME).collect();
                self.read(index, ids.into_iter(), found)?;
            } else if !self.nameless.is_empty() {
                let ids = std::mem::take(&mut self.nameless);
                self.read_metric(index, ids.into_iter(), found)?;
            } else if let Some(list) = self.metrics.next() {
                self.read_metric(index, index.series_ids(list)?, found)?;
            } else {
                break;
            }
        }
        Ok(())
    }
}

fn distinct(mut ids: Vec<u32>) -> Vec<u32> {
    ids.sort_unstable();
    ids.dedup();
    ids
}

/// The series in none of the metrics' lists.
fn nameless(index: &Index, lists: impl Iterator<Item = u64> + Clone) -> Result<Vec<u32>, Damage> {
    let Some(all) = index.postings(b"")?.pop() else { return Ok(Vec::new()) };
    let all = index.series_ids(all.list)?;
    if lists.clone().map(|list| index.series_count(list)).sum::<usize>() == all.len() {
        return Ok(Vec::new());
    }
    let named = union(index, lists)?;
    Ok(all.filter(|id| named.binary_search(id).is_err()).collect())
}

fn union(index: &Index, lists: impl Iterator<Item = u64>) -> Result<Vec<u32>, Damage> {
    let mut ids = Vec::new();
    for list in lists {
        ids.extend(index.series_ids(list)?);
    }
    Ok(distinct(ids))
}

/// The series that have every label that the selector needs, or `None` if it needs none but the name.
fn candidates(index: &Index, selector: &Selector) -> Result<Option<Vec<u32>>, Damage> {
    let mut common = None::<Vec<u32>>;
    for matcher in selector.matchers.iter().filter(|matcher| !matcher.is_on_metric() && !matcher.accepts(b"")) {
        let postings = index.postings(matcher.label())?;
        let mut ids =
            union(index, postings.iter().filter(|posting| matcher.accepts(posting.value)).map(|posting| posting.list))?;
        ids.retain(|id| common.as_ref().is_none_or(|common| common.binary_search(id).is_ok()));
        common = Some(ids);
    }
    Ok(common)
}

impl SeriesCursor for BlockCursor {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        let block = self.block.clone();
        self.fill(block.index()?, found).map_err(|damage| block.in_index(damage))
    }

    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance> {
        let (block, first) = (&*self.block, chunks.len());
        let deleted = block.tombstones.of(id >> 32);
        let locate = |damage| block.in_index(damage);
        block.index()?.chunks((id >> 32) as u32, id as u32, locate, |span, reference| {
            if span.overlaps(self.selection.span) {
                let missing = || locate(Fault::Invalid("chunk reference: a file is missing from chunks/").at(0));
                let segment = block.segments.get((reference >> 32) as usize).ok_or_else(missing)?;
                push_surviving(segment.chunk(reference as u32, span)?, deleted, chunks);
            }
            Ok(())
        })?;
        // Faulty writers have left chunks out of order.
        chunks[first..].sort_by_key(|chunk| chunk.span.min);
        Ok(Provenance::PROMETHEUS)
    }
}

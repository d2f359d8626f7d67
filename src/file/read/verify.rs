//! Checks what a scan takes on trust: that the parts cover the file, and that the indexes tell the truth.

use std::sync::Arc;

use rayon::prelude::*;
use zerocopy::IntoBytes;

use super::Archive;
use super::page::Page;
use crate::file::label_block::LabelBlock;
use crate::file::label_index;
use crate::file::layout::{PageRecord, SIGNATURE, Signature};
use crate::file::statistics::Statistics;
use crate::gorilla::{BatchDecoder, Dialect, Job};
use crate::series::{Labels, METRIC_NAME, RowsMut, Samples, SeriesList, Source, Span, Store, Stored, Wanted};
use crate::{Fault, Result, SimdLevel};

pub(super) fn archive(archive: &Arc<Archive>) -> Result<()> {
    parts(archive)?;
    archive.metadata()?;
    let footer = &archive.footer;
    let (mut last, mut postings, mut totals) = (None, Vec::new(), [0; 3]);
    for (group, record) in footer.groups.iter().enumerate() {
        let labels = archive.labels(record)?;
        let wrong = |what| Fault::Invalid(what).in_file(archive.blob.path(), record.labels.offset.get());
        series_order(archive, group, &labels, &mut last)?;
        for (name, value) in labels.pairs() {
            if footer.label_names.binary_search_by(|known| (**known).cmp(&name)).is_err() {
                return Err(wrong("list of label names"));
            }
            if !footer.label_index.is_empty() && *name != *METRIC_NAME.as_bytes() {
                postings.push((label_index::hash(&name, &value), group));
            }
        }
        let mut spans = vec![Span::EMPTY; labels.len()];
        for pages in archive.page_table(record)?.chunks(64) {
            let facts: Vec<_> = pages.par_iter().map(|&record| page(archive, record)).collect();
            for facts in facts {
                let Facts { chunks, samples, stale_markers } = facts?;
                (totals[1], totals[2]) = (totals[1] + samples, totals[2] + stale_markers);
                for (series, span) in chunks {
                    let so_far = spans.get_mut(series).filter(|so_far| so_far.max <= span.min);
                    let so_far = so_far.ok_or_else(|| wrong("order of a series' chunks"))?;
                    *so_far = so_far.union(span);
                }
            }
        }
        let covered = record.span.get().intersect(footer.summary.span.get());
        if spans.iter().any(|&span| span.is_empty() || covered.union(span) != covered) {
            return Err(wrong("span of a group"));
        }
        totals[0] += labels.len() as u64;
    }
    let stale_markers = archive.stale_markers().unwrap_or(totals[2]);
    if totals != [footer.summary.series.get(), footer.summary.samples.get(), stale_markers] {
        return Err(archive.footer_extent.locate(&*archive.blob, Fault::Invalid("total in the footer").at(0)));
    }
    label_index(archive, postings)
}

fn parts(archive: &Archive) -> Result<()> {
    let (blob, mut end) = (&*archive.blob, size_of::<Signature>() as u64);
    if blob.read(0, end)? != SIGNATURE.as_bytes() {
        return Err(Fault::Magic("a .svp archive").in_file(blob.path(), 0));
    }
    let mut extents = archive.extents()?;
    extents.sort_by_key(|(_, extent)| extent.offset.get());
    for (part, extent) in extents {
        if extent.offset.get() != end {
            return Err(Fault::Invalid("gap or overlap between parts").in_file(blob.path(), end));
        }
        extent.read(blob, part)?;
        end = extent.range().end;
    }
    Ok(())
}

/// Checks that a group's series follow `last` in order, between the metric names that the footer gives.
fn series_order(archive: &Archive, group: usize, labels: &LabelBlock, last: &mut Option<Labels>) -> Result<()> {
    let locate = |damage| archive.footer.groups[group].labels.locate(&*archive.blob, damage);
    let metrics = &*archive.footer.group_metrics[2 * group]..=&*archive.footer.group_metrics[2 * group + 1];
    let mut list = SeriesList::default();
    for series in 0..labels.len() as u32 {
        list.truncate(0);
        labels.push_labels(&[series], &mut list).map_err(locate)?;
        let current = list.get(0);
        let has_order =
            current.iter().is_sorted_by(|(a, _), (b, _)| **a == *METRIC_NAME.as_bytes() || **b == *b"le" || a < b);
        if !has_order || last.as_ref().map(Labels::as_ref) >= Some(current) || !metrics.contains(&&*current.metric()) {
            return Err(locate(Fault::Invalid("order of series").at(0)));
        }
        *last = Some(current.to_owned());
    }
    Ok(())
}

/// What a page really holds.
#[derive(Default)]
struct Facts {
    /// Each chunk's series and times.
    chunks: Vec<(usize, Span)>,
    samples: u64,
    stale_markers: u64,
}

/// Decodes a page, and checks it against its record.
fn page(archive: &Arc<Archive>, record: PageRecord) -> Result<Facts> {
    let (page, level) = (Page::open(archive, record)?, SimdLevel::default());
    let (mut facts, mut samples, mut decoder) = (Facts::default(), Samples::default(), None);
    for (position, entry) in page.directory.entries.iter().enumerate() {
        let (chunk, len) = (page.chunk(position), entry.samples as usize);
        samples.times.resize(len, 0);
        samples.words.resize(len, 0);
        samples.extras = Default::default();
        let rows = &mut RowsMut { times: &mut samples.times, words: &mut samples.words, extras: &mut samples.extras };
        if let Stored::Xor(bytes) =
            page.read(&chunk, rows, 0, Wanted { times: true, values: true, tables: true, level })?
        {
            let decoder = decoder.get_or_insert_with(|| BatchDecoder::new(Dialect::Prometheus));
            let jobs = &mut vec![Job { id: 0, bytes, first_row: 0, samples: len }];
            decoder.decode_jobs(Dialect::Prometheus, level, jobs, rows).map_err(|it| page.locate(&chunk, it.damage))?;
        }
        let span = Span::of_sorted(&samples.times);
        let Statistics { values, stale_markers } = samples.runs(0..len).map(|run| Statistics::of(level, run)).sum();
        let covers = |stated: Span, found: Span| found.is_empty() || stated.union(found) == stated;
        if !samples.times.is_sorted()
            || !covers(record.span.get(), span)
            || !covers(record.values.get(), values)
            || !record.series().contains(&(entry.series as usize))
            || entry.has_stale != (stale_markers > 0)
        {
            return Err(page.locate(&chunk, Fault::Invalid("chunk, which is not what its page says").at(0)));
        }
        facts.chunks.push((entry.series as usize, span));
        (facts.samples, facts.stale_markers) = (facts.samples + len as u64, facts.stale_markers + stale_markers);
    }
    Ok(facts)
}

/// Checks that the index has each pair of hash and group.
fn label_index(archive: &Archive, mut postings: Vec<(u32, usize)>) -> Result<()> {
    let (buckets, groups) = (&archive.footer.label_index, archive.footer.groups.len());
    let bucket_of = |&(hash, _): &(u32, usize)| label_index::bucket_of(hash, buckets.len());
    postings.sort_unstable();
    for postings in postings.chunk_by(|a, b| bucket_of(a) == bucket_of(b)) {
        buckets[bucket_of(&postings[0])].parse(&*archive.blob, "label index", |bucket| {
            let mut missing = postings.iter().map(|&(hash, group)| label_index::key(hash, group, groups)).peekable();
            label_index::for_each_key(&bucket, |key| while missing.next_if_eq(&key).is_some() {})?;
            missing.next().map_or(Ok(()), |_| Err(Fault::Invalid("label index").at(0)))
        })?;
    }
    Ok(())
}

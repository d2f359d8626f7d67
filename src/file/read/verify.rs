//! Checks what a scan takes on trust: that the parts cover the file, and that the indexes tell the truth.

use std::sync::Arc;

use rayon::prelude::*;
use zerocopy::IntoBytes;

use super::Archive;
use super::dictionary::ValueFinder;
use super::group::{Group, GroupLabels};
use super::page::Page;
use crate::file::labels::index;
use crate::file::layout::{MAGIC, PageRecord, Signature};
use crate::file::statistics::Statistics;
use crate::series::{BUCKET, Labels, METRIC_NAME, Span, unescape};
use crate::source::{Contents, LabelReader, SeriesKeys, Store};
use crate::{Fault, Result, SimdLevel};

/// The hash of a label and value, and a place that has them.
type Posting = (u32, usize);

pub(super) fn archive(archive: &Arc<Archive>) -> Result<()> {
    parts(archive)?;
    archive.metadata()?;
    let (footer, tables) = (&archive.footer, archive.tables()?);
    let (mut last, mut postings, mut totals) = (None, dictionary(archive)?, [0; 3]);
    for number in 0..tables.groups.len() {
        let group = Group::open(archive.clone(), number)?;
        series(&group, &mut last, &mut postings)?;
        let (samples, stale_markers) = pages(&group)?;
        if tables.group_counts.get(number).is_some_and(|counts| counts.samples != samples) {
            return Err(archive.invalid(archive.footer_extent, "total in the footer"));
        }
        totals = [totals[0] + group.len() as u64, totals[1] + samples, totals[2] + stale_markers];
    }
    let stale_markers = footer.stale_markers.first().map_or(totals[2], |count| count.get());
    if totals != [footer.summary.series.get(), footer.summary.samples.get(), stale_markers] {
        return Err(archive.invalid(archive.footer_extent, "total in the footer"));
    }
    label_index(archive, postings)
}

/// Checks that sets are numbered without gaps, and that each has its labels in order. Returns what the index must have.
fn dictionary(archive: &Archive) -> Result<Vec<Posting>> {
    let (tables, names) = (archive.tables()?, &archive.footer.label_names);
    if names.iter().zip(0..).any(|(name, number)| name.is_empty() || archive.label_number(name) != Some(number)) {
        return Err(archive.invalid(archive.footer_extent, "list of label names"));
    }
    (0..tables.value_blocks.len() as u32).try_for_each(|block| archive.value_block(block).map(drop))?;
    let (mut postings, mut count, mut finder) = (Vec::new(), 0, ValueFinder::default());
    for (block, part) in tables.set_blocks.iter().enumerate() {
        let (rows, mut pairs) = (archive.set_rows(block)?, Vec::new());
        for (labels, values) in (0..rows.len()).map(|position| rows.get(position)) {
            let names = || labels.iter().map(|&label| &*names[label as usize]);
            if !names().is_sorted_by(|a, b| a < b)
                || names().any(|name| name == BUCKET || name == METRIC_NAME.as_bytes())
            {
                return Err(archive.invalid(part.extent, "order of labels"));
            }
            pairs.extend(labels.iter().copied().zip(values.iter().copied()));
        }
        pairs.sort_unstable();
        for &[(label, value), ..] in pairs.chunk_by(PartialEq::eq).filter_map(<[_]>::first_chunk::<1>) {
            let value = unescape(finder.find(archive, label, value)?.bytes());
            postings.push((index::hash(&names[label as usize], &value), block));
        }
        if part.first != count || rows.len() == 0 {
            return Err(archive.invalid(part.extent, "numbering of label sets"));
        }
        count += rows.len() as u64;
    }
    Ok(postings)
}

/// Checks that a group's series follow `last` in order, and are what the footer says of them.
fn series(group: &Group, last: &mut Option<Labels>, postings: &mut Vec<Posting>) -> Result<()> {
    let (archive, tables, labels) = (&*group.archive, group.archive.tables()?, group.labels()?);
    let wrong = |what| Err(archive.invalid(group.record.labels, what));
    let mut keys = SeriesKeys::default();
    group.keys(&(0..labels.len() as u32).collect::<Vec<_>>(), &mut keys)?;
    let metrics = &*tables.group_metrics[2 * group.number]..=&*tables.group_metrics[2 * group.number + 1];
    let mut before = last.as_ref().map(Labels::as_ref);
    for current in keys.labels.iter() {
        let has_order =
            current.iter().is_sorted_by(|(a, _), (b, _)| **a == *METRIC_NAME.as_bytes() || **b == *BUCKET || a < b);
        if !has_order || before.replace(current) >= Some(current) || !metrics.contains(&&*current.metric()) {
            return wrong("order of series");
        }
    }
    *last = before.map(|labels| labels.to_owned());
    match labels {
        GroupLabels::Version1(block, _) => {
            for (name, value) in block.pairs() {
                if archive.label_number(&name).is_none() {
                    return wrong("list of label names");
                }
                postings.extend((*name != *METRIC_NAME.as_bytes()).then(|| (index::hash(&name, &value), group.number)));
            }
        }
        GroupLabels::Table(table) => {
            let counts = &tables.group_counts[group.number];
            let sets = counts.least_set.get()..=counts.greatest_set.get();
            if counts.series != table.len() as u32 || !table.sets.iter().all(|set| sets.contains(set)) {
                return wrong("counts of a group");
            }
        }
    }
    Ok(())
}

/// Checks a group's pages, and returns how many samples and stale markers they hold.
fn pages(group: &Group) -> Result<(u64, u64)> {
    let (archive, mut totals) = (&group.archive, (0, 0));
    let wrong = |what| archive.invalid(group.record.labels, what);
    let mut spans = vec![Span::EMPTY; group.labels()?.len()];
    let mut are_live = vec![false; spans.len()];
    for pages in group.pages.chunks(64) {
        let facts: Vec<_> = pages.par_iter().map(|&record| page(archive, record)).collect();
        for facts in facts {
            let Facts { chunks, samples, stale_markers } = facts?;
            totals = (totals.0 + samples, totals.1 + stale_markers);
            for (series, span, is_live) in chunks {
                let so_far = spans.get_mut(series).filter(|so_far| so_far.max <= span.min);
                let so_far = so_far.ok_or_else(|| wrong("order of a series' chunks"))?;
                *so_far = so_far.union(span);
                are_live[series] |= is_live;
            }
        }
    }
    let covered = group.record.span.get().intersect(archive.footer.summary.span.get());
    if spans.iter().any(|&span| span.is_empty() || covered.union(span) != covered) {
        return Err(wrong("span of a group"));
    }
    if let GroupLabels::Table(table) = group.labels()?
        && !table.flags.iter().map(|flags| flags.is_live).eq(are_live)
    {
        return Err(wrong("flag of a series that has only stale markers"));
    }
    Ok(totals)
}

fn parts(archive: &Archive) -> Result<()> {
    let (blob, mut end) = (&*archive.blob, size_of::<Signature>() as u64);
    if blob.read(0, end)? != (Signature { version: archive.footer.version.into(), magic: MAGIC }).as_bytes() {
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

/// What a page really holds.
#[derive(Default)]
struct Facts {
    /// Each chunk's series and times, and whether it has more than stale markers.
    chunks: Vec<(usize, Span, bool)>,
    samples: u64,
    stale_markers: u64,
}

/// Decodes a page, and checks it against its record.
fn page(archive: &Arc<Archive>, record: PageRecord) -> Result<Facts> {
    let (page, level) = (Page::open(archive, record)?, SimdLevel::default());
    let mut facts = Facts::default();
    for (position, entry) in page.directory.entries.iter().enumerate() {
        let (chunk, len) = (page.chunk(position, 0), entry.samples as usize);
        let samples = (&page as &dyn Store).decode(chunk)?;
        let span = Span::of_sorted(&samples.times);
        let Statistics { values, stale_markers } = samples.runs(0..len).map(|run| Statistics::of(level, run)).sum();
        let covers = |stated: Span, found: Span| found.is_empty() || stated.union(found) == stated;
        if !samples.times.is_sorted()
            || !covers(record.span.get(), span)
            || !covers(record.values.get(), values)
            || !record.series().contains(&(entry.series as usize))
            || entry.tag.has_stale() != (stale_markers > 0)
        {
            return Err(page.locate(&chunk, Fault::Invalid("chunk, which is not what its page says").at(0)));
        }
        facts.chunks.push((entry.series as usize, span, stale_markers < len as u64));
        (facts.samples, facts.stale_markers) = (facts.samples + len as u64, facts.stale_markers + stale_markers);
    }
    Ok(facts)
}

/// Checks that the index has each posting.
fn label_index(archive: &Archive, mut postings: Vec<Posting>) -> Result<()> {
    let (buckets, places) = (&archive.tables()?.label_index, archive.indexed_places()?);
    if buckets.is_empty() {
        return Ok(());
    }
    let bucket_of = |&(hash, _): &(u32, usize)| index::bucket_of(hash, buckets.len());
    postings.sort_unstable();
    for postings in postings.chunk_by(|a, b| bucket_of(a) == bucket_of(b)) {
        buckets[bucket_of(&postings[0])].parse(&*archive.blob, "label index", |bucket| {
            let mut missing = postings.iter().map(|&(hash, place)| index::key(hash, place, places)).peekable();
            index::for_each_key(&bucket, |key| while missing.next_if_eq(&key).is_some() {})?;
            missing.next().map_or(Ok(()), |_| Err(Fault::Invalid("label index").at(0)))
        })?;
    }
    Ok(())
}

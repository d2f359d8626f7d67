//! An archive's selected series: the groups that the footer and the label index cannot rule out.

use std::sync::{Arc, LazyLock};

use super::cursor::GroupCursor;
use super::group::{Group, GroupLabels};
use super::matching::Matching;
use super::page::Page;
use super::{Archive, announce};
use crate::Result;
use crate::file::limits::{GROUP_SERIES, USUAL_GROUP_LABEL_BYTES};
use crate::series::{Matcher, Selector};
use crate::source::{ChunkCursor, Ids, LabelReader, Listing, Outline, Reuse, Selection, Size};

/// The ids of a whole group are the start of these.
static EVERY_ID: LazyLock<Ids> = LazyLock::new(|| (0..GROUP_SERIES.most as u32).collect());

pub(super) struct ArchiveListing {
    pub(super) archive: Arc<Archive>,
    pub(super) selection: Selection,
    matchings: Vec<Matching>,
    /// The groups' positions in the file.
    numbers: Vec<usize>,
    groups: Reuse<Group>,
    pub(super) pages: Reuse<Page>,
}

impl ArchiveListing {
    pub(super) fn new(archive: Arc<Archive>, selection: &Selection) -> Result<Self> {
        let (tables, mut matchings, mut numbers) = (archive.tables()?, Vec::new(), Vec::new());
        for selector in selection.selectors.iter() {
            let is_possible = |&group: &usize| {
                let (first, last) = (&tables.group_metrics[2 * group], &tables.group_metrics[2 * group + 1]);
                tables.groups[group].span.get().overlaps(selection.span) && allows_metrics(selector, first, last)
            };
            let possible: Vec<_> = (0..tables.groups.len()).filter(is_possible).collect();
            let much_to_skip = possible.len() > if archive.footer.version == 1 { 2 } else { 0 };
            let Some(matching) = Matching::new(&archive, selector, much_to_skip)? else { continue };
            for group in possible {
                numbers.extend(matching.allows_group(&archive, group)?.then_some(group));
            }
            matchings.push(matching);
        }
        numbers.sort_unstable();
        numbers.dedup();
        announce::group_indexes(&archive, &numbers)?;
        let (selection, groups, pages) = (selection.clone(), Reuse::default(), Reuse::default());
        Ok(Self { archive, selection, matchings, numbers, groups, pages })
    }

    fn group(&self, position: usize) -> Result<Arc<Group>> {
        let number = self.numbers[position];
        let group = self.groups.get_or_load(number as u64, || Group::open(self.archive.clone(), number))?;
        self.groups.keep(vec![group.clone()]);
        Ok(group)
    }

    fn select(&self, group: &Group) -> Result<Ids> {
        if self.selection.has_every_series() {
            return Ok(EVERY_ID.slice(0, group.len()));
        }
        Ok(match group.labels()? {
            GroupLabels::Version1(block, _) => block.select(&self.selection.selectors).into(),
            GroupLabels::Table(table) => {
                let mut is_selected = vec![false; table.len()];
                self.matchings.iter().try_for_each(|it| it.select(&self.archive, table, &mut is_selected))?;
                (0..table.len() as u32).filter(|&id| is_selected[id as usize]).collect()
            }
        })
    }
}

/// Whether a selector may match a metric from `first` to `last`.
fn allows_metrics(selector: &Selector, first: &[u8], last: &[u8]) -> bool {
    let has_one =
        |names: &[Box<[u8]>]| names.get(names.partition_point(|name| **name < *first)).is_some_and(|it| **it <= *last);
    selector.matchers.iter().filter(|matcher| matcher.is_on_metric()).filter_map(Matcher::required_values).all(has_one)
        && (first != last || selector.allows_metric(first))
}

impl Listing for ArchiveListing {
    fn group_count(&self) -> usize {
        self.numbers.len()
    }

    fn outline(&self, group: usize) -> Outline<'_> {
        let (number, summary) = (self.numbers[group], &self.archive.footer.summary);
        let tables = self.archive.tables().expect("the tables were read to find this group");
        let (first_metric, last_metric) = (&tables.group_metrics[2 * number], &tables.group_metrics[2 * number + 1]);
        let share = |total: u64| total.div_ceil(tables.groups.len() as u64);
        let (series, samples, label_bytes) = match tables.group_counts.get(number) {
            Some(counts) => (counts.series.get().into(), counts.samples.get(), counts.label_bytes.get().into()),
            // Version 1 has only totals. Any group but the last may have ended for the size of its labels.
            None => {
                let label_bytes = if number + 1 < tables.groups.len() { USUAL_GROUP_LABEL_BYTES as u64 } else { 0 };
                (share(summary.series.get()), share(summary.samples.get()), label_bytes)
            }
        };
        Outline { first_metric, last_metric, size: Size { series, samples, label_bytes } }
    }

    fn series(&self, group: usize) -> Result<Ids> {
        let group = self.group(group)?;
        if let Some(ids) = group.selected.get() {
            return Ok(ids.clone());
        }
        let ids = self.select(&group)?;
        Ok(group.selected.get_or_init(|| ids).clone())
    }

    fn live_series(&self, group: usize) -> Result<Vec<bool>> {
        let (group, footer) = (self.group(group)?, &self.archive.footer);
        let span = group.record.span.get();
        if span.intersect(self.selection.span) != span {
            return Ok(Vec::new());
        } else if footer.stale_markers.first().is_some_and(|&count| count == 0) {
            return Ok(vec![true; group.len()]);
        }
        Ok(match group.labels()? {
            GroupLabels::Version1(..) => Vec::new(),
            GroupLabels::Table(table) => table.flags.iter().map(|flags| flags.is_live).collect(),
        })
    }

    fn labels(self: Arc<Self>, group: usize) -> Result<Arc<dyn LabelReader>> {
        Ok(self.group(group)?)
    }

    fn label_values(&self, label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let Some(number) = self.archive.label_number(label).filter(|_| !self.numbers.is_empty()) else { return Ok(()) };
        if let Some(pieces) = self.archive.tables()?.pieces.by_label.get(number as usize) {
            return pieces.iter().try_for_each(|piece| self.archive.for_each_value(piece, &mut *visit));
        }
        for group in 0..self.numbers.len() {
            if let GroupLabels::Version1(block, _) = self.group(group)?.labels()? {
                block.values(label).for_each(|value| visit(&value));
            }
        }
        Ok(())
    }

    fn cursor(&self, group: usize) -> Result<Box<dyn ChunkCursor + '_>> {
        let open = self.group(group)?;
        if self.archive.blob.resident().is_none() && open.unannounced.get().is_none() {
            let unannounced = announce::pages(&open, &self.series(group)?, &self.selection)?;
            open.unannounced.get_or_init(|| unannounced);
        }
        Ok(Box::new(GroupCursor::new(self, open)))
    }
}

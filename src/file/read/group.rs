//! One group of an archive, open for a scan.

use std::ops::{Range, RangeInclusive};
use std::sync::{Arc, OnceLock};

use super::Archive;
use super::cache::Part;
use crate::Result;
use crate::file::labels::series_table::SeriesTable;
use crate::file::labels::version1::LabelBlock;
use crate::file::layout::{GroupRecord, PageRecord, Records};
use crate::file::limits::GROUP_SERIES;
use crate::source::{CodeSpace, Ids};

pub(super) struct Group {
    pub(super) archive: Arc<Archive>,
    /// Its position in the file.
    pub(super) number: usize,
    pub(super) record: GroupRecord,
    pub(super) pages: Records<PageRecord>,
    /// For each page, the greatest series in it or any before, and the least in it or any after. Both rise.
    bounds: Vec<(usize, usize)>,
    pub(super) selected: OnceLock<Ids>,
    /// Set once its pages have been announced: the series whose timelines are to be, whenever pages open.
    pub(super) unannounced: OnceLock<Ids>,
    labels: OnceLock<Arc<GroupLabels>>,
}

pub(super) enum GroupLabels {
    Version1(LabelBlock, CodeSpace),
    Table(SeriesTable),
}

impl GroupLabels {
    pub(super) fn len(&self) -> usize {
        match self {
            Self::Version1(block, _) => block.len(),
            Self::Table(table) => table.len(),
        }
    }
}

impl Group {
    pub(super) fn open(archive: Arc<Archive>, number: usize) -> Result<Self> {
        let record = archive.tables()?.groups[number];
        let pages = archive.page_table(&record)?;
        let mut bounds: Vec<_> = pages.iter().map(|page| (*page.series().end(), *page.series().start())).collect();
        for index in 1..bounds.len() {
            let mirror = bounds.len() - 1 - index;
            bounds[index].0 = bounds[index].0.max(bounds[index - 1].0);
            bounds[mirror].1 = bounds[mirror].1.min(bounds[mirror + 1].1);
        }
        let (selected, unannounced, labels) = Default::default();
        let group = Self { archive, number, record, pages, bounds, selected, unannounced, labels };
        GROUP_SERIES.check(group.len()).map_err(|damage| record.page_table.locate(&*group.archive.blob, damage))?;
        Ok(group)
    }

    /// How many series it has, going by its pages.
    pub(super) fn len(&self) -> usize {
        self.bounds.last().map_or(0, |(greatest, _)| greatest + 1)
    }

    /// The pages among which a series' chunks are, and the series from there on for which the answer is the same.
    pub(super) fn pages_near(&self, series: usize) -> (Range<usize>, RangeInclusive<usize>) {
        let first = self.bounds.partition_point(|&(greatest, _)| greatest < series);
        let end = self.bounds.partition_point(|&(_, least)| least <= series);
        let first_ends = self.bounds.get(first).map_or(usize::MAX, |&(greatest, _)| greatest);
        let next_starts = self.bounds.get(end).map_or(usize::MAX, |&(_, least)| least);
        (first..end.max(first), series..=first_ends.min(next_starts - 1))
    }

    /// It has labels for every series of its pages.
    pub(super) fn labels(&self) -> Result<&GroupLabels> {
        if let Some(labels) = self.labels.get() {
            return Ok(labels);
        }
        let (archive, extent) = (&*self.archive, self.record.labels);
        let labels = archive.caches.get_or_load((archive.serial, Part::GroupLabels { group: self.number }), || {
            if archive.footer.version > 1 {
                let table = extent.parse(&*archive.blob, "series table", |bytes| SeriesTable::parse(&bytes))?;
                let size = 13 * table.len();
                return Ok((GroupLabels::Table(table), size));
            }
            let block = LabelBlock::parse(extent.read(&*archive.blob, "label block")?);
            let block = block.map_err(|damage| extent.locate(&*archive.blob, damage))?;
            let size = block.size();
            Ok((GroupLabels::Version1(block, CodeSpace::new()), size))
        })?;
        if labels.len() < self.len() {
            return Err(archive.invalid(extent, "count of a group's series"));
        }
        Ok(self.labels.get_or_init(|| labels))
    }
}

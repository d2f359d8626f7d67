//! Numbers one partition's groups of series, and gives their columns.

use datafusion::arrow::array::ArrayRef;
use silverpack::Result;
use silverpack::scan::{Column, Grouping, SeriesBatch};
use silverpack::series::SeriesList;

pub(super) enum Groups {
    ByLabels(Grouping),
    /// Each series is a group of its own, since `series` is among the keys.
    BySeries(SeriesList),
}

impl Groups {
    pub(super) fn new(keys: &[Column]) -> Self {
        let labels = keys.iter().map(|key| if let Column::Label(name) = key { Some(name) } else { None });
        match labels.collect::<Option<Vec<_>>>() {
            Some(labels) => Self::ByLabels(Grouping::by(labels)),
            None => Self::BySeries(SeriesList::default()),
        }
    }

    /// The group of each series.
    pub(super) fn number(&mut self, series: &SeriesBatch) -> Result<Vec<u32>> {
        let known = match self {
            Self::ByLabels(grouping) => return grouping.groups_of(series),
            Self::BySeries(known) => known,
        };
        let number = |labels| {
            // A partition never returns to a series.
            if known.last() != Some(labels) {
                known.push(labels);
            }
            known.len() as u32 - 1
        };
        Ok(series.labels()?.iter().map(number).collect())
    }

    /// Roughly the memory that they take.
    pub(super) fn size(&self) -> usize {
        match self {
            Self::ByLabels(grouping) => grouping.text_bytes() + 16 * grouping.group_count(),
            Self::BySeries(known) => known.key_bytes(),
        }
    }

    /// The column of each of `keys`, in which each of the rising `groups` fills its number of `rows`.
    pub(super) fn into_columns(self, keys: &[Column], groups: &[u32], rows: &[usize]) -> Result<Vec<ArrayRef>> {
        match self {
            Self::ByLabels(grouping) => grouping.columns(groups, rows),
            Self::BySeries(known) => {
                Ok(SeriesBatch::from(known).pick(groups).columns(keys, rows)?.into_iter().flatten().collect())
            }
        }
    }
}

//! Some series whose labels stay where they are stored until they are asked for.

use std::sync::{Arc, OnceLock};

use super::vigil::Vigil;
use crate::series::{PlainTexts, SeriesList, write_texts};
use crate::source::{LabelReader, SeriesKeys};
use crate::{Result, SimdLevel};

/// A guess at the text of one series. Too little costs a copy, and too much nothing.
const LIKELY_TEXT_BYTES: usize = 512;

/// A list of series. Their labels are read only in the form, and as far as, a caller asks.
#[derive(Clone, Default)]
pub struct SeriesBatch {
    /// The reader of each stretch of series, and where that ends.
    readers: Vec<(Arc<dyn LabelReader>, usize)>,
    ids: Vec<u32>,
    keys: OnceLock<SeriesKeys>,
    vigil: Option<Arc<Vigil>>,
}

impl SeriesBatch {
    pub(super) fn watched_by(vigil: Arc<Vigil>) -> Self {
        Self { vigil: Some(vigil), ..Self::default() }
    }

    /// How many series it holds.
    pub fn len(&self) -> usize {
        self.ids.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.ids.is_empty()
    }

    pub(super) fn push_ids(&mut self, reader: &Arc<dyn LabelReader>, ids: impl Iterator<Item = u32>) {
        self.ids.extend(ids);
        match self.readers.last_mut().filter(|(last, _)| Arc::ptr_eq(last, reader)) {
            Some((_, end)) => *end = self.ids.len(),
            None => self.readers.push((reader.clone(), self.ids.len())),
        }
        self.keys.take();
    }

    /// Adds the series at the rising `positions` of another batch of the same scan. Panics if there is no such series.
    pub fn extend(&mut self, other: &Self, mut positions: &[u32]) {
        self.vigil = self.vigil.take().or_else(|| other.vigil.clone());
        while let Some(&first) = positions.first() {
            let (reader, end) = &other.readers[other.readers.partition_point(|&(_, end)| end <= first as usize)];
            let own = positions.split_off(..positions.partition_point(|&position| (position as usize) < *end).max(1));
            self.push_ids(reader, own.unwrap_or_default().iter().map(|&position| other.ids[position as usize]));
        }
    }

    /// The series at the rising `positions`. Panics if there is no such series.
    pub fn pick(&self, positions: &[u32]) -> Self {
        let mut picked = Self::default();
        picked.extend(self, positions);
        picked
    }

    /// Calls `read` for each stretch of series. It fails if a file has changed meanwhile.
    pub(super) fn read(&self, mut read: impl FnMut(&dyn LabelReader, &[u32]) -> Result<()>) -> Result<()> {
        let mut start = 0;
        let mut each = || {
            let mut stretches = self.readers.iter();
            stretches
                .try_for_each(|(reader, end)| read(&**reader, &self.ids[std::mem::replace(&mut start, *end)..*end]))
        };
        match &self.vigil {
            Some(vigil) => vigil.over(each),
            None => each(),
        }
    }

    pub(super) fn keys(&self) -> Result<&SeriesKeys> {
        if let Some(keys) = self.keys.get() {
            return Ok(keys);
        }
        let mut keys = SeriesKeys::default();
        self.read(|reader, ids| reader.keys(ids, &mut keys))?;
        Ok(self.keys.get_or_init(|| keys))
    }

    pub(super) fn into_keys(self) -> Result<SeriesKeys> {
        self.keys()?;
        Ok(self.keys.into_inner().unwrap_or_default())
    }

    /// All the labels of each series. For a few labels, a [`Grouping`](super::Grouping) is much faster.
    pub fn labels(&self) -> Result<&SeriesList> {
        self.keys().map(|keys| &keys.labels)
    }

    /// Whether Prometheus recorded each series, so that it has one sample a timestamp.
    pub fn are_from_prometheus(&self) -> Result<&[bool]> {
        self.keys().map(|keys| &*keys.from_prometheus)
    }

    /// The series as the `series` column shows them, and where each ends. Each is UTF-8.
    pub(super) fn texts(&self, level: SimdLevel) -> Result<(Vec<u8>, Vec<usize>)> {
        let mut texts = Some(PlainTexts::with_capacity(level, self.len(), self.len() * LIKELY_TEXT_BYTES));
        self.read(|reader, ids| {
            if let Some(plain) = &mut texts
                && !reader.texts(ids, plain)?
            {
                texts = None;
            }
            Ok(())
        })?;
        match texts.and_then(PlainTexts::finish) {
            Some(texts) => Ok(texts),
            None => Ok(write_texts(level, self.labels()?.iter())),
        }
    }
}

/// None of them counts as recorded by Prometheus.
impl From<SeriesList> for SeriesBatch {
    fn from(labels: SeriesList) -> Self {
        let (mut batch, len) = (Self::default(), labels.len());
        let keys = SeriesKeys { labels, from_prometheus: vec![false; len], ..SeriesKeys::default() };
        batch.push_ids(&(Arc::new(keys) as _), 0..len as u32);
        batch
    }
}

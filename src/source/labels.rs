//! Labels by series id, in whichever form costs the caller least.

use std::sync::atomic::{AtomicU64, Ordering};

use crate::Result;
use crate::series::{Field, LabelSink, PlainTexts, SeriesList};

/// Within one space, series with equal codes for a label have equal values. Unequal codes promise nothing.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct CodeSpace(u64);

impl CodeSpace {
    /// One that differs from every other.
    pub(crate) fn new() -> Self {
        static COUNT: AtomicU64 = AtomicU64::new(0);
        Self(COUNT.fetch_add(1, Ordering::Relaxed))
    }
}

/// Reads the labels of a group's series. Only [`keys`](Self::keys) is needed; the others are quicker ways.
pub(crate) trait LabelReader: Send + Sync {
    /// Adds each series' labels.
    fn keys(&self, ids: &[u32], keys: &mut SeriesKeys) -> Result<()>;

    /// Prints each series without making its key. Returns false if it cannot, as where a label's name needs quotes.
    fn texts(&self, _ids: &[u32], _texts: &mut PlainTexts) -> Result<bool> {
        Ok(false)
    }

    /// Adds a code for each series' value of `label`, if it has codes.
    fn codes(&self, _ids: &[u32], _label: &[u8], _codes: &mut Vec<u32>) -> Result<Option<CodeSpace>> {
        Ok(None)
    }

    /// Visits each series' value of `label`, which is empty where it has none.
    fn values(&self, ids: &[u32], label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let mut keys = SeriesKeys::default();
        self.keys(ids, &mut keys)?;
        keys.labels.iter().for_each(|labels| visit(&labels.get(label)));
        Ok(())
    }
}

/// Series with their labels spelled out. Their ids are their positions.
#[derive(Debug, Clone, Default)]
pub(crate) struct SeriesKeys {
    pub(crate) labels: SeriesList,
    /// Whether Prometheus recorded each, so that it has one sample a timestamp.
    pub(crate) from_prometheus: Vec<bool>,
    /// The replica labels that each has lost. It is empty unless the source has replicas.
    pub(crate) replicas: SeriesList,
}

impl SeriesKeys {
    pub(crate) fn clear(&mut self) {
        self.labels.truncate(0);
        self.from_prometheus.clear();
        self.replicas.truncate(0);
    }
}

impl LabelSink for SeriesKeys {
    #[inline(always)]
    fn begin(&mut self, metric: Field<'_>) {
        self.labels.begin(metric);
    }

    #[inline(always)]
    fn label(&mut self, name: Field<'_>, value: Field<'_>) {
        self.labels.label(name, value);
    }

    #[inline(always)]
    fn end(&mut self, from_prometheus: bool) {
        self.labels.end(from_prometheus);
        self.from_prometheus.push(from_prometheus);
    }
}

impl LabelReader for SeriesKeys {
    fn keys(&self, ids: &[u32], keys: &mut SeriesKeys) -> Result<()> {
        for &id in ids {
            keys.labels.push(self.labels.get(id as usize));
            keys.from_prometheus.push(self.from_prometheus[id as usize]);
        }
        Ok(())
    }

    fn values(&self, ids: &[u32], label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        ids.iter().for_each(|&id| visit(&self.labels.get(id as usize).get(label)));
        Ok(())
    }
}

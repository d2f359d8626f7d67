//! A listing whose series come out with other labels than they are stored with.

use std::sync::Arc;

use super::{ChunkCursor, CodeSpace, Ids, LabelReader, Listing, Outline, Relabeling, Selection, SeriesKeys};
use crate::Result;

/// Bounds the keys that are spelled out at once.
const SERIES_AT_A_TIME: usize = 256;

pub(super) struct Relabeled {
    stored: Arc<dyn Listing>,
    relabeling: Arc<Relabeling>,
    selection: Selection,
    /// Whether only its key tells how a series comes out, or if it is selected: some label may move to `exported_NAME`.
    needs_keys: bool,
    /// The codes of the labels that are the same for all series.
    space: CodeSpace,
}

impl Relabeled {
    pub(super) fn new(
        stored: Arc<dyn Listing>,
        relabeling: &Relabeling,
        stored_names: &[Box<[u8]>],
        selection: &Selection,
    ) -> Self {
        let mut matchers = selection.selectors.iter().flat_map(|selector| &selector.matchers);
        let needs_keys = relabeling.clashes_with(stored_names) || matchers.any(|it| relabeling.may_export(it.label()));
        let (relabeling, selection) = (Arc::new(relabeling.clone()), selection.clone());
        Self { stored, relabeling, selection, needs_keys, space: CodeSpace::new() }
    }

    fn reader(&self, group: usize) -> Result<RelabeledReader> {
        let (stored, relabeling) = (self.stored.clone().labels(group)?, self.relabeling.clone());
        Ok(RelabeledReader { stored, relabeling, space: self.space })
    }

    fn for_each_series(&self, group: usize, mut visit: impl FnMut(u32, crate::LabelsRef<'_>)) -> Result<()> {
        let (reader, mut keys) = (self.reader(group)?, SeriesKeys::default());
        for ids in self.stored.series(group)?.chunks(SERIES_AT_A_TIME) {
            keys.clear();
            reader.keys(ids, &mut keys)?;
            ids.iter().zip(keys.labels.iter()).for_each(|(&id, labels)| visit(id, labels));
        }
        Ok(())
    }
}

impl Listing for Relabeled {
    fn group_count(&self) -> usize {
        self.stored.group_count()
    }

    fn outline(&self, group: usize) -> Outline<'_> {
        self.stored.outline(group)
    }

    fn series(&self, group: usize) -> Result<Ids> {
        if !self.needs_keys {
            return self.stored.series(group);
        }
        let mut matching = Vec::new();
        self.for_each_series(group, |id, labels| matching.extend(self.selection.matches(labels).then_some(id)))?;
        Ok(matching.into())
    }

    /// Even a label that all series gain can change their order: it comes between one series and another that extends it.
    fn is_sorted(&self, _: usize, _: &[u32]) -> Result<bool> {
        Ok(false)
    }

    fn may_repeat_series(&self) -> bool {
        self.needs_keys || self.relabeling.has_replicas() || self.stored.may_repeat_series()
    }

    fn live_series(&self, group: usize) -> Result<Vec<bool>> {
        self.stored.live_series(group)
    }

    fn labels(self: Arc<Self>, group: usize) -> Result<Arc<dyn LabelReader>> {
        Ok(Arc::new(self.reader(group)?))
    }

    fn label_values(&self, label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        match self.relabeling.value_of(label) {
            Some(value) => Some(value).filter(|value| !value.is_empty()).into_iter().for_each(|value| visit(&value)),
            None if self.relabeling.may_export(label) => {
                for group in 0..self.group_count() {
                    let mut visit =
                        |value: &[u8]| Some(value).filter(|it| !it.is_empty()).into_iter().for_each(&mut *visit);
                    self.for_each_series(group, |_, labels| visit(&labels.get(label)))?;
                }
            }
            None => self.stored.label_values(label, visit)?,
        }
        Ok(())
    }

    fn is_remote(&self) -> bool {
        self.stored.is_remote()
    }

    fn announce(&self, series: &[(usize, &[u32])]) -> Result<()> {
        self.stored.announce(series)
    }

    fn cursor(&self, group: usize) -> Result<Box<dyn ChunkCursor + '_>> {
        self.stored.cursor(group)
    }
}

struct RelabeledReader {
    stored: Arc<dyn LabelReader>,
    relabeling: Arc<Relabeling>,
    space: CodeSpace,
}

impl LabelReader for RelabeledReader {
    fn keys(&self, ids: &[u32], keys: &mut SeriesKeys) -> Result<()> {
        let mut stored = SeriesKeys::default();
        self.stored.keys(ids, &mut stored)?;
        self.relabeling.apply(&stored, keys)
    }

    fn codes(&self, ids: &[u32], label: &[u8], codes: &mut Vec<u32>) -> Result<Option<CodeSpace>> {
        if self.relabeling.value_of(label).is_some() {
            codes.resize(codes.len() + ids.len(), 0);
            return Ok(Some(self.space));
        }
        if self.relabeling.may_export(label) { Ok(None) } else { self.stored.codes(ids, label, codes) }
    }

    fn values(&self, ids: &[u32], label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        match self.relabeling.value_of(label) {
            Some(value) => ids.iter().for_each(|_| visit(&value)),
            None if self.relabeling.may_export(label) => {
                let mut keys = SeriesKeys::default();
                self.keys(ids, &mut keys)?;
                keys.labels.iter().for_each(|labels| visit(&labels.get(label)));
            }
            None => self.stored.values(ids, label, visit)?,
        }
        Ok(())
    }
}

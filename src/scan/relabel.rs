//! A source whose series all gain a label.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::Result;
use crate::series::{
    Chunk, Found, Kinds, Labels, LabelsRef, MetricMetadata, Selection, Selector, SeriesCursor, Source, SourceInfo,
};

/// A name for each source's origin: its stem, or the whole path where two stems are the same.
pub(super) fn origin_names(sources: &[Arc<dyn Source>]) -> Vec<String> {
    let origins = || sources.iter().map(|source| source.info().origin.as_path());
    let stems_differ = origins().map(std::path::Path::file_stem).collect::<BTreeSet<_>>().len()
        == origins().collect::<BTreeSet<_>>().len();
    let name = |origin: &std::path::Path| {
        origin.file_stem().filter(|_| stems_differ).unwrap_or(origin.as_os_str()).to_string_lossy().into_owned()
    };
    origins().map(name).collect()
}

pub(super) struct Relabeled {
    inner: Arc<dyn Source>,
    name: Box<[u8]>,
    value: Box<[u8]>,
}

impl Relabeled {
    pub(super) fn adding(inner: Arc<dyn Source>, name: &str, value: &str) -> Arc<dyn Source> {
        Arc::new(Self { inner, name: name.as_bytes().into(), value: value.as_bytes().into() })
    }

    /// Fails if the series has the label already, since replacing it could join unrelated series.
    fn apply(&self, labels: LabelsRef<'_>) -> Result<Labels> {
        Labels::new(labels.iter().chain([((&*self.name).into(), (&*self.value).into())]))
    }
}

impl Source for Relabeled {
    fn info(&self) -> &SourceInfo {
        self.inner.info()
    }

    fn kinds(&self) -> Result<Kinds> {
        self.inner.kinds()
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        Ok([self.inner.label_names()?, vec![self.name.clone()]].concat())
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        self.inner.metadata()
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        self.inner.parts()
    }

    fn verify(&self) -> Result<()> {
        self.inner.verify()
    }

    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>> {
        // Conditions on the new label are settled here, once for the whole source.
        let settle = |selector: &Selector| {
            let (ours, matchers): (Vec<_>, _) =
                selector.matchers.iter().cloned().partition(|matcher| *matcher.label() == *self.name);
            ours.iter().all(|matcher| matcher.accepts(&self.value)).then_some(Selector { matchers })
        };
        let start = selection
            .start
            .as_ref()
            .map(|start| Labels::new([(crate::series::METRIC_NAME, start.as_ref().metric())]))
            .transpose()?;
        let narrowed = Selection {
            selectors: selection.selectors.iter().filter_map(settle).collect(),
            span: selection.span,
            start,
            end: None,
        };
        let inner = self.inner.clone().cursor(&narrowed)?;
        Ok(Box::new(RelabeledCursor { source: self, inner, waiting: Vec::new(), is_exhausted: false }))
    }
}

/// A new label can change the order within a metric, so each metric is gathered whole and sorted again.
struct RelabeledCursor {
    source: Arc<Relabeled>,
    inner: Box<dyn SeriesCursor>,
    waiting: Vec<(Labels, u64)>,
    is_exhausted: bool,
}

impl SeriesCursor for RelabeledCursor {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        let mut complete = 0;
        while complete == 0 && !self.is_exhausted {
            self.inner.next_series(found)?;
            self.is_exhausted = found.ids.is_empty();
            for (labels, &id) in found.labels.iter().zip(&found.ids) {
                self.waiting.push((self.source.apply(labels)?, id));
            }
            let open_metric = found.labels.last().map(LabelsRef::metric);
            complete = self.waiting.partition_point(|(labels, _)| Some(labels.as_ref().metric()) != open_metric);
            found.truncate(0);
        }
        self.waiting[..complete].sort_unstable();
        self.waiting.drain(..complete).for_each(|(labels, id)| found.push(labels.as_ref(), id));
        Ok(())
    }

    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<bool> {
        self.inner.chunks(id, chunks)
    }
}

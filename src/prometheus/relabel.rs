//! A source whose series all gain some labels, as those of a Thanos block do.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use twox_hash::XxHash3_128;

use crate::bits::put_str;
use crate::series::{
    Chunk, Found, Kinds, Labels, LabelsRef, METRIC_NAME, Matcher, MetricMetadata, Provenance, Selection, Selector,
    SeriesCursor, Source, SourceInfo,
};
use crate::{Error, Result};

const EXPORTED: &[u8] = b"exported_";

type Added = BTreeMap<Box<[u8]>, Box<[u8]>>;
type Pair<'a> = (Cow<'a, [u8]>, Cow<'a, [u8]>);

pub(crate) struct Relabeled {
    inner: Arc<dyn Source>,
    info: SourceInfo,
    added: Added,
    /// Whether a series' own, different value moves to `exported_NAME`. Otherwise having the label is an error.
    /// Replacing it could join unrelated series.
    exports: bool,
}

impl Relabeled {
    /// Adds a label that no series may have already.
    pub(crate) fn adding(inner: Arc<dyn Source>, name: &str, value: &str) -> Arc<dyn Source> {
        // The label keeps tenants apart, unless the user then names it as a replica label and so joins them.
        let info = SourceInfo { tenant: None, ..inner.info().clone() };
        Self::wrap(inner, info, [(name.as_bytes().into(), value.as_bytes().into())].into(), false)
    }

    /// Adds labels that outrank a series' own.
    pub(super) fn external<'a>(
        inner: Arc<dyn Source>,
        labels: impl IntoIterator<Item = (&'a str, &'a str)>,
    ) -> Arc<dyn Source> {
        let added = labels.into_iter().map(|(name, value)| (name.as_bytes().into(), value.as_bytes().into())).collect();
        Self::wrap(inner.clone(), inner.info().clone(), added, true)
    }

    fn wrap(inner: Arc<dyn Source>, info: SourceInfo, added: Added, exports: bool) -> Arc<dyn Source> {
        if added.is_empty() {
            return inner;
        }
        let with_labels = |fingerprint: u128| {
            let mut bytes = fingerprint.to_le_bytes().to_vec();
            added.iter().flat_map(|(name, value)| [name, value]).for_each(|text| put_str(&mut bytes, text));
            XxHash3_128::oneshot(&bytes)
        };
        let info = SourceInfo { fingerprint: info.fingerprint.map(with_labels), ..info };
        Arc::new(Self { inner, info, added, exports })
    }

    fn added(&self) -> impl Iterator<Item = Pair<'_>> {
        self.added.iter().map(|(name, value)| (Cow::from(&**name), Cow::from(&**value)))
    }

    fn apply(&self, labels: LabelsRef<'_>) -> Result<Labels> {
        let mut pairs = Vec::with_capacity(16);
        for (mut name, value) in labels.iter() {
            match self.added.get(&*name) {
                Some(_) if !self.exports => {
                    return Err(Error::RepeatedLabel { name: String::from_utf8_lossy(&name).into() });
                }
                Some(ours) if **ours == *value => continue,
                Some(_) => {
                    while !labels.get(&name).is_empty() || self.added.contains_key(&*name) {
                        name = [EXPORTED, &name].concat().into();
                    }
                }
                None => {}
            }
            pairs.push((name, value));
        }
        Labels::new(pairs.into_iter().chain(self.added()))
    }

    /// Whether a series may gain this label by giving way to one of ours.
    fn may_export(&self, mut name: &[u8]) -> bool {
        std::iter::from_fn(|| name.strip_prefix(EXPORTED).inspect(|rest| name = rest))
            .any(|name| self.added.contains_key(name))
    }

    /// Labels that no later series than `last` will sort before. Series keep their order, except that one
    /// whose labels all come before a new one falls behind those that extend it.
    fn floor(&self, last: LabelsRef<'_>) -> Result<Labels> {
        let own: Vec<_> = last.iter().filter(|(name, _)| **name != *b"le").collect();
        let greatest =
            own.iter().map(|(name, _)| name).filter(|name| ***name != *METRIC_NAME.as_bytes()).max().cloned();
        let is_settled =
            |(name, _): &Pair<'_>| greatest.as_ref().is_some_and(|greatest| name < greatest) && **name != *b"le";
        Labels::new(own.into_iter().chain(self.added().filter(is_settled)))
    }
}

fn metric_alone(labels: LabelsRef<'_>) -> Result<Labels> {
    Labels::new([(METRIC_NAME, labels.metric())])
}

/// Widens the range of series to whole metrics, since other labels give another order inside one.
pub(crate) fn whole_metrics(selection: &Selection) -> Result<Selection> {
    let after = |end: &Labels| Labels::new([(METRIC_NAME, [&end.as_ref().metric(), &[0][..]].concat())]);
    let start = selection.start.as_ref().map(|start| metric_alone(start.as_ref())).transpose()?;
    Ok(Selection { start, end: selection.end.as_ref().map(after).transpose()?, ..selection.clone() })
}

impl Source for Relabeled {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn kinds(&self) -> Result<Kinds> {
        self.inner.kinds()
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        let mut names = self.inner.label_names()?;
        let taken = |name: &[u8]| self.added.contains_key(name) || names.iter().any(|known| **known == *name);
        let mut exported = Vec::new();
        for name in names.iter().filter(|name| self.exports && self.added.contains_key(*name)) {
            let free = std::iter::successors(Some(name.to_vec()), |name| Some([EXPORTED, name].concat()));
            exported.extend(free.skip_while(|name| taken(name)).take(1).map(Box::from));
        }
        names.extend(exported.into_iter().chain(self.added.keys().cloned()));
        Ok(names)
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        self.inner.metadata()
    }

    fn stale_markers(&self) -> Option<u64> {
        self.inner.stale_markers()
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        self.inner.parts()
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        self.inner.clone().verify()
    }

    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>> {
        // Conditions on the new labels are settled here, once for the whole source.
        let settle = |selector: &Selector| {
            let is_met = |matcher: &Matcher| self.added.get(matcher.label()).is_none_or(|value| matcher.accepts(value));
            let is_inner =
                |matcher: &&Matcher| !self.added.contains_key(matcher.label()) && !self.may_export(matcher.label());
            let matchers = selector.matchers.iter().filter(is_inner).cloned().collect();
            selector.matchers.iter().all(is_met).then_some(Selector { matchers })
        };
        let selectors = selection.selectors.iter().filter_map(settle).collect();
        let narrowed = Selection { selectors, ..whole_metrics(selection)? };
        let inner = (!narrowed.selectors.is_empty()).then(|| self.inner.clone().cursor(&narrowed)).transpose()?;
        let has_clash = inner.is_some() && self.inner.label_names()?.iter().any(|name| self.added.contains_key(name));
        let mut matchers = selection.selectors.iter().flat_map(|selector| &selector.matchers);
        let recheck = matchers.any(|matcher| self.may_export(matcher.label())).then(|| selection.clone());
        let is_exhausted = inner.is_none();
        Ok(Box::new(RelabeledCursor { source: self, inner, recheck, has_clash, waiting: Vec::new(), is_exhausted }))
    }

    fn without_added(&self, names: &[String]) -> Result<Option<(Arc<dyn Source>, Labels)>> {
        let (taken, kept): (Added, Added) =
            self.added.clone().into_iter().partition(|(added, _)| names.iter().any(|name| *name.as_bytes() == **added));
        // A series' own label of such a name would no longer give way to ours.
        if self.inner.label_names()?.iter().any(|name| taken.contains_key(name)) {
            return Ok(None);
        }
        let (inner, deeper) = self.inner.without_added(names)?.unzip();
        let deeper =
            deeper.iter().flat_map(|labels| labels.as_ref().iter()).map(|(name, value)| (name.into(), value.into()));
        let labels = Labels::new(taken.into_iter().chain(deeper))?;
        let rest = Self::wrap(inner.unwrap_or_else(|| self.inner.clone()), self.info.clone(), kept, self.exports);
        let has_any = labels.as_ref().iter().next().is_some();
        Ok(has_any.then_some((rest, labels)))
    }
}

/// New labels can change the order within a metric, so series wait until none can come before them.
struct RelabeledCursor {
    source: Arc<Relabeled>,
    /// None if no series can match.
    inner: Option<Box<dyn SeriesCursor>>,
    recheck: Option<Selection>,
    /// Whether some series has one of the labels already, so that only a whole metric can be sorted.
    has_clash: bool,
    waiting: Vec<(Labels, u64)>,
    is_exhausted: bool,
}

impl SeriesCursor for RelabeledCursor {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        while let Some(inner) = &mut self.inner
            && found.ids.is_empty()
            && !self.is_exhausted
        {
            inner.next_series(found)?;
            for (labels, &id) in found.labels.iter().zip(&found.ids) {
                let labels = self.source.apply(labels)?;
                if self.recheck.as_ref().is_none_or(|selection| selection.matches(labels.as_ref())) {
                    self.waiting.push((labels, id));
                }
            }
            let floor = |last| if self.has_clash { metric_alone(last) } else { self.source.floor(last) };
            let floor = found.labels.last().map(floor).transpose()?;
            self.is_exhausted = floor.is_none();
            found.truncate(0);
            let is_ready = |(labels, _): &(Labels, u64)| floor.as_ref().is_none_or(|floor| labels < floor);
            // The oldest has waited longest, so while it waits there is little to gain by sorting.
            if self.waiting.first().is_some_and(is_ready) {
                self.waiting.sort();
                let ready = self.waiting.partition_point(is_ready);
                self.waiting.drain(..ready).for_each(|(labels, id)| found.push(labels.as_ref(), id));
            }
        }
        Ok(())
    }

    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance> {
        self.inner.as_mut().map_or(Ok(Provenance::PROMETHEUS), |inner| inner.chunks(id, chunks))
    }
}

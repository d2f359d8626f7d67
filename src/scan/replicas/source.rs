//! A source whose series have lost their replica labels. It lists a series once for each of its replicas.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;

use foldhash::HashMap;

use crate::Result;
use crate::prometheus::whole_metrics;
use crate::series::{
    Chunk, Field, Found, Kinds, Labels, LabelsRef, Matcher, MetricMetadata, Provenance, Selection, Selector,
    SeriesCursor, SeriesList, Source, SourceInfo, unescape,
};

type Names = Arc<[String]>;

pub(in crate::scan) fn without_labels(sources: Vec<Arc<dyn Source>>, names: &[String]) -> Vec<Arc<dyn Source>> {
    let names = Names::from(names);
    let wrap = |inner: Arc<dyn Source>| {
        // What a scan gives of it depends on the other sources, so it no longer stands for any block.
        let info = SourceInfo { has_replicas: true, fingerprint: None, blocks: Vec::new(), ..inner.info().clone() };
        Arc::new(Replicas { inner, info, names: names.clone() }) as _
    };
    sources.into_iter().map(wrap).collect()
}

fn is_among(label: &[u8], names: &[String]) -> bool {
    names.iter().any(|name| name.as_bytes() == label)
}

struct Replicas {
    inner: Arc<dyn Source>,
    info: SourceInfo,
    names: Names,
}

impl Source for Replicas {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn kinds(&self) -> Result<Kinds> {
        self.inner.kinds()
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        Ok(self.inner.label_names()?.into_iter().filter(|label| !is_among(label, &self.names)).collect())
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        self.inner.metadata()
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        self.inner.parts()
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        self.inner.clone().verify()
    }

    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>> {
        // Conditions on replica labels are settled as if those were absent.
        let settle = |selector: &Selector| {
            let is_ours = |matcher: &Matcher| is_among(matcher.label(), &self.names);
            let (ours, matchers): (Vec<_>, _) = selector.matchers.iter().cloned().partition(is_ours);
            ours.iter().all(|matcher| matcher.accepts(b"")).then_some(Selector { matchers })
        };
        let selection =
            Selection { selectors: selection.selectors.iter().filter_map(settle).collect(), ..selection.clone() };
        let has_labels = |source: &dyn Source| {
            Ok::<_, crate::Error>(source.label_names()?.iter().any(|label| is_among(label, &self.names)))
        };
        // A block with an external replica label is one replica throughout, and its series keep their order.
        let (rest, replica) = match self.inner.without_added(&self.names)? {
            Some((rest, labels)) => (rest, Some(Arc::new(labels))),
            None => (self.inner.clone(), None),
        };
        if !has_labels(&*rest)? {
            return Ok(Box::new(OneReplica { inner: rest.cursor(&selection)?, replica }));
        }
        let (ahead, listed, replicas) = Default::default();
        let inner = self.inner.clone().cursor(&whole_metrics(&selection)?)?;
        Ok(Box::new(ManyReplicas {
            inner,
            names: self.names.clone(),
            ahead,
            next: 0,
            listed,
            first_listed: 0,
            replicas,
        }))
    }
}

struct OneReplica {
    inner: Box<dyn SeriesCursor>,
    replica: Option<Arc<Labels>>,
}

impl SeriesCursor for OneReplica {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        self.inner.next_series(found)
    }

    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance> {
        Ok(Provenance { replica: self.replica.clone(), ..self.inner.chunks(id, chunks)? })
    }
}

/// A series' replicas need not be neighbours, so each metric is gathered whole and sorted again.
struct ManyReplicas {
    inner: Box<dyn SeriesCursor>,
    names: Names,
    /// What the inner cursor found last, and how much of that has been gathered.
    ahead: Found,
    next: usize,
    /// For each series from id `first_listed` on, its inner id and its replica.
    listed: VecDeque<(u64, Option<Arc<Labels>>)>,
    first_listed: u64,
    replicas: HashMap<Box<[u8]>, Arc<Labels>>,
}

impl ManyReplicas {
    /// The next metric's series without their replica labels, and for each, its inner id and its replica.
    fn gather_metric(&mut self, series: &mut SeriesList, ids: &mut Vec<(u64, Option<Arc<Labels>>)>) -> Result<()> {
        let mut replica = SeriesList::default();
        loop {
            if self.next == self.ahead.ids.len() {
                self.ahead.truncate(0);
                self.next = 0;
                self.inner.next_series(&mut self.ahead)?;
            }
            let Some(&id) = self.ahead.ids.get(self.next) else { return Ok(()) };
            let labels = self.ahead.labels.get(self.next);
            if series.last().is_some_and(|last| last.metric() != labels.metric()) {
                return Ok(());
            }
            replica.truncate(0);
            split(labels, &self.names, series, &mut replica);
            let replica = replica.get(0);
            let shared = replica.iter().next().map(|_| match self.replicas.get(replica.key()) {
                Some(known) => known.clone(),
                None => self.replicas.entry(replica.key().into()).or_insert(Arc::new(replica.to_owned())).clone(),
            });
            ids.push((id, shared));
            self.next += 1;
        }
    }
}

/// Adds the labels among `names` to `named`, and the others to `others`.
fn split(labels: LabelsRef<'_>, names: &[String], others: &mut SeriesList, named: &mut SeriesList) {
    let mut pairs = Vec::with_capacity(16);
    pairs.extend(labels.fields().map(|pair| <[_; 2]>::from(pair).map(|field| Field::within(field, 0, field.len()))));
    let ours: Vec<_> = pairs.extract_if(.., |[name, _]| is_among(&unescape(name.bytes()), names)).collect();
    others.push_fields(&pairs);
    named.push_fields(&ours);
}

impl SeriesCursor for ManyReplicas {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        let (mut series, mut ids) = Default::default();
        self.gather_metric(&mut series, &mut ids)?;
        let mut order: Vec<_> = (0..ids.len()).collect();
        order.sort_by_key(|&position| series.get(position));
        for position in order {
            found.push(series.get(position), self.first_listed + self.listed.len() as u64);
            self.listed.push_back(std::mem::take(&mut ids[position]));
        }
        Ok(())
    }

    /// The scan asks for series in order, so earlier ones are forgotten.
    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance> {
        self.listed.drain(..(id - self.first_listed) as usize);
        self.first_listed = id;
        let (id, replica) = self.listed[0].clone();
        Ok(Provenance { replica, ..self.inner.chunks(id, chunks)? })
    }
}

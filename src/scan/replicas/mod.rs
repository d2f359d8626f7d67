//! Joins series that differ only in their replica labels into one, which follows one replica at a time.

mod choice;
mod points;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::sync::Arc;

use crate::Result;
use crate::prometheus::whole_metrics;
use crate::series::{
    Chunk, Found, Kinds, Labels, Matcher, MetricMetadata, Omission, Selection, Selector, SeriesCursor, Source,
    SourceInfo, Span, Tally,
};

const REDUNDANT: Omission = Omission("samples of other replicas left out");
/// How names of counters end, by convention.
const COUNTER_SUFFIXES: [&str; 4] = ["_total", "_count", "_sum", "_bucket"];

type Names = Arc<[String]>;

/// Sources that give the series without a replica label as they are, and the others joined.
pub(super) fn join(sources: Vec<Arc<dyn Source>>, names: &[String], tally: &Tally) -> Vec<Arc<dyn Source>> {
    let names = Names::from(names);
    let mut all = Vec::<Arc<dyn Source>>::new();
    all.extend(sources.iter().map(|inner| Arc::new(Unreplicated { inner: inner.clone(), names: names.clone() }) as _));
    for unit in sources.iter().map(|source| source.info().unit).collect::<BTreeSet<_>>() {
        let members: Vec<_> = sources.iter().filter(|source| source.info().unit == unit).cloned().collect();
        let span = members.iter().map(|member| member.info().span).fold(Span::EMPTY, Span::union);
        let origin = &members[0].info().origin;
        let info =
            SourceInfo { path: origin.clone(), origin: origin.join("replicas"), unit, span, ..SourceInfo::default() };
        all.push(Arc::new(Replicated { info, members, names: names.clone(), tally: tally.clone() }));
    }
    all
}

/// The selection with the conditions on replica labels settled as if those were absent, once for each of `extra`.
fn narrow(selection: &Selection, names: &[String], extra: &[Vec<Matcher>]) -> Selection {
    let is_ours = |matcher: &Matcher| names.iter().any(|name| name.as_bytes() == matcher.label());
    let mut selectors = Vec::new();
    for selector in selection.selectors.iter() {
        let (ours, others): (Vec<_>, Vec<_>) = selector.matchers.iter().cloned().partition(is_ours);
        if ours.iter().all(|matcher| matcher.accepts(b"")) {
            selectors.extend(extra.iter().map(|extra| Selector { matchers: [&others[..], extra].concat() }));
        }
    }
    Selection { selectors: selectors.into(), ..selection.clone() }
}

/// The series of a source that have no replica label. It answers for the whole source in everything else.
struct Unreplicated {
    inner: Arc<dyn Source>,
    names: Names,
}

impl Source for Unreplicated {
    fn info(&self) -> &SourceInfo {
        self.inner.info()
    }

    fn kinds(&self) -> Result<Kinds> {
        self.inner.kinds()
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        let mut all = self.inner.label_names()?;
        all.retain(|label| self.names.iter().all(|name| *name.as_bytes() != **label));
        Ok(all)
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
        let lacks_all = self.names.iter().map(|name| Matcher::equal(name, "")).collect();
        self.inner.clone().cursor(&narrow(selection, &self.names, &[lacks_all]))
    }
}

/// The series that have a replica label, of all sources with one time unit.
struct Replicated {
    info: SourceInfo,
    members: Vec<Arc<dyn Source>>,
    names: Names,
    tally: Tally,
}

impl Source for Replicated {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn kinds(&self) -> Result<Kinds> {
        Ok(Kinds::default())
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        Ok(Vec::new())
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        Ok(Vec::new())
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        Ok(())
    }

    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>> {
        let has_any: Vec<_> = self.names.iter().map(|name| vec![Matcher::equal(name, "").negated()]).collect();
        let selection = narrow(&whole_metrics(selection)?, &self.names, &has_any);
        let mut inputs = Vec::new();
        for member in self.members.iter().filter(|member| member.info().span.overlaps(selection.span)) {
            inputs.push(Input {
                cursor: member.clone().cursor(&selection)?,
                found: Found::default(),
                next: 0,
                is_exhausted: false,
            });
        }
        let (replicas, listed) = Default::default();
        Ok(Box::new(ReplicatedCursor { source: self, span: selection.span, inputs, replicas, listed, first_listed: 0 }))
    }
}

struct Input {
    cursor: Box<dyn SeriesCursor>,
    found: Found,
    next: usize,
    is_exhausted: bool,
}

impl Input {
    /// The metric of the next series.
    fn metric(&mut self) -> Result<Option<Vec<u8>>> {
        if self.next == self.found.ids.len() && !self.is_exhausted {
            self.found.truncate(0);
            self.cursor.next_series(&mut self.found)?;
            (self.next, self.is_exhausted) = (0, self.found.ids.is_empty());
        }
        Ok((!self.is_exhausted).then(|| self.found.labels.get(self.next).metric().into()))
    }
}

/// One source's listing of one replica of a series.
struct Holder {
    replica: Arc<Labels>,
    input: usize,
    id: u64,
}

/// A series' replicas need not be neighbours, so each metric is gathered whole.
struct ReplicatedCursor {
    source: Arc<Replicated>,
    span: Span,
    inputs: Vec<Input>,
    replicas: BTreeSet<Arc<Labels>>,
    /// For each series from id `first_listed` on, whether it is named as a counter, and its holders.
    listed: VecDeque<(bool, Vec<Holder>)>,
    first_listed: u64,
}

impl SeriesCursor for ReplicatedCursor {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        let metrics = self.inputs.iter_mut().map(Input::metric).collect::<Result<Vec<_>>>()?;
        let Some(metric) = metrics.into_iter().flatten().min() else { return Ok(()) };
        let mut joined = BTreeMap::<Labels, Vec<Holder>>::new();
        for (position, input) in self.inputs.iter_mut().enumerate() {
            while input.metric()?.is_some_and(|next| next == metric) {
                let is_ours = |label: &[u8]| self.source.names.iter().any(|name| name.as_bytes() == label);
                let (ours, others): (Vec<_>, Vec<_>) =
                    input.found.labels.get(input.next).iter().partition(|(name, _)| is_ours(name));
                let replica = Arc::new(Labels::new(ours)?);
                let replica = self.replicas.get(&replica).cloned().unwrap_or(replica);
                self.replicas.insert(replica.clone());
                let holder = Holder { replica, input: position, id: input.found.ids[input.next] };
                joined.entry(Labels::new(others)?).or_default().push(holder);
                input.next += 1;
            }
        }
        let is_counter = COUNTER_SUFFIXES.iter().any(|suffix| metric.ends_with(suffix.as_bytes()));
        for (labels, holders) in joined {
            found.push(labels.as_ref(), self.first_listed + self.listed.len() as u64);
            self.listed.push_back((is_counter, holders));
        }
        Ok(())
    }

    /// The scan asks for series in order, so earlier ones are forgotten.
    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<bool> {
        self.listed.drain(..(id - self.first_listed) as usize);
        self.first_listed = id;
        let (is_counter, holders) = &self.listed[0];
        let mut replicas = BTreeMap::<_, Vec<Chunk>>::new();
        for holder in holders {
            self.inputs[holder.input].cursor.chunks(holder.id, replicas.entry(&holder.replica).or_default())?;
        }
        let mut replicas: Vec<_> = replicas.into_values().collect();
        if replicas.len() > 1 {
            let points = replicas.iter().map(|chunks| points::decode(chunks, self.span)).collect::<Result<Vec<_>>>()?;
            let second = 1_000_000_000 / self.source.info.unit.nanos();
            let turns = choice::choose(&points, *is_counter, second);
            let kept: usize = turns.iter().map(|&(replica, span)| points[replica].count_in(span)).sum();
            let all: usize = points.iter().map(|points| points.count_in(Span::ALL)).sum();
            self.source.tally.add(REDUNDANT, (all - kept) as u64);
            let clip = |(replica, span): (usize, Span)| {
                let inside = replicas[replica].iter().filter(|chunk| chunk.span.overlaps(span));
                inside
                    .cloned()
                    .map(|mut chunk| {
                        chunk.clip(span);
                        chunk
                    })
                    .collect()
            };
            replicas = turns.into_iter().map(clip).collect();
        }
        let first = chunks.len();
        chunks.extend(replicas.into_iter().flatten());
        chunks[first..].sort_by_key(|chunk| chunk.span.min);
        Ok(true)
    }
}

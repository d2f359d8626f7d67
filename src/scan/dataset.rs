//! Several sources, read as one.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rayon::prelude::*;

use super::discover::Discovery;
use super::source_names::origin_names;
use super::vigil::watched;
use super::{Needs, OpenOptions, Plan, replicas};
use crate::series::{MetricMetadata, Span, Tally};
use crate::source::Source;
use crate::storage::is_within;
use crate::{Error, Result, Time, TimeUnit};

/// Open sources. Clones are cheap, and share mappings and caches.
#[derive(Clone)]
pub struct Dataset(Arc<Inner>);

struct Inner {
    members: Vec<Member>,
    unit: TimeUnit,
    merge: bool,
    has_replicas: bool,
    has_overlaps: bool,
    tally: Tally,
    /// A folder that was named and holds no source, which is right only for an append folder.
    empty_folder: Option<PathBuf>,
}

pub(super) struct Member {
    pub(super) source: Source,
    /// Turns its timestamps into the dataset's unit.
    pub(super) scale: i64,
    /// The position of the first member with the same origin.
    pub(super) origin: usize,
}

impl Member {
    pub(super) fn scaled(&self, span: Span) -> Span {
        Span { min: span.min.saturating_mul(self.scale), max: span.max.saturating_mul(self.scale) }
    }

    /// Whether any two of `members` may cover the same time.
    pub(super) fn any_overlap<'a>(members: impl Iterator<Item = &'a Self>) -> bool {
        let mut spans: Vec<_> = members.map(|member| member.scaled(member.source.info().span)).collect();
        spans.retain(|span| !span.is_empty());
        spans.sort_by_key(|span| span.min);
        spans.windows(2).any(|pair| pair[0].overlaps(pair[1]))
    }
}

impl Dataset {
    /// Opens archives, Prometheus blocks, data directories and folders of these.
    pub fn open<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>) -> Result<Self> {
        Self::open_with(paths, &OpenOptions::default())
    }

    /// As [`open`](Self::open), with options.
    pub fn open_with<P: AsRef<Path>>(paths: impl IntoIterator<Item = P>, options: &OpenOptions) -> Result<Self> {
        let Discovery { sources, empty_folder, .. } = Discovery::of(paths, options)?;
        options.check_against(&sources)?;
        Self::combine(sources, options, empty_folder)
    }

    /// Opens the sources under `paths` as they are, for [`from_sources`](Self::from_sources) to combine with others.
    pub fn find_sources<P: AsRef<Path>>(
        paths: impl IntoIterator<Item = P>,
        options: &OpenOptions,
    ) -> Result<Vec<Source>> {
        Ok(Discovery::of(paths, options)?.sources)
    }

    /// Combines sources that are already open.
    pub fn from_sources(sources: Vec<Source>, options: &OpenOptions) -> Result<Self> {
        Self::combine(sources, options, None)
    }

    fn combine(mut sources: Vec<Source>, options: &OpenOptions, empty_folder: Option<PathBuf>) -> Result<Self> {
        let unit = sources.iter().map(|source| source.info().unit).max().unwrap_or_default();
        if let Some(label) = &options.source_label {
            let named = origin_names(&sources).into_iter().zip(sources);
            sources = named.map(|(name, source)| source.with_source_label(label, &name)).collect();
        }
        if !options.replica_labels.is_empty() {
            sources =
                sources.into_iter().map(|source| source.without_replica_labels(&options.replica_labels)).collect();
        }
        let mut origins = BTreeMap::new();
        let mut members = Vec::new();
        for (position, source) in sources.iter().enumerate() {
            let info = source.info();
            let scale = info.unit.nanos() / unit.nanos();
            if !info.span.is_empty() && info.span.min.checked_mul(scale).and(info.span.max.checked_mul(scale)).is_none()
            {
                return Err(Error::TimeOverflow { path: info.path.clone(), unit });
            }
            let origin = *origins.entry(info.joined_to.as_ref().unwrap_or(&info.origin)).or_insert(position);
            members.push(Member { source: source.clone(), scale, origin });
        }
        let (has_replicas, tally) = (sources.iter().any(Source::has_replicas), options.tally.clone());
        let has_overlaps = has_replicas || Member::any_overlap(members.iter());
        Ok(Self(Arc::new(Inner {
            members,
            unit,
            merge: options.merge,
            has_replicas,
            has_overlaps,
            tally,
            empty_folder,
        })))
    }

    pub(super) fn members(&self) -> &[Member] {
        &self.0.members
    }

    pub(super) fn merges_origins(&self) -> bool {
        self.0.merge
    }

    /// The times that a scan of `range` has to look at: the choice among replicas depends on samples near it.
    pub(crate) fn with_context(&self, range: &Range<Time>) -> Range<Time> {
        if self.has_replicas() { replicas::with_context(range) } else { range.clone() }
    }

    fn has_replicas(&self) -> bool {
        self.0.has_replicas
    }

    /// Whether any two sources or replicas may cover the same time, and so have samples to merge.
    pub(crate) fn has_overlaps(&self) -> bool {
        self.0.has_overlaps
    }

    /// The sources, in the order found.
    pub fn sources(&self) -> impl ExactSizeIterator<Item = &Source> {
        self.members().iter().map(|member| &member.source)
    }

    /// The source that reads the file or folder at `path`, if there is one.
    pub fn source_at(&self, path: &Path) -> Option<&Source> {
        self.sources().find(|source| is_within(path, &source.info().path))
    }

    /// Whether `other` is a clone of it.
    pub fn is(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    /// The finest unit among the sources, in which every scan counts time.
    pub fn unit(&self) -> TimeUnit {
        self.0.unit
    }

    /// What has been left out so far, by opening and by every scan.
    pub fn tally(&self) -> &Tally {
        &self.0.tally
    }

    /// Covers every sample.
    pub fn span(&self) -> Span {
        self.members().iter().map(|member| member.scaled(member.source.info().span)).fold(Span::EMPTY, Span::union)
    }

    /// Samples as stored, before any are merged or left out: a guide for progress bars.
    pub fn stored_samples(&self) -> u64 {
        self.sources().map(|source| source.info().samples).fold(0, u64::saturating_add)
    }

    /// Every label name in use.
    pub fn label_names(&self) -> Result<BTreeSet<Box<[u8]>>> {
        Ok(self.each(|member| member.source.label_names())?.into_iter().flatten().collect())
    }

    /// Type, unit and help by metric family, where known.
    pub fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        Ok(self.each(|member| member.source.contents.metadata())?.into_iter().flatten().collect())
    }

    /// Checks every checksum and decodes every chunk. Calls `progress` with each further count of samples.
    ///
    /// A folder with nothing in it to check fails.
    pub fn verify(&self, mut progress: impl FnMut(u64)) -> Result<()> {
        if let Some(path) = self.0.empty_folder.clone() {
            return Err(Error::NoSource { path });
        }
        for source in self.sources() {
            watched(&source.info().watches, || source.contents.clone().verify())?;
            let mut plan = Plan::new(Self::from_sources(vec![source.clone()], &OpenOptions::default())?);
            plan.keeps_stale = true;
            let count = |task: super::Task| {
                task.series().labels()?;
                task.for_each_run(Needs::ALL, |_, _| ()).map(|()| task.stored_samples() as u64)
            };
            plan.map_tasks(count).try_for_each(|samples| samples.map(&mut progress))?;
        }
        Ok(())
    }

    /// Calls `work` for each member, in parallel if they are many. The first member's error wins.
    pub(super) fn each<T: Send>(&self, work: impl Fn(&Member) -> Result<T> + Sync) -> Result<Vec<T>> {
        let work = |member: &Member| watched(&member.source.info().watches, || work(member));
        if self.members().len() < 8 || rayon::current_num_threads() == 1 {
            return self.members().iter().map(work).collect();
        }
        self.members().par_iter().map(work).collect::<Vec<_>>().into_iter().collect()
    }
}

impl std::fmt::Debug for Dataset {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_list().entries(self.sources().map(|source| &source.info().path)).finish()
    }
}

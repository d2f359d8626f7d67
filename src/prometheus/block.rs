//! One block, as the contents of a [`Source`].

use std::path::Path;
use std::sync::{Arc, OnceLock};

use twox_hash::XxHash3_128;

use super::downsampled::Aggregate;
use super::index::Index;
use super::index_file::IndexFile;
use super::kinds;
use super::listing::BlockListing;
use super::meta::{Meta, TENANT};
use super::segment::Segment;
use super::tombstones::{self, Tombstones};
use crate::series::{Kind, Kinds, Span};
use crate::source::{CodeSpace, Contents, Listing, Selection, Source, SourceInfo};
use crate::storage::{Blob, Entry, Storage};
use crate::{Fault, Result, TimeUnit};

#[derive(Clone)]
pub(super) struct Block {
    info: SourceInfo,
    pub(super) samples: u64,
    /// The kinds that `meta.json` says it has, which need not be all.
    declared_kinds: Kinds,
    pub(super) code_space: CodeSpace,
    /// Whether the index is of version 2, whatever it says.
    forces_v2: bool,
    /// Whether its bytes are counted under another view of the same block.
    is_further_view: bool,
    /// How long before the span that the index gives it a chunk may start.
    lead: i64,
    pub(super) index_blob: Arc<dyn Blob>,
    /// Parsed on first use, so that a block outside the wanted times costs almost nothing.
    index: Arc<OnceLock<Index>>,
    kinds: OnceLock<Kinds>,
    pub(super) segments: Vec<Arc<Segment>>,
    pub(super) tombstones: Tombstones,
}

impl Block {
    /// Opens every file at once, since a running server may delete the block at any time.
    pub(super) fn open(
        storage: &dyn Storage,
        path: &Path,
        entries: &[Entry],
        meta: &Meta,
        origin: &Path,
    ) -> Result<Self> {
        let has = |name| entries.iter().find(|entry| entry.name() == name);
        let mut segments = Vec::new();
        if let Some(folder) = has("chunks") {
            let is_segment =
                |entry: &&Entry| !entry.name().is_empty() && entry.name().bytes().all(|byte| byte.is_ascii_digit());
            for entry in storage.list(&folder.path)?.unwrap_or_default().iter().filter(is_segment) {
                // References count files, so after a gap they would lead to other series' chunks.
                let number = segments.len() as u64 + 1;
                if entry.name().parse() != Ok(number) {
                    return Err(super::Error::MissingChunks { path: folder.path.join(format!("{number:06}")) }.into());
                }
                segments.push(Arc::new(Segment::open(storage.open(&entry.path)?)?));
            }
        }
        let mut hasher = XxHash3_128::new();
        let tombstones = match has(tombstones::FILE_NAME) {
            Some(entry) => {
                let bytes = storage.read(&entry.path)?;
                hasher.write(&bytes);
                Tombstones::parse(&bytes).map_err(|damage| damage.in_file(&entry.path, 0))?
            }
            None => Tombstones::default(),
        };
        let index_blob = storage.open(&path.join("index"))?;
        let files = || segments.iter().map(|segment| &segment.blob).chain([&index_blob]);
        hasher.write(&meta.hash.to_le_bytes());
        files().for_each(|file| hasher.write(&file.size().to_le_bytes()));
        let info = SourceInfo {
            path: path.to_owned(),
            origin: origin.to_owned(),
            unit: TimeUnit::Millisecond,
            // The end is exclusive, but Prometheus 2.0 wrote samples right at it.
            span: Span { min: meta.min_time, max: meta.max_time },
            samples: meta.stats.num_samples,
            chunks_in_order: false,
            blocks: ulid::Ulid::from_string(&meta.ulid).map(u128::from).into_iter().collect(),
            tenant: meta.note(TENANT).map(String::from),
            is_of_prometheus: true,
            fingerprint: Some(hasher.finish_128()),
            watches: files().filter_map(|file| file.watch().cloned()).collect(),
            ..SourceInfo::default()
        };
        Ok(Self {
            info,
            samples: meta.stats.num_samples,
            declared_kinds: if meta.stats.num_histogram_samples > 0 {
                Kind::Histogram.into()
            } else {
                Kinds::default()
            },
            code_space: CodeSpace::new(),
            forces_v2: meta.version == 2,
            is_further_view: false,
            lead: 0,
            index_blob,
            index: Arc::default(),
            kinds: OnceLock::new(),
            segments,
            tombstones,
        })
    }

    pub(super) fn into_source(self) -> Source {
        Source::new(self.info.clone(), self)
    }

    pub(super) fn is_resident(&self) -> bool {
        self.segments.iter().all(|segment| segment.is_resident())
    }

    /// The span in which the index has the chunks that may hold samples in `span`.
    pub(super) fn stored_span(&self, span: Span) -> Span {
        Span { max: span.max.saturating_add(self.lead), ..span }
    }

    /// One aggregate of a downsampled block.
    pub(super) fn reading(&self, aggregate: Aggregate) -> Self {
        let segments = self.segments.iter().map(|segment| Arc::new(segment.reading(aggregate))).collect();
        let (lead, mut info) = (aggregate.lead(), self.info.clone());
        info.span.min = info.span.min.saturating_sub(lead);
        Self { info, segments, is_further_view: aggregate != Aggregate::Count, lead, ..self.clone() }
    }

    pub(super) fn index(&self) -> Result<&Index> {
        if let Some(index) = self.index.get() {
            return Ok(index);
        }
        let index = Index::read(IndexFile::open(self.index_blob.clone())?, self.forces_v2)?;
        Ok(self.index.get_or_init(|| index))
    }
}

impl Contents for Block {
    fn select(self: Arc<Self>, selection: &Selection) -> Result<Arc<dyn Listing>> {
        Ok(Arc::new(BlockListing::new(self, selection)?))
    }

    fn kinds(self: Arc<Self>, selection: &Selection) -> Result<Kinds> {
        let span = selection.span.intersect(self.info.span);
        if !self.is_resident() {
            return Ok(Kinds::ALL);
        } else if span.is_empty() {
            return Ok(self.declared_kinds);
        } else if span != self.info.span || !selection.has_every_series() {
            return Ok(self.declared_kinds | kinds::of_selected(&self, selection)?);
        } else if let Some(&kinds) = self.kinds.get() {
            return Ok(kinds);
        }
        kinds::of_all(&self).map(|kinds| *self.kinds.get_or_init(|| kinds))
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        if self.index.get().is_none()
            && self.index_blob.resident().is_none()
            && let Some(names) = IndexFile::open(self.index_blob.clone())?.listed_names()?
        {
            return Ok(names);
        }
        Ok(self.index()?.label_names().filter(|name| !name.is_empty()).map(Box::from).collect())
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        if self.is_further_view {
            return Ok(Vec::new());
        }
        let chunks = self.segments.iter().map(|segment| segment.size()).sum();
        Ok(vec![("block index", self.index_blob.size()), ("block chunks", chunks)])
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        let index = self.index()?;
        for name in index.label_names() {
            let postings = index.postings(name)?;
            index.announce_lists(&postings);
            postings.iter().try_for_each(|posting| index.list(posting.list).map(drop))?;
        }
        check_series_order(index)?;
        self.segments.iter().try_for_each(|segment| segment.verify())
    }
}

/// A scan takes it on trust that series rise by their labels, as Prometheus requires.
fn check_series_order(index: &Index) -> Result<()> {
    let Some(all) = index.all_series()? else { return Ok(()) };
    let ids: Vec<_> = index.list(all)?.ids().collect();
    let (mut entries, mut pairs, mut before) = (index.entries(&ids), Vec::new(), Vec::new());
    for id in ids {
        entries.labels(id, &mut pairs)?;
        let current: Vec<_> = pairs.iter().flatten().map(|field| field.bytes()).collect();
        if current < before {
            return Err(Fault::Invalid("order of series").in_file(index.file.blob.path(), index.series_offset(id)));
        }
        before = current;
    }
    Ok(())
}

//! The samples that are not in a block yet, as the contents of a [`Source`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::replay::Replay;
use super::saved::Saved;
use crate::Result;
use crate::prometheus::EncodedChunk;
use crate::prometheus::chunk::Loose;
use crate::prometheus::tombstones::push_surviving;
use crate::series::{Kinds, MetricMetadata, Tally};
use crate::source::{
    Chunk, ChunkCursor, ChunkList, Contents, Ids, LabelReader, Listing, Outline, Selection, SeriesKeys, Size, Source,
    SourceInfo,
};

const GROUP_SERIES: usize = 4096;

pub(super) struct Head {
    kinds: Kinds,
    log_bytes: u64,
    /// In order. A series' id is its position.
    series: Arc<SeriesKeys>,
    /// The chunks of each series start where those of the one before end.
    chunks: ChunkList,
    chunk_ends: Vec<usize>,
    /// Each group's first and last metric names, and its size.
    groups: Vec<([Vec<u8>; 2], Size)>,
    metadata: BTreeMap<String, MetricMetadata>,
}

impl Head {
    pub(super) fn open(
        replay: Replay,
        mut saved: Saved<'_>,
        log: &Path,
        origin: &Path,
        log_bytes: u64,
        tally: &Tally,
    ) -> Result<Source> {
        let (replayed, metadata) = replay.finish(tally);
        let mut info = SourceInfo {
            path: log.to_owned(),
            origin: origin.to_owned(),
            is_of_prometheus: true,
            ..SourceInfo::default()
        };
        let (path, mut kinds, mut keys) = (Arc::<Path>::from(log), Kinds::default(), SeriesKeys::default());
        let (mut list, mut chunk_ends, mut groups) =
            (ChunkList::default(), Vec::new(), Vec::<([Vec<u8>; 2], Size)>::new());
        for (labels, series) in replayed {
            let (first, samples_before) = (list.chunks.len(), info.samples);
            let logged = series.chunks.into_iter().map(|EncodedChunk { encoding, span, data }| {
                Ok((
                    Loose { encoding, data: data.into_boxed_slice().into(), path: path.clone(), offset: 0 },
                    span,
                    span,
                ))
            });
            let unlogged = series
                .unlogged
                .into_iter()
                .map(|chunk| saved.read(chunk).map(|(loose, span)| (loose, span, chunk.span)));
            for found in logged.chain(unlogged) {
                let (loose, span, wanted) = found?;
                kinds = kinds | loose.kinds();
                let mut chunk = loose.chunk(span)?;
                chunk.store = list.add_store(Arc::new(loose));
                chunk.clip(wanted);
                (info.span, info.samples) = (info.span.union(chunk.span), info.samples + u64::from(chunk.samples));
                push_surviving(chunk, &series.deleted, &mut list.chunks);
            }
            list.chunks[first..].sort_by_key(|chunk| chunk.span.min);
            let labels = labels.as_ref();
            if chunk_ends.len().is_multiple_of(GROUP_SERIES) {
                groups.push(([labels.metric().into(), Vec::new()], Size::default()));
            }
            if let Some(([_, last_metric], size)) = groups.last_mut() {
                (*labels.metric()).clone_into(last_metric);
                *size +=
                    Size { series: 1, samples: info.samples - samples_before, label_bytes: labels.key().len() as u64 };
            }
            chunk_ends.push(list.chunks.len());
            keys.labels.push(labels);
            keys.from_prometheus.push(true);
        }
        Ok(Source::new(
            info,
            Self { kinds, log_bytes, series: keys.into(), chunks: list, chunk_ends, groups, metadata },
        ))
    }
}

impl Contents for Head {
    fn select(self: Arc<Self>, selection: &Selection) -> Result<Arc<dyn Listing>> {
        Ok(Arc::new(HeadListing { head: self, selection: selection.clone() }))
    }

    fn kinds(self: Arc<Self>, _: &Selection) -> Result<Kinds> {
        Ok(self.kinds)
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        let mut names = BTreeSet::new();
        names.extend(self.series.labels.iter().flat_map(|labels| labels.iter()).map(|(name, _)| name));
        Ok(names.into_iter().map(Box::from).collect())
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        Ok(self.metadata.clone())
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        Ok(vec![("write-ahead log", self.log_bytes)])
    }
}

struct HeadListing {
    head: Arc<Head>,
    selection: Selection,
}

impl Listing for HeadListing {
    fn group_count(&self) -> usize {
        self.head.groups.len()
    }

    fn outline(&self, group: usize) -> Outline<'_> {
        let ([first_metric, last_metric], size) = &self.head.groups[group];
        Outline { first_metric, last_metric, size: *size }
    }

    fn series(&self, group: usize) -> Result<Ids> {
        let labels = &self.head.series.labels;
        let ids = group * GROUP_SERIES..labels.len().min((group + 1) * GROUP_SERIES);
        Ok(ids.filter(|&id| self.selection.matches(labels.get(id))).map(|id| id as u32).collect())
    }

    fn labels(self: Arc<Self>, _: usize) -> Result<Arc<dyn LabelReader>> {
        Ok(self.head.series.clone())
    }

    fn label_values(&self, label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let values = self.head.series.labels.iter().map(|labels| labels.get(label));
        values.filter(|value| !value.is_empty()).for_each(|value| visit(&value));
        Ok(())
    }

    fn cursor(&self, _: usize) -> Result<Box<dyn ChunkCursor + '_>> {
        Ok(Box::new(self))
    }
}

impl ChunkCursor for &HeadListing {
    fn push_chunks(&mut self, id: u32, list: &mut ChunkList) -> Result<()> {
        let Head { chunks: all, chunk_ends: ends, .. } = &*self.head;
        let own = &all.chunks[id.checked_sub(1).map_or(0, |before| ends[before as usize])..ends[id as usize]];
        for chunk in own.iter().filter(|chunk| chunk.span.overlaps(self.selection.span)) {
            let store = list.add_store(all.stores[chunk.store as usize].clone());
            list.chunks.push(Chunk { store, ..*chunk });
        }
        Ok(())
    }
}

//! The samples that are not in a block yet, as a [`Source`].

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::Arc;

use super::replay::Replay;
use super::saved::Saved;
use crate::prometheus::EncodedChunk;
use crate::prometheus::chunk::Loose;
use crate::prometheus::tombstones::push_surviving;
use crate::series::{
    Chunk, Found, Kinds, MetricMetadata, Provenance, Selection, SeriesCursor, Source, SourceInfo, Tally,
};
use crate::{Labels, Result};

const SERIES_AT_A_TIME: usize = 512;

pub(super) struct Head {
    info: SourceInfo,
    kinds: Kinds,
    log_bytes: u64,
    series: Vec<(Labels, Box<[Chunk]>)>,
    metadata: BTreeMap<String, MetricMetadata>,
}

impl Head {
    pub(super) fn new(
        replay: Replay,
        mut saved: Saved<'_>,
        log: &Path,
        origin: &Path,
        log_bytes: u64,
        tally: &Tally,
    ) -> Result<Self> {
        let (replayed, metadata) = replay.finish(tally);
        let mut info = SourceInfo {
            path: log.to_owned(),
            origin: origin.to_owned(),
            is_of_prometheus: true,
            ..SourceInfo::default()
        };
        let (path, mut kinds, mut all) = (Arc::<Path>::from(log), Kinds::default(), Vec::new());
        for (labels, series) in replayed {
            let mut chunks = Vec::with_capacity(series.chunks.len());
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
                let mut chunk = loose.into_chunk(span)?;
                chunk.clip(wanted);
                (info.span, info.samples) = (info.span.union(chunk.span), info.samples + u64::from(chunk.samples));
                push_surviving(chunk, &series.deleted, &mut chunks);
            }
            chunks.sort_by_key(|chunk| chunk.span.min);
            all.push((labels, chunks.into()));
        }
        Ok(Self { info, kinds, log_bytes, series: all, metadata })
    }
}

impl Source for Head {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn kinds(&self) -> Result<Kinds> {
        Ok(self.kinds)
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        let mut names = BTreeSet::new();
        names.extend(self.series.iter().flat_map(|(labels, _)| labels.as_ref().iter()).map(|(name, _)| name));
        Ok(names.into_iter().map(Box::from).collect())
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        Ok(self.metadata.clone())
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        Ok(vec![("write-ahead log", self.log_bytes)])
    }

    /// Opening it checked every record.
    fn verify(self: Arc<Self>) -> Result<()> {
        Ok(())
    }

    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>> {
        let next = self.series.partition_point(|(labels, _)| Some(labels) < selection.start.as_ref());
        Ok(Box::new(HeadCursor { head: self, selection: selection.clone(), next }))
    }
}

struct HeadCursor {
    head: Arc<Head>,
    selection: Selection,
    next: usize,
}

impl SeriesCursor for HeadCursor {
    fn next_series(&mut self, found: &mut Found) -> Result<()> {
        while let Some((labels, _)) = self.head.series.get(self.next).filter(|_| found.ids.len() < SERIES_AT_A_TIME) {
            if self.selection.matches(labels.as_ref()) {
                found.push(labels.as_ref(), self.next as u64);
            }
            self.next += 1;
        }
        Ok(())
    }

    fn chunks(&mut self, id: u64, chunks: &mut Vec<Chunk>) -> Result<Provenance> {
        let (_, all) = &self.head.series[id as usize];
        chunks.extend(all.iter().filter(|chunk| chunk.span.overlaps(self.selection.span)).cloned());
        Ok(Provenance::PROMETHEUS)
    }
}

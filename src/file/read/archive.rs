//! An open archive, as a [`Source`].

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering};

use super::Caches;
use super::cursor::ArchiveCursor;
use crate::Result;
use crate::file::directory::Entry;
use crate::file::footer::{Footer, limited_records, parse_metadata};
use crate::file::label_block::LabelBlock;
use crate::file::layout::{Extent, GroupRecord, PageRecord, Records, Signature, Trailer};
use crate::file::{label_index, limits};
use crate::series::{Kinds, MetricMetadata, Selection, SeriesCursor, Source, SourceInfo};
use crate::storage::Blob;

pub(crate) struct Archive {
    pub(super) blob: Arc<dyn Blob>,
    pub(super) footer: Footer,
    pub(super) caches: Arc<Caches>,
    /// Tells this file's entries in the caches from any other's.
    pub(super) serial: u64,
    pub(super) footer_extent: Extent,
    info: SourceInfo,
}

impl Archive {
    pub(crate) fn open(blob: Arc<dyn Blob>, caches: Arc<Caches>) -> Result<Self> {
        static SERIAL: AtomicU64 = AtomicU64::new(0);
        let (footer, footer_extent) = Footer::read(&*blob)?;
        let info = SourceInfo {
            path: blob.path().to_owned(),
            origin: blob.path().to_owned(),
            unit: footer.unit(),
            span: footer.summary.span.get(),
            samples: footer.summary.samples.get(),
            chunks_in_order: true,
            blocks: footer.blocks.iter().map(|id| id.get()).collect(),
            // The footer's checksum depends on every other byte.
            fingerprint: Some(u128::from_le_bytes(zerocopy::transmute!(footer_extent))),
            ..SourceInfo::default()
        };
        Ok(Self { blob, footer, caches, serial: SERIAL.fetch_add(1, Ordering::Relaxed), footer_extent, info })
    }

    /// Whether the footer announces such a chunk. Otherwise a scan would have no column for it.
    pub(super) fn holds(&self, entry: &Entry) -> bool {
        let kinds = Kinds(self.footer.summary.kinds);
        kinds.has(entry.kind) && (kinds.has(Kinds::STARTS) || !entry.has_starts)
    }

    pub(super) fn labels(&self, group: &GroupRecord) -> Result<Arc<LabelBlock>> {
        self.caches.label_blocks.get_or_load((self.serial, group.labels.offset.get()), || {
            let block = LabelBlock::parse(group.labels.read(&*self.blob, "label block")?);
            let block = block.map_err(|damage| group.labels.locate(&*self.blob, damage))?;
            let size = block.size();
            Ok((Arc::new(block), size))
        })
    }

    pub(super) fn page_table(&self, group: &GroupRecord) -> Result<Records<PageRecord>> {
        group.page_table.parse(&*self.blob, "page table", |bytes| limited_records(bytes, limits::GROUP_PAGES))
    }

    /// Whether each group may hold series with this label, or `None` if the file is too small to have an index.
    pub(super) fn groups_with(&self, name: &[u8], value: &[u8]) -> Result<Option<Vec<bool>>> {
        let (buckets, hash) = (&self.footer.label_index, label_index::hash(name, value));
        let look_up = |bucket| label_index::look_up(bucket, hash, self.footer.groups.len());
        let bucket = buckets.get(label_index::bucket_of(hash, buckets.len()));
        bucket.map(|extent| extent.parse(&*self.blob, "label index", look_up)).transpose()
    }

    /// Every checksummed part of the file.
    pub(super) fn extents(&self) -> Result<Vec<(&'static str, Extent)>> {
        let mut extents = Vec::new();
        for group in self.footer.groups.iter() {
            extents.extend([("labels", group.labels), ("page tables", group.page_table)]);
            for page in self.page_table(group)?.iter() {
                extents.extend([("chunk directories", page.directory), ("values", page.payload())]);
            }
        }
        extents.extend(self.footer.timeline_pages.iter().map(|page| ("timelines", page.extent)));
        extents.extend(self.footer.label_index.iter().map(|&bucket| ("label index", bucket)));
        extents.extend(self.footer.metadata.iter().map(|&metadata| ("metadata", metadata)));
        extents.push(("footer", self.footer_extent));
        Ok(extents)
    }
}

impl Source for Archive {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn kinds(&self) -> Result<Kinds> {
        Ok(Kinds(self.footer.summary.kinds))
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        Ok(self.footer.label_names.clone())
    }

    fn metadata(&self) -> Result<BTreeMap<String, MetricMetadata>> {
        self.footer
            .metadata
            .first()
            .map_or(Ok(BTreeMap::new()), |extent| extent.parse(&*self.blob, "metadata", parse_metadata))
    }

    fn stale_markers(&self) -> Option<u64> {
        self.footer.stale_markers.first().map(|count| count.get())
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        let framing = ("footer", (size_of::<Signature>() + size_of::<Trailer>()) as u64);
        Ok(self.extents()?.iter().map(|(part, extent)| (*part, extent.size())).chain([framing]).collect())
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        super::verify::archive(&self)
    }

    fn cursor(self: Arc<Self>, selection: &Selection) -> Result<Box<dyn SeriesCursor>> {
        Ok(Box::new(ArchiveCursor::new(self, selection)?))
    }
}

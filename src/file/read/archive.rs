//! An open archive, as the contents of a [`Source`].

use std::collections::BTreeMap;
use std::sync::atomic::AtomicBool;
use std::sync::{Arc, OnceLock};

use foldhash::HashMap;

use super::Caches;
use super::dictionary::LabelFields;
use super::listing::ArchiveListing;
use super::printed::Demand;

use crate::file::footer::{Footer, Tables, limited_records, parse_metadata};
use crate::file::labels::index;
use crate::file::layout::{Extent, GroupRecord, PageRecord, Records, Signature, Trailer};
use crate::file::limits;
use crate::series::{Kinds, MetricMetadata};
use crate::source::{CodeSpace, Contents, Listing, Selection, Source, SourceInfo};
use crate::storage::Blob;
use crate::{Error, Fault, Result};

pub(crate) struct Archive {
    pub(super) blob: Arc<dyn Blob>,
    pub(super) footer: Footer,
    pub(super) footer_extent: Extent,
    pub(super) caches: Arc<Caches>,
    /// Tells this file's entries in the caches from any other's.
    pub(super) serial: u64,
    pub(super) code_space: CodeSpace,
    /// Whether a file that is read by range has been told to fetch its sets and values.
    pub(super) has_announced_labels: AtomicBool,
    label_numbers: HashMap<Box<[u8]>, u32>,
    label_fields: OnceLock<LabelFields>,
    pub(super) demand: OnceLock<Box<Demand>>,
}

impl Archive {
    pub(crate) fn open(blob: Arc<dyn Blob>, caches: Arc<Caches>) -> Result<Source> {
        let (footer, footer_extent) = Footer::read(&*blob)?;
        let info = SourceInfo {
            path: blob.path().to_owned(),
            origin: blob.path().to_owned(),
            unit: footer.unit(),
            span: footer.summary.span.get(),
            samples: footer.summary.samples.get(),
            stale_markers: footer.stale_markers.first().map(|count| count.get()),
            chunks_in_order: true,
            blocks: footer.blocks.iter().map(|id| id.get()).collect(),
            // The footer's checksum depends on every other byte.
            fingerprint: Some(u128::from_le_bytes(zerocopy::transmute!(footer_extent))),
            ..SourceInfo::default()
        };
        let archive = Self {
            label_numbers: footer.label_names.iter().cloned().zip(0..).collect(),
            blob,
            footer,
            footer_extent,
            serial: caches.add_archive(),
            caches,
            code_space: CodeSpace::new(),
            has_announced_labels: AtomicBool::new(false),
            label_fields: OnceLock::new(),
            demand: OnceLock::new(),
        };
        Ok(Source::new(info, archive))
    }

    pub(super) fn tables(&self) -> Result<&Tables> {
        self.footer.tables(&*self.blob)
    }

    /// The position of a label's name in the footer.
    pub(super) fn label_number(&self, name: &[u8]) -> Option<u32> {
        self.label_numbers.get(name).copied()
    }

    pub(super) fn label_fields(&self) -> &LabelFields {
        self.label_fields.get_or_init(|| LabelFields::new(&self.footer.label_names))
    }

    /// The error for something wrong in the part at `extent`.
    #[cold]
    pub(super) fn invalid(&self, extent: Extent, what: &'static str) -> Error {
        Fault::Invalid(what).in_file(self.blob.path(), extent.offset.get())
    }

    pub(super) fn page_table(&self, group: &GroupRecord) -> Result<Records<PageRecord>> {
        group.page_table.parse(&*self.blob, "page table", |bytes| limited_records(bytes, limits::GROUP_PAGES))
    }

    /// How many places the label index leads to.
    pub(super) fn indexed_places(&self) -> Result<usize> {
        self.tables().map(|tables| if self.footer.version == 1 { tables.groups.len() } else { tables.set_blocks.len() })
    }

    /// Whether each place may hold one of a label's `values`, or `None` if the file is too small to have an index.
    pub(super) fn places_with(&self, name: &[u8], values: &[Box<[u8]>]) -> Result<Option<Vec<bool>>> {
        let (buckets, mut holds) = (&self.tables()?.label_index, vec![false; self.indexed_places()?]);
        if buckets.is_empty() {
            return Ok(None);
        }
        let mut hashes: Vec<_> = values.iter().map(|value| index::hash(name, value)).collect();
        hashes.sort_unstable();
        let bucket_of = |hash: &u32| buckets[index::bucket_of(*hash, buckets.len())];
        self.blob.prefetch(&hashes.iter().map(|hash| bucket_of(hash).range()).collect::<Vec<_>>());
        for hashes in hashes.chunk_by(|a, b| bucket_of(a) == bucket_of(b)) {
            bucket_of(&hashes[0])
                .parse(&*self.blob, "label index", |bucket| index::look_up(&bucket, hashes, &mut holds))?;
        }
        Ok(Some(holds))
    }

    /// Every checksummed part of the file.
    pub(super) fn extents(&self) -> Result<Vec<(&'static str, Extent)>> {
        let (tables, mut extents) = (self.tables()?, Vec::new());
        for group in tables.groups.iter() {
            extents.extend([("labels", group.labels), ("page tables", group.page_table)]);
            for page in self.page_table(group)?.iter() {
                extents.extend([("chunk directories", page.directory), ("values", page.payload())]);
            }
        }
        extents.extend(tables.timeline_pages.iter().map(|page| ("timelines", page.extent)));
        extents.extend(tables.set_blocks.iter().map(|block| ("labels", block.extent)));
        extents.extend(tables.value_blocks.iter().map(|&block| ("labels", block)));
        extents.extend(tables.label_index.iter().map(|&bucket| ("label index", bucket)));
        extents.extend(self.footer.metadata.iter().map(|&metadata| ("metadata", metadata)));
        extents.extend(self.footer.tables_part.iter().chain([&self.footer_extent]).map(|&part| ("footer", part)));
        Ok(extents)
    }
}

impl Contents for Archive {
    fn select(self: Arc<Self>, selection: &Selection) -> Result<Arc<dyn Listing>> {
        Ok(Arc::new(ArchiveListing::new(self, selection)?))
    }

    fn kinds(self: Arc<Self>, _: &Selection) -> Result<Kinds> {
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

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        let framing = ("footer", (size_of::<Signature>() + size_of::<Trailer>()) as u64);
        Ok(self.extents()?.iter().map(|(part, extent)| (*part, extent.size())).chain([framing]).collect())
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        super::verify::archive(&self)
    }
}

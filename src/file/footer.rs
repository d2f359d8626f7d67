//! The footer: a [`Summary`], then sections of `varint id, varint length, bytes`. Unknown ids are skipped.

use std::collections::BTreeMap;

use bytes::Bytes;
use zerocopy::little_endian::{U64, U128};
use zerocopy::{FromBytes, IntoBytes};

use super::layout::{Extent, GroupRecord, MAGIC, Records, SIGNATURE, Signature, Summary, TimelinePageRecord, Trailer};
use super::limits::{self, Limit};
use crate::bits::{Cursor, put_str, put_varint};
use crate::series::{Kinds, MetricMetadata, MetricType};
use crate::storage::Blob;
use crate::{Damage, Fault, Result, TimeUnit};

const GROUPS: u64 = 1;
const GROUP_METRICS: u64 = 2;
const LABEL_NAMES: u64 = 3;
const TIMELINE_PAGES: u64 = 4;
const LABEL_INDEX: u64 = 5;
const METADATA: u64 = 6;
const BLOCKS: u64 = 7;
const STALE_MARKERS: u64 = 8;

const UNITS: [TimeUnit; 3] = [TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
/// A reader's first request. It holds the whole footer of all but very large files.
const TAIL_BYTES: u64 = 256 << 10;

#[derive(Debug, Default)]
pub(super) struct Footer {
    pub(super) summary: Summary,
    pub(super) groups: Records<GroupRecord>,
    /// Each group's first and last metric names, in turn.
    pub(super) group_metrics: Vec<Box<[u8]>>,
    pub(super) label_names: Vec<Box<[u8]>>,
    pub(super) timeline_pages: Records<TimelinePageRecord>,
    pub(super) label_index: Records<Extent>,
    pub(super) metadata: Records<Extent>,
    pub(super) blocks: Records<U128>,
    pub(super) stale_markers: Records<U64>,
}

impl Footer {
    /// Reads the footer, and returns it with where it lies.
    pub(super) fn read(blob: &dyn Blob) -> Result<(Self, Extent)> {
        let not_an_archive = |offset| Fault::Magic("a .svp archive").in_file(blob.path(), offset);
        let trailer_len = size_of::<Trailer>() as u64;
        let trailer_at = blob.size().checked_sub(trailer_len).ok_or_else(|| not_an_archive(0))?;
        blob.prefetch(std::slice::from_ref(&(blob.size().saturating_sub(TAIL_BYTES)..blob.size())));
        let trailer = Trailer::read_from_bytes(&blob.read(trailer_at, trailer_len)?).unwrap_or_default();
        let signature_at = blob.size() - size_of::<Signature>() as u64;
        if trailer.signature.magic != MAGIC {
            return Err(not_an_archive(signature_at));
        }
        if trailer.signature != SIGNATURE {
            let id = trailer.signature.version.get().into();
            return Err(Fault::Unknown { what: "format version", id }.in_file(blob.path(), signature_at));
        }
        let offset =
            trailer_at.checked_sub(trailer.footer_len.get().into()).ok_or_else(|| not_an_archive(trailer_at))?;
        let extent = Extent { offset: offset.into(), len: trailer.footer_len, crc: trailer.footer_crc };
        Ok((extent.parse(blob, "footer", Self::parse)?, extent))
    }

    fn parse(bytes: Bytes) -> Result<Self, Damage> {
        let mut cursor = Cursor::new(&bytes);
        let summary = Summary::read_from_bytes(cursor.take(size_of::<Summary>())?).unwrap_or_default();
        let unknown = |what, id| Err(Fault::Unknown { what, id }.at(0));
        if summary.required_features != 0 {
            return unknown("required feature", summary.required_features.get().trailing_zeros().into());
        } else if usize::from(summary.unit) >= UNITS.len() {
            return unknown("time unit", summary.unit.into());
        } else if !Kinds::ALL.has(Kinds(summary.kinds)) {
            return unknown("set of value types", summary.kinds.into());
        }
        let mut footer = Self { summary, ..Self::default() };
        let mut last_id = None;
        while !cursor.is_empty() {
            let (id, section) = (cursor.varint()?, bytes.slice_ref(cursor.str()?));
            if last_id.replace(id) >= Some(id) {
                return Err(cursor.invalid("order of the footer's sections"));
            }
            match id {
                GROUPS => footer.groups = limited_records(section, limits::GROUPS)?,
                GROUP_METRICS => footer.group_metrics = strings(&section, limits::GROUPS, 2)?,
                LABEL_NAMES => footer.label_names = strings(&section, limits::LABEL_NAMES, 1)?,
                TIMELINE_PAGES => footer.timeline_pages = records(section)?,
                LABEL_INDEX => footer.label_index = records(section)?,
                METADATA => footer.metadata = records(section)?,
                BLOCKS => footer.blocks = records(section)?,
                STALE_MARKERS => footer.stale_markers = records(section)?,
                _ => {}
            }
        }
        if footer.group_metrics.len() != footer.groups.len() * 2 {
            return Err(cursor.invalid("list of metric names"));
        }
        Ok(footer)
    }

    pub(super) fn unit(&self) -> TimeUnit {
        UNITS[usize::from(self.summary.unit)]
    }

    pub(super) fn to_bytes(&self) -> Vec<u8> {
        let joined = |strings: &[Box<[u8]>]| {
            let mut section = Vec::new();
            strings.iter().for_each(|string| put_str(&mut section, string));
            section
        };
        let mut out = self.summary.as_bytes().to_vec();
        for (id, section) in [
            (GROUPS, self.groups.as_bytes()),
            (GROUP_METRICS, &joined(&self.group_metrics)),
            (LABEL_NAMES, &joined(&self.label_names)),
            (TIMELINE_PAGES, self.timeline_pages.as_bytes()),
            (LABEL_INDEX, self.label_index.as_bytes()),
            (METADATA, self.metadata.as_bytes()),
            (BLOCKS, self.blocks.as_bytes()),
            (STALE_MARKERS, self.stale_markers.as_bytes()),
        ] {
            if !section.is_empty() {
                put_varint(&mut out, id);
                put_str(&mut out, section);
            }
        }
        out
    }
}

fn records<T>(bytes: Bytes) -> Result<Records<T>, Damage> {
    Records::new(bytes).ok_or(Fault::Invalid("table of records").at(0))
}

pub(super) fn limited_records<T>(bytes: Bytes, limit: Limit) -> Result<Records<T>, Damage> {
    limit.check(bytes.len() / size_of::<T>())?;
    records(bytes)
}

/// The strings in a section, `each` of them for each thing that `limit` counts.
fn strings(section: &[u8], limit: Limit, each: usize) -> Result<Vec<Box<[u8]>>, Damage> {
    let (mut cursor, mut strings) = (Cursor::new(section), Vec::new());
    while !cursor.is_empty() {
        limit.check(strings.len() / each + 1)?;
        strings.push(cursor.str()?.into());
    }
    Ok(strings)
}

pub(super) fn encode_metadata(metadata: &BTreeMap<String, MetricMetadata>) -> Vec<u8> {
    let mut out = Vec::new();
    for (name, about) in metadata {
        put_str(&mut out, name.as_bytes());
        out.push(about.metric_type as u8);
        put_str(&mut out, about.unit.as_bytes());
        put_str(&mut out, about.help.as_bytes());
    }
    out
}

pub(super) fn parse_metadata(bytes: Bytes) -> Result<BTreeMap<String, MetricMetadata>, Damage> {
    let (mut cursor, mut metadata) = (Cursor::new(&bytes), BTreeMap::new());
    for count in 1usize.. {
        if cursor.is_empty() {
            break;
        }
        limits::FAMILIES.check(count)?;
        let (name, metric_type) = (cursor.text()?.into(), MetricType::from_id(cursor.byte()?));
        metadata.insert(name, MetricMetadata { metric_type, unit: cursor.text()?.into(), help: cursor.text()?.into() });
    }
    Ok(metadata)
}

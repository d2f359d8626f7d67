//! The footer: a [`Summary`], then sections of `varint id, varint length, bytes`. Unknown ids are skipped.
//!
//! Some sections grow with the file. Where they are large they lie in a part of their own, which opening leaves unread.

use std::collections::BTreeMap;
use std::sync::OnceLock;

use bytes::Bytes;
use zerocopy::little_endian::{U64, U128};
use zerocopy::{FromBytes, IntoBytes};

use super::labels::values::Pieces;
use super::layout::{
    Extent, GroupCounts, GroupRecord, MAGIC, NumberedPart, Records, Signature, Summary, Trailer, VERSION,
};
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
const GROUP_COUNTS: u64 = 9;
const SET_BLOCKS: u64 = 10;
const VALUE_BLOCKS: u64 = 11;
const VALUE_PIECES: u64 = 12;
const TABLES: u64 = 13;

const UNITS: [TimeUnit; 3] = [TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];
/// A reader's first request. It holds the whole footer, and of most files the tables too.
const TAIL_BYTES: u64 = 256 << 10;

/// Sections by id.
pub(super) type Sections = BTreeMap<u64, Bytes>;

#[derive(Debug, Default)]
pub(super) struct Footer {
    pub(super) version: u32,
    pub(super) summary: Summary,
    /// From version 2 on, a label's number is its position here.
    pub(super) label_names: Vec<Box<[u8]>>,
    pub(super) metadata: Records<Extent>,
    pub(super) blocks: Records<U128>,
    pub(super) stale_markers: Records<U64>,
    /// Where the tables are, unless they are in the footer.
    pub(super) tables_part: Records<Extent>,
    tables: OnceLock<Tables>,
}

/// The sections that grow with the file.
#[derive(Debug, Default)]
pub(super) struct Tables {
    pub(super) groups: Records<GroupRecord>,
    /// Each group's first and last metric names, in turn.
    pub(super) group_metrics: Vec<Box<[u8]>>,
    pub(super) group_counts: Records<GroupCounts>,
    pub(super) timeline_pages: Records<NumberedPart>,
    pub(super) label_index: Records<Extent>,
    pub(super) set_blocks: Records<NumberedPart>,
    pub(super) value_blocks: Records<Extent>,
    /// As stored, and as parsed.
    pub(super) value_pieces: Bytes,
    pub(super) pieces: Pieces,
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
        let version = trailer.signature.version.get();
        if !(1..=VERSION).contains(&version) {
            return Err(
                Fault::Unknown { what: "format version", id: version.into() }.in_file(blob.path(), signature_at)
            );
        }
        let offset =
            trailer_at.checked_sub(trailer.footer_len.get().into()).ok_or_else(|| not_an_archive(trailer_at))?;
        let extent = Extent { offset: offset.into(), len: trailer.footer_len, crc: trailer.footer_crc };
        Ok((extent.parse(blob, "footer", |bytes| Self::parse(bytes, version))?, extent))
    }

    fn parse(bytes: Bytes, version: u32) -> Result<Self, Damage> {
        let summary = Summary::read_from_bytes(Cursor::new(&bytes).take(size_of::<Summary>())?).unwrap_or_default();
        let unknown = |what, id| Err(Fault::Unknown { what, id }.at(0));
        if summary.required_features != 0 {
            return unknown("required feature", summary.required_features.get().trailing_zeros().into());
        } else if usize::from(summary.unit) >= UNITS.len() {
            return unknown("time unit", summary.unit.into());
        } else if !Kinds::ALL.has(Kinds(summary.kinds)) {
            return unknown("set of value types", summary.kinds.into());
        }
        let last_known = if version == 1 { STALE_MARKERS } else { TABLES };
        let mut sections = parse_sections(bytes.slice(size_of::<Summary>()..), last_known)?;
        let mut take = |id| sections.remove(&id).unwrap_or_default();
        let mut footer = Self {
            version,
            summary,
            label_names: strings(&take(LABEL_NAMES), limits::LABEL_NAMES, 1)?,
            metadata: records(take(METADATA))?,
            blocks: records(take(BLOCKS))?,
            stale_markers: records(take(STALE_MARKERS))?,
            tables_part: records(take(TABLES))?,
            tables: OnceLock::new(),
        };
        if footer.tables_part.is_empty() {
            footer.tables = Tables::parse(sections, &footer)?.into();
        }
        Ok(footer)
    }

    pub(super) fn tables(&self, blob: &dyn Blob) -> Result<&Tables> {
        if let Some(tables) = self.tables.get() {
            return Ok(tables);
        }
        let part = self.tables_part.first().copied().unwrap_or_default();
        let tables = part.parse(blob, "tables", |bytes| Tables::parse(parse_sections(bytes, TABLES)?, self))?;
        Ok(self.tables.get_or_init(|| tables))
    }

    pub(super) fn unit(&self) -> TimeUnit {
        UNITS[usize::from(self.summary.unit)]
    }

    /// `sections` are the tables, if they are to lie in the footer.
    pub(super) fn to_bytes(&self, mut sections: Sections) -> Vec<u8> {
        sections.extend([
            (LABEL_NAMES, joined(&self.label_names)),
            (METADATA, self.metadata.bytes()),
            (BLOCKS, self.blocks.bytes()),
            (STALE_MARKERS, self.stale_markers.bytes()),
            (TABLES, self.tables_part.bytes()),
        ]);
        [self.summary.as_bytes(), &encode_sections(&sections)].concat()
    }
}

impl Tables {
    fn parse(mut sections: Sections, footer: &Footer) -> Result<Self, Damage> {
        let mut take = |id| sections.remove(&id).unwrap_or_default();
        let (value_blocks, value_pieces) = (records::<Extent>(take(VALUE_BLOCKS))?, take(VALUE_PIECES));
        let labels = if footer.version == 1 { 0 } else { footer.label_names.len() };
        let tables = Self {
            groups: limited_records(take(GROUPS), limits::GROUPS)?,
            group_metrics: strings(&take(GROUP_METRICS), limits::GROUPS, 2)?,
            group_counts: records(take(GROUP_COUNTS))?,
            timeline_pages: records(take(TIMELINE_PAGES))?,
            label_index: records(take(LABEL_INDEX))?,
            set_blocks: records(take(SET_BLOCKS))?,
            pieces: Pieces::parse(&value_pieces, labels, value_blocks.len())?,
            value_blocks,
            value_pieces,
        };
        let groups = tables.groups.len();
        if tables.group_metrics.len() != groups * 2 || footer.version > 1 && tables.group_counts.len() != groups {
            return Err(Fault::Invalid("list of groups").at(0));
        }
        tables
            .group_counts
            .iter()
            .try_for_each(|it| limits::GROUP_LABEL_BYTES.check(it.label_bytes.get()).map(drop))?;
        Ok(tables)
    }

    pub(super) fn to_sections(&self) -> Sections {
        Sections::from([
            (GROUPS, self.groups.bytes()),
            (GROUP_METRICS, joined(&self.group_metrics)),
            (TIMELINE_PAGES, self.timeline_pages.bytes()),
            (LABEL_INDEX, self.label_index.bytes()),
            (GROUP_COUNTS, self.group_counts.bytes()),
            (SET_BLOCKS, self.set_blocks.bytes()),
            (VALUE_BLOCKS, self.value_blocks.bytes()),
            (VALUE_PIECES, self.value_pieces.clone()),
        ])
    }
}

/// Leaves out those after `last_known`.
fn parse_sections(bytes: Bytes, last_known: u64) -> Result<Sections, Damage> {
    let (mut cursor, mut sections, mut last_id) = (Cursor::new(&bytes), Sections::new(), None);
    while !cursor.is_empty() {
        let (id, section) = (cursor.varint()?, cursor.str()?);
        if last_id.replace(id) >= Some(id) {
            return Err(cursor.invalid("order of the footer's sections"));
        }
        sections.extend((id <= last_known).then(|| (id, bytes.slice_ref(section))));
    }
    Ok(sections)
}

pub(super) fn encode_sections(sections: &Sections) -> Vec<u8> {
    let mut out = Vec::new();
    for (&id, section) in sections.iter().filter(|(_, section)| !section.is_empty()) {
        put_varint(&mut out, id);
        put_str(&mut out, section);
    }
    out
}

fn joined(strings: &[Box<[u8]>]) -> Bytes {
    let mut section = Vec::new();
    strings.iter().for_each(|string| put_str(&mut section, string));
    section.into()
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

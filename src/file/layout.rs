//! The fixed-size records of the format. All of them are little-endian and unaligned.

use std::ops::Range;

use bytes::Bytes;
use zerocopy::little_endian::{I64, U16, U32, U64};
use zerocopy::{FromBytes, Immutable, IntoBytes, KnownLayout, Unaligned};

use crate::Result;
use crate::bits::{check_crc, crc};
use crate::series::Span;
use crate::storage::{Blob, Watch};

/// Opens and closes every archive.
pub(super) const MAGIC: [u8; 4] = *b"SVPK";
/// The version that is written. Every earlier one is read too.
pub(super) const VERSION: u32 = 2;

macro_rules! records {
    ($($(#[$doc:meta])* struct $name:ident { $($(#[$field_doc:meta])* $field:ident: $kind:ty,)* })*) => {$(
        $(#[$doc])*
        #[derive(Debug, Clone, Copy, Default, PartialEq, FromBytes, IntoBytes, KnownLayout, Immutable, Unaligned)]
        #[repr(C)]
        pub(super) struct $name { $($(#[$field_doc])* pub(super) $field: $kind,)* }
    )*};
}

records! {
    /// The first bytes of the file, and also its last.
    struct Signature {
        version: U32,
        magic: [u8; 4],
    }

    /// Follows the footer.
    struct Trailer {
        footer_len: U32,
        footer_crc: U32,
        signature: Signature,
    }

    /// A checksummed range of the file.
    struct Extent {
        offset: U64,
        len: U32,
        crc: U32,
    }

    /// A range with both ends included.
    struct SpanRecord {
        min: I64,
        max: I64,
    }

    /// Opens the footer.
    struct Summary {
        /// A reader refuses a file that sets a bit it does not know. None is defined.
        required_features: U64,
        series: U64,
        samples: U64,
        span: SpanRecord,
        unit: u8,
        kinds: u8,
    }

    struct GroupRecord {
        /// Its series table, or in version 1, its label block.
        labels: Extent,
        page_table: Extent,
        span: SpanRecord,
    }

    /// What version 2 says of a group besides.
    struct GroupCounts {
        series: U32,
        /// At least the size of the names and values of all its series.
        label_bytes: U32,
        samples: U64,
        /// Bounds on the sets of its series, both included.
        least_set: U32,
        greatest_set: U32,
    }

    struct PageRecord {
        directory: Extent,
        /// The payload follows the directory.
        payload_len: U32,
        payload_crc: U32,
        span: SpanRecord,
        /// The least and greatest order key of a `value` that is no stale marker.
        values: SpanRecord,
        /// Positions in the group, both included.
        first_series: U16,
        last_series: U16,
    }

    /// A part that holds consecutive timelines, or sets of labels.
    struct NumberedPart {
        extent: Extent,
        /// The number of the first.
        first: U64,
    }
}

pub(super) const SIGNATURE: Signature = Signature { version: U32::new(VERSION), magic: MAGIC };

impl Extent {
    /// Describes `bytes`, one part and its header, as written at `offset`.
    pub(super) fn of(offset: u64, bytes: &[u8]) -> Self {
        Self { offset: offset.into(), len: (bytes.len() as u32).into(), crc: crc(bytes).into() }
    }

    pub(super) fn size(&self) -> u64 {
        self.len.get().into()
    }

    pub(super) fn range(&self) -> Range<u64> {
        self.offset.get()..self.offset.get().saturating_add(self.size())
    }

    /// Reads the bytes and checks them.
    pub(super) fn read(&self, blob: &dyn Blob, part: &'static str) -> Result<Bytes> {
        let bytes = blob.read(self.offset.get(), self.size())?;
        if let Err(fault) = check_crc(part, &bytes, self.crc.get()) {
            // Each checksum hangs from the footer that was read on opening, so this is also how a change shows.
            blob.watch().map_or(Ok(()), Watch::check)?;
            return Err(fault.in_file(blob.path(), self.offset.get()));
        }
        Ok(bytes)
    }
}

impl NumberedPart {
    /// The position of the part that `number` would be in.
    pub(super) fn find(parts: &[Self], number: u64) -> Option<usize> {
        parts.partition_point(|part| part.first.get() <= number).checked_sub(1)
    }
}

impl PageRecord {
    pub(super) fn payload(&self) -> Extent {
        Extent { offset: self.directory.range().end.into(), len: self.payload_len, crc: self.payload_crc }
    }

    pub(super) fn series(&self) -> std::ops::RangeInclusive<usize> {
        self.first_series.get().into()..=self.last_series.get().into()
    }
}

impl SpanRecord {
    pub(super) fn get(&self) -> Span {
        Span { min: self.min.get(), max: self.max.get() }
    }
}

impl From<Span> for SpanRecord {
    fn from(span: Span) -> Self {
        Self { min: span.min.into(), max: span.max.into() }
    }
}

/// Records viewed in place.
#[derive(Debug, Clone)]
pub(super) struct Records<T> {
    bytes: Bytes,
    record: std::marker::PhantomData<T>,
}

impl<T> Records<T> {
    /// Fails unless `bytes` hold a whole number of records.
    pub(super) fn new(bytes: Bytes) -> Option<Self> {
        bytes.len().is_multiple_of(size_of::<T>()).then_some(Self { bytes, record: std::marker::PhantomData })
    }

    pub(super) fn bytes(&self) -> Bytes {
        self.bytes.clone()
    }
}

impl<T: IntoBytes + Immutable> From<Vec<T>> for Records<T> {
    fn from(records: Vec<T>) -> Self {
        Self { bytes: Bytes::copy_from_slice(records.as_bytes()), record: std::marker::PhantomData }
    }
}

impl<T> Default for Records<T> {
    fn default() -> Self {
        Self { bytes: Bytes::new(), record: std::marker::PhantomData }
    }
}

impl<T: FromBytes + Immutable + Unaligned> std::ops::Deref for Records<T> {
    type Target = [T];

    fn deref(&self) -> &[T] {
        <[T]>::ref_from_bytes(&self.bytes).unwrap_or_default()
    }
}

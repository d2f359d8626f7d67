//! A page's list of chunks, stored as columns so that a constant chunk costs about two bytes.

use crate::series::Kind;

/// How a chunk's values are stored.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Coding {
    /// One word throughout.
    Constant,
    /// In the payload, in the form for its kind.
    Values,
    /// The same words as an earlier chunk, its *base*.
    Copy,
    /// In the payload, as differences from its base.
    Difference,
    /// In the payload, as a Prometheus XOR chunk with its own timestamps.
    Gorilla,
}

/// A chunk's byte in the column of types.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Tag(pub(super) u8);

impl Tag {
    const HAS_STARTS: u8 = 1 << 6;
    const HAS_STALE: u8 = 1 << 7;

    pub(super) fn new(coding: Coding, kind: Kind, has_starts: bool, has_stale: bool) -> Self {
        let flags = if has_starts { Self::HAS_STARTS } else { 0 } | if has_stale { Self::HAS_STALE } else { 0 };
        Self(coding as u8 | (kind as u8) << 3 | flags)
    }

    /// The numbers of its codec and its value type.
    #[inline(always)]
    pub(super) fn numbers(self) -> (u8, u8) {
        (self.0 & 7, self.0 >> 3 & 7)
    }

    #[inline(always)]
    pub(super) fn is(self, coding: Coding) -> bool {
        self.numbers().0 == coding as u8
    }

    /// A reader checks the number first.
    #[inline(always)]
    pub(super) fn kind(self) -> Kind {
        Kind::ALL.get(usize::from(self.numbers().1)).copied().unwrap_or_default()
    }

    #[inline(always)]
    pub(super) fn holds_numbers(self) -> bool {
        self.numbers().1 < Kind::Text as u8
    }

    #[inline(always)]
    pub(super) fn has_starts(self) -> bool {
        self.0 & Self::HAS_STARTS != 0
    }

    #[inline(always)]
    pub(super) fn has_stale(self) -> bool {
        self.0 & Self::HAS_STALE != 0
    }

    #[inline(always)]
    pub(super) fn has_base(self) -> bool {
        self.is(Coding::Copy) | self.is(Coding::Difference)
    }

    #[inline(always)]
    pub(super) fn has_payload(self) -> bool {
        self.has_starts() | !(self.is(Coding::Constant) | self.is(Coding::Copy))
    }

    /// Whether other chunks may refer to it, if it is `depth` references from one that stands alone.
    #[inline(always)]
    pub(super) fn can_be_base(self, depth: u8) -> bool {
        self.holds_numbers() && !self.is(Coding::Gorilla) && depth < super::limits::MAX_REFERENCE_DEPTH
    }
}

/// Part of a timeline.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Hash)]
pub(super) struct Slice {
    pub(super) timeline: u64,
    pub(super) start: u32,
    pub(super) len: u32,
}

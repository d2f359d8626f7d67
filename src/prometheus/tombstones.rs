//! A block's `tombstones`: spans deleted from its series, whose samples are still in the chunks.

use foldhash::HashMap;

use super::index_file::checked;
use crate::bits::Cursor;
use crate::series::Span;
use crate::source::Chunk;
use crate::{Damage, Fault};

pub(super) const FILE_NAME: &str = "tombstones";
pub(super) const HEADER: [u8; 5] = [0x01, 0x30, 0xBA, 0x30, 1];

/// Deleted spans by series id, each list sorted.
#[derive(Debug, Clone, Default)]
pub(super) struct Tombstones(HashMap<u64, Vec<Span>>);

impl Tombstones {
    pub(super) fn parse(bytes: &[u8]) -> Result<Self, Damage> {
        let mut cursor = Cursor::new(bytes);
        if cursor.array() != Ok(HEADER) {
            return Err(Fault::Magic("a tombstones file").at(0));
        }
        let len = cursor.rest().len().saturating_sub(4);
        let (mut entries, mut tombstones) = (checked(cursor, len, "tombstones")?, Self::default());
        while !entries.is_empty() {
            tombstones
                .0
                .entry(entries.varint()?)
                .or_default()
                .push(Span { min: entries.signed()?, max: entries.signed()? });
        }
        tombstones.0.values_mut().for_each(|spans| spans.sort_unstable_by_key(|span| span.min));
        Ok(tombstones)
    }

    pub(super) fn of(&self, series: u64) -> &[Span] {
        self.0.get(&series).map_or(&[], Vec::as_slice)
    }
}

/// Adds `chunk` once for each stretch of it that the sorted `deleted` spans leave.
#[inline(always)]
pub(super) fn push_surviving(mut chunk: Chunk, deleted: &[Span], chunks: &mut Vec<Chunk>) {
    for &span in deleted {
        if span.overlaps(chunk.span) {
            if span.min > chunk.span.min {
                let mut before = chunk;
                before.clip(Span { min: i64::MIN, max: span.min - 1 });
                chunks.push(before);
            }
            if span.max >= chunk.span.max {
                return;
            }
            chunk.clip(Span { min: span.max + 1, max: i64::MAX });
        }
    }
    chunks.push(chunk);
}

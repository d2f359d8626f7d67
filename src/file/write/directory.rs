//! Writes a page's [directory](crate::file::directory).

use std::ops::Range;

use foldhash::HashMap;

use crate::bits::{put_signed, put_str, put_varint};
use crate::codec::words;
use crate::file::directory::{Coding, Slice, Tag};

/// What the directory will say of one chunk.
pub(super) struct Row {
    /// The position of its series in the group.
    pub(super) series: u32,
    pub(super) tag: Tag,
    /// Its constant, the position of its base, or the decoded size of its texts or histograms.
    pub(super) word: u64,
    pub(super) samples: u32,
    /// Its timestamps: a range of the page's slices, empty for a Gorilla chunk.
    pub(super) slices: Range<usize>,
    pub(super) payload: Range<usize>,
    /// How many references lie between it and a chunk that stands alone.
    pub(super) depth: u8,
}

pub(super) fn encode(rows: &[Row], all_slices: &[Slice]) -> Vec<u8> {
    let [mut steps, mut types, mut clock_codes, mut clocks, mut constants, mut distances, mut sizes] =
        [const { Vec::new() }; 7];
    let (mut known_clocks, mut series, mut timeline) = (HashMap::default(), 0, 0u64);
    for (position, row) in rows.iter().enumerate() {
        put_varint(&mut steps, (row.series - std::mem::replace(&mut series, row.series)).into());
        types.push(row.tag.0);
        if row.tag.is(Coding::Constant) {
            words::write_literal(row.word, &mut constants);
        }
        if row.tag.has_base() {
            put_varint(&mut distances, position as u64 - row.word);
        }
        if row.tag.has_payload() {
            put_varint(&mut sizes, row.payload.len() as u64);
        }
        if !row.tag.holds_numbers() {
            put_varint(&mut sizes, row.word);
        }

        let (slices, fresh) = (&all_slices[row.slices.clone()], known_clocks.len() as u64);
        let clock = *known_clocks.entry((slices, row.samples)).or_insert(fresh);
        put_varint(&mut clock_codes, if clock == fresh { 0 } else { clock + 1 });
        if clock == fresh {
            put_varint(&mut clocks, slices.len() as u64);
            if slices.is_empty() {
                put_varint(&mut clocks, row.samples.into());
            }
            for slice in slices {
                put_signed(
                    &mut clocks,
                    slice.timeline.wrapping_sub(std::mem::replace(&mut timeline, slice.timeline)) as i64,
                );
                put_varint(&mut clocks, slice.start.into());
                put_varint(&mut clocks, slice.len.into());
            }
        }
    }
    let mut out = Vec::new();
    [types, steps, clock_codes, clocks, constants, distances, sizes]
        .iter()
        .for_each(|column| put_str(&mut out, column));
    out
}

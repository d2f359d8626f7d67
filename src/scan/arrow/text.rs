//! The `value_text` column.

use std::sync::Arc;

use arrow_array::{ArrayRef, StringArray};
use arrow_buffer::{NullBuffer, OffsetBuffer};
use arrow_schema::ArrowError;

use crate::Result;
use crate::scan::buffers;
use crate::series::{Extras, Kind};

/// Most texts are no longer, and a copy of fixed size needs no call.
const STRIDE: usize = 32;

/// The texts that `words` refer to, in the rows of that kind.
pub(super) fn array(words: &[u64], extras: &Extras, nulls: Option<NullBuffer>) -> Result<ArrayRef> {
    let (mut table, mut places) = (Vec::new(), Vec::with_capacity(extras.texts.len()));
    for text in &extras.texts {
        places.push((table.len(), text.len()));
        table.extend_from_slice(text.as_bytes());
    }
    table.extend([0; STRIDE]);
    let texts = || extras.stretches(0..words.len()).map(|(kind, rows)| (kind == Kind::Text, rows));
    let mut len = 0;
    let offsets = buffers::column(words.len() + 1, |offsets: &mut [i32]| {
        offsets[0] = 0;
        for (is_text, rows) in texts() {
            for (end, &word) in offsets[1..][rows.clone()].iter_mut().zip(&words[rows]) {
                len += if is_text { places[word as usize].1 } else { 0 };
                *end = len as i32;
            }
        }
    })?;
    i32::try_from(len).map_err(|_| ArrowError::OffsetOverflowError(len))?;
    let bytes = buffers::column(len + STRIDE, |bytes: &mut [u8]| {
        let mut at = 0;
        for (_, rows) in texts().filter(|(is_text, _)| *is_text) {
            for &word in &words[rows] {
                let (start, len) = places[word as usize];
                bytes[at..at + STRIDE].copy_from_slice(&table[start..start + STRIDE]);
                if len > STRIDE {
                    bytes[at..at + len].copy_from_slice(&table[start..start + len]);
                }
                at += len;
            }
        }
    })?;
    assert!(nulls.as_ref().is_none_or(|nulls| nulls.len() == words.len()), "one bit for each row");
    // SAFETY: the bytes are whole `str`s back to back, and the offsets are the running sums of the same lengths,
    // which fit an `i32`. So they start at 0, never fall, end at `len`, and cut no character.
    Ok(Arc::new(unsafe {
        StringArray::new_unchecked(OffsetBuffer::new_unchecked(offsets), bytes.slice(0, len).into_inner(), nulls)
    }))
}

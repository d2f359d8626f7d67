//! Text values: `varint entries`, that many distinct strings, then each sample's index as [`words`].

use std::sync::Arc;

use foldhash::{HashMap, HashMapExt};

use super::Scratch;
use super::words::{self, Meaning};
use crate::bits::{Cursor, put_str, put_varint};
use crate::{Damage, SimdLevel};

/// Appends the entries of `texts` that `indexes` name.
pub(crate) fn encode(level: SimdLevel, texts: &[Arc<str>], indexes: &[u64], out: &mut Vec<u8>) {
    let (mut places, mut distinct) = (HashMap::new(), Vec::new());
    // Samples share entries, and an index is cheaper to look up than its text.
    let mut recent = [(u64::MAX, 0); 256];
    let place = |&index: &u64| {
        let slot = &mut recent[index as usize % 256];
        if slot.0 != index {
            let (text, fresh) = (&*texts[index as usize], distinct.len() as u64);
            *slot = (index, *places.entry(text).or_insert(fresh));
            distinct.extend((slot.1 == fresh).then_some(text));
        }
        slot.1
    };
    let places = Scratch::collect(indexes.len(), indexes.iter().map(place));
    put_varint(out, distinct.len() as u64);
    distinct.iter().for_each(|text| put_str(out, text.as_bytes()));
    words::encode(level, Meaning::Integers, &places, out);
}

/// Adds the distinct strings to `texts`, and fills `out` with indexes into it.
pub(crate) fn decode(
    level: SimdLevel,
    cursor: &mut Cursor<'_>,
    texts: &mut Vec<Arc<str>>,
    out: &mut [u64],
) -> Result<(), Damage> {
    let (first, entries) = (texts.len() as u64, cursor.count("the count of texts", out.len())?);
    for _ in 0..entries {
        texts.push(cursor.text()?.into());
    }
    words::decode(level, cursor, out)?;
    if out.iter().any(|&index| index >= entries as u64) {
        return Err(cursor.invalid("text index"));
    }
    out.iter_mut().for_each(|index| *index += first);
    Ok(())
}

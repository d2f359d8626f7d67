//! The index from a label and its value to the *places* that hold it: blocks of sets, or in version 1, groups.
//!
//! A key is `hash * places + place`. Keys are sorted and cut by hash into buckets, so a lookup reads one.

use crate::bits::{Cursor, crc, put_varint};
use crate::codec::{MAX_VALUES, ints};
use crate::{Damage, SimdLevel};

const KEYS_A_BUCKET: usize = 4096;
const MAX_BUCKET_KEYS: usize = 1 << 24;

pub(in crate::file) fn hash(name: &[u8], value: &[u8]) -> u32 {
    crc(&[name, value].join(&0))
}

pub(in crate::file) fn bucket_of(hash: u32, buckets: usize) -> usize {
    ((u64::from(hash) * buckets as u64) >> 32) as usize
}

pub(in crate::file) fn key(hash: u32, place: usize, places: usize) -> u64 {
    u64::from(hash) * places as u64 + place as u64
}

/// Encodes each bucket, from pairs of hash and place.
pub(in crate::file) fn encode(
    level: SimdLevel,
    mut entries: Vec<(u32, u32)>,
    places: usize,
) -> impl Iterator<Item = Vec<u8>> {
    entries.sort_unstable();
    entries.dedup();
    let buckets = entries.len().div_ceil(KEYS_A_BUCKET).max(1);
    let mut start = 0;
    (0..buckets).map(move |bucket| {
        let members = entries[start..].iter().take_while(|(hash, _)| bucket_of(*hash, buckets) == bucket);
        let keys: Vec<_> = members.map(|&(hash, place)| key(hash, place as usize, places)).collect();
        start += keys.len();
        let mut out = Vec::new();
        put_varint(&mut out, keys.len() as u64);
        keys.chunks(MAX_VALUES).for_each(|keys| ints::encode(level, keys, &mut out));
        out
    })
}

/// Marks the places that may hold a pair with one of the sorted `hashes`, going by their bucket.
pub(in crate::file) fn look_up(bucket: &[u8], mut hashes: &[u32], holds: &mut [bool]) -> Result<(), Damage> {
    let places = holds.len();
    for_each_key(bucket, |found| {
        while hashes.first().is_some_and(|&hash| key(hash, places, places) <= found) {
            hashes = &hashes[1..];
        }
        if let Some(place) = hashes.first().and_then(|&hash| found.checked_sub(key(hash, 0, places))) {
            holds[place as usize] = true;
        }
    })
}

pub(in crate::file) fn for_each_key(bucket: &[u8], mut visit: impl FnMut(u64)) -> Result<(), Damage> {
    let mut cursor = Cursor::new(bucket);
    let mut left = cursor.count("the count of index keys", MAX_BUCKET_KEYS)?;
    let mut keys = vec![0; left.min(MAX_VALUES)];
    while left > 0 {
        let keys = &mut keys[..left.min(MAX_VALUES)];
        ints::decode(SimdLevel::default(), &mut cursor, keys)?;
        keys.iter().copied().for_each(&mut visit);
        left -= keys.len();
    }
    Ok(())
}

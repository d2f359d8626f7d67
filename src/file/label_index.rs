//! The index from a label and its value to the groups that hold such series.
//!
//! A key is `hash * groups + group`. Keys are sorted and cut by hash into buckets, so a lookup reads one.

use bytes::Bytes;

use crate::bits::{Cursor, crc, put_varint};
use crate::codec::{MAX_VALUES, ints};
use crate::{Damage, SimdLevel};

const KEYS_A_BUCKET: usize = 4096;
const MAX_BUCKET_KEYS: usize = 1 << 24;

pub(super) fn hash(name: &[u8], value: &[u8]) -> u32 {
    crc(&[name, value].join(&0))
}

pub(super) fn bucket_of(hash: u32, buckets: usize) -> usize {
    ((u64::from(hash) * buckets as u64) >> 32) as usize
}

pub(super) fn key(hash: u32, group: usize, groups: usize) -> u64 {
    u64::from(hash) * groups as u64 + group as u64
}

/// Encodes each bucket, from pairs of hash and group.
pub(super) fn encode(level: SimdLevel, mut entries: Vec<(u32, u32)>, groups: usize) -> impl Iterator<Item = Vec<u8>> {
    entries.sort_unstable();
    entries.dedup();
    let buckets = entries.len().div_ceil(KEYS_A_BUCKET).max(1);
    let mut start = 0;
    (0..buckets).map(move |bucket| {
        let members = entries[start..].iter().take_while(|(hash, _)| bucket_of(*hash, buckets) == bucket);
        let keys: Vec<_> = members.map(|&(hash, group)| key(hash, group as usize, groups)).collect();
        start += keys.len();
        let mut out = Vec::new();
        put_varint(&mut out, keys.len() as u64);
        keys.chunks(MAX_VALUES).for_each(|keys| ints::encode(level, keys, &mut out));
        out
    })
}

/// Whether each of `groups` may hold the pair with this hash, going by its bucket.
pub(super) fn look_up(bucket: Bytes, hash: u32, groups: usize) -> Result<Vec<bool>, Damage> {
    let (mut holds, first) = (vec![false; groups], key(hash, 0, groups));
    for_each_key(&bucket, |key| holds.get_mut(key.wrapping_sub(first) as usize).into_iter().for_each(|it| *it = true))?;
    Ok(holds)
}

pub(super) fn for_each_key(bucket: &[u8], mut visit: impl FnMut(u64)) -> Result<(), Damage> {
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

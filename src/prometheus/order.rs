//! Puts a metric's series in a scan's order, without spelling out their labels.
//!
//! The index sorts `le` as text, among the other labels. Symbols are sorted, so their references compare as they do.

use foldhash::HashMap;

use super::index::Index;
use crate::Result;
use crate::series::{BUCKET, Interner, METRIC_NAME, bucket_rank, ranks};

/// The index must have [`ordered symbols`](Index::has_ordered_symbols).
pub(super) fn sort(index: &Index, ids: &mut [u32]) -> Result<()> {
    let [metric, bucket] = [METRIC_NAME.as_bytes(), BUCKET].map(|name| index.reference_to(name));
    let (mut sets, mut set, mut bounds) = (Interner::default(), Vec::new(), HashMap::default());
    // The numbers of each series' other labels and of its `le`, and its id.
    let (mut series, mut entries) = (Vec::with_capacity(ids.len()), index.entries(ids));
    for &id in ids.iter() {
        let mut bound = None;
        set.clear();
        entries.for_each_reference(id, |name, value| match Some(name) {
            name if name == bucket => bound = Some(value),
            name if name == metric => {}
            _ => set.push((u64::from(name) << 32 | u64::from(value)).to_be()),
        })?;
        let fresh = bounds.len() as u32;
        series.push((sets.number(bytemuck::cast_slice(&set)), *bounds.entry(bound).or_insert(fresh), id));
    }
    let mut sorted_bounds: Vec<_> = bounds.into_iter().collect();
    sorted_bounds.sort_by_cached_key(|(bound, _)| {
        bound.map(|it| (index.symbol(it.into()).map(|text| bucket_rank(text.bytes())), it))
    });
    let (set_ranks, bound_ranks) =
        (ranks(sets.sorted()), ranks(sorted_bounds.into_iter().map(|(_, number)| number).collect()));
    let key = |&(set, bound, _): &(u32, u32, u32)| {
        u64::from(set_ranks[set as usize]) << 32 | u64::from(bound_ranks[bound as usize])
    };
    let mut keyed: Vec<_> = series.iter().map(|series| (key(series), series.2)).collect();
    keyed.sort_unstable_by_key(|&(key, _)| key);
    ids.iter_mut().zip(keyed).for_each(|(slot, (_, id))| *slot = id);
    Ok(())
}

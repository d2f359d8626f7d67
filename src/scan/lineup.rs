//! A range's series in their final order, each with the places where it is stored.
//!
//! One source's series that are in order already are lined up without reading a label. Any others are *joined*: their
//! keys are spelled out, equal ones become one series, and those are sorted.

use std::sync::Arc;

use super::SeriesBatch;
use super::pass::Pass;
use super::slices::{KEYS_AT_A_TIME, Slice};
use crate::Result;
use crate::series::{Interner, SeriesList};
use crate::source::SeriesKeys;

/// A series as one source lists it.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Stored {
    /// A position in the lineup's groups.
    pub(super) group: u32,
    pub(super) id: u32,
    /// Its replica's place in the order of preference. 0 is for a series without a replica label.
    pub(super) replica: u32,
    /// Whether Prometheus recorded it. This is known only where it has been joined, or is in one of Prometheus's files.
    pub(super) from_prometheus: bool,
}

pub(super) struct Lineup {
    /// Each one's input, and its number there.
    pub(super) groups: Vec<(usize, usize)>,
    pub(super) series: SeriesBatch,
    /// Those of each series in turn, in the order of the sources.
    stored: Vec<Stored>,
    /// Where each series starts in `stored`, and where the last ends.
    starts: Vec<u32>,
    /// The positions of the series that are still to be planned.
    pub(super) unplanned: std::vec::IntoIter<u32>,
}

impl Lineup {
    /// Also applies the plan's filter, and announces the series that pass.
    pub(super) fn of(pass: &Pass, slices: &[Slice]) -> Result<Self> {
        let count = slices.iter().map(|slice| slice.ids.len()).sum();
        let mut this = Self {
            groups: slices.iter().map(|slice| (slice.input, slice.group)).collect(),
            series: SeriesBatch::watched_by(pass.vigil.clone()),
            stored: Vec::with_capacity(count),
            starts: vec![0],
            unplanned: Default::default(),
        };
        let is_apart = |slice: &Slice| slice.input == slices[0].input && pass.has_ordered_groups(slice.input);
        if pass.is_unordered || slices.iter().all(is_apart) {
            for (group, slice) in slices.iter().enumerate() {
                if slice.is_sorted(pass)? {
                    this.add(pass, group, slice)
                } else {
                    this.join(pass, slices, group..group + 1)
                }?;
            }
        } else {
            this.join(pass, slices, 0..slices.len())?;
        }
        let mut kept: Vec<_> = (0..this.series.len() as u32).collect();
        if let Some(filter) = pass.plan.filter.as_ref().filter(|_| count > 0) {
            let passes = filter(&this.series)?;
            kept.retain(|&position| passes.get(position as usize) != Some(&false));
        }
        this.unplanned = kept.into_iter();
        this.announce(pass).map(|()| this)
    }

    pub(super) fn with_unplanned(self, unplanned: std::vec::IntoIter<u32>) -> Self {
        Self { unplanned, ..self }
    }

    #[inline(always)]
    pub(super) fn stored(&self, series: u32) -> &[Stored] {
        &self.stored[self.starts[series as usize] as usize..self.starts[series as usize + 1] as usize]
    }

    fn add(&mut self, pass: &Pass, group: usize, slice: &Slice) -> Result<()> {
        let (first, from_prometheus) =
            (self.stored.len() as u32, pass.member(slice.input).source.info().is_of_prometheus);
        self.stored.extend(slice.ids.iter().map(|&id| Stored { group: group as u32, id, replica: 0, from_prometheus }));
        self.starts.extend(first + 1..=self.stored.len() as u32);
        self.series.push_ids(&slice.labels(pass)?, slice.ids.iter().copied());
        Ok(())
    }

    fn join(&mut self, pass: &Pass, slices: &[Slice], groups: std::ops::Range<usize>) -> Result<()> {
        let (mut distinct, mut replicas, mut keys) = (Interner::default(), Interner::default(), SeriesKeys::default());
        let no_replica = replicas.number(crate::Labels::of_metric(b"").as_ref().key());
        // Each with the number of its labels.
        let mut found = Vec::<(u32, Stored)>::new();
        for group in groups {
            let reader = slices[group].labels(pass)?;
            for ids in slices[group].ids.chunks(KEYS_AT_A_TIME) {
                keys.clear();
                reader.keys(ids, &mut keys)?;
                for (position, &id) in ids.iter().enumerate() {
                    let replica =
                        (!keys.replicas.is_empty()).then(|| replicas.number(keys.replicas.get(position).key()));
                    let (replica, from_prometheus) = (replica.unwrap_or(no_replica), keys.from_prometheus[position]);
                    let number = distinct.number(keys.labels.get(position).key());
                    found.push((number, Stored { group: group as u32, id, replica, from_prometheus }));
                }
            }
        }
        // A counting sort: `next` is first each series' count of places, and then where its next one goes.
        let (order, mut next) = (distinct.sorted(), vec![0; distinct.len()]);
        found.iter().for_each(|&(number, _)| next[number as usize] += 1);
        let (first, mut end) = (self.series.len() as u32, self.stored.len() as u32);
        for &number in &order {
            end += std::mem::replace(&mut next[number as usize], end);
            self.starts.push(end);
        }
        let mut ranks = vec![0; replicas.len()];
        replicas.sorted().into_iter().zip(0..).for_each(|(number, rank)| ranks[number as usize] = rank);
        self.stored.resize(end as usize, Stored::default());
        for (number, stored) in found {
            self.stored[next[number as usize] as usize] = Stored { replica: ranks[stored.replica as usize], ..stored };
            next[number as usize] += 1;
        }
        let mut joined = SeriesKeys { labels: SeriesList::of_keys(distinct), ..SeriesKeys::default() };
        joined.from_prometheus.resize(order.len(), false);
        for (&number, series) in order.iter().zip(first..) {
            joined.from_prometheus[number as usize] = self.stored(series).iter().all(|stored| stored.from_prometheus);
        }
        self.series.push_ids(&(Arc::new(joined) as _), order.into_iter());
        Ok(())
    }

    fn announce(&self, pass: &Pass) -> Result<()> {
        if !self.groups.iter().any(|&(input, _)| pass.inputs[input].listing.is_remote()) {
            return Ok(());
        }
        let mut ids = vec![Vec::new(); self.groups.len()];
        for stored in self.unplanned.as_slice().iter().flat_map(|&series| self.stored(series)) {
            ids[stored.group as usize].push(stored.id);
        }
        let all: Vec<_> = self.groups.iter().zip(&ids).collect();
        for of_input in all.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let series: Vec<_> = of_input.iter().map(|&(&(_, group), ids)| (group, &ids[..])).collect();
            pass.inputs[of_input[0].0.0].listing.announce(&series)?;
        }
        Ok(())
    }
}

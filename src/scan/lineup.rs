//! A range's series in their final order, each with the places where it is stored.
//!
//! One source's series that are in order already are lined up without reading a label. Any others are *joined*: their
//! keys are spelled out, equal ones become one series, and those are sorted.

use std::collections::VecDeque;
use std::sync::Arc;

use super::SeriesBatch;
use super::pass::Pass;
use super::slices::{KEYS_AT_A_TIME, Slice};
use crate::Result;
use crate::series::{Interner, SeriesList, ranks};
use crate::source::{Ids, SeriesKeys};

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

/// Consecutive series of a lineup.
pub(super) enum Stretch {
    /// Each is stored once, in this group.
    Apart { group: u32, ids: Ids },
    /// The places of each in turn, in the order of the sources, and how many each has.
    Joined { stored: VecDeque<Stored>, counts: VecDeque<u32> },
}

pub(super) struct Lineup {
    /// Each one's input, and its number there.
    pub(super) groups: Vec<(usize, usize)>,
    pub(super) series: SeriesBatch,
    /// The series that are still to be planned, which are the last of `series`.
    pub(super) unplanned: VecDeque<Stretch>,
    pub(super) planned: u32,
}

impl Stretch {
    /// Takes one verdict for each of its series, and keeps those that pass.
    fn retain(&mut self, passes: &mut impl Iterator<Item = bool>) {
        match self {
            Self::Apart { ids, .. } => *ids = ids.iter().copied().filter(|_| passes.next() == Some(true)).collect(),
            Self::Joined { stored, counts } => {
                let verdicts: Vec<_> = counts.iter().copied().zip(passes).collect();
                let mut each = verdicts.iter().flat_map(|&(count, passes)| std::iter::repeat_n(passes, count as usize));
                stored.retain(|_| each.next() == Some(true));
                *counts = verdicts.iter().filter_map(|&(count, passes)| passes.then_some(count)).collect();
            }
        }
    }
}

impl Lineup {
    /// Also applies the plan's filter, and announces the series that pass.
    pub(super) fn of(pass: &Pass, slices: &[Slice]) -> Result<Self> {
        let groups = slices.iter().map(|slice| (slice.input, slice.group)).collect();
        let mut this = Self {
            groups,
            series: SeriesBatch::watched_by(pass.vigil.clone()),
            unplanned: VecDeque::new(),
            planned: 0,
        };
        let is_apart = |slice: &Slice| slice.input == slices[0].input && pass.has_ordered_groups(slice.input);
        if pass.is_unordered || slices.iter().all(is_apart) {
            for (group, slice) in slices.iter().enumerate() {
                if slice.is_sorted(pass)? {
                    this.series.push_ids(&slice.labels(pass)?, slice.ids.iter().copied());
                    this.unplanned.push_back(Stretch::Apart { group: group as u32, ids: slice.ids.clone() });
                } else {
                    this.join(pass, slices, group..group + 1)?;
                }
            }
        } else {
            this.join(pass, slices, 0..slices.len())?;
        }
        if let Some(filter) = pass.plan.filter.as_ref().filter(|_| !this.series.is_empty()) {
            let mut passes = filter(&this.series)?;
            passes.resize(this.series.len(), true);
            this.series = this
                .series
                .pick(&(0..).zip(&passes).filter_map(|(at, passes)| passes.then_some(at)).collect::<Vec<_>>());
            let mut passes = passes.into_iter();
            this.unplanned.iter_mut().for_each(|stretch| stretch.retain(&mut passes));
        }
        this.announce(pass).map(|()| this)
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
        let (order, mut next, mut end) = (distinct.sorted(), vec![0; distinct.len()], 0);
        found.iter().for_each(|&(number, _)| next[number as usize] += 1);
        let counts = order.iter().map(|&number| next[number as usize]).collect();
        order.iter().for_each(|&number| end += std::mem::replace(&mut next[number as usize], end));
        let ranks = ranks(replicas.sorted());
        let (mut stored, mut from_prometheus) = (vec![Stored::default(); found.len()], vec![true; order.len()]);
        for (number, place) in found.into_iter().map(|(number, place)| (number as usize, place)) {
            stored[next[number] as usize] = Stored { replica: ranks[place.replica as usize], ..place };
            next[number] += 1;
            from_prometheus[number] &= place.from_prometheus;
        }
        let joined = SeriesKeys { labels: SeriesList::of_keys(distinct), from_prometheus, ..SeriesKeys::default() };
        self.series.push_ids(&(Arc::new(joined) as _), order.into_iter());
        self.unplanned.push_back(Stretch::Joined { stored: stored.into(), counts });
        Ok(())
    }

    fn announce(&self, pass: &Pass) -> Result<()> {
        if !self.groups.iter().any(|&(input, _)| pass.inputs[input].listing.is_remote()) {
            return Ok(());
        }
        let mut ids = vec![Vec::new(); self.groups.len()];
        for stretch in &self.unplanned {
            match stretch {
                Stretch::Apart { group, ids: own } => ids[*group as usize].extend_from_slice(own),
                Stretch::Joined { stored, .. } => stored.iter().for_each(|it| ids[it.group as usize].push(it.id)),
            }
        }
        let all: Vec<_> = self.groups.iter().zip(&ids).collect();
        for of_input in all.chunk_by(|((a, _), _), ((b, _), _)| a == b) {
            let series: Vec<_> = of_input.iter().map(|&(&(_, group), ids)| (group, &ids[..])).collect();
            pass.inputs[of_input[0].0.0].listing.announce(&series)?;
        }
        Ok(())
    }
}

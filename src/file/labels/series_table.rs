//! A group's series: for each, its metric name, its `le` and its set of other labels.

use crate::Damage;
use crate::bits::{Cursor, put_signed, put_str, put_varint};
use crate::file::limits::GROUP_SERIES;

#[derive(Debug, Clone, Copy)]
pub(in crate::file) struct Flags {
    pub(in crate::file) from_prometheus: bool,
    /// Whether it has a sample that is no stale marker.
    pub(in crate::file) is_live: bool,
}

/// Each column has an entry for each series. Names and bounds are values, or [`ABSENT`](super::ABSENT).
#[derive(Default)]
pub(in crate::file) struct SeriesTable {
    pub(in crate::file) metrics: Vec<u32>,
    pub(in crate::file) flags: Vec<Flags>,
    pub(in crate::file) bounds: Vec<u32>,
    pub(in crate::file) sets: Vec<u32>,
}

impl SeriesTable {
    pub(in crate::file) fn len(&self) -> usize {
        self.sets.len()
    }

    pub(in crate::file) fn to_bytes(&self) -> Vec<u8> {
        let [mut out, mut runs, mut bounds, mut steps] = [const { Vec::new() }; 4];
        let tag = |(&metric, flags): (&u32, &Flags)| {
            u64::from(metric) * 4 + u64::from(!flags.is_live) * 2 + u64::from(flags.from_prometheus)
        };
        let tags: Vec<_> = self.metrics.iter().zip(&self.flags).map(tag).collect();
        let mut last = 0;
        for run in tags.chunk_by(u64::eq) {
            put_signed(&mut runs, run[0] as i64 - std::mem::replace(&mut last, run[0] as i64));
            put_varint(&mut runs, run.len() as u64);
        }
        let used = self.bounds.iter().rposition(|&bound| bound != super::ABSENT).map_or(0, |last| last + 1);
        self.bounds[..used].iter().for_each(|&bound| put_varint(&mut bounds, bound.into()));
        let mut last = 0;
        self.sets
            .iter()
            .for_each(|&set| put_signed(&mut steps, i64::from(set) - std::mem::replace(&mut last, set.into())));
        put_str(&mut out, &runs);
        put_str(&mut out, &bounds);
        out.extend(steps);
        out
    }

    pub(in crate::file) fn parse(bytes: &[u8]) -> Result<Self, Damage> {
        let (mut steps, mut table) = (Cursor::new(bytes), Self::default());
        let (mut runs, mut bounds) = (Cursor::new(steps.str()?), Cursor::new(steps.str()?));
        let mut tag = 0i64;
        while !runs.is_empty() {
            tag = tag.wrapping_add(runs.signed()?);
            let metric = u32::try_from(tag >> 2).map_err(|_| runs.invalid("metric name"))?;
            let len = GROUP_SERIES.check(runs.varint()?.saturating_add(table.metrics.len() as u64))?;
            table.metrics.resize(len, metric);
            table.flags.resize(len, Flags { from_prometheus: tag & 1 == 1, is_live: tag & 2 == 0 });
        }
        (table.bounds, table.sets) = (vec![super::ABSENT; table.metrics.len()], vec![0; table.metrics.len()]);
        for bound in &mut table.bounds {
            if bounds.is_empty() {
                break;
            }
            *bound = bounds.count("a value's number", u32::MAX as usize)? as u32;
        }
        let mut last = 0u32;
        for set in &mut table.sets {
            last = last.wrapping_add(steps.signed()? as u32);
            *set = last;
        }
        Ok(table)
    }
}

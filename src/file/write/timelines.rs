//! Stores each distinct run of timestamps once, and describes others as slices of one already stored.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use foldhash::HashMap;
use rayon::prelude::*;
use twox_hash::XxHash3_128;

use super::sink::{Sink, Spool};
use crate::bits::{put_str, put_varint};
use crate::codec::ints;
use crate::file::directory::Slice;
use crate::file::layout::NumberedPart;
use crate::file::packed::{Effort, pack};
use crate::{Result, SimdLevel};

const PAGE_BYTES: usize = 32 << 10;
/// What remembering one run costs, and one timestamp of a stored timeline with its share of the anchors.
const RUN_BYTES: usize = 96;
const TIMESTAMP_BYTES: usize = 12;

pub(super) struct Timelines {
    level: SimdLevel,
    /// Runs by hash. The seed is secret, so no input can be built to collide.
    known: HashMap<u128, Box<[Slice]>>,
    seed: u64,
    /// The first timelines in full, each with its id, as many as fit the budget.
    stored: Vec<(u64, Box<[i64]>)>,
    /// The position of a stored timeline that has each of a sample of timestamps.
    anchors: HashMap<i64, u32>,
    stored_bytes: usize,
    budget: usize,
    count: u64,
    page: Vec<u8>,
    page_first: u64,
    spool: Spool,
    records: Vec<NumberedPart>,
}

impl Timelines {
    pub(super) fn new(level: SimdLevel, budget: usize, spool: Spool) -> Self {
        Self {
            level,
            known: HashMap::default(),
            seed: RandomState::new().hash_one(0),
            stored: Vec::new(),
            anchors: HashMap::default(),
            stored_bytes: 0,
            budget: budget / 2,
            count: 0,
            page: Vec::new(),
            page_first: 0,
            spool,
            records: Vec::new(),
        }
    }

    /// The slices that make up each run of timestamps.
    pub(super) fn resolve(&mut self, runs: &[&[i64]]) -> Result<Vec<&[Slice]>> {
        if self.known.len() * RUN_BYTES > self.budget {
            self.known.clear();
        }
        let hash = |times: &&[i64]| XxHash3_128::oneshot_with_seed(self.seed, bytemuck::cast_slice(times));
        let hashes: Vec<_> = runs.par_iter().map(hash).collect();
        // Longest first, so that a series that started late finds its target's timeline.
        let mut order: Vec<_> = (0..runs.len()).filter(|&run| !self.known.contains_key(&hashes[run])).collect();
        order.sort_by_key(|&run| std::cmp::Reverse(runs[run].len()));
        let (mut fresh, mut described, first_stored) = (Vec::new(), Vec::new(), self.stored.len());
        for run in order {
            if !self.known.contains_key(&hashes[run]) {
                let slices = self.find_slices(runs[run]).unwrap_or_else(|| {
                    let timeline = self.count + fresh.len() as u64;
                    fresh.push(run);
                    self.remember(timeline, runs[run]);
                    vec![Slice { timeline, start: 0, len: runs[run].len() as u32 }]
                });
                self.known.insert(hashes[run], slices.into());
                described.push(hashes[run]);
            }
        }
        // Ids then go by the order of series, so that they cost the directories little and are read in turn.
        let found = fresh.clone();
        fresh.sort_unstable();
        let renumber = |id: &mut u64| {
            if let Some(position) = id.checked_sub(self.count) {
                *id = self.count + fresh.partition_point(|&run| run < found[position as usize]) as u64;
            }
        };
        self.stored[first_stored..].iter_mut().for_each(|(id, _)| renumber(id));
        for hash in &described {
            self.known.get_mut(hash).into_iter().flatten().for_each(|slice| renumber(&mut slice.timeline));
        }
        let encode = |&run: &usize| {
            let (times, mut encoded) = (runs[run], Vec::new());
            ints::encode(self.level, bytemuck::cast_slice(times), &mut encoded);
            (times.len(), encoded)
        };
        for (samples, encoded) in fresh.par_iter().map(encode).collect::<Vec<_>>() {
            put_varint(&mut self.page, samples as u64);
            put_str(&mut self.page, &encoded);
            self.count += 1;
            if self.page.len() >= PAGE_BYTES {
                self.close_page()?;
            }
        }
        Ok(hashes.iter().map(|hash| &*self.known[hash]).collect())
    }

    fn remember(&mut self, timeline: u64, times: &[i64]) {
        self.stored_bytes += RUN_BYTES + times.len() * TIMESTAMP_BYTES;
        if self.stored_bytes <= self.budget {
            for time in anchors(times) {
                self.anchors.entry(time).or_insert(self.stored.len() as u32);
            }
            self.stored.push((timeline, times.into()));
        }
    }

    fn find_slices(&self, times: &[i64]) -> Option<Vec<Slice>> {
        let candidates = anchors(times).take(4).filter_map(|time| self.anchors.get(&time));
        candidates.map(|&position| &self.stored[position as usize]).find_map(|(id, stored)| cover(times, *id, stored))
    }

    fn close_page(&mut self) -> Result<()> {
        let extent = self.spool.put(&pack(&self.page, Effort::Quick)?)?;
        self.records.push(NumberedPart { extent, first: self.page_first.into() });
        self.page.clear();
        self.page_first = self.count;
        Ok(())
    }

    pub(super) fn finish(mut self, sink: &mut Sink<impl Write>) -> Result<Vec<NumberedPart>> {
        if !self.page.is_empty() {
            self.close_page()?;
        }
        sink.append(self.spool, self.records.iter_mut().map(|record| &mut record.extent))?;
        Ok(self.records)
    }
}

/// The last timestamp, and one in eight of the rest, picked by value so that a part of a timeline picks the same.
fn anchors(times: &[i64]) -> impl Iterator<Item = i64> {
    let is_anchor = |time: &&i64| (**time as u64).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 61 == 0;
    times.iter().filter(is_anchor).chain(times.last()).copied()
}

/// `times` as a few slices of `stored`: more than one if the series missed some scrapes.
fn cover(mut times: &[i64], timeline: u64, stored: &[i64]) -> Option<Vec<Slice>> {
    let (mut slices, most) = (Vec::new(), 1 + times.len() / 16);
    while let Some(&first) = times.first() {
        let start = stored.partition_point(|&time| time < first);
        let len = times.iter().zip(&stored[start..]).take_while(|(a, b)| a == b).count();
        if len == 0 || slices.len() == most {
            return None;
        }
        slices.push(Slice { timeline, start: start as u32, len: len as u32 });
        times = &times[len..];
    }
    Some(slices)
}

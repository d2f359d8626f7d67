//! Rebuilds the server's head. One thread follows which series each record means, and the shards do the rest.

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use rayon::prelude::*;

use super::records::{Entry, Record, Stamp};
use super::references::{Place, References};
use super::saved::SavedChunk;
use super::shard::{Series, Shard, Step};
use crate::Labels;
use crate::series::{MetricMetadata, MetricType, Omission, Span, Tally};

const ORPHANED: Omission = Omission("logged samples of unknown series left out");
const NAMELESS: Omission = Omission("chunks in chunks_head/ left out because no log names their series");
const OLD: Omission = Omission("logged samples left out because blocks cover their time");
const EXEMPLARS: Omission = Omission("exemplars left out");
const PLACEHOLDERS: Omission = Omission("placeholders in the checkpoint of a Prometheus agent left out");
const UNORDERED: Omission = Omission("logged samples left out because they were out of order");

/// This many new series go to one shard before the next has its turn, so that a scrape's samples stay together.
const SERIES_A_TURN: usize = 256;
/// More than there are threads, since a few records do not load all shards alike.
const SHARDS_A_THREAD: usize = 4;

#[derive(Default)]
pub(super) struct Replay {
    /// Samples before this time are in blocks.
    floor: i64,
    /// Whether entries now come from the log of out-of-order samples.
    pub(super) is_late: bool,
    shards: Vec<Shard>,
    /// How many series have been given a place.
    placed: usize,
    /// A series that left the head and came back has several references.
    by_reference: References,
    by_labels: HashMap<Labels, Place>,
    evicted: HashSet<Place>,
    /// The saved chunks of references that no record has named yet.
    saved: HashMap<u64, Vec<SavedChunk>>,
    exemplars: u64,
    orphaned: u64,
    old: u64,
}

impl Replay {
    pub(super) fn new(floor: i64, mut saved: HashMap<u64, Vec<SavedChunk>>) -> Self {
        for chunks in saved.values_mut() {
            chunks
                .iter_mut()
                .filter(|chunk| !chunk.is_late)
                .for_each(|chunk| chunk.span.min = chunk.span.min.max(floor));
            chunks.retain(|chunk| !chunk.span.is_empty());
        }
        let count = (rayon::current_num_threads() * SHARDS_A_THREAD).min(u16::MAX.into());
        Self { floor, saved, shards: (0..count).map(|_| Shard::default()).collect(), ..Self::default() }
    }

    /// Replays the next records.
    pub(super) fn apply(&mut self, records: &mut [Record]) {
        let mut steps: Vec<Vec<_>> = self.shards.iter().map(|_| Vec::new()).collect();
        for record in records {
            match record {
                Record::Entries(entries) => {
                    for (reference, entry) in entries.drain(..) {
                        self.route_entry(reference, entry, &mut steps);
                    }
                }
                Record::Floats(samples) => self.route_samples(samples, Step::Floats, &mut steps),
                Record::Histograms(samples) => self.route_samples(samples, Step::Histograms, &mut steps),
                Record::Exemplars(count) => self.exemplars += *count as u64,
            }
        }
        let is_late = self.is_late;
        let shards = self.shards.par_iter_mut().zip(steps).with_max_len(1);
        shards.for_each(|(shard, steps)| steps.into_iter().for_each(|step| shard.apply(step, is_late)));
    }

    fn route_entry(&mut self, reference: u64, entry: Entry, steps: &mut [Vec<Step<'_>>]) {
        let (place, step) = match (entry, self.by_reference.get(reference)) {
            (Entry::Series(labels), _) => {
                let place = self.place_of(labels);
                self.by_reference.insert(reference, place);
                (place, Step::Name(place.position as usize, self.saved.remove(&reference).unwrap_or_default()))
            }
            (Entry::Deleted(Span::ALL), Some(place)) => {
                self.evicted.insert(place);
                (place, Step::Evict(place.position as usize))
            }
            (Entry::Deleted(span), Some(place)) if span.max >= self.floor => {
                (place, Step::Delete(place.position as usize, span))
            }
            (Entry::Metadata(metadata), Some(place)) => (place, Step::Describe(place.position as usize, metadata)),
            _ => return,
        };
        steps[usize::from(place.shard)].push(step);
    }

    /// The series' place, which is a new one unless it is in the head already.
    fn place_of(&mut self, labels: Labels) -> Place {
        let (turn, shards) = (self.placed / SERIES_A_TURN, self.shards.len());
        let position = turn / shards * SERIES_A_TURN + self.placed % SERIES_A_TURN;
        let next = Place { shard: (turn % shards) as u16, position: position as u32 };
        let place = self.by_labels.entry(labels).or_insert(next);
        if self.evicted.remove(place) {
            *place = next;
        }
        self.placed += usize::from(*place == next);
        *place
    }

    /// Hands each shard its runs of the samples, with positions in place of their references.
    fn route_samples<'a, T>(
        &mut self,
        mut samples: &'a mut [(Stamp, T)],
        step: impl Fn(&'a [(Stamp, T)]) -> Step<'a>,
        steps: &mut [Vec<Step<'a>>],
    ) {
        let floor = if self.is_late { i64::MIN } else { self.floor };
        while let Some(&(first, _)) = samples.first() {
            let Some(Place { shard, .. }) = self.by_reference.get(first.reference).filter(|_| first.time >= floor)
            else {
                *if first.time < floor { &mut self.old } else { &mut self.orphaned } += 1;
                samples = &mut samples[1..];
                continue;
            };
            let mut len = 0;
            while let Some((stamp, _)) = samples.get_mut(len).filter(|(stamp, _)| stamp.time >= floor)
                && let Some(place) = self.by_reference.get(stamp.reference).filter(|place| place.shard == shard)
            {
                stamp.reference = place.position.into();
                len += 1;
            }
            let run;
            (run, samples) = samples.split_at_mut(len);
            steps[usize::from(shard)].push(step(run));
        }
    }

    /// An agent's checkpoint may give each series one sample of 0, only to note the time of its latest.
    /// If all samples so far are such, this forgets them.
    pub(super) fn drop_placeholders(&mut self, tally: &Tally) {
        if !self.shards.iter().any(|shard| shard.has_real_samples) {
            tally.add(PLACEHOLDERS, self.shards.iter_mut().map(Shard::drop_placeholders).sum());
        }
    }

    /// The series in order, and the metadata by family.
    pub(super) fn finish(mut self, tally: &Tally) -> (Vec<(Labels, Series)>, BTreeMap<String, MetricMetadata>) {
        let unnamed = self.saved.values().flatten().filter(|chunk| !chunk.is_late);
        let total = |count: fn(&Shard) -> u64| self.shards.iter().map(count).sum::<u64>();
        tally.add(ORPHANED, self.orphaned + total(|shard| shard.orphaned));
        tally.add(NAMELESS, unnamed.count() as u64);
        tally.add(EXEMPLARS, self.exemplars);
        tally.add(OLD, self.old);
        // Those that the server accepted are in both logs.
        tally.add(UNORDERED, total(|shard| shard.unordered).saturating_sub(total(|shard| shard.late)));

        self.shards.par_iter_mut().for_each(Shard::finish);
        let mut places: Vec<_> = self.by_labels.into_iter().collect();
        places.par_sort_unstable_by(|(a, _), (b, _)| a.cmp(b));
        let mut shards: Vec<Vec<_>> =
            self.shards.into_iter().map(|shard| shard.series.into_iter().map(Some).collect()).collect();
        let take = |(labels, place): (Labels, Place)| {
            Some((labels, shards[usize::from(place.shard)][place.position as usize].take()?))
        };
        let (mut all, mut metadata): (Vec<_>, _) = (places.into_iter().filter_map(take).collect(), BTreeMap::new());
        for (labels, series) in &mut all {
            metadata.extend(series.metadata.take().map(|known| (family(labels, known.metric_type), *known)));
        }
        all.retain(|(_, series)| !series.chunks.is_empty() || !series.unlogged.is_empty());
        (all, metadata)
    }
}

/// The name that an exposition's `# TYPE` line gives.
fn family(labels: &Labels, metric_type: MetricType) -> String {
    let name = String::from_utf8_lossy(&labels.as_ref().metric()).into_owned();
    let suffixes: &[&str] = match metric_type {
        MetricType::Histogram | MetricType::Summary => &["_bucket", "_count", "_sum"],
        MetricType::GaugeHistogram => &["_bucket", "_gcount", "_gsum"],
        _ => &[],
    };
    suffixes.iter().find_map(|suffix| name.strip_suffix(suffix)).unwrap_or(&name).to_owned()
}

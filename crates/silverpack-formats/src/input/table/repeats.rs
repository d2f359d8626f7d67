//! Finds an id column that was read as a metric, which would have run its series together.

use foldhash::HashSet;
use silverpack::ingest::sort::Sorted;
use silverpack::scan::Needs;
use silverpack::series::{METRIC_NAME, Matcher};
use silverpack::{Dataset, OpenOptions, Plan, Selector};

use crate::input::{Problem, Result};

/// More values than this are not counted, to bound memory.
const MOST_VALUES: usize = 1 << 20;

/// Fails if timestamps repeat in most rows, and one of the `candidates` makes the rows unique with few values.
pub(in crate::input) fn check_repeats(sorted: &Sorted, candidates: &[String]) -> Result<()> {
    let mut best = None;
    for name in candidates {
        let mut plan = Plan::new(Dataset::from_sources(vec![sorted.source()], &OpenOptions::default())?);
        plan.selectors = vec![Selector { matchers: vec![Matcher::equal(METRIC_NAME, name)] }];
        let mut repeats = Repeats::default();
        for task in plan.tasks()? {
            let task = task?;
            let mut current = task.continues_previous().then_some(0);
            task.for_each_run(Needs::ALL, |series, run| {
                if current.replace(series) != Some(series) {
                    repeats.end_moment();
                }
                repeats.add(run.times, run.words);
            })?;
            if repeats.clashes * 100 > repeats.rows {
                break;
            }
        }
        repeats.end_moment();
        best = best
            .into_iter()
            .chain(repeats.is_id().then_some((repeats.values.len(), name)))
            .min_by_key(|&(values, _)| values);
    }
    best.map_or(Ok(()), |(_, name)| Err(Problem::HiddenLabel(name.clone()).into()))
}

#[derive(Default)]
struct Repeats {
    rows: usize,
    /// Rows that share their time with another.
    repeated: usize,
    /// Rows that share both time and value.
    clashes: usize,
    /// The different values in repeated rows.
    values: HashSet<u64>,
    widest: usize,
    time: i64,
    moment: Vec<u64>,
}

impl Repeats {
    fn add(&mut self, times: &[i64], words: &[u64]) {
        self.rows += times.len();
        let is_rising = times.first() != Some(&self.time) && times.is_sorted_by(|a, b| a < b);
        for (&time, &word) in times.iter().zip(words).skip(if is_rising { times.len().saturating_sub(1) } else { 0 }) {
            if std::mem::replace(&mut self.time, time) != time || self.moment.len() == MOST_VALUES {
                self.end_moment();
            }
            self.moment.push(word);
        }
    }

    fn end_moment(&mut self) {
        let rows = self.moment.len();
        if rows > 1 {
            self.moment.sort_unstable();
            self.moment.dedup();
            self.repeated += rows;
            self.clashes += rows - self.moment.len();
            self.widest = self.widest.max(rows);
            self.values.extend(self.moment.iter().take(MOST_VALUES.saturating_sub(self.values.len())));
        }
        self.moment.clear();
    }

    /// A few rows sent twice do not make an id a reading.
    fn is_id(&self) -> bool {
        2 * self.repeated > self.rows
            && self.clashes * 100 <= self.rows
            && self.values.len() <= self.widest.max(self.rows / 2)
    }
}

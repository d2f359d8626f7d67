//! Finds what a folder lacks, by scanning it with and without the new sources.
//!
//! So the scan's own rules decide what is a repeat, which Prometheus sample wins, and when sources disagree.

use std::io::Write;
use std::iter::Peekable;
use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use twox_hash::XxHash3_128;

use crate::scan::{Needs, SeriesBatch, Task};
use crate::series::{Samples, Value};
use crate::source::Source;
use crate::{Dataset, Labels, OpenOptions, Plan, Result, TimeUnit, Writer};

/// Consecutive samples of one series.
struct Piece {
    labels: Labels,
    from_prometheus: bool,
    samples: Samples,
}

/// What a folder lacked.
pub(super) struct Difference<W> {
    pub(super) archive: W,
    /// How many more samples the folder reads as with it, or how many it changes.
    pub(super) gained: u64,
    /// Whether there was any series to compare.
    pub(super) found_any: bool,
}

/// Writes an archive that makes `held` read as it would beside `incoming`. `start` makes the writer for a unit.
pub(super) fn write<W: Write>(
    incoming: &Plan,
    held: Vec<Source>,
    options: &OpenOptions,
    start: impl FnOnce(TimeUnit) -> Result<Writer<W>>,
    mut progress: impl FnMut(u64),
) -> Result<Difference<W>> {
    let mut before = narrowed(incoming)?;
    let mut after = before.clone();
    after.dataset = Dataset::from_sources(held.iter().chain(incoming.dataset.sources()).cloned().collect(), options)?;
    before.dataset = Dataset::from_sources(held, &OpenOptions { merge: true, ..OpenOptions::default() })?;
    let unit = after.dataset.unit();
    let mut held =
        Held { pieces: pieces(&before, before.dataset.unit().nanos() / unit.nanos()), piece: None, row: 0, gained: 0 };

    let (mut writer, mut found_any) = (start(unit)?, false);
    for piece in pieces(&after, 1) {
        let piece = piece?;
        found_any = true;
        for rows in held.lacks(&piece)? {
            for run in piece.samples.runs(rows) {
                writer.write_from(piece.labels.as_ref(), piece.from_prometheus, run)?;
            }
        }
        progress(piece.samples.len() as u64);
    }
    incoming.dataset.metadata()?.into_iter().for_each(|(family, metadata)| writer.describe(family, metadata));
    Ok(Difference { archive: writer.finish()?, gained: held.gained, found_any })
}

/// The same plan, kept to the series that it finds now even if it is given more sources.
fn narrowed(plan: &Plan) -> Result<Plan> {
    let hash = |labels: Labels<&[u8]>| XxHash3_128::oneshot(labels.key());
    let mut found = HashSet::default();
    for task in plan.tasks()? {
        found.extend(task?.series().labels()?.iter().map(hash));
    }
    let mut plan = plan.clone();
    plan.keeps_stale = true;
    plan.filter = Some(Arc::new(move |series: &SeriesBatch| {
        Ok(series.labels()?.iter().map(|it| found.contains(&hash(it))).collect())
    }));
    Ok(plan)
}

/// A scan's samples with times multiplied by `scale`, in pieces that never part those of one timestamp.
fn pieces(plan: &Plan, scale: i64) -> impl Iterator<Item = Result<Piece>> + use<> {
    let of_task = move |task: Task| {
        let decoded = task.decode(Needs::ALL)?;
        let pieces = decoded.runs().map(|(labels, from_prometheus, run)| {
            let mut samples = Samples::default();
            samples.extend(run);
            // The scan of both sides together fails if this overflows.
            samples
                .times
                .iter_mut()
                .chain(&mut samples.extras.starts)
                .for_each(|time| *time = time.wrapping_mul(scale));
            Ok(Piece { labels: labels.to_owned(), from_prometheus, samples })
        });
        Ok(pieces.collect::<Vec<_>>())
    };
    let mut runs = plan.map_tasks(of_task).flat_map(|runs| runs.unwrap_or_else(|error| vec![Err(error)])).peekable();
    std::iter::from_fn(move || Some(runs.next()?.map(|piece| completed(piece, &mut runs))))
}

fn completed(mut piece: Piece, rest: &mut Peekable<impl Iterator<Item = Result<Piece>>>) -> Piece {
    let continues = |piece: &Piece, next: &Piece| {
        next.samples.times.first() == piece.samples.times.last() && next.labels == piece.labels
    };
    while let Some(Ok(next)) = rest.next_if(|next| next.as_ref().is_ok_and(|next| continues(&piece, next))) {
        next.samples.runs(0..next.samples.len()).for_each(|run| piece.samples.extend(run));
    }
    piece
}

/// A position in the folder's samples.
struct Held<I> {
    pieces: I,
    piece: Option<Piece>,
    row: usize,
    /// The samples that it has been found to lack.
    gained: u64,
}

impl<I: Iterator<Item = Result<Piece>>> Held<I> {
    /// The rows of `piece` to store.
    ///
    /// New values after a timestamp's old ones are stored alone. For another copy of a value, or one that comes
    /// earlier, the timestamp is stored whole: a sample reads as often as the one archive with most of it has it.
    fn lacks(&mut self, piece: &Piece) -> Result<Vec<Range<usize>>> {
        let (mut lacking, mut end) = (Vec::<Range<usize>>::new(), 0);
        let mut is_same_series = self.piece.as_ref().is_some_and(|held| held.labels == piece.labels);
        for moment in piece.samples.times.chunk_by(|a, b| a == b) {
            let mut rows = end..end + moment.len();
            end = rows.end;
            if self.piece.as_ref().is_none_or(|held| self.row == held.samples.len()) {
                (self.piece, self.row) = (self.pieces.next().transpose()?, 0);
                is_same_series = self.piece.as_ref().is_some_and(|held| held.labels == piece.labels);
            }
            let mut gained = rows.len();
            // More sources never take a timestamp away, so the folder's next one is this one or a later one.
            if let Some(held) = self.piece.as_ref().filter(|_| is_same_series).map(|held| &held.samples) {
                let old =
                    self.row..self.row + held.times[self.row..].iter().take_while(|&&time| time == moment[0]).count();
                self.row = old.end;
                let is_same = |(ours, theirs)| is_same(held, ours, &piece.samples, theirs);
                let is_extended = old.len() <= rows.len() && old.clone().zip(rows.clone()).all(is_same);
                if is_extended && old.len() == rows.len() {
                    continue;
                }
                gained = rows.len().saturating_sub(old.len()).max(1);
                let (kept, new) = (rows.start..rows.start + old.len(), rows.start + old.len()..rows.end);
                if is_extended && !old.is_empty() && are_disjoint(&piece.samples, kept, new.clone()) {
                    rows = new;
                }
            }
            self.gained += gained as u64;
            match lacking.last_mut() {
                Some(last) if last.end == rows.start => last.end = rows.end,
                _ => lacking.push(rows),
            }
        }
        Ok(lacking)
    }
}

/// Whether no value is among both these rows and those.
fn are_disjoint(samples: &Samples, these: Range<usize>, mut those: Range<usize>) -> bool {
    let value = |row: usize| (samples.extras.kind(row), samples.words[row]);
    let mut sorted: Vec<_> = these.map(value).collect();
    sorted.sort_by(|&a, &b| samples.extras.cmp_values(a, b));
    those.all(|row| sorted.binary_search_by(|&known| samples.extras.cmp_values(known, value(row))).is_err())
}

fn is_same(a: &Samples, a_row: usize, b: &Samples, b_row: usize) -> bool {
    let (kind, a_word, b_word) = (a.extras.kind(a_row), a.words[a_row], b.words[b_row]);
    kind == b.extras.kind(b_row)
        && a.extras.start(a_row) == b.extras.start(b_row)
        && match (a.extras.value(kind, a_word), b.extras.value(kind, b_word)) {
            (Value::Text(a), Value::Text(b)) => a == b,
            (Value::Histogram(a), Value::Histogram(b)) => a.cmp_bits(b).is_eq(),
            _ => a_word == b_word,
        }
}

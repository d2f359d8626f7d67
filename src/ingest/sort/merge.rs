//! Merges sorted runs of one input. Unlike a scan it collapses nothing, and at equal times an earlier run comes first.

use std::collections::VecDeque;
use std::io::Write;

use super::batch::rescale;
use super::buffer::sort_by_time;
use crate::scan::{Needs, Tasks};
use crate::series::Samples;
use crate::source::Source;
use crate::{Dataset, Labels, LabelsRef, OpenOptions, Plan, Result, TimeUnit, Writer};

/// The most samples that a stream gives at once, which bounds the copy that is sorted.
const STEP: usize = 1 << 17;

/// A sorted run, decoded a little at a time.
pub(super) struct Stream {
    pieces: VecDeque<(Labels, Samples)>,
    /// How much of the first piece has been taken.
    taken: usize,
    /// The rest, with its unit and the unit wanted.
    undecoded: Option<(Tasks, TimeUnit, TimeUnit)>,
}

impl Stream {
    pub(super) fn in_memory(series: Vec<(Labels, Samples)>) -> Self {
        Self { pieces: series.into(), taken: 0, undecoded: None }
    }

    pub(super) fn spilled(run: Source, unit: TimeUnit) -> Result<Self> {
        let mut plan = Plan::new(Dataset::from_sources(vec![run], &OpenOptions::default())?);
        plan.keeps_stale = true;
        let undecoded = Some((plan.tasks()?, plan.dataset.unit(), unit));
        let mut stream = Self { pieces: VecDeque::new(), taken: 0, undecoded };
        stream.fill()?;
        Ok(stream)
    }

    fn fill(&mut self) -> Result<()> {
        while self.pieces.is_empty()
            && let Some((tasks, from, to)) = &mut self.undecoded
            && let Some(task) = tasks.next()
        {
            for (labels, _, run) in task?.decode(Needs::ALL)?.runs() {
                if self.pieces.back().is_none_or(|(last, _)| last.as_ref() != labels) {
                    self.pieces.push_back((labels.to_owned(), Samples::default()));
                }
                self.pieces.back_mut().into_iter().for_each(|(_, samples)| samples.extend(run));
            }
            self.pieces.iter_mut().try_for_each(|(_, samples)| rescale(samples, *from, *to))?;
        }
        Ok(())
    }

    fn head(&self) -> Option<LabelsRef<'_>> {
        self.pieces.front().map(|(labels, _)| labels.as_ref())
    }

    /// The times of the first series that it can give now.
    fn offer(&self) -> &[i64] {
        let times = &self.pieces[0].1.times[self.taken..];
        &times[..times.len().min(STEP)]
    }

    /// The last time on offer, if more of the series may follow.
    fn horizon(&self) -> Option<i64> {
        let is_cut = self.taken + STEP < self.pieces[0].1.len() || self.pieces.len() == 1 && self.undecoded.is_some();
        self.offer().last().copied().filter(|_| is_cut)
    }

    fn give(&mut self, len: usize, to: &mut Samples) -> Result<()> {
        let samples = &self.pieces[0].1;
        samples.runs(self.taken..self.taken + len).for_each(|run| to.extend(run));
        self.taken += len;
        if self.taken == samples.len() {
            self.pieces.pop_front();
            self.taken = 0;
        }
        self.fill()
    }
}

/// Writes everything in `streams`, which are in input order.
pub(super) fn merge(mut streams: Vec<Stream>, writer: &mut Writer<impl Write>) -> Result<()> {
    let (mut holders, mut merged) = (Vec::new(), Samples::default());
    while let Some(labels) = streams.iter().filter_map(Stream::head).min().map(LabelsRef::to_owned) {
        holders.clear();
        holders.extend((0..streams.len()).filter(|&stream| streams[stream].head() == Some(labels.as_ref())));
        let limit = holders.iter().filter_map(|&stream| Some((streams[stream].horizon()?, stream))).min();
        merged.clear();
        for &stream in &holders {
            let len =
                streams[stream].offer().partition_point(|&time| limit.is_none_or(|limit| (time, stream) <= limit));
            streams[stream].give(len, &mut merged)?;
        }
        sort_by_time(&mut merged);
        merged.runs(0..merged.len()).try_for_each(|run| writer.write(labels.as_ref(), run))?;
    }
    Ok(())
}

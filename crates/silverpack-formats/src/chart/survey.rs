//! The first pass: which series to draw, and the time that they cover.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use silverpack::scan::{Needs, Task};
use silverpack::series::{Omission, STALE_BITS, Span};
use silverpack::{Labels, Plan, Result};

const NOT_FINITE: Omission = Omission("NaN or infinite samples drawn as gaps");
const NOT_NUMBERS: Omission = Omission("text or histogram samples not drawn");

pub(super) struct Survey {
    /// In label order.
    pub(super) chosen: Vec<Labels>,
    /// How many series have a finite number.
    pub(super) selected: u64,
    pub(super) span: Span,
}

/// Where a series has finite numbers, and their greatest magnitude.
#[derive(Clone, Copy, Default)]
struct Extent {
    span: Span,
    peak: f64,
}

impl Extent {
    #[inline]
    fn add(&mut self, other: Self) {
        *self = Self { span: self.span.union(other.span), peak: self.peak.max(other.peak) };
    }
}

impl Survey {
    pub(super) fn of(plan: &Plan, limit: usize, mut progress: impl FnMut(u64)) -> Result<Self> {
        // The top of the heap is the first to go. Magnitudes order as their bits do.
        let (mut largest, mut selected) = (BinaryHeap::new(), 0);
        let mut rank = |(labels, Extent { span, peak }): (Labels, Extent)| {
            selected += 1;
            largest.push((Reverse(peak.to_bits()), labels, span.min, span.max));
            if largest.len() > limit {
                largest.pop();
            }
        };
        let (tally, mut current) = (plan.dataset.tally().clone(), None::<(Labels, Extent)>);
        for measured in plan.map_tasks(move |task| measure(&task, &tally).map(|found| (task.stored_samples(), found))) {
            let (samples, found) = measured?;
            for (labels, extent) in found {
                match &mut current {
                    Some((same, so_far)) if *same == labels => so_far.add(extent),
                    _ => current.replace((labels, extent)).into_iter().for_each(&mut rank),
                }
            }
            progress(samples as u64);
        }
        current.into_iter().for_each(rank);
        let span = largest.iter().fold(Span::EMPTY, |span, &(_, _, min, max)| span.union(Span { min, max }));
        let mut chosen: Vec<_> = largest.into_iter().map(|(_, labels, ..)| labels).collect();
        chosen.sort();
        Ok(Self { chosen, selected, span })
    }
}

fn measure(task: &Task, tally: &silverpack::series::Tally) -> Result<Vec<(Labels, Extent)>> {
    let (mut extents, mut not_finite, mut not_numbers) = (vec![Extent::default(); task.series().len()], 0, 0);
    task.for_each_run(Needs::ALL, |series, run| {
        let mut extent = extents[series];
        for (&time, &word) in run.times.iter().zip(run.words) {
            match run.kind.to_f64(word) {
                Some(value) if value.is_finite() => {
                    extent.add(Extent { span: Span { min: time, max: time }, peak: value.abs() })
                }
                Some(_) => not_finite += u64::from(word != STALE_BITS),
                None => not_numbers += 1,
            }
        }
        extents[series] = extent;
    })?;
    tally.add(NOT_FINITE, not_finite);
    tally.add(NOT_NUMBERS, not_numbers);
    let drawable = task.series().labels()?.iter().zip(extents).filter(|(_, extent)| !extent.span.is_empty());
    Ok(drawable.map(|(labels, extent)| (labels.to_owned(), extent)).collect())
}

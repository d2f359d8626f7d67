//! What a dataset holds and where its bytes go, found without decoding values where the format allows.

use std::collections::BTreeMap;

use super::{LabelCounts, LabelUsage, Needs, Plan, Task};
use crate::Result;
use crate::series::{Labels, Span, label_text};

/// The size of one series, or of its stretch in one task.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct SeriesSummary {
    /// The first and last timestamps.
    pub span: Span,
    /// The samples that a scan would give.
    pub samples: u64,
    /// The stored bytes of its chunks, without labels and shared timelines.
    pub bytes: u64,
}

impl SeriesSummary {
    /// Adds another stretch of the same series.
    pub fn add(&mut self, other: Self) {
        *self = Self {
            span: self.span.union(other.span),
            samples: self.samples + other.samples,
            bytes: self.bytes + other.bytes,
        };
    }
}

impl Task {
    /// A summary for each of [`series`](Self::series). Unless it is to have spans, no timestamp is read.
    pub fn summarize(&self, with_spans: bool) -> Result<Vec<SeriesSummary>> {
        let mut summaries = vec![SeriesSummary::default(); self.series().len()];
        self.chunks().for_each(|(series, chunk, store)| summaries[series].bytes += u64::from(store.size(chunk)));
        self.for_each_run(Needs { times: with_spans, ..Needs::NONE }, |series, run| {
            summaries[series].add(SeriesSummary {
                span: if with_spans { Span::of_sorted(run.times) } else { Span::EMPTY },
                samples: run.len() as u64,
                bytes: 0,
            });
        })?;
        Ok(summaries)
    }
}

/// What one codec or metric takes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Usage {
    /// Chunks for a codec, series for a metric.
    pub count: u64,
    /// Their samples.
    pub samples: u64,
    /// Their stored bytes, without labels and shared timelines.
    pub bytes: u64,
}

impl Usage {
    fn add(&mut self, count: u64, samples: u64, bytes: u64) {
        *self = Self { count: self.count + count, samples: self.samples + samples, bytes: self.bytes + bytes };
    }
}

/// Totals for a plan.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct Inventory {
    /// Series with at least one sample.
    pub series: u64,
    /// Their samples.
    pub samples: u64,
    /// The first and last timestamps.
    pub span: Span,
    /// The bytes of all sources, by part. If the plan reads only some of them, the one part is the chunks that it reads.
    pub parts: BTreeMap<&'static str, u64>,
    /// Chunks by codec.
    pub codecs: BTreeMap<&'static str, Usage>,
    /// Series by metric name.
    pub metrics: BTreeMap<String, Usage>,
    /// Labels by name.
    pub labels: BTreeMap<String, LabelUsage>,
}

impl Inventory {
    /// Takes stock, calling `progress` with each further count of samples.
    pub fn of(plan: &Plan, mut progress: impl FnMut(u64)) -> Result<Self> {
        let mut inventory = Self::default();
        let mut label_counts = LabelCounts::new(None);
        let survey = |task: Task| {
            let mut codecs = BTreeMap::<_, Usage>::new();
            for (_, chunk, store) in task.chunks() {
                codecs.entry(store.codec(chunk)).or_default().add(1, chunk.samples.into(), store.size(chunk).into());
            }
            Ok((task.summarize(true)?, task.series.into_keys()?.labels, codecs))
        };
        let mut last_counted = None::<Labels>;
        for surveyed in plan.map_tasks(survey) {
            let (summaries, series, codecs) = surveyed?;
            for (codec, usage) in codecs {
                inventory.codecs.entry(codec).or_default().add(usage.count, usage.samples, usage.bytes);
                progress(usage.samples);
            }
            let present = || series.iter().zip(&summaries).filter(|(_, summary)| summary.samples > 0);
            for (labels, summary) in present() {
                let is_new = u64::from(last_counted.as_ref().is_none_or(|last| last.as_ref() != labels));
                inventory.series += is_new;
                if is_new == 1 {
                    label_counts.add_labels(labels);
                }
                inventory.samples += summary.samples;
                inventory.span = inventory.span.union(summary.span);
                inventory.metrics.entry(label_text(&labels.metric()).into_owned()).or_default().add(
                    is_new,
                    summary.samples,
                    summary.bytes,
                );
            }
            last_counted = present().last().map(|(labels, _)| labels.to_owned()).or(last_counted);
        }
        inventory.labels = label_counts.by_label();
        let parts = match plan.is_whole() {
            true => plan.dataset.each(|member| member.source.parts())?.concat(),
            false => vec![("selected chunks", inventory.codecs.values().map(|usage| usage.bytes).sum())],
        };
        parts.into_iter().for_each(|(part, bytes)| *inventory.parts.entry(part).or_default() += bytes);
        Ok(inventory)
    }
}

//! The library's view of samples in the reference reader's types, so that the two can be compared.

use silverpack::scan::Needs;
use silverpack::series::{Run, Value};
use silverpack::{LabelsRef, Plan, Result};

use crate::reference;

pub type Contents = Vec<(reference::Labels, Vec<reference::Sample>)>;

/// Adds a run to the last series, or to a new one.
pub fn extend(contents: &mut Contents, labels: LabelsRef<'_>, run: Run<'_>) {
    let labels: reference::Labels = labels.iter().map(|(name, value)| (name.into(), value.into())).collect();
    let mut series = contents.pop_if(|last| last.0 == labels).unwrap_or((labels, Vec::new()));
    series.1.extend((0..run.len()).map(|index| {
        let value = match run.value(index) {
            Value::Text(text) => reference::Value::Text(text.into()),
            Value::Histogram(it) => reference::Value::Histogram(Box::new(reference::Histogram {
                is_float: it.is_float,
                schema: it.schema.into(),
                threshold: it.zero_threshold.to_bits(),
                bounds: it.custom_bounds.iter().map(|bound| bound.to_bits()).collect(),
                hint: it.hint.into(),
                sum: it.sum.to_bits(),
                zero_count: it.zero_count,
                count: it.count,
                buckets: [&it.positive, &it.negative]
                    .map(|side| side.iter().map(|bucket| (bucket.index.into(), bucket.count)).collect()),
            })),
            _ => reference::Value::Number(run.kind as u8, run.words[index]),
        };
        reference::Sample { time: run.times[index], value, start: run.start(index) }
    }));
    contents.push(series);
}

/// Scans on this thread.
pub fn scan(plan: &Plan) -> Result<Contents> {
    let mut contents = Contents::new();
    for task in plan.tasks()? {
        task?.decode(Needs::ALL)?.runs().for_each(|(labels, _, run)| extend(&mut contents, labels, run));
    }
    Ok(contents)
}

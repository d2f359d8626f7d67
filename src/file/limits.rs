//! What archives and logs refuse to take, because a reader would refuse it.

use super::layout::MAX_TEXT_BYTES;
use crate::series::{Kind, LabelsRef, MAX_LABEL_BYTES, Run, Value};
use crate::{Error, Result};

/// The memory that a text or histogram takes beside its word.
pub(super) fn table_bytes(value: Value<'_>) -> usize {
    match value {
        Value::Text(text) => 16 + text.len(),
        Value::Histogram(it) => {
            size_of_val(it) + size_of_val(&*it.positive) + size_of_val(&*it.negative) + 16 * it.custom_bounds.len()
        }
        _ => 0,
    }
}

pub(super) fn check_limits(labels: LabelsRef<'_>, run: &Run<'_>) -> Result<()> {
    let over = |what, found, limit| {
        let series = format!("{labels:.200}");
        Err(Error::Limit { series, what, found, limit })
    };
    // The key leaves out two label names, which a reader counts.
    let label_bytes = labels.key().len() + 10;
    if label_bytes > MAX_LABEL_BYTES {
        return over("the size of its labels", label_bytes, MAX_LABEL_BYTES);
    }
    if run.kind == Kind::Histogram {
        let check = |&word: &u64| run.tables.histograms[word as usize].check();
        run.words
            .iter()
            .try_for_each(check)
            .map_err(|source| Error::Histogram { series: labels.to_string(), source })?;
    }
    if matches!(run.kind, Kind::Text | Kind::Histogram)
        && let Some(found) =
            (0..run.len()).map(|index| table_bytes(run.value(index))).find(|&bytes| bytes > MAX_TEXT_BYTES)
    {
        return over("the size of a value", found, MAX_TEXT_BYTES);
    }
    Ok(())
}

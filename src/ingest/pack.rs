//! Sources to one archive.

use std::collections::BTreeSet;
use std::io::Write;
use std::path::Path;

use crate::scan::{Needs, Plan};
use crate::{Result, WriteOptions, Writer};

/// Writes what `plan` selects to `out` as an archive, stale markers included, in the dataset's time unit.
///
/// It streams: a series is joined across all sources into long chunks, within `options.memory`.
/// `progress` gets each further count of samples.
pub fn pack<W: Write>(plan: &Plan, out: W, options: WriteOptions, progress: impl FnMut(u64)) -> Result<W> {
    pack_in(plan, out, options, &std::env::temp_dir(), progress)
}

/// As [`pack`], with any temporary files in `temp_dir`.
pub fn pack_in<W: Write>(
    plan: &Plan,
    out: W,
    options: WriteOptions,
    temp_dir: &Path,
    mut progress: impl FnMut(u64),
) -> Result<W> {
    let mut plan = plan.clone();
    plan.keeps_stale = true;
    let dataset = &plan.dataset;
    let mut writer = Writer::new_in(out, WriteOptions { unit: dataset.unit(), ..options }, temp_dir)?;
    for decoded in plan.map_tasks(|task| task.decode(Needs::ALL)) {
        let decoded = decoded?;
        decoded
            .runs()
            .try_for_each(|(labels, from_prometheus, run)| writer.write_from(labels, from_prometheus, run))?;
        progress(decoded.len() as u64);
    }
    dataset.metadata()?.into_iter().for_each(|(family, metadata)| writer.describe(family, metadata));
    if plan.is_whole() {
        writer.set_blocks(
            dataset.sources().flat_map(|source| source.info().blocks.iter().copied()).collect::<BTreeSet<_>>(),
        );
    }
    writer.finish()
}

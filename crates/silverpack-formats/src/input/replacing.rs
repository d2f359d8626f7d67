//! An archive may replace one of its own inputs only if it holds all of that.

use std::path::{Path, PathBuf};

use same_file::Handle;
use silverpack::scan::Needs;
use silverpack::series::Omission;
use silverpack::source::Source;
use silverpack::storage::{is_within, shown};
use silverpack::{Dataset, Error, OpenOptions, Plan, Result};

fn refuse(output: &Path, why: &'static str) -> Result<()> {
    Err(Error::OutputIsInput { path: shown(output), why })
}

/// Fails if `output` is one of the `files` to parse, or part of a source other than an archive.
pub(super) fn check_inputs(output: &Path, files: &[&PathBuf], sources: &[Source], opening: &OpenOptions) -> Result<()> {
    let is_piped_in = || {
        output.is_file() && Handle::stdin().is_ok_and(|stdin| Handle::from_path(output).is_ok_and(|file| file == stdin))
    };
    if files.iter().any(|file| if *file == Path::new("-") { is_piped_in() } else { is_within(output, file) }) {
        return refuse(output, "an archive would not give this file back");
    }
    for source in sources.iter().filter(|source| is_within(output, &source.info().path)) {
        let is_replica_label = |label: &[u8]| opening.replica_labels.iter().any(|name| name.as_bytes() == label);
        if source.info().is_of_prometheus {
            return refuse(output, "it is part of Prometheus's data");
        } else if source.label_names()?.iter().any(|label| is_replica_label(label)) {
            return refuse(output, "--replica-label would leave some of it out");
        }
    }
    Ok(())
}

/// Fails if `output` is a source of `plan`, which does not select all of it.
pub(super) fn check_selection(output: &Path, plan: &Plan) -> Result<()> {
    let Some(replaced) = plan.dataset.source_at(output).filter(|_| !plan.is_whole()) else { return Ok(()) };
    let mut alone = plan.clone();
    (alone.dataset, alone.keeps_stale) =
        (Dataset::from_sources(vec![replaced.clone()], &OpenOptions::default())?, true);
    let selected =
        alone.map_tasks(|task| task.decode(Needs::NONE).map(|rows| rows.len() as u64)).sum::<Result<u64>>()?;
    if selected < replaced.info().samples {
        refuse(output, "--match, --from or --to would leave some of it out")
    } else {
        Ok(())
    }
}

/// After packing: fails if `output` is a source of `plan`, and a sample has lost to another value.
pub(super) fn check_outcome(output: &Path, plan: &Plan) -> Result<()> {
    if plan.dataset.tally().counts().contains_key(&Omission::OUTRANKED) && plan.dataset.source_at(output).is_some() {
        return refuse(output, "other inputs have other values for some of its samples");
    }
    Ok(())
}

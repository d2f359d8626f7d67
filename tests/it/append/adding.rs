//! Blocks and files: only what the folder lacks is added.

use std::path::Path;

use silverpack::ingest::append::{Added, Appender, Options};
use silverpack::series::Run;
use silverpack::{Dataset, Error, OpenOptions, Plan, Result, Time, TimeUnit, WriteOptions, Writer};
use tempfile::tempdir;

use super::{files, floats, open, series};
use crate::support::{EXAMPLE, read_path};

fn example() -> Plan {
    Plan::new(Dataset::open([EXAMPLE]).unwrap())
}

fn add(folder: &Path, plan: &Plan) -> Added {
    open(folder).add(plan, |_| ()).unwrap()
}

/// Adds a table of one series, and returns how many samples the folder gained.
fn add_table(folder: &Path, merge: bool, unit: TimeUnit, samples: &[(i64, f64)]) -> Result<u64> {
    let (times, values): (Vec<_>, Vec<_>) = samples.iter().copied().unzip();
    let table = tempfile::NamedTempFile::new().unwrap();
    let mut writer = Writer::new(&table, WriteOptions { unit, ..WriteOptions::default() })?;
    writer.write(series("m").as_ref(), Run::of_floats(&times, &values))?;
    writer.finish()?;
    let mut appender = Appender::open(folder, Options { merge, ..Options::default() })?;
    Ok(appender.add(&Plan::new(Dataset::open([table.path()])?), |_| ())?.samples)
}

#[test]
fn a_block_is_completed_and_then_known() {
    let (folder, whole) = (tempdir().unwrap(), example());
    let span = whole.dataset.span();
    let (mut early, mut one_job) = (example(), example());
    early.time_range.end = Time::millis(span.min.midpoint(span.max));
    one_job.selectors.push(r#"{job="node"}"#.parse().unwrap());
    let added = [&early, &early, &one_job, &whole].map(|plan| add(folder.path(), plan).samples);
    assert_eq!(added.map(|samples| samples > 0), [true, false, true, true]);
    assert_eq!(added.iter().sum::<u64>(), 241_740);
    assert_eq!(read_path(folder.path()).unwrap(), read_path(EXAMPLE).unwrap());

    assert_eq!(open(folder.path()).compact(|_| ()).unwrap(), 3);
    let again = open(folder.path()).add(&whole, |_| panic!("a known block is not read")).unwrap();
    assert_eq!((again.known_blocks, again.archive), (1, None));
    assert_eq!(read_path(folder.path()).unwrap(), read_path(EXAMPLE).unwrap());
}

#[test]
fn a_block_is_not_known_once_its_archive_is_gone_or_its_labels_differ() {
    let folder = tempdir().unwrap();
    std::fs::remove_file(add(folder.path(), &example()).archive.unwrap()).unwrap();
    assert_eq!(add(folder.path(), &example()).samples, 241_740);
    let labelled = OpenOptions { source_label: Some("site".into()), ..OpenOptions::default() };
    assert_eq!(add(folder.path(), &Plan::new(Dataset::open_with([EXAMPLE], &labelled).unwrap())).samples, 241_740);
}

#[test]
fn a_growing_table_adds_its_new_rows() {
    let folder = tempdir().unwrap();
    let rows = [(1, 1.0), (2, 2.0), (2, 2.0), (2, 7.0), (3, 3.0)];
    let add = |len| add_table(folder.path(), false, TimeUnit::Millisecond, &rows[..len]).unwrap();
    assert_eq!([2, 2, 5, 5, 3].map(add), [2, 0, 3, 0, 0]);
    assert_eq!(floats(folder.path()), rows);
    let finer = add_table(folder.path(), false, TimeUnit::Microsecond, &[(3000, 3.0), (3001, 4.0)]);
    assert_eq!(finer.unwrap(), 1);
}

#[test]
fn unrelated_series_merge_only_when_asked() {
    let folder = tempdir().unwrap();
    let add = |merge, rows| add_table(folder.path(), merge, TimeUnit::Millisecond, rows);
    add(false, &[(1, 1.0), (3, 1.0), (5, 1.0)]).unwrap();
    assert!(matches!(add(false, &[(2, 8.0), (4, 8.0), (6, 8.0)]), Err(Error::Conflict { .. })));
    assert_eq!(files(folder.path(), "svp").len(), 1);
    assert_eq!(add(true, &[(2, 8.0), (4, 8.0), (6, 8.0)]).unwrap(), 3);
    assert_eq!(floats(folder.path()), [(1, 1.0), (2, 8.0), (3, 1.0), (4, 8.0), (5, 1.0), (6, 8.0)]);
    assert_eq!(
        read_path(folder.path()).unwrap(),
        crate::support::read(&Plan::new(Dataset::open(files(folder.path(), "svp")).unwrap())).unwrap()
    );
}

#[test]
fn archives_put_there_by_hand_count_and_are_never_replaced() {
    let folder = tempdir().unwrap();
    let mine = crate::support::pack_into(&folder, "mine.svp", &example(), WriteOptions::default());
    assert_eq!(add(folder.path(), &example()).samples, 0);
    (1..3).for_each(|time| {
        assert_eq!(add_table(folder.path(), false, TimeUnit::Millisecond, &[(time, 0.0)]).unwrap(), 1)
    });
    assert_eq!(open(folder.path()).compact(|_| ()).unwrap(), 2);
    assert_eq!(read_path(mine).unwrap(), read_path(EXAMPLE).unwrap());
}

#[test]
fn a_prometheus_directory_is_never_written_to() {
    let folder = tempdir().unwrap();
    std::fs::create_dir(folder.path().join("wal")).unwrap();
    assert!(matches!(Appender::open(folder.path(), Options::default()), Err(Error::Append(_))));
    assert_eq!(std::fs::read_dir(folder.path()).unwrap().count(), 1);
}

//! A writer in another process is killed, or runs out of room, while this one reads.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::time::Duration;

use silverpack::ingest::append::{Appender, Options};
use silverpack::series::Run;
use silverpack::storage::{MappedFiles, Storage, UnmappedFiles};
use silverpack::{Dataset, OpenOptions, Plan, Result, TimeUnit, WriteOptions, Writer};
use tempfile::tempdir;

use super::{files, open, series};
use crate::support::{read, whole};

const FOLDER: &str = "SILVERPACK_TEST_FOLDER";
const SERIES: [&str; 3] = ["a", "b", "c"];
const BATCH: i64 = 20;

/// Noise, so that archives are about as large as logs.
fn value(time: i64) -> f64 {
    fastrand::Rng::with_seed(time as u64).f64()
}

fn each_run(batch: i64, mut write: impl FnMut(silverpack::LabelsRef<'_>, Run<'_>) -> Result<()>) -> Result<()> {
    let times: Vec<_> = (batch * BATCH..(batch + 1) * BATCH).collect();
    let values: Vec<_> = times.iter().map(|&time| value(time)).collect();
    SERIES.iter().try_for_each(|name| write(series(name).as_ref(), Run::of_floats(&times, &values)))
}

/// Stores a batch by one of the ways there are.
fn store(appender: &mut Appender, batch: i64) -> Result<()> {
    if batch % 5 == 4 {
        let mut writer = Writer::new(Vec::new(), WriteOptions::default())?;
        each_run(batch, |labels, run| writer.write(labels, run))?;
        let table = std::env::temp_dir().join("table.svp");
        std::fs::write(&table, writer.finish()?).map_err(silverpack::Error::Write)?;
        return appender.add(&Plan::new(Dataset::open([table])?), |_| ()).map(drop);
    }
    each_run(batch, |labels, run| appender.write(labels, TimeUnit::Millisecond, run))?;
    appender.commit()?;
    if batch % 7 == 6 { appender.compact(|_| ()).map(drop) } else { Ok(()) }
}

/// Checks that the folder holds exactly the first so many batches, each once, and returns how many.
fn batches_in(folder: &Path, storage: Arc<dyn Storage>) -> i64 {
    let dataset = Dataset::open_with([folder], &OpenOptions { storage, ..OpenOptions::default() }).unwrap();
    let contents = read(&whole(dataset)).unwrap();
    let len = contents.first().map_or(0, |(_, samples)| samples.len() as i64);
    assert!(len % BATCH == 0 && (len == 0 || contents.len() == SERIES.len()));
    for (_, samples) in contents {
        assert!(samples.iter().map(|it| (it.time, it.word)).eq((0..len).map(|time| (time, value(time).to_bits()))));
    }
    len / BATCH
}

fn verified_batches_in(folder: &Path) -> i64 {
    files(folder, "svp").iter().for_each(|archive| Dataset::open([archive]).unwrap().verify(|_| ()).unwrap());
    batches_in(folder, Arc::new(MappedFiles))
}

/// In the child process: goes on from the last batch, and prints the count of batches after each.
/// It stops at the third failure, and tries the same batch again after the first two.
fn write_if_child(seal_bytes: u64) {
    let Some(folder) = std::env::var_os(FOLDER) else { return };
    let mut batch = batches_in(folder.as_ref(), Arc::new(MappedFiles));
    println!("\nstored {batch}");
    let mut appender = Appender::open(folder, Options { seal_bytes, ..Options::default() }).unwrap();
    for _ in 0..3 {
        while store(&mut appender, batch).map_err(|error| println!("failed: {error}")).is_ok() {
            batch += 1;
            println!("stored {batch}");
        }
    }
    std::process::exit(3);
}

/// Runs the current test again as the writer, after the shell commands in `setup`.
fn spawn_writer(folder: &Path, setup: &str) -> (Child, impl Iterator<Item = String> + use<>) {
    let mut child = Command::new("sh")
        .args(["-c", &format!("{setup} exec \"$@\""), "sh"])
        .arg(std::env::current_exe().unwrap())
        .args(["--exact", std::thread::current().name().unwrap(), "--nocapture"])
        .envs([(FOLDER, folder), ("TMPDIR", folder.parent().unwrap())])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let lines = BufReader::new(child.stdout.take().unwrap()).lines().map(|line| line.unwrap());
    (child, lines)
}

fn stored(line: String) -> Option<i64> {
    line.strip_prefix("stored ")?.parse().ok()
}

#[test]
fn no_commit_is_lost_or_doubled_in_200_kills() {
    write_if_child(1500);
    let (mut random, mut total) = (fastrand::Rng::with_seed(11), 0);
    for _ in 0..10 {
        let scratch = tempdir().unwrap();
        let folder = scratch.path().join("folder");
        drop(open(&folder));
        for _ in 0..20 {
            let (mut child, lines) = spawn_writer(&folder, "");
            let mut counts = lines.filter_map(stored);
            let seen = counts.nth(random.usize(..4)).expect("the writer runs until it is killed");
            std::thread::sleep(Duration::from_micros(random.u64(..10_000)));
            child.kill().unwrap();
            assert_eq!(child.wait().unwrap().code(), None);
            let promised = counts.last().unwrap_or(seen);
            assert!((promised..=promised + 1).contains(&verified_batches_in(&folder)));
        }
        let before = verified_batches_in(&folder);
        open(&folder).compact(|_| ()).unwrap();
        assert_eq!(Dataset::open([&folder]).unwrap().stored_samples() as i64, before * BATCH * SERIES.len() as i64);
        assert_eq!((verified_batches_in(&folder), files(&folder, "tmp").len()), (before, 0));
        total += before;
    }
    assert!(total > 200);
}

#[test]
fn readers_never_miss_a_commit_while_files_are_sealed_and_merged() {
    write_if_child(1500);
    let scratch = tempdir().unwrap();
    let folder = scratch.path().join("folder");
    drop(open(&folder));
    let (mut child, lines) = spawn_writer(&folder, "");
    let reading = std::panic::AssertUnwindSafe(|| {
        for promised in lines.filter_map(stored).take(150) {
            assert!(batches_in(&folder, Arc::new(MappedFiles)) >= promised);
            assert!(batches_in(&folder, Arc::new(UnmappedFiles::default())) >= promised);
        }
    });
    let outcome = std::panic::catch_unwind(reading);
    child.kill().unwrap();
    assert!(child.wait().unwrap().code().is_none() && outcome.is_ok());
}

/// A limit on the size of files makes writes stop short and then fail, as a full disk does.
#[test]
fn running_out_of_room_loses_no_commit() {
    write_if_child(u64::MAX);
    let mut failures = String::new();
    for blocks in [0, 1, 2, 3, 5, 8, 13, 21] {
        let scratch = tempdir().unwrap();
        let folder = scratch.path().join("folder");
        drop(open(&folder));
        let (mut child, lines) = spawn_writer(&folder, &format!("trap '' XFSZ; ulimit -f {blocks};"));
        let lines: Vec<_> = lines.collect();
        assert_eq!(child.wait().unwrap().code(), Some(3));
        failures += &lines.concat();
        let (promised, found) =
            (lines.into_iter().filter_map(stored).next_back().unwrap(), verified_batches_in(&folder));
        assert!((promised..=promised + 1).contains(&found) && files(&folder, "tmp").is_empty());
        store(&mut open(&folder), promised / 5 * 5).unwrap();
        assert_eq!(verified_batches_in(&folder), found.max(promised / 5 * 5 + 1));
    }
    assert!(failures.contains(".svplog: File too large") && failures.contains(".svp: File too large"), "{failures}");
}

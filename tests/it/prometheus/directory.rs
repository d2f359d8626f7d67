//! Which blocks count, and how they join.

use std::fs;
use std::path::Path;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use serde_json::json;
use silverpack::prometheus::{BlockWriter, EncodedChunk};
use silverpack::series::Kinds;
use silverpack::storage::{Blob, Entry, MappedFiles, Storage, UnmappedFiles};
use silverpack::{Dataset, OpenOptions, Result};
use tempfile::tempdir;

use super::fixtures::*;
use crate::support::{EXAMPLE, whole};

pub fn up(folder: &Path, samples: &[(i64, f64)]) -> std::path::PathBuf {
    block(folder, &[("up", samples)], json!({}))
}

#[test]
fn overlapping_blocks_give_one_sample_a_timestamp() {
    let folder = tempdir().unwrap();
    up(folder.path(), &[(10, 1.0), (30, STALE), (50, 5.0)]);
    up(folder.path(), &[(10, 1.0), (20, 2.0), (30, 3.0), (50, 4.0)]);
    let plan = open(folder.path(), OpenOptions::default());
    assert_eq!(rows(&plan).unwrap()["up"], floats(&[(10, 1.0), (20, 2.0), (30, 3.0), (50, 5.0)]));
    assert_eq!((left_out(&plan, "duplicate"), left_out(&plan, "another value")), (1, 2));
}

#[test]
fn blocks_that_a_server_skips_are_left_out_and_counted() {
    let folder = tempdir().unwrap();
    let (root, wrong) = (folder.path(), |time| up(folder.path(), &[(time, 0.0)]));
    let parent = wrong(1);
    let live = block(root, &[("up", &[(9, 1.0)])], json!({"compaction": {"parents": [{"ulid": name(&parent)}]}}));
    amend(&wrong(2), json!({"compaction": {"deletable": true}}));
    fs::write(wrong(3).join("deletion-mark.json"), "{}").unwrap();
    fs::remove_file(wrong(4).join("meta.json")).unwrap();
    for suffix in ["tmp", "tmp-for-creation", "tmp-for-deletion"] {
        let path = wrong(5);
        fs::rename(&path, path.with_extension(suffix)).unwrap();
    }
    copy_folder(&live, &root.join("01ARZ3NDEKTSV4RRFFQ69G5FAV"));

    // Naming the blocks, as a shell's `*` does, changes nothing.
    let named: Vec<_> = fs::read_dir(root).unwrap().map(|entry| entry.unwrap().path()).collect();
    up(&root.join("snapshots/first"), &[(6, 0.0)]);
    for plan in [open(root, OpenOptions::default()), whole(Dataset::open(named).unwrap())] {
        assert_eq!(rows(&plan).unwrap()["up"], floats(&[(9, 1.0)]));
        assert_eq!(["replaces", "deletion", "unfinished", "copies"].map(|why| left_out(&plan, why)), [1, 2, 4, 1]);
        assert_eq!(plan.dataset.sources().flat_map(|source| &source.info().blocks).count(), 1);
    }
    assert_eq!(rows_at(parent).unwrap()["up"], floats(&[(1, 0.0)]));
    assert_eq!(rows_at(root.join("snapshots")).unwrap()["up"], floats(&[(6, 0.0)]));
}

#[test]
fn tombstones_hide_samples_of_their_own_block_only() {
    let folder = tempdir().unwrap();
    let path = up(folder.path(), &[(1, 1.0), (2, 1.0), (3, 1.0), (4, 1.0), (5, 1.0)]);
    up(folder.path(), &[(3, 0.0)]);
    let entries: Vec<_> = (0..16).flat_map(|id| [varint(id), signed(2), signed(4)].concat()).collect();
    fs::write(path.join("tombstones"), [&[0x01, 0x30, 0xBA, 0x30, 1], &entries[..], &crc(&entries)].concat()).unwrap();
    assert_eq!(rows_at(folder.path()).unwrap()["up"], floats(&[(1, 1.0), (3, 0.0), (5, 1.0)]));
}

#[test]
fn a_block_in_two_directories_reads_once_but_unrelated_directories_do_not_merge() {
    let (a, b) = (tempdir().unwrap(), tempdir().unwrap());
    let path = up(a.path(), &[(1, 1.0), (3, 1.0)]);
    copy_folder(&path, &b.path().join(name(&path)));
    let both = || rows(&whole(Dataset::open([a.path(), b.path()]).unwrap()));
    assert_eq!(both().unwrap()["up"].len(), 2);
    up(a.path(), &[(10, 1.0), (30, 1.0)]);
    up(b.path(), &[(20, 1.0), (40, 1.0)]);
    assert!(both().unwrap_err().to_string().contains("--source-label"));
}

#[test]
fn several_segments_read_in_place_and_by_range() {
    let folder = tempdir().unwrap();
    let samples: Vec<_> = (0..3000).map(|time| (time * 15_000, (time as f64).sqrt())).collect();
    let series = ["a", "b"].map(|name| (name.parse().unwrap(), float_chunks(&samples)));
    let path = write_chunks(BlockWriter::create(folder.path()).unwrap().with_segment_bytes(4000), series);
    assert!(fs::read_dir(path.join("chunks")).unwrap().count() > 10);
    let ranged = || OpenOptions { storage: Arc::new(UnmappedFiles::default()), ..OpenOptions::default() };
    for options in [OpenOptions::default(), ranged()] {
        let plan = open(&path, options);
        assert!(rows(&plan).unwrap().values().eq([&floats(&samples); 2]));
        plan.dataset.verify(|_| ()).unwrap();
    }
    assert_eq!(open(&path, ranged()).kinds().unwrap(), Kinds::ALL);
    assert!(rows(&open(EXAMPLE.as_ref(), ranged())).unwrap() == rows_at(EXAMPLE).unwrap());
    fs::remove_file(path.join("chunks/000002")).unwrap();
    assert!(failure(&path).contains("000002: this file of the block is missing"));
}

#[test]
fn damage_is_an_error_that_names_the_file() {
    let folder = tempdir().unwrap();
    let path = up(folder.path(), &[(1, 1.0), (2, 2.5), (4, 3.0)]);
    let (segment, sound) = (path.join("chunks/000001"), rows_at(&path).unwrap());
    let bytes = fs::read(&segment).unwrap();
    for at in 8..bytes.len() {
        let mut damaged = bytes.clone();
        damaged[at] ^= 0x10;
        fs::write(&segment, damaged).unwrap();
        assert!(failure(&path).contains("000001: byte "), "byte {at}");
        let ranged = OpenOptions { storage: Arc::new(UnmappedFiles::default()), ..OpenOptions::default() };
        assert!(rows(&open(&path, ranged)).unwrap_err().to_string().contains("000001: byte "), "byte {at}");
    }
    fs::write(&segment, bytes).unwrap();
    assert_eq!(rows_at(&path).unwrap(), sound);
    fs::write(path.join("meta.json"), r#"{"ulid": "#).unwrap();
    assert!(failure(folder.path()).contains("meta.json"));
}

#[test]
fn an_unknown_encoding_is_named() {
    let folder = tempdir().unwrap();
    let chunk = EncodedChunk { encoding: 77, ..float_chunks(&[(1, 1.0)]).remove(0) };
    write_chunks(BlockWriter::create(folder.path()).unwrap(), [("up".parse().unwrap(), vec![chunk])]);
    assert!(failure(folder.path()).contains("unknown chunk encoding 77"));
    assert!(
        silverpack::Plan::new(Dataset::open([folder.path()]).unwrap())
            .kinds()
            .unwrap_err()
            .to_string()
            .contains("encoding 77")
    );
}

/// Local files, where something happens just before a file of some name is first opened.
pub struct Racing(&'static str, Mutex<Option<Box<dyn FnOnce() + Send>>>);

impl Racing {
    pub fn options(name: &'static str, event: impl FnOnce() + Send + 'static) -> OpenOptions {
        OpenOptions { storage: Arc::new(Self(name, Mutex::new(Some(Box::new(event))))), ..OpenOptions::default() }
    }
}

impl Storage for Racing {
    fn list(&self, path: &Path) -> Result<Option<Vec<Entry>>> {
        MappedFiles.list(path)
    }

    fn open(&self, path: &Path) -> Result<Arc<dyn Blob>> {
        MappedFiles.open(path)
    }

    fn read(&self, path: &Path) -> Result<Bytes> {
        self.1.lock().unwrap().take_if(|_| name(path) == self.0).into_iter().for_each(|event| event());
        MappedFiles.read(path)
    }
}

#[test]
fn a_compaction_while_opening_loses_nothing() {
    let folder = tempdir().unwrap();
    let (root, parents) = (folder.path().to_owned(), [1, 2].map(|time| up(folder.path(), &[(time, 1.0)])));
    let compact = move || {
        up(&root, &[(1, 1.0), (2, 1.0)]);
        parents.iter().for_each(|parent| fs::remove_dir_all(parent).unwrap());
    };
    let plan = open(folder.path(), Racing::options("meta.json", compact));
    fs::remove_dir_all(folder.path()).unwrap();
    assert_eq!(rows(&plan).unwrap()["up"], floats(&[(1, 1.0), (2, 1.0)]));
}

#[test]
fn a_compactor_that_marks_its_sources_while_opening_loses_nothing() {
    let folder = tempdir().unwrap();
    let (root, blocks) = (folder.path().to_owned(), [1, 2, 3].map(|time| up(folder.path(), &[(time, 1.0)])));
    let compact = move || {
        let parents = blocks[..2].iter().map(|parent| json!({"ulid": name(parent)})).collect::<Vec<_>>();
        amend(&up(&root, &[(1, 1.0), (2, 1.0)]), json!({"compaction": {"parents": parents}}));
        blocks[..2].iter().for_each(|parent| fs::write(parent.join("deletion-mark.json"), "{}").unwrap());
    };
    let plan = open(folder.path(), Racing::options("meta.json", compact));
    assert_eq!(rows(&plan).unwrap()["up"], floats(&[(1, 1.0), (2, 1.0), (3, 1.0)]));
}

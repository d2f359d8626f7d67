//! Tables that Spark, Hive, pyarrow, Dask, DuckDB and Polars write as a folder of files.
//!
//! ```text
//! readings/site=north/part-00000.parquet      the table `readings`, with a column `site`
//! ```

use std::path::{Path, PathBuf};

use percent_encoding::percent_decode_str;
use silverpack::storage::{Entry, Storage, shown};

use super::format::stem;
use super::{Error, Format, Problem, Result};

/// What Hadoop and Spark leave in a table's folder once they have finished it.
const FINISHED: [&str; 3] = ["_SUCCESS", "_metadata", "_common_metadata"];
const NULL_PARTITION: &str = "__HIVE_DEFAULT_PARTITION__";

/// A column that a folder's name gives to every row below it, and its value unless that is null.
pub(super) type Partition = (String, Option<String>);

fn partition(folder: &Path) -> Option<Partition> {
    let (name, value) = folder.file_name()?.to_str()?.split_once('=').filter(|(name, _)| !name.is_empty())?;
    let decode = |text| percent_decode_str(text).decode_utf8().map_or(text.into(), String::from);
    Some((decode(name), (value != NULL_PARTITION).then(|| decode(value))))
}

/// The columns that the folders right above `file` give it, outermost first.
pub(super) fn partitions(file: &Path) -> Vec<Partition> {
    let mut all: Vec<_> = file.ancestors().skip(1).map_while(partition).collect();
    all.reverse();
    all
}

/// The nearest folder at or above `folder` that is no partition.
fn table_folder(folder: &Path) -> &Path {
    let found = folder.ancestors().find(|folder| partition(folder).is_none());
    found.filter(|folder| !folder.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// The folder of the table that `file` is one part of, if it is. `is_finished` says that its folder is marked as a table.
pub(super) fn table_of(file: &Path, is_finished: bool) -> Option<PathBuf> {
    let (name, folder) = (stem(file), file.parent()?);
    let numbered =
        |prefix| name.strip_prefix(prefix).is_some_and(|rest| rest.starts_with(|it: char| it.is_ascii_digit()));
    let is_random = name.bytes().take_while(|&byte| byte.is_ascii_hexdigit() || byte == b'-').count() >= 32;
    let is_parquet = Format::of_path(file) == Some(Format::Parquet);
    // A person might give such a name to one sensor's file, but not inside a partition.
    let is_plain =
        name == "data" || numbered("data_") || name.bytes().all(|byte| byte.is_ascii_digit() || byte == b'_');
    let is_part =
        is_finished || numbered("part-") || numbered("part.") || is_parquet && (is_random || numbered("data_"));
    (is_part || is_plain && partition(folder).is_some()).then(|| table_folder(folder).to_owned())
}

pub(super) fn is_finished(entries: &[Entry]) -> bool {
    entries.iter().any(|entry| FINISHED.contains(&entry.name()))
}

/// Whether `entry` is a marker or unfinished work that a writer has left among `siblings`.
pub(super) fn is_writers_own(entry: &Entry, siblings: &[Entry]) -> bool {
    let is_data = |entry: &Entry| {
        if entry.is_folder { partition(&entry.path).is_some() } else { table_of(&entry.path, false).is_some() }
    };
    entry.name() == "_temporary"
        || entry.name().starts_with('_') && !is_data(entry) && (is_finished(siblings) || siblings.iter().any(is_data))
}

/// Fails if `folder` is, or is inside, a table whose own log says which of its files count.
pub(super) fn refuse_managed(storage: &dyn Storage, folder: &Path) -> Result<()> {
    let folder = table_folder(folder);
    // A file may well be readable where its folder cannot be listed.
    let list = |folder: &Path| storage.list(folder).ok().flatten().unwrap_or_default();
    let is_icebergs = |entry: &Entry| list(&entry.path).iter().any(|file| file.name().contains(".metadata.json"));
    let kind = |entry: &Entry| match entry.name() {
        "_delta_log" => Some("Delta Lake"),
        ".hoodie" => Some("Hudi"),
        "_spark_metadata" => Some("Spark Structured Streaming"),
        "metadata" if is_icebergs(entry) => Some("Iceberg"),
        _ => None,
    };
    // Iceberg keeps its files in `data`, beside `metadata`.
    let above = folder.parent().filter(|_| folder.ends_with("data")).map(table_folder);
    for folder in [folder].into_iter().chain(above) {
        if let Some(kind) = list(folder).iter().filter(|entry| entry.is_folder).find_map(kind) {
            return Err(Error::from(Problem::ManagedTable(kind)).in_file(&shown(folder)));
        }
    }
    Ok(())
}

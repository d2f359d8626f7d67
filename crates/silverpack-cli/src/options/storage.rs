//! Where sources are read from, and archives written to.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use silverpack::storage::{MappedFiles, OutputFile, Storage};

use crate::failure::Result;

#[derive(clap::Args)]
pub struct Access {}

impl Access {
    pub fn storage(&self) -> Arc<dyn Storage> {
        Arc::new(MappedFiles)
    }
}

/// Creates `path` from what `write` writes, whole or not at all. Returns its size.
pub fn write_whole(
    path: &Path,
    replace: bool,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<u64> {
    let mut file = OutputFile::create(path, replace)?;
    write(&mut file)?;
    file.commit()?;
    Ok(std::fs::metadata(path).map_err(silverpack::Error::io(path))?.len())
}

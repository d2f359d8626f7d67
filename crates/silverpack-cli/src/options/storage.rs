//! Where sources are read from, and archives written to.

use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use silverpack::Dataset;
use silverpack::storage::{MappedFiles, OutputFile, Storage, UnmappedFiles, is_within, shown};
#[cfg(feature = "remote")]
use silverpack_remote::Remote;

use crate::failure::Result;

#[derive(clap::Args)]
#[command(next_help_heading = "Reading")]
pub struct Access {
    /// Read local files by range instead of mapping them, for network file systems
    #[arg(long)]
    no_mmap: bool,
}

impl Access {
    pub fn storage(&self) -> Arc<dyn Storage> {
        let local: Arc<dyn Storage> =
            if self.no_mmap { Arc::new(UnmappedFiles::default()) } else { Arc::new(MappedFiles) };
        #[cfg(feature = "remote")]
        let local = Arc::new(Remote::new(local));
        local
    }
}

/// Fails if writing `output` would replace something that `dataset` reads.
pub fn spare_sources(output: &Path, dataset: &Dataset) -> Result<()> {
    let holds_source = || dataset.sources().any(|source| is_within(&source.info().path, output));
    if dataset.source_at(output).is_some() || holds_source() {
        return Err(
            silverpack::Error::OutputIsInput { path: shown(output), why: "the result would not give it back" }.into()
        );
    }
    Ok(())
}

/// Creates `path` from what `write` writes, whole or not at all. Returns its size.
pub fn write_whole(
    path: &Path,
    replace: bool,
    write: impl FnOnce(&mut (dyn Write + Send)) -> Result<()>,
) -> Result<u64> {
    #[cfg(feature = "remote")]
    if silverpack::storage::is_url(path) {
        let mut output = Remote::default().create(path, replace)?;
        write(&mut output)?;
        return Ok(output.commit()?);
    }
    let mut file = OutputFile::create(path, replace)?;
    write(&mut file)?;
    file.commit()?;
    Ok(std::fs::metadata(path).map_err(silverpack::Error::io(path))?.len())
}

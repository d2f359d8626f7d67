//! How several sources read as one.

use silverpack::OpenOptions;

#[derive(clap::Args)]
#[command(next_help_heading = "Combining sources")]
pub struct Combining {
    /// Label each series with the name of its file or folder
    #[arg(long, value_name = "NAME")]
    source_label: Option<String>,
    /// Join series of different files or folders even where they overlap and disagree
    #[arg(long)]
    merge: bool,
}

impl Combining {
    pub fn open_options(&self) -> OpenOptions {
        OpenOptions { source_label: self.source_label.clone(), merge: self.merge, ..OpenOptions::default() }
    }
}

//! How several sources read as one.

use silverpack::OpenOptions;
use silverpack::prometheus::{Options, Resolution};

#[derive(clap::Args)]
#[command(next_help_heading = "Combining sources")]
pub struct Combining {
    /// Label each series with the name of its file or folder
    #[arg(long, value_name = "NAME")]
    source_label: Option<String>,
    /// Join series of different files or folders even where they overlap and disagree
    #[arg(long)]
    merge: bool,
    /// Merge series that differ only in this label: the first replica, with its gaps filled; may be repeated
    #[arg(long = "replica-label", value_name = "NAME")]
    replica_labels: Vec<String>,
    /// Read the Thanos blocks of these resolutions: raw, 5m, 1h
    #[arg(long = "resolution", value_name = "LIST", value_delimiter = ',')]
    resolutions: Vec<Resolution>,
}

impl Combining {
    pub fn open_options(&self) -> OpenOptions {
        OpenOptions {
            source_label: self.source_label.clone(),
            replica_labels: self.replica_labels.clone(),
            merge: self.merge,
            prometheus: Options { resolutions: self.resolutions.clone() },
            ..OpenOptions::default()
        }
    }
}

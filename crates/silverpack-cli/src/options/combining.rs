//! How several sources read as one.

use silverpack::OpenOptions;
use silverpack::prometheus::{Options, Resolution};
use silverpack::series::METRIC_NAME;

#[derive(clap::Args)]
#[command(next_help_heading = "Combining sources")]
pub struct Combining {
    /// Label each series with the name of its file or folder
    #[arg(long, value_name = "NAME")]
    source_label: Option<String>,
    /// Join series of different files or folders even where they overlap and disagree
    #[arg(long)]
    merge: bool,
    /// Merge series that differ only in this label, following one replica at a time; may be repeated
    #[arg(long = "replica-label", value_name = "NAME", value_parser = parse_label)]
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

fn parse_label(name: &str) -> Result<String, &'static str> {
    if ["", METRIC_NAME].contains(&name) { Err("name the label that tells replicas apart") } else { Ok(name.into()) }
}

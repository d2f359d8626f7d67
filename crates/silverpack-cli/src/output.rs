//! Where results go, and in which format.

#[derive(clap::Args)]
pub struct Output {
    /// Output format
    #[arg(long, value_name = "F")]
    pub format: Option<String>,
}

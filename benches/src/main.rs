//! Benchmarks. Each times silverpack and its peers in one run, checks that they agree, and prints a table.

mod archive;
mod cluster;
mod codes;
mod corpus;
mod fleet;
mod floats;
mod gorilla;
mod log;
mod measure;
mod scale;
mod size;

use std::path::PathBuf;

use clap::{Parser, Subcommand};

type Result<T> = std::result::Result<T, Box<dyn std::error::Error + Send + Sync>>;

#[derive(Parser)]
struct Cli {
    /// The folder of public test data
    #[arg(long, global = true, default_value = "../shared")]
    data: PathBuf,
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    /// Write a generated fleet as an archive
    Fleet(fleet::Args),
    /// Write an archive as a Prometheus server's write-ahead log
    Log(log::Args),
    /// Chunk decoding and encoding, and blocks to Arrow, against tsz and rusty-chunkenc
    Gorilla,
    /// Gorilla's textbook sizes, and each code's share on the real blocks
    Codes,
    /// Archive sizes of the real blocks, against the peers' recorded sizes
    Size,
    /// Float columns against pcodec
    Floats,
    /// Scanning and packing a generated fleet, against the parquet crate and tsz
    Archive,
    /// Scanning a cluster of many short-lived series, against the parquet crate
    Cluster(cluster::Args),
    /// Threads and heap on 500 million samples, and one series out of a million
    Scale(scale::Args),
}

fn main() -> Result<()> {
    let cli = Cli::parse();
    let corpus = corpus::Corpus(cli.data.join("corpus"));
    match cli.command {
        Command::Fleet(args) => fleet::run(&args),
        Command::Log(args) => log::run(&args),
        Command::Gorilla => gorilla::run(&corpus),
        Command::Codes => codes::run(&corpus),
        Command::Size => size::run(&corpus),
        Command::Floats => floats::run(&corpus),
        Command::Archive => archive::run(&corpus),
        Command::Cluster(args) => cluster::run(&args),
        Command::Scale(args) => scale::run(&corpus, &args),
    }
}

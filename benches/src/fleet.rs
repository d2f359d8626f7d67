//! Stretches real series over many hosts and days.
//!
//! Each host has its own clock, with its own offset and jitter, and its own random order of the recording's
//! steps. A counter adds up its steps in that order, and a gauge walks by them inside its recorded range.
//! All series of a host share the order, so a histogram's buckets still agree with its count.

use std::io::Write;
use std::path::{Path, PathBuf};

use fastrand::Rng;
use silverpack::series::Run;
use silverpack::storage::OutputFile;
use silverpack::{Codec, Labels, WriteOptions, Writer};

use crate::Result;
use crate::corpus::{self, Series};

/// 2025-01-01T00:00:00Z.
const START: i64 = 1_735_689_600_000;
const INTERVAL: i64 = 15_000;

#[derive(clap::Args)]
pub struct Args {
    /// Real blocks whose series every host gets
    #[arg(long, default_value = "examples/blocks")]
    template: PathBuf,
    #[command(flatten)]
    shape: Shape,
    /// Store Gorilla chunks
    #[arg(long)]
    gorilla: bool,
    #[arg(short, long)]
    output: PathBuf,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Shape {
    #[arg(long)]
    pub hosts: usize,
    #[arg(long)]
    pub hours: usize,
    /// Leave out the constant series
    #[arg(long)]
    pub dense: bool,
    #[arg(long, default_value_t = 1)]
    pub seed: u64,
}

pub fn run(args: &Args) -> Result<()> {
    let codec = if args.gorilla { Codec::Gorilla } else { Codec::Auto };
    Ok(write(&args.template, args.shape, codec, OutputFile::create(&args.output, true)?)?.commit()?)
}

/// Writes a fleet as an archive.
pub fn write<W: Write>(template: &Path, shape: Shape, codec: Codec, out: W) -> Result<W> {
    let mut models: Vec<_> = corpus::series(template)?.into_iter().map(Model::new).collect();
    models.retain(|model| !shape.dense || model.steps.iter().any(|&step| step != 0.0));
    let mut random = Rng::with_seed(shape.seed);
    let hosts: Vec<_> =
        (0..shape.hosts).map(|_| Host::new(&mut random, shape.hours * 3_600_000 / INTERVAL as usize)).collect();
    let mut all = Vec::new();
    for (number, host) in hosts.iter().enumerate() {
        for model in &models {
            all.push((on_host(&model.series.labels, number)?, model, host));
        }
    }
    all.sort_by(|a, b| a.0.cmp(&b.0));
    let (mut writer, mut values) = (Writer::new(out, WriteOptions { codec, ..WriteOptions::default() })?, Vec::new());
    for (labels, model, host) in all {
        model.generate(&host.order, &mut values);
        writer.write_from(labels.as_ref(), true, Run::of_floats(&host.times, &values))?;
    }
    Ok(writer.finish()?)
}

/// The labels with the host's name in `instance`, before the recorded port if there is one.
fn on_host(labels: &Labels, host: usize) -> Result<Labels> {
    let recorded = labels.as_ref().get("instance");
    let port = recorded.iter().rposition(|&byte| byte == b':').map_or(&[][..], |colon| &recorded[colon..]);
    let instance = [format!("host-{host:04}").as_bytes(), port].concat();
    let others = labels.as_ref().iter().filter(|(name, _)| **name != *b"instance");
    Ok(Labels::new(others.chain([(b"instance".into(), instance.into())]))?)
}

struct Host {
    times: Vec<i64>,
    /// For each sample, which recorded step leads to it.
    order: Vec<usize>,
}

impl Host {
    fn new(random: &mut Rng, samples: usize) -> Self {
        // Real targets range from a perfect clock to a few milliseconds off at nearly every scrape.
        let (offset, late_share, most_late) =
            (random.i64(..INTERVAL).rem_euclid(INTERVAL), random.f64(), random.i64(2..=10));
        let time = |index: usize| {
            START
                + offset
                + index as i64 * INTERVAL
                + if random.f64() < late_share { random.i64(1..=most_late) } else { 0 }
        };
        let times = (0..samples).map(time).collect();
        // Steps come in short stretches, which keeps bursts as bursts.
        let stretches = std::iter::repeat_with(|| (random.usize(..1 << 30)..).take(random.usize(1..=8)));
        Self { times, order: stretches.flatten().take(samples).collect() }
    }
}

struct Model {
    series: Series,
    /// A power of ten that makes every value whole, so that steps add up without rounding noise. 1 if there is none.
    scale: f64,
    steps: Vec<f64>,
    /// Infinite for a counter.
    range: (f64, f64),
}

impl Model {
    fn new(series: Series) -> Self {
        let is_whole = |scale: &f64| {
            series.values.iter().all(|value| (value * scale).round() / scale == *value && value.abs() * scale < 1e14)
        };
        let scale = (0..=9).map(|exponent| 10f64.powi(exponent)).find(is_whole);
        let scaled: Vec<_> =
            series.values.iter().map(|value| scale.map_or(*value, |scale| (value * scale).round())).collect();
        let step = |pair: &[f64]| if pair[0].to_bits() == pair[1].to_bits() { 0.0 } else { pair[1] - pair[0] };
        let steps: Vec<_> = scaled.windows(2).map(step).chain((scaled.len() == 1).then_some(0.0)).collect();
        let range = match steps.iter().all(|&step| step >= 0.0) {
            true => (f64::NEG_INFINITY, f64::INFINITY),
            false => scaled.iter().fold((f64::MAX, f64::MIN), |(low, high), &value| (low.min(value), high.max(value))),
        };
        Self { series, scale: scale.unwrap_or(1.0), steps, range }
    }

    fn generate(&self, order: &[usize], values: &mut Vec<f64>) {
        let recorded = |index: usize| {
            if self.scale == 1.0 { self.series.values[index] } else { (self.series.values[index] * self.scale).round() }
        };
        let mut level = recorded(0);
        values.clear();
        values.extend(order.iter().map(|index| {
            let index = index % self.steps.len();
            let is_inside = |next: &f64| (self.range.0..=self.range.1).contains(next);
            // A step that leaves the range is taken backwards, and failing that the walk restarts from the recording.
            level = [level + self.steps[index], level - self.steps[index]]
                .into_iter()
                .find(is_inside)
                .unwrap_or_else(|| recorded(index));
            level / self.scale
        }));
    }
}

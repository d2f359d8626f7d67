//! `silverpack info`.

use std::cmp::Reverse;
use std::io::{self, Write};

use indicatif::HumanCount;
use serde_json::{Value, json};
use silverpack::scan::{Inventory, LabelUsage, Usage};
use silverpack::{Time, TimeUnit};

use crate::failure::Result;
use crate::options::{Filter, Sources};
use crate::report;

/// How many metrics, and how many labels by each measure, the text lists.
const LISTED: usize = 10;

#[derive(clap::Args)]
pub struct Args {
    /// Print one JSON object, with every metric and label
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sources: Sources,
    #[command(flatten)]
    filter: Filter,
}

pub fn run(args: &Args) -> Result<()> {
    let mut plan = args.filter.plan(args.sources.open()?)?;
    plan.keeps_stale = true;
    let bar = report::progress(plan.dataset.stored_samples());
    let inventory = Inventory::of(&plan, |samples| bar.inc(samples))?;
    drop(bar);
    let mut out = io::stdout().lock();
    match args.json {
        true => writeln!(out, "{}", to_json(&inventory, plan.dataset.unit()))?,
        false => write_text(&mut out, &inventory, plan.dataset.unit())?,
    }
    report::omissions(plan.dataset.tally());
    Ok(())
}

/// The first and last times, as dates where a calendar reaches that far.
fn span_text(inventory: &Inventory, unit: TimeUnit) -> Option<[String; 2]> {
    let text = |count| {
        jiff::Timestamp::from_nanosecond(Time::new(count, unit).as_nanos())
            .map_or(count.to_string(), |time| time.to_string())
    };
    (!inventory.span.is_empty()).then(|| [inventory.span.min, inventory.span.max].map(text))
}

fn costliest_first<'a, Name>(usages: impl IntoIterator<Item = (Name, &'a Usage)>) -> Vec<(Name, &'a Usage)> {
    let mut usages: Vec<_> = usages.into_iter().collect();
    usages.sort_by_key(|(_, usage)| Reverse(usage.bytes));
    usages
}

fn labels_by(inventory: &Inventory, measure: fn(&LabelUsage) -> u64) -> Vec<(&String, &LabelUsage)> {
    let mut labels: Vec<_> = inventory.labels.iter().collect();
    labels.sort_by_key(|(_, usage)| Reverse(measure(usage)));
    labels
}

fn to_json(inventory: &Inventory, unit: TimeUnit) -> Value {
    let entry = |name: &str, counted: &str, usage: &Usage| json!({"name": name, counted: usage.count, "samples": usage.samples, "bytes": usage.bytes});
    let label = |(name, usage): (_, &LabelUsage)| json!({"name": name, "values": usage.values, "bytes": usage.bytes, "series": usage.series});
    let [first, last] = span_text(inventory, unit).map_or([None, None], |span| span.map(Some));
    json!({
        "series": inventory.series,
        "samples": inventory.samples,
        "first": first,
        "last": last,
        "time_unit": unit.to_string(),
        "bytes": inventory.parts.values().sum::<u64>(),
        "parts": inventory.parts,
        "codecs": costliest_first(&inventory.codecs).iter().map(|(name, usage)| entry(name, "chunks", usage)).collect::<Value>(),
        "metrics": costliest_first(&inventory.metrics).iter().map(|(name, usage)| entry(name, "series", usage)).collect::<Value>(),
        "labels": labels_by(inventory, |usage| usage.values).into_iter().map(label).collect::<Value>(),
    })
}

fn write_text(out: &mut impl Write, inventory: &Inventory, unit: TimeUnit) -> io::Result<()> {
    let total: u64 = inventory.parts.values().sum();
    let count = |count| HumanCount(count).to_string();
    let share = |bytes: u64| format!("{:>15} {:>5.1}%", count(bytes), bytes as f64 * 100.0 / total.max(1) as f64);
    let each = |bytes: u64, samples: u64| bytes as f64 / samples.max(1) as f64;
    writeln!(out, "series   {}\nsamples  {}", count(inventory.series), count(inventory.samples))?;
    if let Some([first, last]) = span_text(inventory, unit) {
        writeln!(out, "span     {first} to {last}, in {unit}")?;
    }
    writeln!(out, "bytes    {} ({:.3} a sample)", count(total), each(total, inventory.samples))?;
    if total == 0 {
        return Ok(());
    }

    writeln!(out, "\n{:>15} {:>6}  part", "bytes", "share")?;
    let mut parts: Vec<_> = inventory.parts.iter().collect();
    parts.sort_by_key(|(_, bytes)| Reverse(**bytes));
    parts.iter().try_for_each(|(part, bytes)| writeln!(out, "{}  {part}", share(**bytes)))?;

    let codecs = costliest_first(inventory.codecs.iter().map(|(name, usage)| (*name, usage)));
    let mut metrics = costliest_first(inventory.metrics.iter().map(|(name, usage)| (name.as_str(), usage)));
    metrics.truncate(LISTED);
    for (counted, title, rows) in [("chunks", "codec", codecs), ("series", "costliest metrics", metrics)] {
        writeln!(out, "\n{:>15} {:>6} {counted:>11} {:>15} {:>9}  {title}", "bytes", "share", "samples", "B/sample")?;
        for (name, &Usage { count: members, samples, bytes }) in rows {
            writeln!(
                out,
                "{} {:>11} {:>15} {:>9.3}  {}",
                share(bytes),
                count(members),
                count(samples),
                each(bytes, samples),
                name.escape_debug()
            )?;
        }
    }

    let (mut labels, by_bytes) =
        (labels_by(inventory, |usage| usage.values), labels_by(inventory, |usage| usage.bytes));
    let mut ranks = 0..;
    labels.retain(|label| ranks.next() < Some(LISTED) || by_bytes.iter().take(LISTED).any(|other| other == label));
    writeln!(out, "\n{:>15} {:>15} {:>11}  labels with most values or bytes", "values", "bytes of text", "series")?;
    labels.iter().try_for_each(|&(name, &LabelUsage { values, bytes, series })| {
        writeln!(out, "{:>15} {:>15} {:>11}  {}", count(values), count(bytes), count(series), name.escape_debug())
    })
}

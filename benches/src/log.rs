//! Writes an archive's floats as the write-ahead log of a Prometheus server that has scraped them.

use std::collections::BTreeMap;
use std::path::PathBuf;

use silverpack::scan::Needs;
use silverpack::{Dataset, Labels, Plan};

use crate::Result;

const PAGE_BYTES: usize = 32 << 10;
const SEGMENT_BYTES: usize = 128 << 20;
const HEADER_BYTES: usize = 7;
const SNAPPY: u8 = 0x08;
const SERIES_RECORD: u8 = 1;
const SAMPLES_RECORD: u8 = 2;

#[derive(clap::Args)]
pub struct Args {
    /// An archive of floats, in milliseconds
    archive: PathBuf,
    /// The data directory to make
    directory: PathBuf,
    /// Seconds between scrapes
    #[arg(long, default_value_t = 30)]
    interval: u32,
}

struct Series {
    labels: Labels,
    /// Given at its first sample.
    reference: Option<u64>,
    /// Times and the bits of values, latest first.
    pending: Vec<(i64, u64)>,
}

pub fn run(args: &Args) -> Result<()> {
    let dataset = Dataset::open([&args.archive])?;
    let (span, step) = (dataset.span(), i64::from(args.interval) * 1000);
    let (mut targets, mut references) = (by_target(dataset)?, 1..);
    let mut log = Log { folder: args.directory.join("wal"), number: 0, segment: Vec::new() };
    std::fs::create_dir_all(&args.directory).and_then(|()| std::fs::create_dir(&log.folder))?;
    for end in (span.min + step..=span.max + step).step_by(step.max(1) as usize) {
        targets.iter_mut().try_for_each(|target| scrape(target, end, &mut references, &mut log))?;
    }
    log.end_segment()
}

fn by_target(dataset: Dataset) -> Result<Vec<Vec<Series>>> {
    let mut targets = BTreeMap::<_, Vec<Series>>::new();
    for decoded in Plan::new(dataset).map_tasks(|task| task.decode(Needs::ALL)) {
        for (labels, _, run) in decoded?.runs() {
            let target = targets.entry(["instance", "job"].map(|name| labels.get(name).to_vec())).or_default();
            let mut series = target.pop_if(|last| last.labels.as_ref() == labels).unwrap_or_else(|| Series {
                labels: labels.to_owned(),
                reference: None,
                pending: Vec::new(),
            });
            series.pending.extend(run.times.iter().copied().zip(run.words.iter().copied()));
            target.push(series);
        }
    }
    targets.values_mut().flatten().for_each(|series| series.pending.reverse());
    Ok(targets.into_values().collect())
}

/// Logs a target's new series, and then its samples before `end`.
fn scrape(target: &mut [Series], end: i64, references: &mut impl Iterator<Item = u64>, log: &mut Log) -> Result<()> {
    let (mut new, mut samples, mut first) = (vec![SERIES_RECORD], vec![SAMPLES_RECORD], None);
    for series in target {
        while let Some((time, value)) = series.pending.pop_if(|sample| sample.0 < end) {
            let reference = *series.reference.get_or_insert_with(|| {
                let reference = references.next().expect("references never run out");
                put_series(&mut new, reference, &series.labels);
                reference
            });
            let (first_reference, first_time) = *first.get_or_insert_with(|| {
                samples.extend([reference, time as u64].map(u64::to_be_bytes).as_flattened());
                (reference, time)
            });
            for delta in [reference.wrapping_sub(first_reference) as i64, time - first_time] {
                put_varint(&mut samples, (delta << 1 ^ delta >> 63) as u64);
            }
            samples.extend(value.to_be_bytes());
        }
    }
    [new, samples].iter().filter(|record| record.len() > 1).try_for_each(|record| log.put(record))
}

fn put_series(record: &mut Vec<u8>, reference: u64, labels: &Labels) {
    let pairs: BTreeMap<_, _> = labels.as_ref().iter().collect();
    record.extend(reference.to_be_bytes());
    put_varint(record, pairs.len() as u64);
    for text in pairs.iter().flat_map(|(name, value)| [name, value]) {
        put_varint(record, text.len() as u64);
        record.extend(&**text);
    }
}

fn put_varint(out: &mut Vec<u8>, mut value: u64) {
    while value >= 0x80 {
        out.push(value as u8 | 0x80);
        value >>= 7;
    }
    out.push(value as u8);
}

struct Log {
    folder: PathBuf,
    number: usize,
    segment: Vec<u8>,
}

impl Log {
    fn put(&mut self, record: &[u8]) -> Result<()> {
        let stored = snap::raw::Encoder::new().compress_vec(record)?;
        if self.segment.len() + stored.len() > SEGMENT_BYTES {
            self.end_segment()?;
        }
        let (mut rest, mut is_first) = (&stored[..], true);
        while !rest.is_empty() {
            let Some(room) = (PAGE_BYTES - self.segment.len() % PAGE_BYTES).checked_sub(HEADER_BYTES) else {
                self.end_page();
                continue;
            };
            let payload;
            (payload, rest) = rest.split_at(rest.len().min(room));
            let place = match (std::mem::take(&mut is_first), rest.is_empty()) {
                (true, true) => 1,
                (true, false) => 2,
                (false, false) => 3,
                (false, true) => 4,
            };
            self.segment.push(place | SNAPPY);
            self.segment.extend((payload.len() as u16).to_be_bytes());
            self.segment.extend(crc_fast::crc32_iscsi(payload).to_be_bytes());
            self.segment.extend(payload);
        }
        Ok(())
    }

    fn end_page(&mut self) {
        self.segment.resize(self.segment.len().next_multiple_of(PAGE_BYTES), 0);
    }

    fn end_segment(&mut self) -> Result<()> {
        self.end_page();
        std::fs::write(self.folder.join(format!("{:08}", self.number)), std::mem::take(&mut self.segment))?;
        self.number += 1;
        Ok(())
    }
}

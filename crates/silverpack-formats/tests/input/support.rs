//! What the tests share.

use std::path::Path;

use silverpack::scan::Needs;
use silverpack::series::Value;
use silverpack::{Dataset, OpenOptions, Plan, Time};
use silverpack_formats::input::{self, Options};

/// One line a sample: series, time and value.
pub fn lines(dataset: &Dataset) -> Vec<String> {
    let mut plan = Plan::new(dataset.clone());
    plan.keeps_stale = true;
    let mut lines = Vec::new();
    for decoded in plan.map_tasks(|task| task.decode(Needs::ALL)) {
        for (labels, _, run) in decoded.unwrap().runs() {
            let show = |count| {
                let nanos = Time::new(count, dataset.unit()).as_nanos();
                jiff::Timestamp::from_nanosecond(nanos).map_or(nanos.to_string(), |time| time.to_string())
            };
            lines.extend((0..run.len()).map(|row| {
                let value = match run.value(row) {
                    Value::Float(value) if value.is_nan() => format!("{:#x}", value.to_bits()),
                    Value::Float(value) => format!("{value:?}"),
                    other => format!("{other:?}"),
                };
                let start =
                    if run.start(row) == 0 { String::new() } else { format!(" since {}", show(run.start(row))) };
                format!("{labels} {} {value}{start}", show(run.times[row]))
            }));
        }
    }
    lines
}

pub fn try_read(name: &str, bytes: impl AsRef<[u8]>, options: &Options) -> Result<Vec<String>, String> {
    let input = input::read(bytes.as_ref(), Path::new(name), options, &OpenOptions::default());
    input.map(|input| lines(input.dataset())).map_err(|error| error.to_string())
}

#[track_caller]
pub fn read(name: &str, bytes: impl AsRef<[u8]>) -> Vec<String> {
    try_read(name, bytes, &Options::default()).unwrap()
}

/// Asserts that reading fails with a message that has each of `parts`.
#[track_caller]
pub fn refuses(name: &str, bytes: impl AsRef<[u8]>, parts: &[&str]) {
    let message = try_read(name, bytes, &Options::default()).unwrap_err();
    assert!(message.starts_with(name) && parts.iter().all(|part| message.contains(part)), "{message}");
}

pub fn with(change: impl FnOnce(&mut Options)) -> Options {
    let mut options = Options::default();
    change(&mut options);
    options
}

pub fn names(names: &[&str]) -> Option<Vec<String>> {
    Some(names.iter().map(|&name| name.into()).collect())
}

//! Any bytes as OpenMetrics, Prometheus text or line protocol: an error, or samples that scan.
#![no_main]

use std::path::Path;

use libfuzzer_sys::fuzz_target;
use silverpack::{OpenOptions, Time};
use silverpack_formats::input::{self, Format, Options};

fuzz_target!(|data: &[u8]| {
    let Some((&flags, text)) = data.split_first() else { return };
    let format = [Format::OpenMetrics, Format::Prometheus, Format::Influx][usize::from(flags) % 3];
    let options = Options { format: Some(format), at: Some(Time::millis(0)), ..Options::default() };
    if let Ok(input) = input::read(text, Path::new("text"), &options, &OpenOptions::default()) {
        silverpack_fuzz::scan(input.dataset()).unwrap();
    }
});

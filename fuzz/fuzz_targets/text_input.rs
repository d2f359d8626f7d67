//! Any bytes as OpenMetrics, Prometheus text or line protocol: an error, or samples that scan.

#![no_main]

use std::path::Path;

use silverpack::{OpenOptions, Time};
use silverpack_formats::input::{self, Format, Options};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let Some((&flags, text)) = data.split_first() else { return };
    let format = [Format::OpenMetrics, Format::Prometheus, Format::Influx][usize::from(flags) % 3];
    let options = Options { format: Some(format), at: Some(Time::millis(0)), ..Options::default() };
    if let Ok(input) = input::read(text, Path::new("text"), &options, &OpenOptions::default()) {
        silverpack_fuzz::scan(input.dataset()).unwrap();
    }
});

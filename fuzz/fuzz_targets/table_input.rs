//! Any bytes as CSV or JSON Lines, whole or as a stream: an error, or samples that scan.

#![no_main]

use std::io::Read;
use std::path::Path;

use silverpack::OpenOptions;
use silverpack::series::Tally;
use silverpack_formats::input::{self, DecimalMark, EpochUnit, Format, Options};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let Some((&flags, text)) = data.split_first() else { return };
    let has = |bit: u8| flags >> bit & 1 == 1;
    let options = Options {
        format: Some(if has(0) { Format::JsonLines } else { Format::Csv }),
        time_unit: has(1).then_some(EpochUnit::Seconds),
        time_format: has(2).then(|| "dmy".into()),
        timezone: has(3).then(|| "Europe/Berlin".into()),
        header_rows: has(4).then_some(3),
        decimal: has(5).then_some(DecimalMark::Comma),
        values: has(6).then(|| vec!["a".into()]),
        ..Options::default()
    };
    if let Ok(input) = input::read(text, Path::new("table"), &options, &OpenOptions::default()) {
        silverpack_fuzz::scan(input.dataset()).unwrap();
    }
    let (head, tail) = text.split_at(text.len() / 2);
    let _ = input::stream(head.chain(tail), &options, &Tally::default(), |_, _| Ok(()));
});

//! Any bytes as a log segment, then as the log of out-of-order samples too.

#![no_main]

use silverpack_fuzz::{Files, scan};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let files = [("data/wal/00000000", data), ("data/wbl/00000000", data)];
    for count in 1..=files.len() {
        // The head's chunks are of our own making, so a log that opens must scan.
        if let Ok(dataset) = Files::open("data", files[..count].iter().copied()) {
            scan(&dataset).unwrap();
        }
    }
});

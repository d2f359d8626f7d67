//! Any bytes as an append log: reading never panics, and whatever it accepts makes a sound archive.

#![no_main]

use silverpack_fuzz::{Files, scan};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |log: &[u8]| {
    if let Ok(dataset) = Files::open("folder", [("folder/00000001-x00000000.svplog", log)]) {
        dataset.verify(|_| ()).unwrap();
        scan(&dataset).unwrap();
    }
});

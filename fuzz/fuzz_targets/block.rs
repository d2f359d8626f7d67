//! Any bytes as a block: `meta.json`, index, segment and tombstones, each behind a little-endian `u16` length.

#![no_main]

use std::sync::Arc;

use silverpack::prometheus::Options;
use silverpack::{Dataset, OpenOptions, Plan};
use silverpack_fuzz::{Files, scan};

const NAMES: [&str; 4] = ["meta.json", "index", "chunks/000001", "tombstones"];

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let mut rest = data;
    let mut next = || {
        let len = rest.split_off(..2).map_or(0, |len| usize::from(u16::from_le_bytes([len[0], len[1]])));
        rest.split_off(..len.min(rest.len())).unwrap_or_default()
    };
    let files = NAMES.map(|name| (format!("data/01ARZ3NDEKTSV4RRFFQ69G5FAV/{name}"), next()));
    let storage = Arc::new(Files::new(files.iter().map(|(path, bytes)| (&**path, *bytes))));
    let everything = OpenOptions {
        storage: storage.clone(),
        replica_labels: vec!["replica".into()],
        prometheus: Options { resolutions: ["raw", "5m"].map(|text| text.parse().unwrap()).into() },
        ..OpenOptions::default()
    };
    for options in [OpenOptions { storage, ..OpenOptions::default() }, everything] {
        let Ok(dataset) = Dataset::open_with(["data"], &options) else { continue };
        let _ = dataset.verify(|_| ());
        let _ = scan(&dataset);
        let mut plan = Plan::new(dataset);
        plan.selectors = vec![r#"{job="a"}"#.parse().unwrap()];
        let _ = plan.tasks().map(|mut tasks| tasks.next());
    }
});

//! Selectors and series names: whatever parses as a series prints to text that parses back and matches it.

#![no_main]

use silverpack::{Labels, Selector};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |text: &str| {
    let _ = text.parse::<Selector>();
    if let Ok(labels) = text.parse::<Labels>() {
        let printed = labels.to_string();
        assert_eq!(printed.parse::<Labels>().unwrap(), labels);
        assert!(printed.parse::<Selector>().unwrap().matches(labels.as_ref()));
    }
});

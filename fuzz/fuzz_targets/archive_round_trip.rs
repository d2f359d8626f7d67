//! The writer on series made from the input: both readers must give them back.

#![no_main]

use silverpack::series::{Kind, Run, Samples};
use silverpack::{Codec, Plan, WriteOptions};
use silverpack_fuzz::{Files, bridge, generate, reference};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |data: &[u8]| {
    let Some((seed, rest)) = data.split_first_chunk() else { return };
    let mut series = generate::series(&mut fastrand::Rng::with_seed(u16::from_le_bytes(*seed).into()), 4, 200);
    let words: Vec<_> = rest.as_chunks().0.iter().map(|word| u64::from_le_bytes(*word)).collect();
    let mut times: Vec<_> = words.iter().map(|&word| word as i64 >> (seed[0] % 64)).collect();
    times.sort_unstable();
    if !words.is_empty() {
        series[0].1 = Samples::default();
        series[0].1.extend(Run::of_words(if seed[1] % 2 == 0 { Kind::Float } else { Kind::Int }, &times, &words));
    }
    let codec = if seed[1] % 8 == 0 { Codec::Gorilla } else { Codec::Auto };
    let file = generate::write(&series, WriteOptions { codec, memory: 0, ..WriteOptions::default() });
    let mut plan = Plan::new(Files::open("a.svp", [("a.svp", &file[..])]).unwrap());
    plan.keeps_stale = true;
    plan.dataset.verify(|_| ()).unwrap();
    let expected = generate::contents(&series);
    assert!(bridge::scan(&plan).unwrap() == expected);
    assert!(reference::read(&file, usize::MAX) == Some(expected));
});

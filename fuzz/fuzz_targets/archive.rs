//! The archive reader on any bytes. Whatever the reference reader accepts, every SIMD level must read alike.

#![no_main]

use silverpack::{Plan, SimdLevel, Time};
use silverpack_fuzz::{Files, bridge, reference, scan};

libfuzzer_sys::fuzz_target!(init: silverpack_fuzz::seed(env!("CARGO_BIN_NAME")), |file: &[u8]| {
    let (dataset, expected) = (Files::open("a.svp", [("a.svp", file)]), reference::read(file, 1 << 16));
    let Ok(dataset) = dataset else { return assert!(expected.is_none()) };
    let is_scanned = scan(&dataset).is_ok();
    assert!(dataset.verify(|_| ()).is_err() || is_scanned);
    let mut plan = Plan::new(dataset);
    plan.keeps_stale = true;
    for (level, expected) in SimdLevel::available().into_iter().zip(expected.iter().cycle()) {
        plan.level = level;
        assert!(bridge::scan(&plan).unwrap() == *expected);
    }
    // Pruning, trimming and merging must survive a lying index too.
    let (options, span) = (silverpack::OpenOptions::default(), plan.dataset.span());
    let Ok(twice) = silverpack::Dataset::from_sources(
        plan.dataset.sources().flat_map(|source| [source.clone(), source.clone()]).collect(),
        &options,
    ) else {
        return;
    };
    let mut plan = Plan::new(twice);
    plan.selectors = [r#"{job="a"}"#, r#"{zone=""}"#].map(|text| text.parse().unwrap()).into();
    plan.time_range.start = Time::new(span.min.midpoint(span.max), plan.dataset.unit());
    plan.tasks().into_iter().flatten().flatten().take(2).for_each(|task| drop(task.summarize(true)));
});

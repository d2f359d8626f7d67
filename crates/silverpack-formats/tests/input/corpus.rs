//! Files from public repositories.

use std::io::Read;
use std::path::{Path, PathBuf};

use silverpack::{OpenOptions, Time};
use silverpack_formats::input::{self, Format, Options};

use crate::support::{lines, try_read, with};

fn public(path: &str) -> PathBuf {
    let beside = || Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared");
    std::env::var_os("SILVERPACK_DATA").map_or_else(beside, PathBuf::from).join("corpus/public").join(path)
}

fn files(folder: &Path) -> Vec<PathBuf> {
    let inside = |path: PathBuf| if path.is_dir() { files(&path) } else { vec![path] };
    std::fs::read_dir(folder).unwrap().flat_map(|entry| inside(entry.unwrap().path())).collect()
}

fn text_of(path: &Path) -> String {
    let (bytes, mut text) = (std::fs::read(path).unwrap(), String::new());
    if path.extension().is_some_and(|extension| extension == "gz") {
        flate2::read::GzDecoder::new(&bytes[..]).read_to_string(&mut text).unwrap();
        return text;
    }
    String::from_utf8(bytes).unwrap()
}

fn open(path: &Path, options: &Options) -> Vec<String> {
    lines(input::open(&[path.into()], options, &OpenOptions::default()).unwrap().dataset())
}

/// The times and values of the lines, without their series.
fn samples(lines: &[String]) -> Vec<&str> {
    let mut samples: Vec<_> =
        lines.iter().map(|line| &line[line.rmatch_indices(' ').nth(1).unwrap().0 + 1..]).collect();
    samples.sort_unstable();
    samples
}

#[test]
#[ignore = "needs the public test data"]
fn tables_hold_what_a_plain_split_finds() {
    let tables = ["nab", "microsoft-cloud", "vix", "nyc-weather", "petshop"]
        .into_iter()
        .flat_map(|folder| files(&public(folder)));
    let tables: Vec<_> = tables.filter(|path| Format::of_path(path).is_some()).collect();
    assert_eq!(tables.len(), 72);
    for path in tables {
        let header_rows = if path.ends_with("petshop/metrics.csv.gz") { 4 } else { 1 };
        let mut expected = Vec::new();
        for row in text_of(&path).replace('"', "").lines().skip(header_rows) {
            let mut cells: Vec<_> = row.split(',').collect();
            let time = cells.remove(if path.ends_with("weather.csv.gz") { cells.len() - 1 } else { 0 });
            let time: jiff::Timestamp = match time.strip_suffix(".0") {
                Some(seconds) => jiff::Timestamp::from_second(seconds.parse().unwrap()).unwrap(),
                None if time.len() == 10 => format!("{time}T00:00Z").parse().unwrap(),
                None => format!("{}Z", time.trim_end_matches('Z')).parse().unwrap(),
            };
            expected.extend(
                cells.iter().filter_map(|cell| cell.parse::<f64>().ok()).map(|value| format!("{time} {value:?}")),
            );
        }
        expected.sort_unstable();
        let found = open(&path, &with(|it| it.header_rows = (header_rows > 1).then_some(header_rows)));
        assert!(samples(&found) == expected, "{}", path.display());
    }
}

#[test]
#[ignore = "needs the public test data"]
fn text_protocols_give_a_sample_for_every_value() {
    let folders = ["prometheus-text", "node-exporter-text", "line-protocol-influxdb", "line-protocol-telegraf"];
    let is_data = |path: &PathBuf| path.extension().is_some();
    let paths: Vec<_> = folders.into_iter().flat_map(|folder| files(&public(folder))).filter(is_data).collect();
    assert_eq!(paths.len(), 15);
    for path in paths {
        let (text, found) = (text_of(&path), open(&path, &with(|it| it.at = Some(Time::millis(0)))));
        let records = text.lines().filter(|line| !line.trim().is_empty() && !line.starts_with('#'));
        let is_influx = path.to_string_lossy().contains("line-protocol");
        let fields = |line: &str| line.replace("\\ ", "").split_once(' ').unwrap().1.matches('=').count();
        let expected: usize = records.map(|line| if is_influx { fields(line) } else { 1 }).sum();
        assert_eq!(found.len(), expected, "{}", path.display());
    }
}

#[test]
#[ignore = "needs the public test data"]
fn the_openmetrics_suite_is_read_or_refused_with_a_line() {
    // These are sound line by line, and break only rules about a family's samples together.
    const ONLY_SENSELESS: [&str; 12] = [
        "bad_clashing_names",
        "bad_counter_values",
        "bad_exemplars_on_unallowed",
        "bad_grouping_or_ordering",
        "bad_histograms",
        "bad_info_and_stateset_values",
        "bad_metadata_in_wrong_place",
        "bad_missing_or_invalid_labels_for_a_type",
        "bad_repeated_metadata",
        "bad_stateset_info_values",
        "bad_unit_6",
        "bad_unit_7",
    ];
    let options = with(|it| (it.format, it.at) = (Some(Format::OpenMetrics), Some(Time::millis(0))));
    let cases: Vec<_> =
        files(&public("openmetrics-parsers")).into_iter().filter(|path| path.ends_with("test.json")).collect();
    assert_eq!(cases.len(), 211);
    for case in cases {
        let name = case.parent().unwrap().file_name().unwrap().to_str().unwrap();
        let text = std::fs::read(case.with_file_name("metrics")).unwrap_or_default();
        let outcome = try_read(name, &text, &options);
        if text_of(&case).contains("\"shouldParse\": true") && !matches!(name, "timestamps" | "duplicate_timestamps_0")
        {
            let records = text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty() && line[0] != b'#');
            assert_eq!(outcome.map(|lines| lines.len()), Ok(records.count()), "{name}");
        } else if !ONLY_SENSELESS.iter().any(|prefix| name.starts_with(prefix)) {
            assert!(outcome.as_ref().is_err_and(|message| message.contains(": line ")), "{name}: {outcome:?}");
        }
    }
}

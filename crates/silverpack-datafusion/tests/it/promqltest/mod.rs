//! Prometheus's own test scripts: every case that uses only the functions that SQL has.

mod notation;
mod store;
mod translate;

use std::collections::BTreeMap;

use silverpack::Labels;
use silverpack::scan::histogram_rows;
use silverpack::series::{Histogram, label_text};
use silverpack_datafusion::Session;
use silverpack_datafusion::datafusion::arrow::array::{Array, AsArray};
use silverpack_datafusion::datafusion::arrow::datatypes::Float64Type;
use silverpack_datafusion::datafusion::arrow::util::display::array_value_to_string;

use self::notation::{Point, millis};
use self::store::Store;
use self::translate::Case;
use crate::support::{Archive, batches, empty_session, shared};

const SCRIPTS: [&str; 5] = ["functions", "histograms", "native_histograms", "selectors", "staleness"];
/// The relative error that the scripts allow.
const TOLERANCE: f64 = 1e-6;

type Vector = BTreeMap<Labels, Point>;

#[test]
#[ignore = "needs the public test data"]
fn prometheus_cases_pass() {
    let (session, mut counts, mut failures) = (empty_session(), BTreeMap::new(), Vec::new());
    for script in SCRIPTS {
        let text = std::fs::read_to_string(shared(&format!("corpus/public/promqltest/{script}.test"))).unwrap();
        let mut store = Store::default();
        for (command, body) in commands(&text) {
            let words: Vec<_> = command.split_whitespace().collect();
            let after = |word: &str| command.split_once(word).unwrap().1.trim_start().split_once(' ').unwrap().1;
            let (times, promql): (Vec<_>, _) = match words[..] {
                ["clear"] => {
                    store = Store::default();
                    continue;
                }
                [load @ ("load" | "load_with_nhcb"), step] => {
                    store.load(millis(step), &body, load != "load");
                    continue;
                }
                ["eval", "instant", "at", at, ..] => (vec![millis(at)], after(" at ")),
                ["eval", "range", "from", from, "to", to, "step", step, ..] => {
                    ((millis(from)..=millis(to)).step_by(millis(step) as usize).collect(), after(" step "))
                }
                _ => continue,
            };
            let Some(case) = Case::parse(promql) else { continue };
            // PromQL drops the metric name and then fails on series that look alike. SQL keeps the name.
            if body.iter().any(|line| line.starts_with("expect fail")) {
                *counts.entry("left out: must fail in PromQL").or_insert(0) += 1;
                continue;
            }
            *counts.entry(case.function).or_insert(0) += 1;
            if let Err(problem) = check(&session, &store, &case, &times, &body) {
                failures.push(format!("{script}: {command}\n{problem}"));
            }
        }
    }
    assert!(failures.is_empty(), "{counts:?}\n{}", failures.join("\n\n"));
    let run = [("histogram_quantile", 141), ("increase", 19), ("rate", 42), ("resample", 30)];
    assert_eq!(counts, BTreeMap::from_iter(run.into_iter().chain([("left out: must fail in PromQL", 2)])));
}

/// Each command, with the lines below it.
fn commands(text: &str) -> Vec<(&str, Vec<&str>)> {
    let mut commands = Vec::<(_, Vec<_>)>::new();
    for line in text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#')) {
        match line.split_whitespace().next() {
            Some("load" | "load_with_nhcb" | "clear" | "eval" | "eval_fail") => commands.push((line, Vec::new())),
            _ => commands.last_mut().unwrap().1.push(line),
        }
    }
    commands
}

fn check(session: &Session, store: &Store, case: &Case, times: &[i64], body: &[&str]) -> Result<(), String> {
    let archive = Archive::new(&store.contents(&case.selector));
    let plan = archive.plan();
    let labels: Vec<_> = plan.dataset.label_names().unwrap().iter().map(|name| label_text(name).into_owned()).collect();
    session.register(plan).unwrap();
    let lines = body.iter().filter(|line| !line.starts_with("expect")).map(|line| notation::series(line));
    let lines: Vec<_> = lines.map(|(labels, values)| (labels, notation::points(values))).collect();
    for (step, &at) in times.iter().enumerate() {
        let expected: Vector =
            lines.iter().filter_map(|(labels, points)| Some((labels.clone(), points.get(step)?.clone()?))).collect();
        let (sql, labels) = case.to_sql(at, labels.clone());
        let found = evaluate(session, &sql, &labels);
        if !expected.keys().eq(found.keys()) || !expected.values().zip(found.values()).all(|(a, b)| are_close(a, b)) {
            return Err(format!("{sql}\nexpected {expected:?}\nfound {found:?}"));
        }
    }
    Ok(())
}

fn evaluate(session: &Session, sql: &str, names: &[String]) -> Vector {
    let mut vector = Vector::new();
    for batch in batches(session, sql) {
        let values = batch.column(0).as_primitive::<Float64Type>();
        let mut histograms =
            batch.column(1).as_struct_opt().map_or_else(Vec::new, |array| histogram_rows(array).unwrap());
        for row in 0..batch.num_rows() {
            let texts = batch.columns()[2..].iter().map(|column| array_value_to_string(column, row).unwrap());
            let point = match histograms.get_mut(row).and_then(Option::take) {
                Some(histogram) => Point::Histogram(histogram),
                None if values.is_valid(row) => Point::Float(values.value(row)),
                None => continue,
            };
            assert!(vector.insert(Labels::new(names.iter().zip(texts)).unwrap(), point).is_none(), "{sql}");
        }
    }
    vector
}

fn are_close(a: &Point, b: &Point) -> bool {
    let numbers = |point: &Point| match point {
        Point::Float(value) => vec![*value],
        Point::Histogram(histogram @ Histogram { schema, sum, count, zero_threshold, .. }) => {
            let buckets =
                histogram.buckets().flat_map(|bucket| [bucket.lower, bucket.upper, histogram.to_f64(bucket.count)]);
            let totals = [f64::from(*schema), *sum, histogram.to_f64(*count), *zero_threshold];
            totals.into_iter().chain(buckets).chain(histogram.custom_bounds.iter().copied()).collect()
        }
    };
    let is_close =
        |(a, b): (&f64, &f64)| a == b || a.is_nan() && b.is_nan() || (a - b).abs() < TOLERANCE * (a.abs() + b.abs());
    let (a, b) = (numbers(a), numbers(b));
    a.len() == b.len() && a.iter().zip(&b).all(is_close)
}

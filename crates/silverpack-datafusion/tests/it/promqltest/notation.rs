//! The notation of Prometheus's test scripts: series, their values, and durations.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use regex::Regex;
use silverpack::Labels;
use silverpack::series::{Bucket, Histogram, STALE_BITS};

#[derive(Debug, Clone)]
pub enum Point {
    Float(f64),
    Histogram(Histogram),
}

pub fn millis(text: &str) -> i64 {
    static PART: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"([0-9.]+)([a-z]*)").unwrap());
    let unit = |name: &str| match name {
        "ms" => 1.0,
        "s" | "" => 1e3,
        "m" => 6e4,
        "h" => 3.6e6,
        "d" => 8.64e7,
        other => panic!("unit {other}"),
    };
    let length: f64 = PART.captures_iter(text).map(|part| part[1].parse::<f64>().unwrap() * unit(&part[2])).sum();
    (if text.starts_with('-') { -length } else { length }).round() as i64
}

/// Cuts a line into its series and the text of its values.
pub fn series(line: &str) -> (Labels, &str) {
    static SERIES: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^[\w:]*(\{([^"{}]|"([^"\\]|\\.)*")*\})?"#).unwrap());
    let (name, values) = line.split_at(SERIES.find(line).unwrap().end());
    (name.parse().unwrap_or_else(|error| panic!("{line}: {error}")), values)
}

/// Expands `1 _ stale 0+5x3 _x2 {{...}}+{{...}}x4`, with `None` for each gap.
pub fn points(text: &str) -> Vec<Option<Point>> {
    static TERM: LazyLock<Regex> = LazyLock::new(|| {
        let value = r"\{\{[^}]*\}\}|_|stale|[-+]?(?i:inf|nan|[0-9.]+(?:e[-+]?\d+)?)";
        Regex::new(&format!(r"({value})(?:([-+])({value}))?(?:x(\d+))?")).unwrap()
    });
    assert_eq!(TERM.replace_all(text, "").trim(), "", "{text}");
    let mut points = Vec::new();
    for term in TERM.captures_iter(text) {
        let repeats = term.get(4).map(|count| count.as_str().parse::<usize>().unwrap());
        if &term[1] == "_" {
            points.extend(vec![None; repeats.unwrap_or(1)]);
            continue;
        }
        let step = term.get(3).map(|step| (point(step.as_str()), if &term[2] == "-" { -1.0 } else { 1.0 }));
        let next = |last: &Point| Some(step.as_ref().map_or(last.clone(), |(step, sign)| add(last, step, *sign)));
        points.extend(std::iter::successors(Some(point(&term[1])), next).take(repeats.unwrap_or(0) + 1).map(Some));
    }
    points
}

fn point(text: &str) -> Point {
    static FIELD: LazyLock<Regex> = LazyLock::new(|| Regex::new(r"(\w+):(?:\[([^\]]*)\]|([^\s}]+))").unwrap());
    if !text.starts_with('{') {
        return Point::Float(if text == "stale" { f64::from_bits(STALE_BITS) } else { text.parse().unwrap() });
    }
    let field = |name: &str| {
        let found = FIELD.captures_iter(text).find(|field| &field[1] == name);
        found.map_or("", |field| field.get(2).or(field.get(3)).unwrap().as_str())
    };
    let numbers = |name| field(name).split_whitespace().map(|number| number.parse::<f64>().unwrap());
    let number = |name| numbers(name).next().unwrap_or(0.0);
    let hints = ["unknown", "reset", "not_reset", "gauge"];
    Point::Histogram(Histogram {
        is_float: true,
        hint: hints.iter().position(|hint| *hint == field("counter_reset_hint")).unwrap_or(0) as u8,
        schema: number("schema") as i32,
        zero_threshold: number("z_bucket_w"),
        zero_count: number("z_bucket").to_bits(),
        count: number("count").to_bits(),
        sum: number("sum"),
        positive: buckets((number("offset") as i32..).zip(numbers("buckets"))),
        negative: buckets((number("n_offset") as i32..).zip(numbers("n_buckets"))),
        custom_bounds: numbers("custom_values").collect(),
    })
}

/// Adds up counts by index, and leaves out the empty.
pub fn buckets(counts: impl Iterator<Item = (i32, f64)>) -> Vec<Bucket> {
    let mut sums = BTreeMap::<i32, f64>::new();
    counts.for_each(|(index, count)| *sums.entry(index).or_default() += count);
    sums.into_iter()
        .filter(|(_, count)| *count != 0.0)
        .map(|(index, count)| Bucket { index, count: count.to_bits() })
        .collect()
}

fn add(left: &Point, right: &Point, sign: f64) -> Point {
    let (left, right) = match (left, right) {
        (Point::Float(left), Point::Float(right)) => return Point::Float(left + sign * right),
        (Point::Histogram(left), Point::Histogram(right)) => (left, right),
        _ => panic!("a float and a histogram in one term"),
    };
    let plus = |left: u64, right: u64| (f64::from_bits(left) + sign * f64::from_bits(right)).to_bits();
    let halvings = right.schema - left.schema;
    let side = |left: &[Bucket], right: &[Bucket]| {
        let right =
            right.iter().map(|bucket| (((bucket.index - 1) >> halvings) + 1, sign * f64::from_bits(bucket.count)));
        buckets(left.iter().map(|bucket| (bucket.index, f64::from_bits(bucket.count))).chain(right))
    };
    Point::Histogram(Histogram {
        sum: left.sum + sign * right.sum,
        count: plus(left.count, right.count),
        zero_count: plus(left.zero_count, right.zero_count),
        positive: side(&left.positive, &right.positive),
        negative: side(&left.negative, &right.negative),
        ..left.clone()
    })
}

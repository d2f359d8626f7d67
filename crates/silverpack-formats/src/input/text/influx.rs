//! InfluxDB line protocol. Tags are labels, and each field is the metric `measurement_field`.

use std::borrow::Cow;
use std::sync::{Mutex, PoisonError};

use foldhash::HashMap;

use silverpack::ingest::sort::Batch;
use silverpack::series::{METRIC_NAME, Value};
use silverpack::{Labels, Time};

use super::syntax::expected;
use crate::input::blocks::Blocks;
use crate::input::error::{Outcome, check_room, shown, utf8};
use crate::input::job::Job;
use crate::input::time::epoch::{Decimal, Epoch};
use crate::input::{EpochUnit, Problem, Result, number};

/// The measurement and field behind each metric, for each set of tag names. `disk_io` with `time`, and `disk` with
/// `io_time`, both spell `disk_io_time`, and must not become one series.
#[derive(Default)]
pub(in crate::input) struct FieldNames(Mutex<HashMap<Vec<u8>, [String; 2]>>);

impl FieldNames {
    fn claim(&self, labels: &Labels, names: [&str; 2]) -> Outcome {
        let mut key = labels.as_ref().metric().into_owned();
        labels.as_ref().iter().for_each(|(name, _)| key.extend([b'\n'].iter().chain(&*name)));
        let mut known = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let earlier = known.entry(key).or_insert_with(|| names.map(String::from));
        if *earlier == names {
            return Ok(());
        }
        let describe = |[measurement, field]: [&str; 2]| {
            format!("the field `{}` of `{}`", shown(field.as_bytes()), shown(measurement.as_bytes()))
        };
        let (first, second) = (describe(earlier.each_ref().map(|name| &**name)), describe(names));
        Err(Problem::OneMetric { first, second, metric: shown(&labels.as_ref().metric()), advice: "rename one" }.into())
    }
}

/// A line's parts, still escaped.
#[derive(Default)]
struct Point<'a> {
    /// The measurement and its tags.
    series: &'a [u8],
    fields: Vec<(&'a [u8], &'a [u8])>,
    time: &'a [u8],
}

/// Splits at the first of `ends` that no backslash escapes.
#[inline]
fn split_at_any<const N: usize>(text: &[u8], ends: [u8; N]) -> (&[u8], &[u8]) {
    let mut at = 0;
    while text.get(at).is_some_and(|byte| !ends.contains(byte)) {
        at += 1 + usize::from(text[at] == b'\\');
    }
    text.split_at(at.min(text.len()))
}

/// Drops the backslash before any of `escaped`. Any other backslash is itself.
fn unescape<'a>(text: &'a [u8], escaped: &[u8]) -> Outcome<Cow<'a, str>> {
    let text = utf8(text)?;
    if !text.contains('\\') {
        return Ok(text.into());
    }
    let mut chars = text.chars().peekable();
    let next = || {
        let first = chars.next()?;
        Some(
            chars
                .next_if(|&next| first == '\\' && u8::try_from(next).is_ok_and(|next| escaped.contains(&next)))
                .unwrap_or(first),
        )
    };
    Ok(std::iter::from_fn(next).collect())
}

impl<'a> Point<'a> {
    fn parse(&mut self, line: &'a [u8]) -> Outcome {
        let mut rest;
        (self.series, rest) = split_at_any(line, [b' ']);
        rest = rest.trim_ascii_start();
        self.fields.clear();
        loop {
            check_room(self.fields.len())?;
            let (key, after) = split_at_any(rest, [b'=', b',', b' ']);
            let Some(after) = after.strip_prefix(b"=").filter(|_| !key.is_empty()) else {
                return expected("a field such as `value=1`");
            };
            let len = match after {
                [b'"', text @ ..] => match split_at_any(text, [b'"']) {
                    (_, []) => return expected("a closing quote"),
                    (text, _) => text.len() + 2,
                },
                _ => split_at_any(after, [b',', b' ']).0.len(),
            };
            self.fields.push((key, &after[..len]));
            match &after[len..] {
                [b',', more @ ..] => rest = more,
                time @ ([] | [b' ', ..]) => {
                    self.time = time.trim_ascii_start();
                    return Ok(());
                }
                _ => return expected("`,` or a space after a field"),
            }
        }
    }

    fn labels(&self, field: &[u8], known: &FieldNames) -> Outcome<Labels> {
        const ESCAPED: &[u8] = b", =\\";
        let (measurement, mut tags) = split_at_any(self.series, [b',']);
        let (measurement, field) = (unescape(measurement, ESCAPED)?, unescape(field, ESCAPED)?);
        let name = match &*field {
            _ if measurement.is_empty() => return expected("a measurement"),
            "value" => measurement.clone(),
            _ => format!("{measurement}_{field}").into(),
        };
        let mut pairs = vec![(METRIC_NAME.into(), name)];
        while let [b',', rest @ ..] = tags {
            let (key @ [_, ..], [b'=', rest @ ..]) = split_at_any(rest, [b'=', b',']) else {
                return expected("a tag such as `host=a`");
            };
            check_room(pairs.len())?;
            let value;
            (value, tags) = split_at_any(rest, [b',']);
            pairs.push((unescape(key, ESCAPED)?, unescape(value, ESCAPED)?));
        }
        let labels = Labels::new(
            pairs.iter().map(|(name, value): &(Cow<'_, str>, Cow<'_, str>)| (name.as_bytes(), value.as_bytes())),
        )?;
        known.claim(&labels, [&measurement, &field]).map(|()| labels)
    }

    fn add(&self, time: Time, key: &mut Vec<u8>, known: &FieldNames, batch: &mut Batch) -> Outcome {
        key.clear();
        key.extend_from_slice(self.series);
        key.push(b'\n');
        for &(field, text) in &self.fields {
            key.truncate(self.series.len() + 1);
            key.extend_from_slice(field);
            let series = batch.series(key, || self.labels(field, known))?;
            match text {
                [b'"', text @ .., b'"'] => batch.push(series, time, Value::Text(&unescape(text, b"\"\\")?))?,
                _ => {
                    let wrong = || {
                        Box::new(Problem::NotA { text: shown(text), expected: "a field value" })
                            .in_column(&shown(field))
                    };
                    batch.push(series, time, value(text).ok_or_else(wrong)?)?;
                }
            }
        }
        Ok(())
    }
}

#[inline]
fn value(text: &[u8]) -> Option<Value<'static>> {
    match text {
        [digits @ .., b'i'] => std::str::from_utf8(digits).ok()?.parse().ok().map(Value::Int),
        [digits @ .., b'u'] => std::str::from_utf8(digits).ok()?.parse().ok().map(Value::Uint),
        b"t" | b"T" => Some(Value::Bool(true)),
        b"f" | b"F" => Some(Value::Bool(false)),
        _ => number::float(text).map(Value::Float).or_else(|| number::boolean(text).map(Value::Bool)),
    }
}

pub(in crate::input) fn is_point(line: &[u8]) -> bool {
    let mut point = Point::default();
    point.parse(line).is_ok()
        && point.add(Time::millis(0), &mut Vec::new(), &FieldNames::default(), &mut Batch::default()).is_ok()
}

/// The unit that puts the first time between 1980 and 2100.
fn guess_unit(text: &[u8]) -> Option<EpochUnit> {
    let mut point = Point::default();
    let mut lines = text.split(|&byte| byte == b'\n').map(<[u8]>::trim_ascii).filter(|line| !line.starts_with(b"#"));
    lines.find_map(|line| point.parse(line).ok().and_then(|()| Decimal::parse(point.time))?.plausible_unit())
}

pub(in crate::input) fn read(job: &mut Job<'_>, mut blocks: Blocks<'_>) -> Result<()> {
    let (options, known, mut unit) = (job.options, job.field_names, job.options.time_unit);
    let chunks = blocks.by_ref().map(|block| {
        let block = block?;
        unit = unit.or_else(|| guess_unit(&block.text));
        Ok((block, Epoch { unit: unit.unwrap_or(EpochUnit::Nanoseconds), is_guess: options.time_unit.is_none() }))
    });
    job.run(chunks, |(block, epoch), parsed| {
        let (mut point, mut key) = (Point::default(), Vec::new());
        for (number, line, _) in block.lines().filter(|(_, line, _)| !matches!(line.trim_ascii(), [] | [b'#', ..])) {
            parsed.line(number, line, |parsed| {
                point.parse(line.trim_ascii())?;
                let time = match (point.time, Decimal::parse(point.time)) {
                    ([], _) => options.at.ok_or(Problem::Timeless)?,
                    (text, Some(number)) => epoch.read(number, || text)?,
                    (text, None) => return Err(Problem::NotA { text: shown(text), expected: "a timestamp" }.into()),
                };
                point.add(time, &mut key, known, &mut parsed.batch)
            })?;
        }
        Ok(())
    })?;
    blocks.report_end(job.tally, true);
    Ok(())
}

//! OpenMetrics and Prometheus text. Syntax is checked, but not what a family's samples mean together.

use std::cell::Cell;

use memchr::memrchr;
use silverpack::Time;
use silverpack::ingest::sort::SeriesId;
use silverpack::series::{MetricMetadata, MetricType, Omission};

use super::syntax::{Scanner, expected, unescape};
use crate::input::blocks::{Block, Blocks};
use crate::input::error::{Outcome, shown, utf8};
use crate::input::job::{Job, Parsed};
use crate::input::time::epoch::{Decimal, Epoch, is_plausible};
use crate::input::{EpochUnit, Error, Place, Problem, Result, number};

const EXEMPLARS: Omission = Omission("exemplars left out");
const END_MARKER: &[u8] = b"# EOF";
const MAX_EXEMPLAR_CHARS: usize = 128;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(in crate::input) enum Dialect {
    OpenMetrics,
    Prometheus,
    /// Prometheus text by its looks alone, so times that make sense only as seconds are refused.
    Guessed,
}

pub(in crate::input) fn is_sample(line: &[u8]) -> bool {
    let mut scanner = Scanner { rest: line, is_strict: false };
    scanner.series().is_ok() && scanner.gap() && number::float(scanner.token()).is_some()
}

pub(in crate::input) fn read(job: &mut Job<'_>, mut blocks: Blocks<'_>, dialect: Dialect) -> Result<()> {
    let (options, tally, is_live) = (job.options, job.tally, job.is_live);
    let is_strict = dialect == Dialect::OpenMetrics;
    let unit = options.time_unit.unwrap_or(if is_strict { EpochUnit::Seconds } else { EpochUnit::Milliseconds });
    let template = Parser {
        is_strict,
        epoch: Epoch { unit, is_guess: false },
        doubts_unit: options.time_unit.is_none(),
        doubts_early_times: dialect == Dialect::Guessed && options.time_unit.is_none(),
        doubts_end_marker: options.format.is_none() && options.time_unit.is_none(),
        at: options.at,
        exemplars: 0,
        time_width: 0,
    };
    // The last line read so far, and whether it is the end marker. A live stream may go on with another exposition.
    let last = Cell::new((1, false));
    let chunks = blocks.by_ref().map(|block| {
        let block = block?;
        let text = block.text.strip_suffix(b"\n").unwrap_or(&block.text);
        let line = &text[memrchr(b'\n', text).map_or(0, |at| at + 1)..];
        let number = block.first_line + memchr::memchr_iter(b'\n', text).count() as u64;
        let (_, follows_end) = last.replace((number, line.strip_suffix(b"\r").unwrap_or(line) == END_MARKER));
        Ok((block, follows_end))
    });
    job.run(chunks, |(block, follows_end): (Block, _), parsed| {
        let (mut parser, mut has_ended) = (template, follows_end);
        for (number, line, is_ended) in block.lines() {
            if is_strict && std::mem::replace(&mut has_ended, line == END_MARKER) && !is_live {
                return Err(Error::at(Place::Line(number), Problem::Syntax("nothing after `# EOF`")));
            }
            parsed.line(number, line, |parsed| parser.line(line, is_ended, parsed))?;
        }
        tally.add(EXEMPLARS, parser.exemplars);
        Ok(())
    })?;
    match last.get() {
        (line, false) if is_strict => return Err(Error::at(Place::Line(line), Problem::NoEndMarker)),
        _ => blocks.report_end(tally, !is_strict),
    }
    Ok(())
}

#[derive(Clone, Copy)]
struct Parser {
    is_strict: bool,
    epoch: Epoch,
    /// Whether the unit is only the format's own, which not every exporter keeps to.
    doubts_unit: bool,
    doubts_early_times: bool,
    doubts_end_marker: bool,
    at: Option<Time>,
    exemplars: u64,
    /// The length of the latest timestamp.
    time_width: usize,
}

impl Parser {
    #[inline]
    fn line(&mut self, line: &[u8], is_ended: bool, parsed: &mut Parsed) -> Outcome {
        let line = if self.is_strict { line } else { line.trim_ascii() };
        match line {
            [] if self.is_strict => expected("a sample, as OpenMetrics has no blank lines"),
            [] => Ok(()),
            [b'#', ..] => self.comment(line, parsed),
            _ if self.is_strict && !is_ended => Err(Problem::NoEndMarker.into()),
            _ => self.sample(line, is_ended, parsed),
        }
    }

    #[inline]
    fn sample(&mut self, line: &[u8], is_ended: bool, parsed: &mut Parsed) -> Outcome {
        let (series, mut scanner) = self.series(line, parsed)?;
        if !scanner.gap() && (self.is_strict || scanner.rest.is_empty()) {
            return expected("a space and a value after the series");
        }
        let text = scanner.token();
        let value =
            number::float_or_exact(text).ok_or_else(|| Problem::NotA { text: shown(text), expected: "a number" })?;
        let mut has_more = scanner.gap();
        let mut stamp = None;
        if has_more && !scanner.rest.starts_with(b"#") {
            stamp = Some(scanner.token());
            has_more = scanner.gap();
        }
        if has_more || !scanner.rest.is_empty() {
            self.exemplar(scanner)?;
        }
        // A last line with no line end was cut short if its timestamp is shorter than the one before.
        let width = stamp.map_or(0, <[u8]>::len);
        if width < std::mem::replace(&mut self.time_width, width) && !is_ended {
            return Err(Problem::Truncated.into());
        }
        let time = match stamp {
            Some(text) => self.time(text)?,
            None => self.at.ok_or(Problem::Timeless)?,
        };
        Ok(parsed.batch.push(series, time, value)?)
    }

    /// The series, and the rest of the line.
    #[inline]
    fn series<'a>(&self, line: &'a [u8], parsed: &mut Parsed) -> Outcome<(SeriesId, Scanner<'a>)> {
        let scanner = |rest| Scanner { rest, is_strict: self.is_strict };
        // Unless there is an exemplar, the series ends at the last brace, and its text alone identifies it.
        let guess = memrchr(b'}', line).map_or_else(|| scanner(line).token().len(), |at| at + 1);
        let whole = || {
            let mut scanner = scanner(&line[..guess]);
            scanner.series().ok().filter(|_| scanner.rest.is_empty()).ok_or(())
        };
        if let Ok(series) = parsed.batch.series(&line[..guess], whole) {
            return Ok((series, scanner(&line[guess..])));
        }
        let mut scanner = scanner(line);
        let labels = scanner.series()?;
        let key = &line[..line.len() - scanner.rest.len()];
        if !key.ends_with(b"}") && !scanner.rest.first().is_none_or(u8::is_ascii_whitespace) {
            return expected("a space or `{` after the metric name");
        }
        Ok((parsed.batch.series(key, || Outcome::Ok(labels))?, scanner))
    }

    #[inline]
    fn time(&self, text: &[u8]) -> Outcome<Time> {
        let number =
            Decimal::parse(text).ok_or_else(|| Problem::NotA { text: shown(text), expected: "a timestamp" })?;
        let time = self.epoch.read(number, || text);
        if !self.is_strict
            && !number::is_digits(number::split_sign(text).1)
            && self.epoch.unit == EpochUnit::Milliseconds
        {
            return Err(Problem::MaybeOpenMetrics.into());
        }
        if self.doubts_unit && !time.as_ref().is_ok_and(|&time| is_plausible(time)) {
            match number.plausible_unit() {
                Some(unit) => return Err(Problem::OtherUnit { text: shown(text), unit, own: self.epoch.unit }.into()),
                None if self.doubts_early_times => return Err(Problem::MaybeOpenMetrics.into()),
                None => {}
            }
        }
        time
    }

    fn exemplar(&mut self, mut scanner: Scanner<'_>) -> Outcome {
        if !(scanner.eat(b'#') && scanner.gap() && scanner.eat(b'{')) {
            return expected("the end of the line, or an exemplar such as `# {id=\"a\"} 1`");
        }
        if !self.is_strict {
            return Err(Problem::MaybeOpenMetrics.into());
        }
        let mut pairs = Vec::new();
        scanner.pairs(&mut pairs)?;
        let chars = pairs.iter().flat_map(|(name, value)| [name, value]).map(|text| Ok(utf8(text)?.chars().count()));
        if chars.sum::<Outcome<usize>>()? > MAX_EXEMPLAR_CHARS {
            return expected("at most 128 characters in an exemplar's labels");
        }
        let has_value = scanner.gap() && number::float(scanner.token()).is_some();
        if !has_value || scanner.gap() && Decimal::parse(scanner.token()).is_none() || !scanner.rest.is_empty() {
            return expected("a value and at most a timestamp after an exemplar's labels");
        }
        self.exemplars += 1;
        Ok(())
    }

    fn comment(&self, line: &[u8], parsed: &mut Parsed) -> Outcome {
        if line == END_MARKER {
            // Any times so far were taken for milliseconds.
            let is_misread = !self.is_strict && self.doubts_end_marker;
            return if is_misread { Err(Problem::MaybeOpenMetrics.into()) } else { Ok(()) };
        }
        let mut scanner = Scanner { rest: &line[1..], is_strict: self.is_strict };
        let keyword = if scanner.gap() { scanner.token() } else { b"" };
        if !matches!(keyword, b"HELP" | b"TYPE" | b"UNIT") || !scanner.gap() {
            return if self.is_strict { expected("`# TYPE`, `# HELP`, `# UNIT` or `# EOF`") } else { Ok(()) };
        }
        let family = utf8(&scanner.family()?)?.to_owned();
        if !scanner.gap() && (self.is_strict || !scanner.rest.is_empty()) {
            return expected("a space after the metric name");
        }
        let mut about = MetricMetadata::default();
        match keyword {
            b"HELP" => about.help = utf8(&unescape(scanner.rest, self.is_strict))?.into(),
            b"TYPE" => about.metric_type = self.metric_type(scanner.rest)?,
            _ => about.unit = utf8(scanner.rest)?.into(),
        }
        if self.is_strict && !about.unit.is_empty() && !family.ends_with(&format!("_{}", about.unit)) {
            return expected("a unit that the metric name ends with");
        }
        if about != MetricMetadata::default() {
            parsed.metadata.push((family, about));
        }
        Ok(())
    }

    fn metric_type(&self, name: &[u8]) -> Outcome<MetricType> {
        Ok(match name {
            b"counter" => MetricType::Counter,
            b"gauge" => MetricType::Gauge,
            b"histogram" => MetricType::Histogram,
            b"gaugehistogram" => MetricType::GaugeHistogram,
            b"summary" => MetricType::Summary,
            b"info" => MetricType::Info,
            b"stateset" => MetricType::StateSet,
            b"unknown" => MetricType::Unknown,
            b"untyped" if !self.is_strict => MetricType::Unknown,
            _ => return Err(Problem::NotA { text: shown(name), expected: "a metric type" }.into()),
        })
    }
}

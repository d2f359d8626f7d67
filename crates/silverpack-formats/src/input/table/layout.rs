//! Which column of a table is what.

use foldhash::HashMap;
use silverpack::scan::Column as ScanColumn;
use silverpack::series::{Kind, METRIC_NAME};

use super::survey::Evidence;
use super::values::{Numbers, Values};
use crate::input::error::{Outcome, listed, shown};
use crate::input::parts::Partition;
use crate::input::time::Clock;
use crate::input::{DecimalMark, Options, Problem};

const TIME_NAMES: [&str; 5] = ["timestamp", "time", "datetime", "date", "ts"];

pub(in crate::input) fn is_time_name(name: &str, options: &Options) -> bool {
    match &options.time {
        Some(given) => given.split(',').chain([&**given]).any(|given| given.eq_ignore_ascii_case(name)),
        None => TIME_NAMES.iter().any(|known| known.eq_ignore_ascii_case(name)),
    }
}

/// What a table says about its columns.
#[derive(Debug, Clone, Default)]
pub(in crate::input) struct Header {
    pub(in crate::input) names: Vec<String>,
    /// For each column, the labels that a header of several rows gives it. Empty otherwise.
    pub(in crate::input) labels: Vec<Vec<(String, String)>>,
    /// The columns that are text by their type, even if their first cells are null.
    pub(in crate::input) text_columns: Vec<usize>,
    /// Whether `1.234` might well mean a thousand and more, as in a file with semicolons.
    pub(in crate::input) may_group_by_points: bool,
    /// Whether the first column's name was left empty.
    pub(in crate::input) starts_unnamed: bool,
    /// The columns that come from the names of folders, and the text of each unless it is null.
    pub(in crate::input) partitions: Vec<(usize, Option<String>)>,
}

#[derive(Debug, Clone)]
pub(super) struct Label {
    pub(super) column: usize,
    pub(super) name: Box<[u8]>,
    /// Whether a cell that is a number by its type shows the guess to be wrong.
    pub(super) is_guess: bool,
}

#[derive(Debug, Clone)]
pub(super) struct Metric {
    pub(super) column: usize,
    pub(super) values: Values,
    /// Its name and any labels of its own.
    pub(super) labels: Vec<(String, String)>,
}

/// The columns that only a table in the schema of a scan has.
#[derive(Debug, Clone, Default)]
pub(super) struct Scanned {
    pub(super) series: Option<usize>,
    pub(super) start: Option<usize>,
}

#[derive(Debug, Clone)]
pub(in crate::input) struct Layout {
    pub(in crate::input) header: Header,
    pub(super) clock: Clock,
    pub(super) time: usize,
    /// A separate column with the time of day.
    pub(super) time_of_day: Option<usize>,
    pub(super) labels: Vec<Label>,
    /// In the schema of a scan a row has one sample, and `value` comes last.
    pub(super) metrics: Vec<Metric>,
    pub(super) scanned: Option<Scanned>,
    /// The metrics whose integers might really tell series apart.
    pub(super) possible_ids: Vec<String>,
    /// The metrics whose first cells were all empty, so that their role is only a default.
    pub(super) blank: Vec<usize>,
    /// Columns without a name that only number the rows.
    pub(super) row_numbers: Vec<usize>,
    /// The zone that the header states.
    pub(super) zone: Option<String>,
    pub(super) uses_stem: bool,
}

/// What settles a column's role.
#[derive(Clone, Copy)]
pub(super) struct Inputs<'a> {
    pub(super) evidence: &'a [Evidence],
    pub(super) options: &'a Options,
    pub(super) stem: &'a str,
}

impl Header {
    /// Adds the columns that a file's folders give it, unless it has them itself.
    pub(in crate::input) fn add_partitions(&mut self, partitions: Vec<Partition>) {
        for (name, text) in partitions {
            if self.find(&name).is_none() {
                self.text_columns.push(self.names.len());
                self.partitions.push((self.names.len(), text));
                self.names.push(name);
            }
        }
    }

    fn is_partition(&self, column: usize) -> bool {
        self.partitions.iter().any(|(known, _)| *known == column)
    }

    /// Whether a column has no name of its own, as the index that pandas or R writes.
    pub(super) fn is_unnamed(&self, column: usize) -> bool {
        let name = &*self.names[column];
        name.starts_with("__index_level_") || name.starts_with("Unnamed: 0") || column == 0 && self.starts_unnamed
    }
    /// The column of this name, or else of this name in another case.
    fn find(&self, name: &str) -> Option<usize> {
        let name = name.trim();
        let exact = self.names.iter().position(|own| own == name);
        exact.or_else(|| self.names.iter().position(|own| own.eq_ignore_ascii_case(name)))
    }

    pub(in crate::input) fn require(&self, name: &str) -> Outcome<usize> {
        self.find(name).ok_or_else(|| Problem::UnknownColumn { name: name.into(), known: self.listed() }.into())
    }

    fn listed(&self) -> String {
        listed(self.names.iter().map(|name| &**name))
    }

    fn is_among(&self, column: usize, names: &[String]) -> bool {
        names.iter().any(|name| self.find(name) == Some(column))
    }

    pub(in crate::input) fn is_ignored(&self, column: usize, options: &Options) -> bool {
        self.is_among(column, &options.ignore)
    }

    /// Whether it has the columns of a scan, and no option says to read them otherwise.
    pub(in crate::input) fn is_scan(&self, options: &Options) -> bool {
        let has = |name: &str| self.find(name).is_some_and(|column| !self.is_ignored(column, options));
        let is_exact = |name: &String| matches!(ScanColumn::named(name), ScanColumn::Exact(_));
        let is_plain = options.labels.is_none() && options.values.is_none() && self.labels.is_empty();
        is_plain
            && options.time.as_ref().is_none_or(|time| time.eq_ignore_ascii_case("timestamp"))
            && has("timestamp")
            && (has("value") || self.names.iter().any(is_exact))
            && (has("series") || has(METRIC_NAME))
    }
}

impl Layout {
    pub(super) fn new(header: Header, mut clock: Clock, inputs: Inputs<'_>) -> Outcome<Self> {
        let scanned = header.is_scan(inputs.options).then(Scanned::default);
        let (time, time_of_day) = find_time(&header, inputs)?;
        let mut zone = None;
        for column in [time]
            .into_iter()
            .chain(time_of_day)
            .filter(|_| inputs.evidence[time].has_local_times || inputs.options.time_format.is_some())
        {
            zone = zone.or(clock.take_zone_from(&header.names[column])?);
        }
        let (labels, metrics, possible_ids, blank, row_numbers, uses_stem) = Default::default();
        let mut layout = Self {
            header,
            clock,
            time,
            time_of_day,
            labels,
            metrics,
            scanned,
            possible_ids,
            blank,
            row_numbers,
            zone,
            uses_stem,
        };
        layout.add_columns(0, inputs)?;
        if layout.metrics.len() < 2 {
            layout.possible_ids.clear();
        }
        Ok(layout)
    }

    pub(in crate::input) fn has_row_numbers(&self) -> bool {
        !self.row_numbers.is_empty()
    }

    pub(in crate::input) fn require_metrics(&self) -> Outcome {
        if self.metrics.is_empty() { Err(Problem::NoValueColumn(self.header.listed()).into()) } else { Ok(()) }
    }

    /// Gives a role to each column from `first` on.
    pub(super) fn add_columns(&mut self, first: usize, inputs: Inputs<'_>) -> Outcome {
        let Inputs { evidence, options, .. } = inputs;
        let file_mark = |points_are_usual| {
            let mut marks = evidence
                .iter()
                .filter(|column| column.holds_numbers())
                .filter_map(|column| column.mark(points_are_usual));
            marks.next().filter(|&first| marks.all(|mark| mark == first))
        };
        let points_are_usual = !self.header.may_group_by_points && file_mark(false) != Some(DecimalMark::Comma);
        let file_mark = file_mark(points_are_usual);
        for (column, evidence) in evidence.iter().enumerate().skip(first) {
            let is_in =
                |names: &Option<Vec<String>>| self.header.is_among(column, names.as_deref().unwrap_or_default());
            let (is_label, is_value) = (is_in(&options.labels), is_in(&options.values));
            let is_skipped =
                [column == self.time || Some(column) == self.time_of_day, self.header.is_ignored(column, options)];
            if is_skipped.into_iter().chain([is_label, is_value]).filter(|&is| is).count() > 1 {
                return Err(Problem::TwoRoles(self.header.names[column].clone()).into());
            }
            let mark = options.decimal.or(evidence.mark(points_are_usual)).or(file_mark);
            let numbers = Numbers::new(mark, points_are_usual, evidence.needs_integers && !evidence.has_fraction);
            match () {
                () if is_skipped.contains(&true) => {}
                () if !is_label && !is_value && self.header.is_unnamed(column) && evidence.holds_integers() => {
                    self.row_numbers.push(column)
                }
                () if self.scanned.is_some() => self.add_scan_column(column, numbers),
                () if is_label || !is_value && self.header.is_partition(column) => self.add_label(column, false),
                () => self
                    .add_by_looks(column, is_value, numbers, inputs)
                    .map_err(|problem| problem.in_column(&self.header.names[column]))?,
            }
        }
        if self.labels.iter().any(|label| *label.name == *METRIC_NAME.as_bytes()) {
            let is_value = |metric: &&mut Metric| self.header.names[metric.column].eq_ignore_ascii_case("value");
            self.metrics.iter_mut().filter(is_value).for_each(|metric| metric.labels.clear());
            self.uses_stem = false;
        }
        self.check_metrics_differ()
    }

    /// A column called `value` takes its name from the file, and another column may have that name already.
    fn check_metrics_differ(&self) -> Outcome {
        let mut columns = HashMap::default();
        for Metric { column, labels, .. } in self.metrics.iter().filter(|_| self.scanned.is_none()) {
            if let Some(earlier) = columns.insert(labels, *column) {
                let [first, second] =
                    [earlier, *column].map(|column| format!("the column {}", listed([&*self.header.names[column]])));
                let metric =
                    labels.iter().find(|(name, _)| name == METRIC_NAME).map(|(_, metric)| shown(metric.as_bytes()));
                return Err(Problem::OneMetric {
                    first,
                    second,
                    metric: metric.unwrap_or_default(),
                    advice: "pass --metric NAME, or rename one",
                }
                .into());
            }
        }
        Ok(())
    }

    fn add_label(&mut self, column: usize, is_guess: bool) {
        self.labels.push(Label { column, name: self.header.names[column].as_bytes().into(), is_guess });
    }

    fn add_scan_column(&mut self, column: usize, numbers: Numbers) {
        let own = ["series", "value", METRIC_NAME].into_iter().find(|name| {
            // Beside `__name__`, a column `Series` is a label.
            self.header.find(name) == Some(column) && (*name != "series" || self.header.find(METRIC_NAME).is_none())
        });
        // Where some program has changed the case of the whole header, `VALUE_INT` is no label either.
        let (name, is_recased) = (&self.header.names[column], !self.header.names.iter().any(|it| it == "timestamp"));
        let recased = Some(ScanColumn::named(&name.to_ascii_lowercase()))
            .filter(|it| is_recased && matches!(it, ScanColumn::Exact(_) | ScanColumn::StartTimestamp));
        let scanned = self.scanned.get_or_insert_default();
        let metric = |values| Metric { column, values, labels: Vec::new() };
        match recased.unwrap_or_else(|| ScanColumn::named(own.unwrap_or(name))) {
            ScanColumn::Series => scanned.series = Some(column),
            ScanColumn::StartTimestamp => scanned.start = Some(column),
            ScanColumn::Timestamp => {}
            ScanColumn::Label(name) => self.labels.push(Label { column, name, is_guess: false }),
            ScanColumn::Value => self.metrics.push(metric(Values::Numbers(numbers.of_a_scan()))),
            ScanColumn::Exact(kind) => self.metrics.insert(0, metric(Values::Exact(kind))),
        }
    }

    fn add_by_looks(&mut self, column: usize, is_named: bool, numbers: Numbers, inputs: Inputs<'_>) -> Outcome {
        let (evidence, name) = (&inputs.evidence[column], &self.header.names[column]);
        let is_called_value = name.eq_ignore_ascii_case("value");
        let is_value = is_named || is_called_value || !self.header.labels.is_empty();
        let is_text = evidence.is_typed_text && evidence.typed_numbers == 0;
        let others = evidence.words + evidence.numbers + evidence.typed_numbers;
        let values = if evidence.bools >= others.max(1) && (is_value || !is_text)
            || !is_value && evidence.holds_flag_words()
        {
            Values::Flags
        } else if is_value {
            if evidence.holds_numbers() { Values::Numbers(numbers.of_readings()) } else { Values::Exact(Kind::Text) }
        } else if is_text
            && evidence.words == 0
            && evidence.has_fraction
            && 2 * evidence.spelled_numbers.len() > evidence.numbers.max(2)
            && name != "le"
            && name != "quantile"
        {
            return Err(Problem::NumbersAsText.into());
        } else if is_text || !evidence.holds_numbers() || evidence.has_leading_zero && !evidence.has_fraction {
            self.add_label(column, true);
            return Ok(());
        } else {
            if !evidence.has_fraction && evidence.numbers + evidence.typed_numbers > 0 {
                self.possible_ids.push(name.clone());
            }
            Values::Numbers(numbers)
        };
        let mut labels = self.header.labels.get(column).cloned().unwrap_or_default();
        if labels.iter().all(|(label, _)| label != METRIC_NAME) {
            let is_stem = is_called_value || !labels.is_empty();
            self.uses_stem |= is_stem;
            labels.push((METRIC_NAME.into(), if is_stem { inputs.stem.into() } else { name.clone() }));
        }
        self.blank.extend(evidence.is_blank().then_some(column));
        self.metrics.push(Metric { column, values, labels });
        Ok(())
    }
}

/// The time column, and any separate one with the time of day.
fn find_time(header: &Header, Inputs { evidence, options, .. }: Inputs<'_>) -> Outcome<(usize, Option<usize>)> {
    if let Some(given) = &options.time {
        return match given.split_once(',').filter(|_| header.find(given).is_none()) {
            Some((date, time)) => Ok((header.require(date)?, Some(header.require(time)?))),
            None => Ok((header.require(given)?, None)),
        };
    }
    if !header.labels.is_empty() {
        return Ok((0, None));
    }
    let flagged =
        [options.labels.as_deref().unwrap_or_default(), options.values.as_deref().unwrap_or_default(), &options.ignore]
            .concat();
    let is_free = |column: &usize| !header.is_among(*column, &flagged);
    let free = || (0..evidence.len()).filter(is_free);
    let only = |mut columns: Vec<usize>| columns.pop().filter(|_| columns.is_empty());
    let is_time_of_day =
        |column: &usize| 2 * evidence[*column].times_of_day > evidence[*column].words + evidence[*column].numbers;
    let named = || TIME_NAMES.iter().filter_map(|name| header.find(name)).filter(is_free);
    let among = |partitions: bool| {
        let is_among = |column: &usize| header.is_partition(*column) == partitions;
        let by_looks = || only(free().filter(is_among).filter(|&column| evidence[column].holds_dates()).collect());
        named().filter(is_among).find(|column| !is_time_of_day(column)).or_else(by_looks)
    };
    // A folder for each day is the time only where the files have none.
    let time = among(false).or_else(|| among(true));
    let time = time.ok_or_else(|| Problem::NoTimeColumn(header.listed()))?;
    let lacks_time_of_day = evidence[time].holds_dates() && !evidence[time].has_time_of_day;
    Ok((
        time,
        named()
            .find(is_time_of_day)
            .or_else(|| only(free().filter(is_time_of_day).collect()))
            .filter(|_| lacks_time_of_day),
    ))
}

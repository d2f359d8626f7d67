//! Refuses an option that no input has a use for. It was meant to change something, so ignoring it would mislead.

use std::collections::BTreeSet;

use super::error::listed;
use super::table::Summary;
use super::{Format, Options, Result};

/// What the inputs so far give options to apply to.
#[derive(Default)]
pub(super) struct Applied {
    formats: Vec<Format>,
    columns: BTreeSet<String>,
    names_a_metric: bool,
}

fn refuse(flag: &'static str, why: String) -> Result<()> {
    Err(silverpack::Error::Inapplicable { flag, why }.into())
}

impl Applied {
    pub(super) fn add(&mut self, format: Option<Format>, table: Option<&Summary>) {
        self.formats.extend(format.filter(|format| !self.formats.contains(format)));
        self.columns.extend(table.into_iter().flat_map(|table| table.columns.iter().cloned()));
        self.names_a_metric |= table.is_some_and(|table| table.uses_file_name);
    }

    pub(super) fn check(&self, options: &Options) -> Result<()> {
        for (flags, formats, inputs) in options.flags_by_use() {
            if let Some(flag) = flags.first().filter(|_| !formats.iter().any(|format| self.formats.contains(format))) {
                return refuse(flag, format!("it is for {inputs}, and no input is one"));
            }
        }
        let is_known = |name: &&String| self.columns.iter().any(|column| column.eq_ignore_ascii_case(name.trim()));
        // In JSON Lines a key that has been null so far is no column yet.
        let has_all_columns = !options.is_appending || !self.formats.contains(&Format::JsonLines);
        if let Some(name) = options.ignore.iter().find(|name| has_all_columns && !is_known(name)) {
            let known = listed(self.columns.iter().map(|name| &**name));
            return refuse("--ignore", format!("no table has a column `{name}`; the columns are: {known}"));
        }
        if options.metric.is_some() && !self.names_a_metric && has_all_columns {
            return refuse(
                "--metric",
                "it names the metric of a column called `value`, and no table needs such a name".into(),
            );
        }
        Ok(())
    }
}

impl Options {
    /// Whether any option says how to read files.
    pub fn describes_input(&self) -> bool {
        self.flags_by_use().iter().any(|(flags, ..)| !flags.is_empty())
    }

    /// The flags that are set, in groups, each with the formats that it applies to and what those are called.
    fn flags_by_use(&self) -> [(Vec<&'static str>, &'static [Format], &'static str); 5] {
        use Format::{Arrow, Csv, Influx, JsonLines, OpenMetrics, Parquet, Prometheus, Tsv};
        let set = |flags: &[(&'static str, bool)]| {
            flags.iter().filter(|(_, is_set)| *is_set).map(|(flag, _)| *flag).collect()
        };
        let for_files = [
            ("--input-format", self.format.is_some()),
            ("--time-unit", self.time_unit.is_some()),
            ("--rejects", self.rejects.is_some()),
        ];
        let for_tables = [
            ("--time", self.time.is_some()),
            ("--time-format", self.time_format.is_some()),
            ("--timezone", self.timezone.is_some()),
            ("--clock-change", self.clock_change.is_some()),
            ("--labels", self.labels.is_some()),
            ("--values", self.values.is_some()),
            ("--ignore", !self.ignore.is_empty()),
            ("--metric", self.metric.is_some()),
            ("--decimal", self.decimal.is_some()),
        ];
        let for_csv = [
            ("--delimiter", self.delimiter.is_some()),
            ("--skip-lines", self.skip_lines.is_some()),
            ("--header-rows", self.header_rows.is_some()),
            ("--raw-text", self.raw_text && self.rejects.is_none()),
        ];
        [
            (
                set(&for_files),
                &[Csv, Tsv, JsonLines, Parquet, Arrow, OpenMetrics, Prometheus, Influx],
                "tables and metrics as text",
            ),
            (set(&for_tables), &[Csv, Tsv, JsonLines, Parquet, Arrow], "tables"),
            (set(&for_csv), &[Csv, Tsv], "CSV files"),
            (
                set(&[("--encoding", self.encoding.is_some())]),
                &[Csv, Tsv, JsonLines, OpenMetrics, Prometheus, Influx],
                "text files",
            ),
            (set(&[("--at", self.at.is_some())]), &[OpenMetrics, Prometheus, Influx], "metrics as text"),
        ]
    }
}

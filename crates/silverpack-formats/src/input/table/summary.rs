//! What was made of a table, to report and to check options against.

use std::fmt;

use super::Layout;
use crate::input::error::listed;

/// What a column of a table becomes.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
#[allow(missing_docs)]
pub enum Role {
    Time,
    Label,
    Metric,
}

impl fmt::Display for Role {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(["the time", "a label", "a metric"][*self as usize])
    }
}

#[derive(Debug, Clone, PartialEq)]
pub(in crate::input) struct Summary {
    /// The guesses made. The schema of a scan needs none.
    pub(in crate::input) in_words: Option<String>,
    pub(in crate::input) columns: Vec<String>,
    /// For the columns that are read, and have shown what they hold.
    pub(in crate::input) roles: Vec<(String, Role)>,
    /// The metrics whose integers might really tell series apart.
    pub(in crate::input) possible_ids: Vec<String>,
    pub(in crate::input) is_scan: bool,
    /// Whether it is a scan with its `series` column.
    pub(in crate::input) has_series: bool,
    /// Whether a metric is named after the file.
    pub(in crate::input) uses_file_name: bool,
}

impl Layout {
    pub(in crate::input) fn summary(&self) -> Summary {
        let series = self.scanned.as_ref().and_then(|scanned| scanned.series);
        let times: Vec<_> = [self.time].into_iter().chain(self.time_of_day).collect();
        let labels: Vec<_> = series.into_iter().chain(self.labels.iter().map(|label| label.column)).collect();
        let metrics: Vec<_> = self.metrics.iter().map(|metric| metric.column).collect();
        let names = |columns: &[usize]| listed(columns.iter().map(|&column| &*self.header.names[column]));
        let in_words = || {
            let zone = self.zone.as_ref().map_or(String::new(), |zone| format!(", in the zone {zone}"));
            let labels = if labels.is_empty() { "no labels".into() } else { format!("labels {}", names(&labels)) };
            let left_out = if self.row_numbers.is_empty() {
                String::new()
            } else {
                format!("; row numbers {} left out", names(&self.row_numbers))
            };
            format!("time from {}{zone}; {labels}; metrics {}{left_out}", names(&times), names(&metrics))
        };
        let by_role = [(&times, Role::Time), (&labels, Role::Label), (&metrics, Role::Metric)];
        let roles = by_role.into_iter().flat_map(|(columns, role)| columns.iter().map(move |&column| (column, role)));
        let shown = roles.filter(|(column, _)| self.blank.binary_search(column).is_err());
        Summary {
            in_words: self.scanned.is_none().then(in_words),
            columns: self.header.names.clone(),
            roles: shown.map(|(column, role)| (self.header.names[column].clone(), role)).collect(),
            possible_ids: self.possible_ids.clone(),
            is_scan: self.scanned.is_some(),
            has_series: series.is_some(),
            uses_file_name: self.uses_stem,
        }
    }
}

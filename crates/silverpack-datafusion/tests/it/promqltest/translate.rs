//! Turns the PromQL that uses only selectors, `rate`, `increase` and `histogram_quantile` into SQL.
//! Since SQL does them in the same step, a quantile may be of a `sum`, and a histogram may give its count or sum.

use std::sync::LazyLock;

use regex::{Captures, Regex};
use silverpack::Selector;

use super::notation::millis;

pub struct Case {
    pub selector: Selector,
    /// The outermost of the functions under test.
    pub function: &'static str,
    /// The call of a table function.
    table: String,
    offset: i64,
    outer: Outer,
}

enum Outer {
    None,
    Field(String),
    Quantile { quantile: String, by: Option<Vec<String>> },
}

fn matched<'a>(pattern: &'static LazyLock<Regex>, text: &'a str) -> Option<Captures<'a>> {
    pattern.captures(text.trim())
}

macro_rules! pattern {
    ($text:literal) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).unwrap());
        &PATTERN
    }};
}

impl Case {
    pub fn parse(promql: &str) -> Option<Self> {
        if let Some(call) = matched(pattern!(r"^histogram_(count|sum)\(((?:rate|increase)\(.*)\)$"), promql) {
            return Some(Self { outer: Outer::Field(call[1].to_owned()), ..Self::parse_table(&call[2])? });
        }
        let Some(call) = matched(pattern!(r"^histogram_quantile\(([-0-9./]+|NaN), (.*)\)$"), promql) else {
            return Self::parse_table(promql);
        };
        let quantile =
            call[1].split('/').map(|number| format!("CAST('{number}' AS DOUBLE)")).collect::<Vec<_>>().join(" / ");
        let sum = matched(pattern!(r"^sum(?: by \(([^)]*)\) )?\((.*?)\)(?: by \(([^)]*)\))?$"), &call[2]);
        let by = sum.as_ref().map(|sum| {
            let names = sum.get(1).or(sum.get(3)).map_or("", |names| names.as_str());
            names.split(',').map(|name| name.trim().to_owned()).collect()
        });
        let table = Self::parse_table(sum.as_ref().map_or(&call[2], |sum| &sum[2]))?;
        Some(Self { function: "histogram_quantile", outer: Outer::Quantile { quantile, by }, ..table })
    }

    fn parse_table(promql: &str) -> Option<Self> {
        let call = matched(pattern!(r"^(rate|increase)\((.*)\)$"), promql);
        let argument = call.as_ref().map_or(promql, |call| call.get(2).unwrap().as_str());
        let parts =
            matched(pattern!(r"^([a-zA-Z_][\w:]*|[\w:]*\{[^{}]*\})(?:\[(\w+)\])?(?: offset (-?\w+))?$"), argument)?;
        let (selector, text) = (parts[1].parse().ok()?, parts[1].replace('\'', "''"));
        let (function, table) = match (call, parts.get(2)) {
            (Some(call), Some(window)) => {
                let function = if &call[1] == "rate" { "rate" } else { "increase" };
                (function, format!("{function}('{text}', '{}ms', '1ms')", millis(window.as_str())))
            }
            (None, None) if text.parse::<f64>().is_err() => ("resample", format!("resample('{text}', '1ms')")),
            _ => return None,
        };
        let offset = parts.get(3).map_or(0, |offset| millis(offset.as_str()));
        Some(Self { selector, function, table, offset, outer: Outer::None })
    }

    /// The query at one instant, and the labels that it gives after `value` and `histogram`.
    pub fn to_sql(&self, at: i64, mut labels: Vec<String>) -> (String, Vec<String>) {
        let has_bound = labels.iter().any(|name| name == "le");
        labels.retain(|name| match &self.outer {
            _ if name == "__name__" => self.function == "resample",
            Outer::Quantile { by, .. } => name != "le" && by.as_ref().is_none_or(|by| by.contains(name)),
            _ => true,
        });
        let columns: String = labels
            .iter()
            .map(|name| format!(", \"{}\"", silverpack::scan::Column::Label(name.as_bytes().into()).name()))
            .collect();
        let from = format!("FROM {} WHERE timestamp = to_timestamp_millis({})", self.table, at - self.offset);
        let sql = match &self.outer {
            Outer::None => format!("SELECT value, histogram{columns} {from}"),
            Outer::Field(field) => format!("SELECT histogram.{field}, NULL{columns} {from}"),
            Outer::Quantile { quantile, .. } => {
                // PromQL takes both kinds in one call, and gives nothing for a group that has both.
                let bound = if has_bound { "le" } else { "NULL" };
                let both = format!(
                    "SELECT histogram_quantile({quantile}, {bound}, value) AS classic,
                            histogram_quantile({quantile}, histogram) AS native{columns} {from} GROUP BY timestamp{columns}"
                );
                format!(
                    "SELECT coalesce(classic, native), NULL{columns} FROM ({both}) WHERE classic IS NULL OR native IS NULL"
                )
            }
        };
        (sql, labels)
    }
}

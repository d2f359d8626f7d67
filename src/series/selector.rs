//! Conditions on labels. As in Prometheus, an absent label has the empty value.

use std::fmt;
use std::sync::Arc;

use regex::Regex;

use super::go_regex;
use super::labels::{LabelsRef, METRIC_NAME, escape};
use super::render::{is_bare, label_text, write_quoted};
use crate::Result;

/// Conditions that a series must all meet. Parse one from PromQL.
///
/// ```
/// use silverpack::{Labels, Selector};
/// let selector: Selector = r#"up{job=~"node|etcd", zone=""}"#.parse()?;
/// assert!(selector.matches(r#"up{job="etcd"}"#.parse::<Labels>()?.as_ref()));
/// # Ok::<(), silverpack::Error>(())
/// ```
#[derive(Debug, Clone, Default)]
pub struct Selector {
    /// The conditions. With none, every series matches.
    pub matchers: Vec<Matcher>,
}

impl Selector {
    /// Whether the series meets every condition.
    pub fn matches(&self, labels: LabelsRef<'_>) -> bool {
        self.matchers.iter().all(|matcher| matcher.accepts(&labels.get(&matcher.label)))
    }

    /// Whether the conditions on the metric name allow `metric`.
    pub fn allows_metric(&self, metric: &[u8]) -> bool {
        self.matchers.iter().all(|matcher| !matcher.is_on_metric() || matcher.accepts(metric))
    }
}

impl fmt::Display for Selector {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{{{}}}", self.matchers.iter().map(Matcher::to_string).collect::<Vec<_>>().join(","))
    }
}

/// A condition on one label's value. It prints as PromQL.
#[derive(Debug, Clone)]
pub struct Matcher {
    label: Box<[u8]>,
    test: Test,
    is_negated: bool,
}

#[derive(Debug, Clone)]
enum Test {
    /// Sorted. An index can look these up, where it would have to try a pattern on every value.
    OneOf(Arc<[Box<[u8]>]>),
    Pattern {
        text: Arc<str>,
        regex: Arc<Regex>,
    },
}

impl Matcher {
    /// `label="value"`.
    pub fn equal(label: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self::one_of(label, [value])
    }

    /// The label has one of these values.
    pub fn one_of(label: impl AsRef<[u8]>, values: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        let mut values: Vec<Box<[u8]>> = values.into_iter().map(|value| value.as_ref().into()).collect();
        values.sort_unstable();
        values.dedup();
        Self { label: label.as_ref().into(), test: Test::OneOf(values.into()), is_negated: false }
    }

    /// `label=~"pattern"`, in Go's syntax: anchored at both ends, and `.` matches a newline.
    pub fn regex(label: impl AsRef<[u8]>, pattern: &str) -> Result<Self> {
        if let Some(values) = alternatives(pattern) {
            return Ok(Self::one_of(label, values));
        }
        let test = Test::Pattern { text: pattern.into(), regex: go_regex::compile(pattern)?.into() };
        Ok(Self { label: label.as_ref().into(), test, is_negated: false })
    }

    /// The opposite condition.
    #[must_use]
    pub fn negated(self) -> Self {
        Self { is_negated: !self.is_negated, ..self }
    }

    /// The label it tests.
    pub fn label(&self) -> &[u8] {
        &self.label
    }

    /// Whether that label is the metric name.
    pub(crate) fn is_on_metric(&self) -> bool {
        *self.label == *METRIC_NAME.as_bytes()
    }

    /// The sorted values of which the label must have one, if it lists them and the label may not be absent.
    pub(crate) fn required_values(&self) -> Option<&[Box<[u8]>]> {
        match &self.test {
            Test::OneOf(values) if !self.is_negated && !self.accepts(b"") => Some(values),
            _ => None,
        }
    }

    /// Whether `value` passes.
    pub fn accepts(&self, value: &[u8]) -> bool {
        let is_found = match &self.test {
            Test::OneOf(values) => values.binary_search_by(|known| (**known).cmp(value)).is_ok(),
            Test::Pattern { regex, .. } => regex.is_match(&go_regex::haystack(value)),
        };
        is_found != self.is_negated
    }
}

/// The values that a pattern lists, if it does nothing else: `a|b`, or `(10\.0\.0\.1|b)` as Grafana writes it.
fn alternatives(pattern: &str) -> Option<Vec<String>> {
    let inside = pattern.strip_prefix('(').and_then(|rest| rest.strip_suffix(')')).unwrap_or(pattern);
    let (mut values, mut letters) = (vec![String::new()], inside.chars());
    while let Some(letter) = letters.next() {
        match letter {
            '|' => values.push(String::new()),
            '\\' => values.last_mut()?.push(letters.next().filter(char::is_ascii_punctuation)?),
            // The replacement character also matches any byte that is not UTF-8.
            '.' | '+' | '*' | '?' | '(' | ')' | '[' | ']' | '{' | '}' | '^' | '$' | '\u{fffd}' => return None,
            _ => values.last_mut()?.push(letter),
        }
    }
    Some(values)
}

impl fmt::Display for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let literal = |value: &[u8]| regex::escape(&go_regex::haystack(value));
        let (operators, operand) = match &self.test {
            Test::OneOf(values) if values.len() == 1 => (["=", "!="], values[0].to_vec()),
            Test::OneOf(values) if values.is_empty() => (["!~", "=~"], b".*".to_vec()),
            Test::OneOf(values) => {
                (["=~", "!~"], values.iter().map(|it| literal(it)).collect::<Vec<_>>().join("|").into())
            }
            Test::Pattern { text, .. } => (["=~", "!~"], text.as_bytes().to_vec()),
        };
        let mut text = Vec::new();
        if is_bare(&self.label, false) {
            text.extend(&self.label)
        } else {
            write_quoted(&escape(&self.label), &mut text)
        }
        text.extend(operators[usize::from(self.is_negated)].bytes());
        write_quoted(&escape(&operand), &mut text);
        f.write_str(&label_text(&text))
    }
}

//! Conditions on labels. As in Prometheus, an absent label has the empty value.

use std::fmt;
use std::sync::Arc;

use super::go_regex;
use super::labels::{LabelsRef, METRIC_NAME};
use super::render::label_text;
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

/// A condition on one label's value.
#[derive(Clone)]
pub struct Matcher {
    label: Box<[u8]>,
    test: Test,
}

type Predicate = dyn Fn(&[u8]) -> bool + Send + Sync;

#[derive(Clone)]
enum Test {
    Equal(Box<[u8]>),
    Other(Arc<Predicate>),
}

impl Matcher {
    /// `label="value"`.
    pub fn equal(label: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Self {
        Self { label: label.as_ref().into(), test: Test::Equal(value.as_ref().into()) }
    }

    /// `label=~"pattern"`, in Go's syntax: anchored at both ends, and `.` matches a newline.
    pub fn regex(label: impl AsRef<[u8]>, pattern: &str) -> Result<Self> {
        let regex = go_regex::compile(pattern)?;
        Ok(Self::predicate(label, move |value| regex.is_match(&go_regex::haystack(value))))
    }

    /// Any test of the value. Sources call it on their dictionaries, not on each sample.
    pub fn predicate(label: impl AsRef<[u8]>, test: impl Fn(&[u8]) -> bool + Send + Sync + 'static) -> Self {
        Self { label: label.as_ref().into(), test: Test::Other(Arc::new(test)) }
    }

    /// The opposite condition.
    #[must_use]
    pub fn negated(self) -> Self {
        Self::predicate(self.label.clone(), move |value| !self.accepts(value))
    }

    /// The label it tests.
    pub fn label(&self) -> &[u8] {
        &self.label
    }

    /// Whether that label is the metric name.
    pub(crate) fn is_on_metric(&self) -> bool {
        *self.label == *METRIC_NAME.as_bytes()
    }

    /// The value that the label must have, if the test is for equality with a present one.
    pub(crate) fn required_value(&self) -> Option<&[u8]> {
        match &self.test {
            Test::Equal(value) if !value.is_empty() => Some(value),
            _ => None,
        }
    }

    /// Whether `value` passes.
    pub fn accepts(&self, value: &[u8]) -> bool {
        match &self.test {
            Test::Equal(wanted) => **wanted == *value,
            Test::Other(test) => test(value),
        }
    }
}

impl fmt::Debug for Matcher {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.test {
            Test::Equal(value) => write!(f, "{}={:?}", label_text(&self.label), label_text(value)),
            Test::Other(_) => write!(f, "test({})", label_text(&self.label)),
        }
    }
}

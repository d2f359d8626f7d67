//! What exporters say about a metric.

/// The type, unit and help text of a metric family. Empty text means unknown.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub struct MetricMetadata {
    pub metric_type: MetricType,
    pub unit: String,
    pub help: String,
}

/// The OpenMetrics types, numbered as in Prometheus's write-ahead log.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
#[allow(missing_docs)]
pub enum MetricType {
    #[default]
    Unknown,
    Counter,
    Gauge,
    Histogram,
    GaugeHistogram,
    Summary,
    Info,
    StateSet,
}

impl MetricType {
    /// The type with this number, or `Unknown`.
    pub(crate) fn from_id(id: u8) -> Self {
        use MetricType::{Counter, Gauge, GaugeHistogram, Histogram, Info, StateSet, Summary, Unknown};
        let by_id = [Unknown, Counter, Gauge, Histogram, GaugeHistogram, Summary, Info, StateSet];
        by_id.get(usize::from(id)).copied().unwrap_or_default()
    }
}

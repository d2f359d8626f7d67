//! The data model: labels, selectors, times, samples, and the trait that sources implement.

mod go_regex;
mod histogram;
mod labels;
mod metadata;
mod plain_text;
mod ranks;
mod render;
mod samples;
mod selector;
mod source;
mod syntax;
mod tally;
mod time;

pub use histogram::{BoundedBucket, Bucket, Histogram, InvalidHistogram, Side};
pub(crate) use labels::{Field, MAX_LABEL_BYTES, unescape};
pub use labels::{Labels, LabelsRef, METRIC_NAME, SeriesList};
pub use metadata::{MetricMetadata, MetricType};
pub(crate) use plain_text::write_texts;
pub use ranks::{ValueRanges, order_key};
pub use render::label_text;
pub use samples::{Extras, Kind, Kinds, RowsMut, Run, STALE_BITS, Samples, Value};
pub use selector::{Matcher, Selector};
pub use source::{Chunk, Found, Provenance, Selection, SeriesCursor, Source, SourceInfo, Store, Stored, Wanted};
pub use tally::{Omission, Tally};
pub(crate) use time::covering;
pub use time::{Span, Time, TimeUnit};

//! The data model: labels, selectors, times and samples.

mod go_regex;
mod histogram;
mod interner;
mod key_texts;
mod labels;
mod metadata;
mod plain_texts;
mod ranks;
mod render;
mod samples;
mod selector;
mod spelling;
mod syntax;
mod tally;
mod time;

pub use histogram::{BoundedBucket, Bucket, Histogram, InvalidHistogram, Side};
pub(crate) use interner::{Interner, ranks};
pub(crate) use key_texts::write_texts;
pub(crate) use labels::{BUCKET, MAX_LABEL_BYTES, bucket_rank, escape, unescape};
pub use labels::{Labels, LabelsRef, METRIC_NAME, SeriesList};
pub use metadata::{MetricMetadata, MetricType};
pub(crate) use plain_texts::{PlainTexts, PrintedSets};
pub use ranks::{ValueRanges, order_key};
pub(crate) use render::is_bare;
pub use render::label_text;
pub use samples::{Extras, Kind, Kinds, RowsMut, Run, STALE_BITS, Samples, Value};
pub use selector::{Matcher, Selector};
pub(crate) use spelling::{Field, LabelSink, STRIDE, spell_pairs};
pub use tally::{Omission, Tally};
pub(crate) use time::covering;
pub use time::{Span, Time, TimeUnit};

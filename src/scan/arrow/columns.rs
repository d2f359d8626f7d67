//! The columns that a scan can have, and their names and types.

use arrow_schema::{DataType, Field};

use super::histogram;
use crate::TimeUnit;
use crate::series::{Kind, Kinds, label_text};

/// The tables' own column names: first the scan's, then the rest of SQL's `series` table.
const RESERVED_NAMES: [&str; 13] = [
    "series",
    "timestamp",
    "value",
    "value_int",
    "value_uint",
    "value_bool",
    "value_text",
    "histogram",
    "start_timestamp",
    "first_timestamp",
    "last_timestamp",
    "sample_count",
    "stored_bytes",
];
const LABEL_PREFIX: &str = "label_";

/// One column of a scan.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Column {
    /// The series, as a selector.
    Series,
    /// The sample's time.
    Timestamp,
    /// Any number or boolean as a double.
    Value,
    /// The exact value, where it is of this kind.
    Exact(Kind),
    /// The sample's start timestamp, if it has one.
    StartTimestamp,
    /// A label, null where absent.
    Label(Box<[u8]>),
}

impl Column {
    /// The default columns for sources that hold `kinds`.
    pub fn defaults(kinds: Kinds) -> Vec<Self> {
        let exact = Kind::ALL[1..].iter().filter(|&&kind| kinds.has(kind)).map(|&kind| Self::Exact(kind));
        let start = kinds.has(Kinds::STARTS).then_some(Self::StartTimestamp);
        [Self::Series, Self::Timestamp, Self::Value].into_iter().chain(exact).chain(start).collect()
    }

    /// The column with this name. Any name that is not one of the scan's own means a label.
    pub fn named(name: &str) -> Self {
        Self::defaults(Kinds::ALL).into_iter().find(|column| column.name() == name).unwrap_or_else(|| {
            Self::Label(
                name.strip_prefix(LABEL_PREFIX).filter(|rest| is_reserved(rest)).unwrap_or(name).as_bytes().into(),
            )
        })
    }

    /// Its name in a schema. A label that could be mistaken for one of the tables' own columns gains `label_`.
    pub fn name(&self) -> String {
        let position = match self {
            Self::Series => 0,
            Self::Timestamp => 1,
            Self::Value => 2,
            Self::Exact(kind) => 2 + *kind as usize,
            Self::StartTimestamp => 8,
            Self::Label(label) => {
                let text = label_text(label);
                return format!("{}{text}", if is_reserved(&text) { LABEL_PREFIX } else { "" });
            }
        };
        RESERVED_NAMES[position].to_owned()
    }

    /// Its field, where time counts in `unit`.
    pub fn field(&self, unit: TimeUnit) -> Field {
        let data_type = match self {
            Self::Series | Self::Label(_) => DataType::Dictionary(DataType::Int32.into(), DataType::Utf8.into()),
            Self::Timestamp | Self::StartTimestamp => DataType::Timestamp(unit.into(), Some("UTC".into())),
            Self::Value | Self::Exact(Kind::Float) => DataType::Float64,
            Self::Exact(Kind::Int) => DataType::Int64,
            Self::Exact(Kind::Uint) => DataType::UInt64,
            Self::Exact(Kind::Bool) => DataType::Boolean,
            Self::Exact(Kind::Text) => DataType::Utf8,
            Self::Exact(Kind::Histogram) => histogram::data_type(),
        };
        Field::new(self.name(), data_type, !matches!(self, Self::Series | Self::Timestamp))
    }
}

fn is_reserved(name: &str) -> bool {
    RESERVED_NAMES.contains(&name.trim_start_matches(LABEL_PREFIX))
}

impl From<TimeUnit> for arrow_schema::TimeUnit {
    fn from(unit: TimeUnit) -> Self {
        match unit {
            TimeUnit::Millisecond => Self::Millisecond,
            TimeUnit::Microsecond => Self::Microsecond,
            TimeUnit::Nanosecond => Self::Nanosecond,
        }
    }
}

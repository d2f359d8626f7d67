//! A slow, strict reader written from `format-spec.md`. It shares no code with the library, and returns
//! `None` for any file that breaks a rule, so whatever it accepts the library must read alike.

mod bytes;
mod file;
pub mod gorilla;
mod labels;
mod sequences;
mod values;

#[allow(unused_imports, reason = "the fuzz targets share this module")]
pub use bytes::crc;
pub use file::read;

/// Names and values: `__name__` first, `le` last.
pub type Labels = Vec<(Vec<u8>, Vec<u8>)>;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Sample {
    pub time: i64,
    pub value: Value,
    pub start: i64,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Value {
    /// The value type and the word.
    Number(u8, u64),
    Text(String),
    Histogram(Box<Histogram>),
}

/// Floats are held as their bits.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Histogram {
    pub is_float: bool,
    pub schema: i64,
    pub threshold: u64,
    pub bounds: Vec<u64>,
    pub hint: u64,
    pub sum: u64,
    pub zero_count: u64,
    pub count: u64,
    /// Positive, then negative: each filled bucket's index and count.
    pub buckets: [Vec<(i64, u64)>; 2],
}

fn require(condition: bool) -> Option<()> {
    condition.then_some(())
}

//! A label set, held as a key whose byte order is the order of series in every scan and archive:
//! by metric name, then by labels, with `le` last and numeric.
//!
//! ```text
//! metric 00  (name 00 value 00)*  [00  rank:8  le-value 00]
//! ```
//! Inside a field, bytes 00 and 01 are written `01 01` and `01 02`, which keeps their order.

use std::borrow::Cow;
use std::sync::LazyLock;

use memchr::{memchr, memmem};

use super::Interner;
use super::spelling::{Field, LabelSink, append, spell_pairs};
use crate::{Error, Result};

/// The label that holds the metric name.
pub const METRIC_NAME: &str = "__name__";
/// The most bytes that one series' label names and values may have together.
pub(crate) const MAX_LABEL_BYTES: usize = 1 << 20;
/// The label that holds a histogram bucket's upper bound.
pub(crate) const BUCKET: &[u8] = b"le";
pub(super) const RANK_BYTES: usize = 8;

static EMPTY_FIELD: LazyLock<memmem::Finder<'static>> = LazyLock::new(|| memmem::Finder::new(&[0, 0]));

/// The labels that identify a series. Names and values are bytes, normally UTF-8.
///
/// ```
/// use silverpack::Labels;
/// let bucket = |le| Labels::new([("le", le), ("__name__", "latency"), ("path", "/")]);
/// assert!(bucket("2")? < bucket("10")?);
/// assert_eq!(bucket("2")?.to_string(), r#"latency{le="2",path="/"}"#);
/// # Ok::<(), silverpack::Error>(())
/// ```
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Labels<Key = Box<[u8]>>(Key);

/// Borrowed [`Labels`].
pub type LabelsRef<'a> = Labels<&'a [u8]>;

impl Labels {
    /// Takes pairs in any order. A label with an empty value is absent; a repeated name is an error.
    pub fn new<N: AsRef<[u8]>, V: AsRef<[u8]>>(pairs: impl IntoIterator<Item = (N, V)>) -> Result<Self> {
        let owned: Vec<_> = pairs.into_iter().collect();
        let mut pairs: Vec<_> = owned.iter().map(|(name, value)| (name.as_ref(), value.as_ref())).collect();
        pairs.sort_unstable();
        if let Some(twice) = pairs.windows(2).find(|pair| pair[0].0 == pair[1].0) {
            return Err(Error::RepeatedLabel { name: String::from_utf8_lossy(twice[0].0).into_owned() });
        }
        if pairs.iter().any(|(name, value)| name.is_empty() && !value.is_empty()) {
            return Err(Error::UnnamedLabel);
        }
        let mut list = SeriesList::default();
        list.push_sorted(&pairs);
        Ok(list.get(0).to_owned())
    }

    /// The metric name alone, which comes before every other series of that metric.
    pub(crate) fn of_metric(metric: &[u8]) -> Self {
        Self([&escape(metric), &[0][..]].concat().into())
    }

    /// Borrows the labels.
    pub fn as_ref(&self) -> LabelsRef<'_> {
        Labels(&self.0)
    }
}

impl<'a> LabelsRef<'a> {
    /// Copies the labels.
    pub fn to_owned(self) -> Labels {
        Labels(self.0.into())
    }

    /// Bytes that are equal, and ordered, exactly as the label sets are.
    pub fn key(self) -> &'a [u8] {
        self.0
    }

    /// The metric name, or nothing.
    pub fn metric(self) -> Cow<'a, [u8]> {
        unescape(Fields(self.0).field())
    }

    /// The value of a label, or nothing.
    pub fn get(self, name: impl AsRef<[u8]>) -> Cow<'a, [u8]> {
        let name = name.as_ref();
        if name == METRIC_NAME.as_bytes() {
            return self.metric();
        }
        let name = escape(name);
        self.fields().find(|(found, _)| *found == &*name).map(|(_, value)| unescape(value)).unwrap_or_default()
    }

    /// Names and values: `__name__` first, `le` last, the rest sorted by name.
    pub fn iter(self) -> impl Iterator<Item = (Cow<'a, [u8]>, Cow<'a, [u8]>)> {
        self.fields().map(|(name, value)| (unescape(name), unescape(value)))
    }

    /// Three stretches of the key: the metric name, all that comes between that and `le`, and the value of `le`.
    pub(crate) fn parts(self) -> (&'a [u8], &'a [u8], &'a [u8]) {
        let mut fields = Fields(self.0);
        let metric = fields.field();
        // No name or value is empty, so the first two zeros in a row come just before the rank.
        let between = match fields.0 {
            [0, ..] => 0,
            rest => EMPTY_FIELD.find(rest).map_or(rest.len(), |position| position + 1),
        };
        let (between, bucket) = fields.0.split_at(between);
        (metric, between, Fields(bucket).next().map_or(&[], |(_, bound)| bound))
    }

    /// As [`iter`](Self::iter), but still escaped.
    pub(crate) fn fields(self) -> impl Iterator<Item = (&'a [u8], &'a [u8])> {
        let mut fields = Fields(self.0);
        let metric = Some((METRIC_NAME.as_bytes(), fields.field())).filter(|(_, name)| !name.is_empty());
        metric.into_iter().chain(fields)
    }
}

struct Fields<'a>(&'a [u8]);

impl<'a> Fields<'a> {
    #[inline]
    fn field(&mut self) -> &'a [u8] {
        let (field, rest) = self.0.split_at(memchr(0, self.0).unwrap_or(self.0.len()));
        self.0 = rest.get(1..).unwrap_or_default();
        field
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = (&'a [u8], &'a [u8]);

    #[inline]
    fn next(&mut self) -> Option<Self::Item> {
        if *self.0.first()? != 0 {
            return Some((self.field(), self.field()));
        }
        self.0 = self.0.get(1 + RANK_BYTES..)?;
        Some((BUCKET, self.field()))
    }
}

/// Undoes the escapes of one field.
#[inline]
pub(crate) fn unescape(field: &[u8]) -> Cow<'_, [u8]> {
    if !field.contains(&1) {
        return Cow::Borrowed(field);
    }
    let mut bytes = field.iter().copied();
    let next =
        || bytes.next().and_then(|byte| if byte == 1 { Some(bytes.next()?.wrapping_sub(1)) } else { Some(byte) });
    Cow::Owned(std::iter::from_fn(next).collect())
}

/// A name or value as it goes into a key.
pub(crate) fn escape(field: &[u8]) -> Cow<'_, [u8]> {
    if field.iter().fold(true, |plain, &byte| plain & (byte > 1)) {
        return Cow::Borrowed(field);
    }
    field.iter().flat_map(|&byte| if byte > 1 { vec![byte] } else { vec![1, byte + 1] }).collect()
}

/// Orders bounds by value, and puts text that is no number after them all.
pub(crate) fn bucket_rank(bound: &[u8]) -> u64 {
    match std::str::from_utf8(bound).ok().and_then(|text| text.parse::<f64>().ok()) {
        Some(value) if value.is_sign_negative() && !value.is_nan() => !value.to_bits(),
        Some(value) if !value.is_nan() => value.to_bits() | 1 << 63,
        _ => u64::MAX,
    }
}

/// Many label sets in one allocation.
#[derive(Debug, Clone, Default)]
pub struct SeriesList {
    keys: Vec<u8>,
    ends: Vec<usize>,
    /// The `le` of the series being added, which waits for the end of its key.
    bound: Vec<u8>,
}

impl SeriesList {
    /// The series whose keys these are, each at its number.
    pub(crate) fn of_keys(keys: Interner) -> Self {
        let (keys, ends) = keys.into_parts();
        Self { keys, ends, bound: Vec::new() }
    }

    /// How many series it holds.
    pub fn len(&self) -> usize {
        self.ends.len()
    }

    /// Whether it holds none.
    pub fn is_empty(&self) -> bool {
        self.ends.is_empty()
    }

    /// The size of all keys together.
    pub fn key_bytes(&self) -> usize {
        self.ends.last().copied().unwrap_or(0)
    }

    /// The series at `index`. Panics if there is none.
    #[inline]
    pub fn get(&self, index: usize) -> LabelsRef<'_> {
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        Labels(&self.keys[start..self.ends[index]])
    }

    /// The series added last.
    pub fn last(&self) -> Option<LabelsRef<'_>> {
        self.len().checked_sub(1).map(|index| self.get(index))
    }

    /// Every series, in the order added.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = LabelsRef<'_>> + Clone {
        (0..self.len()).map(|index| self.get(index))
    }

    /// Adds a series.
    #[inline]
    pub fn push(&mut self, labels: LabelsRef<'_>) {
        self.keys.extend_from_slice(labels.0);
        self.ends.push(self.keys.len());
    }

    /// Adds a series from pairs that are sorted by name, each name once.
    pub(crate) fn push_sorted(&mut self, pairs: &[(&[u8], &[u8])]) {
        let escaped: Vec<_> = pairs.iter().map(|(name, value)| [escape(name), escape(value)]).collect();
        let fields: Vec<_> = escaped.iter().map(|pair| pair.each_ref().map(|field| Field::of(field))).collect();
        spell_pairs(&fields, false, self);
    }

    /// Keeps the first `len` series.
    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.keys.truncate(self.key_bytes());
    }
}

impl LabelSink for SeriesList {
    #[inline(always)]
    fn begin(&mut self, metric: Field<'_>) {
        append(&mut self.keys, [(metric, &[0])]);
    }

    #[inline(always)]
    fn label(&mut self, name: Field<'_>, value: Field<'_>) {
        if name.bytes() == BUCKET {
            return self.bound.extend_from_slice(value.bytes());
        }
        append(&mut self.keys, [(name, &[0]), (value, &[0])]);
    }

    #[inline(always)]
    fn end(&mut self, _: bool) {
        if !self.bound.is_empty() {
            self.keys.push(0);
            self.keys.extend(bucket_rank(&self.bound).to_be_bytes());
            self.keys.append(&mut self.bound);
            self.keys.push(0);
        }
        self.ends.push(self.keys.len());
    }
}

//! A label set, held as a key whose byte order is the order of series in every scan and archive:
//! by metric name, then by labels, with `le` last and numeric.
//!
//! ```text
//! metric 00  (name 00 value 00)*  [00  rank:8  le-value 00]
//! ```
//! Inside a field, bytes 00 and 01 are written `01 01` and `01 02`, which keeps their order.

use std::borrow::Cow;

use memchr::memchr;

use crate::{Error, Result};

/// The label that holds the metric name.
pub const METRIC_NAME: &str = "__name__";
const BUCKET: &[u8] = b"le";
const RANK_BYTES: usize = 8;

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
        let mut key = Vec::new();
        write_key(&mut key, &pairs);
        Ok(Self(key.into()))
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
        self.iter().find(|(found, _)| **found == *name.as_ref()).map(|(_, value)| value).unwrap_or_default()
    }

    /// Names and values: `__name__` first, `le` last, the rest sorted by name.
    pub fn iter(self) -> impl Iterator<Item = (Cow<'a, [u8]>, Cow<'a, [u8]>)> {
        self.fields().map(|(name, value)| (unescape(name), unescape(value)))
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

fn put_escaped(key: &mut Vec<u8>, field: &[u8]) {
    for &byte in field {
        if byte <= 1 { key.extend([1, byte + 1]) } else { key.push(byte) }
    }
    key.push(0);
}

#[inline]
fn put_verbatim(key: &mut Vec<u8>, field: &[u8]) {
    key.extend_from_slice(field);
    key.push(0);
}

/// Writes the key of `pairs`, which are sorted by name.
fn write_key(key: &mut Vec<u8>, pairs: &[(&[u8], &[u8])]) {
    // Escapes are rare: copy the fields as they are, and start again if any byte needed one.
    let start = key.len();
    let separators = write_fields(key, pairs, put_verbatim);
    if key[start..].iter().map(|&byte| u32::from(byte <= 1)).sum::<u32>() != separators {
        key.truncate(start);
        write_fields(key, pairs, put_escaped);
    }
}

/// Returns how many bytes of 00 or 01 it wrote outside the fields.
#[inline]
fn write_fields(key: &mut Vec<u8>, pairs: &[(&[u8], &[u8])], put: impl Fn(&mut Vec<u8>, &[u8])) -> u32 {
    let metric = pairs.iter().find(|(name, _)| *name == METRIC_NAME.as_bytes());
    put(key, metric.map_or(&[], |(_, value)| value));
    let mut separators = 1;
    let mut bound = None;
    for &(name, value) in pairs {
        if name == BUCKET && !value.is_empty() {
            bound = Some(value);
        } else if name != METRIC_NAME.as_bytes() && !name.is_empty() && !value.is_empty() {
            put(key, name);
            put(key, value);
            separators += 2;
        }
    }
    if let Some(bound) = bound {
        let rank = bucket_rank(bound).to_be_bytes();
        key.push(0);
        key.extend_from_slice(&rank);
        put(key, bound);
        separators += 2 + rank.iter().filter(|&&byte| byte <= 1).count() as u32;
    }
    separators
}

/// Orders bounds by value, and puts text that is no number after them all.
fn bucket_rank(bound: &[u8]) -> u64 {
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
}

impl SeriesList {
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
        self.keys.len()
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
    pub fn push_sorted(&mut self, pairs: &[(&[u8], &[u8])]) {
        write_key(&mut self.keys, pairs);
        self.ends.push(self.keys.len());
    }

    /// Adds a series from pairs as [`LabelsRef::fields`] gives them.
    pub(crate) fn push_fields(&mut self, pairs: &[(&[u8], &[u8])]) {
        write_fields(&mut self.keys, pairs, put_verbatim);
        self.ends.push(self.keys.len());
    }

    /// Keeps the first `len` series.
    pub fn truncate(&mut self, len: usize) {
        self.ends.truncate(len);
        self.keys.truncate(self.ends.last().copied().unwrap_or(0));
    }
}

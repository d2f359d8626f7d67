//! The text of a histogram: one line of JSON that parses back to the same bits.
//!
//! ```text
//! {"count":4,"sum":9.5,"schema":0,"zero_threshold":0.001,"zero_count":1,
//!  "positive":[{"index":2,"lower":2.0,"upper":4.0,"count":3}],"hint":"gauge"}
//! ```
//! `negative`, `custom_bounds` and `"float":true` appear where they apply. Bounds are for readers only.

use std::fmt::{self, Display, Formatter};
use std::str::FromStr;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Bucket, Histogram, InvalidHistogram, Side, filled};
use crate::series::STALE_BITS;

/// The NaN that Prometheus itself stores.
const PLAIN_NAN_BITS: u64 = 0x7ff8_0000_0000_0001;
const HINTS: [&str; 4] = ["unknown", "reset", "no_reset", "gauge"];

/// A JSON number, or a string for what JSON has no number for.
struct Float(f64);

impl Display for Float {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match self.0 {
            value if value.is_finite() => write!(f, "{value:?}"),
            f64::INFINITY => f.write_str(r#""+Inf""#),
            f64::NEG_INFINITY => f.write_str(r#""-Inf""#),
            nan if nan.to_bits() == STALE_BITS => f.write_str(r#""stale""#),
            nan if nan.to_bits() == PLAIN_NAN_BITS => f.write_str(r#""NaN""#),
            nan => write!(f, r#""NaN({:#018x})""#, nan.to_bits()),
        }
    }
}

/// Takes raw text, since `serde_json`'s own float parser may be off by one in the last place.
fn float(raw: &RawValue) -> Result<f64, InvalidHistogram> {
    let text = raw.get().trim_matches('"');
    let value = match text.strip_prefix("NaN(0x").and_then(|rest| rest.strip_suffix(')')) {
        Some(hex) => u64::from_str_radix(hex, 16).ok().map(f64::from_bits),
        None if text == "stale" => Some(f64::from_bits(STALE_BITS)),
        None if text == "NaN" => Some(f64::from_bits(PLAIN_NAN_BITS)),
        None => text.parse().ok(),
    };
    value.ok_or_else(|| InvalidHistogram(format!("{raw} is not a number")))
}

fn write_list<T: Display>(f: &mut Formatter<'_>, key: &str, mut items: impl Iterator<Item = T>) -> fmt::Result {
    let Some(first) = items.next() else { return Ok(()) };
    write!(f, r#","{key}":[{first}"#)?;
    items.try_for_each(|item| write!(f, ",{item}"))?;
    f.write_str("]")
}

impl Display for Histogram {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let count = |word: u64| {
            fmt::from_fn(move |f| if self.is_float { Float(self.to_f64(word)).fmt(f) } else { word.fmt(f) })
        };
        write!(f, r#"{{"count":{},"sum":{},"schema":{}"#, count(self.count), Float(self.sum), self.schema)?;
        write!(f, r#","zero_threshold":{},"zero_count":{}"#, Float(self.zero_threshold), count(self.zero_count))?;
        for (key, side, buckets) in
            [("negative", Side::Negative, &self.negative), ("positive", Side::Positive, &self.positive)]
        {
            let objects = filled(buckets).map(|bucket| self.bounded(side, bucket)).map(|bucket| {
                let (index, lower, upper) = (bucket.index, Float(bucket.lower), Float(bucket.upper));
                let count = count(bucket.count);
                fmt::from_fn(move |f| {
                    write!(f, r#"{{"index":{index},"lower":{lower},"upper":{upper},"count":{count}}}"#)
                })
            });
            write_list(f, key, objects)?;
        }
        write_list(f, "custom_bounds", self.custom_bounds.iter().map(|&bound| Float(bound)))?;
        if let Some(hint) = HINTS.get(usize::from(self.hint)).filter(|_| self.hint != Self::UNKNOWN) {
            write!(f, r#","hint":"{hint}""#)?;
        }
        f.write_str(if self.is_float { r#","float":true}"# } else { "}" })
    }
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, bound(deserialize = "'de: 'a"))]
struct Object<'a> {
    count: &'a RawValue,
    sum: &'a RawValue,
    schema: i32,
    zero_threshold: Option<&'a RawValue>,
    zero_count: Option<&'a RawValue>,
    #[serde(default)]
    negative: Vec<BucketObject<'a>>,
    #[serde(default)]
    positive: Vec<BucketObject<'a>>,
    #[serde(default)]
    custom_bounds: Vec<&'a RawValue>,
    hint: Option<&'a str>,
    #[serde(default)]
    float: bool,
}

#[derive(Deserialize)]
struct BucketObject<'a> {
    index: i32,
    #[serde(borrow)]
    count: &'a RawValue,
}

impl FromStr for Histogram {
    type Err = InvalidHistogram;

    fn from_str(text: &str) -> Result<Self, InvalidHistogram> {
        let object: Object<'_> = serde_json::from_str(text).map_err(|error| InvalidHistogram(error.to_string()))?;
        let count = |raw: &RawValue| match object.float {
            true => float(raw).map(f64::to_bits),
            false => raw.get().parse().map_err(|_| InvalidHistogram(format!(r#"a count of {raw} needs "float":true"#))),
        };
        let side = |buckets: &[BucketObject<'_>]| {
            let bucket = |bucket: &BucketObject<'_>| Ok(Bucket { index: bucket.index, count: count(bucket.count)? });
            buckets.iter().map(bucket).collect::<Result<_, InvalidHistogram>>()
        };
        let hint = object.hint.map_or(Some(0), |name| HINTS.iter().position(|&known| known == name));
        let histogram = Self {
            is_float: object.float,
            hint: hint.ok_or_else(|| InvalidHistogram(format!("its hint is none of {}", HINTS.join(", "))))? as u8,
            schema: object.schema,
            zero_threshold: object.zero_threshold.map_or(Ok(0.0), float)?,
            zero_count: object.zero_count.map_or(Ok(0), count)?,
            count: count(object.count)?,
            sum: float(object.sum)?,
            positive: side(&object.positive)?,
            negative: side(&object.negative)?,
            custom_bounds: object.custom_bounds.iter().copied().map(float).collect::<Result<_, _>>()?,
        };
        histogram.check().map(|()| histogram)
    }
}

//! One cell of a table of any format. Text is decoded only when it is needed.

use std::borrow::Cow;

use silverpack::Time;
use silverpack::series::Histogram;

use crate::input::Problem;
use crate::input::error::{Outcome, shown, utf8};

#[derive(Debug, Clone, Copy)]
pub(in crate::input) enum Cell<'a> {
    Null,
    /// A CSV field, trimmed. It may be a number or a word.
    Bare(&'a [u8]),
    /// What is between a CSV field's quotes, with any inner ones still doubled.
    Quoted(&'a [u8]),
    /// Text by its type.
    Text(&'a str),
    /// A JSON string with its quotes, an object or an array.
    Json(&'a str),
    /// A number by its type, written in digits.
    Digits(&'a [u8]),
    Float(f64),
    Int(i64),
    Uint(u64),
    Bool(bool),
    Instant(Time),
    /// A date and time with no zone, counted as if in UTC.
    Local(Time),
    Histogram(&'a Histogram),
}

impl<'a> Cell<'a> {
    /// Whether nothing at all was written.
    #[inline]
    pub(in crate::input) fn is_absent(self) -> bool {
        matches!(self, Self::Null | Self::Bare([]))
    }

    /// Its content as text, which may not be UTF-8.
    #[inline]
    pub(in crate::input) fn bytes(self) -> Outcome<Cow<'a, [u8]>> {
        match self {
            Self::Bare(text) | Self::Digits(text) => Ok(text.into()),
            Self::Text(text) => Ok(text.as_bytes().into()),
            Self::Quoted(text) if !text.contains(&b'"') => Ok(text.into()),
            _ => self.decode(),
        }
    }

    fn decode(self) -> Outcome<Cow<'a, [u8]>> {
        let instant = |time: Time| {
            jiff::Timestamp::from_nanosecond(time.as_nanos())
                .map_err(|_| Problem::TimeRange(time.as_nanos().to_string()))
        };
        let text = match self {
            Self::Null => String::new(),
            Self::Bare(text) | Self::Digits(text) => return Ok(text.into()),
            Self::Text(text) => text.into(),
            Self::Quoted(text) => utf8(text)?.replace("\"\"", "\""),
            Self::Json(raw) => match raw.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
                Some(plain) if !plain.contains('\\') => return Ok(plain.as_bytes().into()),
                Some(_) => serde_json::from_str(raw).map_err(|error| Problem::Json(error.to_string()))?,
                None => return Err(Problem::Unsupported(format!("`{}`", shown(raw.as_bytes()))).into()),
            },
            Self::Float(value) => value.to_string(),
            Self::Int(value) => value.to_string(),
            Self::Uint(value) => value.to_string(),
            Self::Bool(value) => value.to_string(),
            Self::Instant(time) => instant(time)?.to_string(),
            Self::Local(time) => {
                let text = instant(time)?.to_string();
                text.trim_end_matches('Z').trim_end_matches("T00:00:00").into()
            }
            Self::Histogram(_) => return Err(Problem::Unsupported("a histogram".into()).into()),
        };
        Ok(text.into_bytes().into())
    }

    pub(in crate::input) fn text(self) -> Outcome<Cow<'a, str>> {
        Ok(match self.bytes()? {
            Cow::Borrowed(bytes) => utf8(bytes)?.into(),
            Cow::Owned(bytes) => String::from_utf8(bytes).map_err(|_| Problem::NotUtf8)?.into(),
        })
    }

    /// Appends bytes that are equal only for cells with equal text, without decoding it.
    #[inline]
    pub(super) fn write_key(self, column: usize, key: &mut Vec<u8>) -> Outcome {
        let mut put = |tag: u64, bytes: &[u8]| {
            key.extend_from_slice(&(tag << 4 | (column as u64) << 8 | (bytes.len() as u64) << 32).to_le_bytes());
            key.extend_from_slice(bytes);
        };
        match self {
            Self::Null => {}
            Self::Bare(text) | Self::Digits(text) => put(0, text),
            Self::Text(text) => put(0, text.as_bytes()),
            Self::Quoted(text) => put(1, text),
            Self::Json(raw) => put(2, raw.as_bytes()),
            Self::Int(value) => put(3, &value.to_le_bytes()),
            _ => put(0, &self.decode()?),
        }
        Ok(())
    }
}

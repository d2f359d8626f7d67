//! The PromQL syntax of selectors, which is also the syntax of the `series` column.
//!
//! Unlike a PromQL query, a selector here may match everything, and `\xNN` gives any byte.

use std::borrow::Cow;
use std::str::FromStr;

use super::labels::{Labels, METRIC_NAME};
use super::render::is_name_byte;
use super::selector::{Matcher, Selector};
use crate::{Error, Result};

impl FromStr for Selector {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut matchers = Vec::new();
        Parser { text, at: 0 }.terms(&["=~", "!~", "!=", "="], |name, operator, value| {
            let matcher = match operator {
                "=~" | "!~" => {
                    let invalid = |_| regex::Error::Syntax("it is not UTF-8".into());
                    Matcher::regex(name, std::str::from_utf8(&value).map_err(invalid)?)?
                }
                _ => Matcher::equal(name, value),
            };
            matchers.push(if operator.starts_with('!') { matcher.negated() } else { matcher });
            Ok(())
        })?;
        Ok(Self { matchers })
    }
}

impl FromStr for Labels {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let mut pairs = Vec::new();
        Parser { text, at: 0 }.terms(&["="], |name, _, value| {
            pairs.push((name, value));
            Ok(())
        })?;
        Self::new(pairs)
    }
}

type Text<'a> = Cow<'a, [u8]>;

struct Parser<'a> {
    text: &'a str,
    at: usize,
}

impl<'a> Parser<'a> {
    /// Calls `term` with each name, operator and value, the metric name included.
    fn terms(
        mut self,
        operators: &[&'static str],
        mut term: impl FnMut(Text<'a>, &'static str, Text<'a>) -> Result<()>,
    ) -> Result<()> {
        let metric_label = || Cow::Borrowed(METRIC_NAME.as_bytes());
        let metric = self.bare_name(true);
        if let Some(metric) = metric {
            term(metric_label(), "=", metric.into())?;
        }
        if self.eat("{") {
            while !self.eat("}") {
                let bare = self.bare_name(false);
                let name = bare.map_or_else(|| self.quoted("a label name or `}`"), |name| Ok(name.into()))?;
                match operators.iter().find(|operator| self.eat(operator)) {
                    Some(operator) => term(name, operator, self.quoted("a value in quotes")?)?,
                    None if bare.is_none() => term(metric_label(), "=", name)?,
                    None => return Err(self.expected("an operator such as `=`")),
                }
                if !self.eat(",") && !self.rest().starts_with('}') {
                    return Err(self.expected("`,` or `}`"));
                }
            }
        } else if metric.is_none() {
            return Err(self.expected("a metric name or `{`"));
        }
        if self.rest().is_empty() { Ok(()) } else { Err(self.expected(r#"the end (write unusual names as {"a.b"})"#)) }
    }

    /// What remains, after skipping white space.
    fn rest(&mut self) -> &'a str {
        let rest = self.text[self.at..].trim_start();
        self.at = self.text.len() - rest.len();
        rest
    }

    fn eat(&mut self, token: &str) -> bool {
        let found = self.rest().starts_with(token);
        self.at += if found { token.len() } else { 0 };
        found
    }

    fn expected(&self, expected: &'static str) -> Error {
        Error::Selector { text: self.text.to_owned(), offset: self.at, expected }
    }

    fn bare_name(&mut self, is_metric: bool) -> Option<&'a [u8]> {
        let rest = self.rest().as_bytes();
        let name = &rest[..rest.iter().take_while(|&&byte| is_name_byte(byte, is_metric)).count()];
        (!name.first()?.is_ascii_digit()).then(|| {
            self.at += name.len();
            name
        })
    }

    fn quoted(&mut self, expected: &'static str) -> Result<Text<'a>> {
        let Some(quote @ (b'"' | b'\'' | b'`')) = self.rest().bytes().next() else {
            return Err(self.expected(expected));
        };
        self.at += 1;
        let mut unescaped = Vec::new();
        loop {
            let rest = &self.text.as_bytes()[self.at..];
            let Some(len) = memchr::memchr2(quote, if quote == b'`' { quote } else { b'\\' }, rest) else {
                return Err(self.expected("a closing quote"));
            };
            self.at += len + 1;
            if rest[len] == quote && unescaped.is_empty() {
                return Ok(rest[..len].into());
            }
            unescaped.extend_from_slice(&rest[..len]);
            if rest[len] == quote {
                return Ok(unescaped.into());
            }
            self.escape(&mut unescaped).ok_or_else(|| self.expected(r"an escape (write a backslash as \\)"))?;
        }
    }

    fn escape(&mut self, out: &mut Vec<u8>) -> Option<()> {
        let rest = &self.text[self.at..];
        let letter = rest.bytes().next()?;
        let (digits, radix) = match letter {
            b'x' => (1..3, 16),
            b'u' => (1..5, 16),
            b'U' => (1..9, 16),
            b'0'..=b'7' => (0..3, 8),
            _ => {
                let known = memchr::memchr(letter, b"abtnvfr\\\"'")?;
                out.push(b"\x07\x08\t\n\x0b\x0c\r\\\"'"[known]);
                self.at += 1;
                return Some(());
            }
        };
        let code = u32::from_str_radix(rest.get(digits.clone())?, radix).ok()?;
        match letter {
            b'u' | b'U' => out.extend(char::from_u32(code)?.encode_utf8(&mut [0; 4]).bytes()),
            _ => out.push(u8::try_from(code).ok()?),
        }
        self.at += digits.end;
        Some(())
    }
}

//! Names and labels in OpenMetrics and Prometheus text, quoted names included.

use std::borrow::Cow;

use silverpack::Labels;
use silverpack::series::METRIC_NAME;

use crate::input::Problem;
use crate::input::error::{Outcome, check_room, utf8};

pub(super) type Text<'a> = Cow<'a, [u8]>;

pub(super) fn expected<T>(what: &'static str) -> Outcome<T> {
    Err(Problem::Syntax(what).into())
}

#[inline]
fn is_blank(byte: &u8) -> bool {
    matches!(byte, b' ' | b'\t')
}

/// The rest of a line.
pub(super) struct Scanner<'a> {
    pub(super) rest: &'a [u8],
    /// OpenMetrics allows one space between tokens and none elsewhere.
    pub(super) is_strict: bool,
}

impl<'a> Scanner<'a> {
    #[inline]
    pub(super) fn eat(&mut self, byte: u8) -> bool {
        self.rest.first() == Some(&byte) && self.rest.split_off_first().is_some()
    }

    #[inline]
    fn take_while(&mut self, test: impl Fn(&u8) -> bool) -> &'a [u8] {
        let taken;
        (taken, self.rest) =
            self.rest.split_at(self.rest.iter().position(|byte| !test(byte)).unwrap_or(self.rest.len()));
        taken
    }

    #[inline]
    fn skip_optional_blanks(&mut self) {
        if !self.is_strict {
            self.take_while(is_blank);
        }
    }

    /// Whether there was the space that parts two tokens.
    #[inline]
    pub(super) fn gap(&mut self) -> bool {
        if self.is_strict { self.eat(b' ') } else { !self.take_while(is_blank).is_empty() }
    }

    #[inline]
    pub(super) fn token(&mut self) -> &'a [u8] {
        self.take_while(|byte| !is_blank(byte))
    }

    fn bare_name(&mut self, is_metric: bool) -> Option<&'a [u8]> {
        self.rest.first().filter(|first| !first.is_ascii_digit())?;
        let name = self.take_while(|&byte| byte.is_ascii_alphanumeric() || byte == b'_' || is_metric && byte == b':');
        (!name.is_empty()).then_some(name)
    }

    /// A metric family's name, bare or quoted.
    pub(super) fn family(&mut self) -> Outcome<Text<'a>> {
        self.bare_name(true).map_or_else(|| self.quoted("a metric name"), |name| Ok(name.into()))
    }

    fn quoted(&mut self, what: &'static str) -> Outcome<Text<'a>> {
        if !self.eat(b'"') {
            return expected(what);
        }
        let mut is_escaped = false;
        let is_end = |&byte: &u8| {
            !std::mem::replace(&mut is_escaped, false) && {
                is_escaped = byte == b'\\';
                byte == b'"'
            }
        };
        let Some(len) = self.rest.iter().position(is_end) else { return expected("a closing quote") };
        let text = &self.rest[..len];
        self.rest = &self.rest[len + 1..];
        Ok(unescape(text, true))
    }

    /// The pairs after a `{`, up to and with the `}`. A quoted name alone is the metric's.
    pub(super) fn pairs(&mut self, pairs: &mut Vec<(Text<'a>, Text<'a>)>) -> Outcome {
        self.skip_optional_blanks();
        if self.eat(b'}') {
            return Ok(());
        }
        loop {
            check_room(pairs.len())?;
            let bare = self.bare_name(false);
            let name = bare.map_or_else(|| self.quoted("a label name"), |name| Ok(name.into()))?;
            self.skip_optional_blanks();
            if self.eat(b'=') {
                self.skip_optional_blanks();
                pairs.push((name, self.quoted("a label value in double quotes")?));
                self.skip_optional_blanks();
            } else if bare.is_none() {
                pairs.push((METRIC_NAME.as_bytes().into(), name));
            } else {
                return expected("`=` after a label name");
            }
            let has_comma = self.eat(b',');
            self.skip_optional_blanks();
            if !(has_comma && self.is_strict) && self.eat(b'}') {
                return Ok(());
            }
            if !has_comma {
                return expected("`,` or `}`");
            }
        }
    }

    /// A metric name and any labels.
    pub(super) fn series(&mut self) -> Outcome<Labels> {
        let start = self.rest;
        let mut pairs: Vec<_> =
            self.bare_name(true).map(|name| (METRIC_NAME.as_bytes().into(), name.into())).into_iter().collect();
        let after_name = self.rest;
        self.skip_optional_blanks();
        if self.eat(b'{') {
            self.pairs(&mut pairs)?
        } else {
            self.rest = after_name
        }
        if !pairs.iter().any(|(name, value)| **name == *METRIC_NAME.as_bytes() && !value.is_empty()) {
            return expected("a metric name");
        }
        utf8(&start[..start.len() - self.rest.len()])?;
        Ok(Labels::new(pairs)?)
    }
}

/// Undoes `\\` and `\n`, and `\"` where quotes are escaped. Any other backslash is itself.
pub(super) fn unescape(text: &[u8], has_quotes: bool) -> Text<'_> {
    if !text.contains(&b'\\') {
        return text.into();
    }
    let mut bytes = text.iter().copied().peekable();
    let next = || {
        let byte = bytes.next()?;
        let escaped =
            bytes.next_if(|&next| byte == b'\\' && (matches!(next, b'\\' | b'n') || has_quotes && next == b'"'));
        Some(escaped.map_or(byte, |escaped| if escaped == b'n' { b'\n' } else { escaped }))
    };
    std::iter::from_fn(next).collect()
}

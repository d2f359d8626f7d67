//! Regular expressions as Prometheus reads them: in the syntax of Go's `regexp`, which is RE2's.
//!
//! The `regex` crate's syntax looks the same but is not. There `\w` takes any alphabet, `{` is never plain text, and
//! `[a&&b]` is an intersection. So a pattern is parsed here, and written out again in terms that mean only one thing.

use std::borrow::Cow;
use std::fmt::Write;

use regex::{Error, Regex, RegexBuilder};

/// Go's limit on a count of repeats, and on the product of nested ones.
const MOST_REPEATS: u32 = 1000;
const MOST_DEPTH: usize = 100;
const MOST_COMPILED_BYTES: usize = 128 << 20;
const POSIX_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];
const SURROGATES: std::ops::RangeInclusive<u32> = 0xd800..=0xdfff;
const NOTHING: &str = r"[^\x00-\x{10ffff}]";

type Result<T> = std::result::Result<T, &'static str>;

/// Compiles a pattern that must match a whole value, and in which `.` matches a line break.
pub(super) fn compile(pattern: &str) -> std::result::Result<Regex, Error> {
    let mut parser = Parser { rest: pattern, out: String::new() };
    let parsed = parser.alternatives(Flags { ignores_case: false, is_multiline: false, dot_takes_all: true }, 0);
    parsed.map_err(|problem| {
        Error::Syntax(format!("{problem} at byte {} of `{pattern}`", pattern.len() - parser.rest.len()))
    })?;
    RegexBuilder::new(&format!(r"\A(?:{})\z", parser.out)).size_limit(MOST_COMPILED_BYTES).nest_limit(1000).build()
}

/// A value as Go's `regexp` sees it: each byte that is not UTF-8 counts as one U+FFFD.
pub(super) fn haystack(value: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(value).map(Cow::Borrowed).unwrap_or_else(|_| {
        value
            .utf8_chunks()
            .flat_map(|chunk| chunk.valid().chars().chain(chunk.invalid().iter().map(|_| '\u{fffd}')))
            .collect()
    })
}

#[derive(Clone, Copy)]
struct Flags {
    ignores_case: bool,
    is_multiline: bool,
    dot_takes_all: bool,
}

struct Parser<'a> {
    rest: &'a str,
    out: String,
}

impl<'a> Parser<'a> {
    fn eat(&mut self, token: &str) -> bool {
        self.rest.strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn next_char(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        chars.next().inspect(|_| self.rest = chars.as_str())
    }

    /// Takes the text up to `end`, and that too.
    fn until(&mut self, end: &str) -> Option<&'a str> {
        self.rest.split_once(end).map(|(text, rest)| (text, self.rest = rest).0)
    }

    /// Reads to the end of the group, or at depth 0 of the pattern. Returns the greatest product of nested counts.
    fn alternatives(&mut self, mut flags: Flags, depth: usize) -> Result<u32> {
        if depth > MOST_DEPTH {
            return Err("groups nest too deeply");
        }
        // What an operator would repeat: where that starts in the output, and its own product of counts.
        let (mut operand, mut follows_repeat, mut most) = (None, false, 1);
        loop {
            if let Some((least, limit)) = self.repeat() {
                if std::mem::replace(&mut follows_repeat, true) {
                    return Err("one repeat follows another");
                }
                let (start, inner): (usize, u32) = operand.ok_or("nothing to repeat")?;
                let product = if limit == Some(0) { 1 } else { inner.saturating_mul(limit.unwrap_or(least).max(1)) };
                if product > MOST_REPEATS || limit.is_some_and(|limit| limit < least) {
                    return Err("a count of repeats is out of order, or over 1000");
                }
                let repeated = self.out.split_off(start);
                self.put(format_args!(
                    "(?:{repeated}){{{least},{}}}",
                    limit.map_or(String::new(), |it| it.to_string())
                ));
                operand = Some((start, product));
                continue;
            }
            (follows_repeat, most) = (false, most.max(operand.map_or(1, |(_, product)| product)));
            let start = self.out.len();
            if self.eat("|") {
                self.out.push('|');
                operand = None;
            } else if self.rest.is_empty() || self.rest.starts_with(')') {
                return match (depth, self.eat(")")) {
                    (0, true) => Err("`)` closes no group"),
                    (1.., false) => Err("a `)` is missing"),
                    _ => Ok(most),
                };
            } else if self.eat("(") {
                let mut inner = flags;
                if self.opens_group(&mut inner)? {
                    self.out.push_str("(?:");
                    operand = Some((start, self.alternatives(inner, depth + 1)?));
                    self.out.push(')');
                } else {
                    flags = inner;
                }
            } else if self.eat(r"\Q") {
                for letter in self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest)).chars() {
                    operand = Some((self.out.len(), 1));
                    self.put_set(&range(letter.into(), letter.into()), flags);
                }
            } else {
                self.atom(flags)?;
                operand = Some((start, 1));
            }
        }
    }

    /// Takes an operator such as `*` or `{2,5}?`, and gives its least and greatest counts. Any other `{` is text.
    fn repeat(&mut self) -> Option<(u32, Option<u32>)> {
        let count = |text: &str| {
            let is_plain = !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
            (is_plain && (text == "0" || !text.starts_with('0'))).then(|| text.parse().unwrap_or(u32::MAX))
        };
        let (counts, rest) = match self.rest.split_at_checked(1)? {
            ("*", rest) => ((0, None), rest),
            ("+", rest) => ((1, None), rest),
            ("?", rest) => ((0, Some(1)), rest),
            ("{", rest) => {
                let (inside, rest) =
                    rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit() && letter != ',')?);
                let (least, limit) = inside.split_once(',').unwrap_or((inside, inside));
                ((count(least)?, if limit.is_empty() { None } else { Some(count(limit)?) }), rest.strip_prefix('}')?)
            }
            _ => return None,
        };
        // Whether a repeat is greedy makes no difference to whether a whole value matches.
        self.rest = rest.strip_prefix('?').unwrap_or(rest);
        Some(counts)
    }

    /// Reads any name or flags after a `(`. Returns false for `(?i)` and the like, which only set flags.
    fn opens_group(&mut self, flags: &mut Flags) -> Result<bool> {
        if self.eat("?P<") || self.eat("?<") {
            let is_word =
                |name: &&str| !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            return self.until(">").filter(is_word).map(|_| true).ok_or("a group's name is not a word");
        } else if !self.eat("?") {
            return Ok(true);
        }
        let (mut turns_on, mut has_flag) = (true, false);
        loop {
            match self.next_char() {
                Some('i') => flags.ignores_case = turns_on,
                Some('m') => flags.is_multiline = turns_on,
                Some('s') => flags.dot_takes_all = turns_on,
                Some('U') => {}
                Some('-') if turns_on => {
                    (turns_on, has_flag) = (false, false);
                    continue;
                }
                Some(end @ (':' | ')')) if turns_on || has_flag => return Ok(end == ':'),
                _ => return Err("unknown flags; look-ahead and look-behind are not supported"),
            }
            has_flag = true;
        }
    }

    fn atom(&mut self, flags: Flags) -> Result<()> {
        let fixed = [
            ("^", if flags.is_multiline { "(?m:^)" } else { r"\A" }),
            ("$", if flags.is_multiline { "(?m:$)" } else { r"\z" }),
            (".", if flags.dot_takes_all { "(?s:.)" } else { r"[^\n]" }),
            (r"\A", r"\A"),
            (r"\z", r"\z"),
            (r"\b", r"(?-u:\b)"),
            (r"\B", r"(?-u:\B)"),
        ];
        if let Some((_, meaning)) = fixed.into_iter().find(|(token, _)| self.eat(token)) {
            self.out.push_str(meaning);
            return Ok(());
        }
        let set = match self.named_class()? {
            Some(set) => set,
            None if self.eat("[") => self.class()?,
            None => self.letter().map(|letter| range(letter, letter))?,
        };
        self.put_set(&set, flags);
        Ok(())
    }

    /// Reads the rest of a class such as `[^a-z\d]`.
    fn class(&mut self) -> Result<String> {
        let mut set = String::from(if self.eat("^") { "[^" } else { "[" });
        let opening = set.len();
        // A `]` that comes first is itself.
        while set.len() == opening || !self.eat("]") {
            if self.rest.is_empty() {
                return Err("a `]` is missing");
            } else if let Some((name, rest)) = self.rest.strip_prefix("[:").and_then(|rest| rest.split_once(":]")) {
                POSIX_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)).then_some(()).ok_or("unknown class")?;
                (set, self.rest) = (format!("{set}[:{name}:]"), rest);
            } else if let Some(named) = self.named_class()? {
                set += &named;
            } else {
                let first = self.letter()?;
                let is_range = self.rest.len() > 1 && !self.rest.starts_with("-]") && self.eat("-");
                let last = if is_range { self.letter()? } else { first };
                set += &(first <= last).then(|| range(first, last)).ok_or("a range is out of order")?;
            }
        }
        Ok(set + "]")
    }

    /// Takes a class such as `\d` or `\p{Greek}`.
    fn named_class(&mut self) -> Result<Option<String>> {
        let perl = [("d", "0-9"), ("s", r"\t\n\f\r "), ("w", "0-9A-Za-z_")];
        let Some((kind, rest)) = self.rest.strip_prefix('\\').and_then(|rest| rest.split_at_checked(1)) else {
            return Ok(None);
        };
        let negation = |is_negated| if is_negated { "^" } else { "" };
        let is_upper = kind != kind.to_ascii_lowercase();
        if let Some((_, members)) = perl.into_iter().find(|(name, _)| name.eq_ignore_ascii_case(kind)) {
            self.rest = rest;
            return Ok(Some(format!("[{}{members}]", negation(is_upper))));
        } else if !kind.eq_ignore_ascii_case("p") {
            return Ok(None);
        }
        self.rest = rest;
        let name = if self.eat("{") { self.until("}").map(String::from) } else { self.next_char().map(String::from) };
        let name = name.ok_or("a class has no name")?;
        let bare = name.strip_prefix('^').unwrap_or(&name);
        // Go knows general categories and scripts, and none of Unicode's other properties.
        let members =
            [format!(r"\p{{gc={bare}}}"), format!(r"\p{{sc={bare}}}")].into_iter().find(|it| Regex::new(it).is_ok());
        let is_word = bare.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"_- ".contains(&byte));
        let members = members.filter(|_| is_word).ok_or("unknown class")?;
        Ok(Some(format!("[{}{members}]", negation(is_upper == (bare == name)))))
    }

    /// The code point of a character, plain or escaped.
    fn letter(&mut self) -> Result<u32> {
        let is_escaped = self.eat("\\");
        let is_octal = |text: &str| text.starts_with(|digit: char| digit.is_digit(8));
        let number = |digits: &str, radix| {
            digits.chars().all(|digit| digit.is_digit(radix)).then(|| u32::from_str_radix(digits, radix).ok())?
        };
        let code = match self.next_char().ok_or("it ends in a backslash")? {
            plain if !is_escaped || plain.is_ascii() && !plain.is_ascii_alphanumeric() => Some(plain.into()),
            // A lone digit would be a backreference.
            first @ '0'..='7' if first == '0' || is_octal(self.rest) => {
                let more = std::iter::from_fn(|| is_octal(self.rest).then(|| self.next_char())?).take(2);
                number(&[first].into_iter().chain(more).collect::<String>(), 8)
            }
            'x' if self.eat("{") => {
                self.until("}").and_then(|digits| number(digits, 16)).filter(|&code| code <= char::MAX.into())
            }
            'x' => self
                .rest
                .split_at_checked(2)
                .and_then(|(digits, rest)| number(digits, 16).inspect(|_| self.rest = rest)),
            control => "afnrtv".find(control).map(|position| b"\x07\x0c\n\r\t\x0b"[position].into()),
        };
        code.ok_or("unknown escape")
    }

    fn put_set(&mut self, set: &str, flags: Flags) {
        self.put(format_args!("(?{}:{set})", if flags.ignores_case { "i" } else { "-i" }));
    }

    fn put(&mut self, text: std::fmt::Arguments<'_>) {
        self.out.write_fmt(text).expect("a String takes every write");
    }
}

/// The class of these code points. Go allows surrogates, though no text has them.
fn range(first: u32, last: u32) -> String {
    let first = if SURROGATES.contains(&first) { SURROGATES.end() + 1 } else { first };
    let last = if SURROGATES.contains(&last) { SURROGATES.start() - 1 } else { last };
    if first > last { NOTHING.into() } else { format!(r"[\x{{{first:x}}}-\x{{{last:x}}}]") }
}

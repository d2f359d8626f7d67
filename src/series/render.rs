//! Label sets as text: `up{instance="a:80",job="node"}`, always a valid selector.

use std::borrow::Cow;
use std::fmt;
use std::io::Write;

use super::labels::{Labels, LabelsRef, METRIC_NAME, unescape};

impl LabelsRef<'_> {
    /// Appends the series as UTF-8 text, with labels sorted by name and quoted as in Prometheus 3.
    pub fn write_text(self, out: &mut Vec<u8>) {
        let mut fields = self.fields().peekable();
        let mut separator = b'{';
        match fields.next_if(|(name, _)| *name == METRIC_NAME.as_bytes()) {
            Some((_, metric)) if is_bare(metric, true) => out.extend_from_slice(metric),
            Some((_, metric)) => {
                out.push(std::mem::replace(&mut separator, b','));
                write_quoted(metric, out);
            }
            None if fields.peek().is_none() => out.extend_from_slice(b"{}"),
            None => {}
        }
        // `le` comes last in the key, so it is written there and then rotated into its place.
        let mut bucket_place = None;
        let first = out.len();
        let opener = separator;
        for (name, value) in fields {
            let start = out.len();
            out.push(b',');
            if is_bare(name, false) {
                out.extend_from_slice(name)
            } else {
                write_quoted(name, out)
            }
            out.push(b'=');
            write_quoted(value, out);
            separator = b',';
            match bucket_place {
                None if name > &b"le"[..] => bucket_place = Some(start),
                Some(place) if name == b"le" => {
                    let len = out.len() - start;
                    out[place..].rotate_right(len);
                }
                _ => {}
            }
        }
        if let Some(byte) = out.get_mut(first) {
            *byte = opener;
        }
        if separator == b',' {
            out.push(b'}');
        }
    }
}

/// Whether a name needs no quotes. Only metric names may hold colons.
#[inline]
pub(crate) fn is_bare(name: &[u8], is_metric: bool) -> bool {
    let plain = name.iter().fold(true, |plain, &byte| plain & is_name_byte(byte, is_metric));
    plain && name.first().is_some_and(|first| !first.is_ascii_digit())
}

#[inline]
pub(super) fn is_name_byte(byte: u8, is_metric: bool) -> bool {
    byte.is_ascii_alphanumeric() | (byte == b'_') | (is_metric & (byte == b':'))
}

#[inline]
pub(super) fn write_quoted(field: &[u8], out: &mut Vec<u8>) {
    out.push(b'"');
    let is_plain = |byte: u8| (b' '..0x7f).contains(&byte) & (byte != b'"') & (byte != b'\\');
    if field.iter().fold(true, |plain, &byte| plain & is_plain(byte)) {
        out.extend_from_slice(field);
    } else {
        write_escaped(&unescape(field), out);
    }
    out.push(b'"');
}

fn write_escaped(bytes: &[u8], out: &mut Vec<u8>) {
    for chunk in bytes.utf8_chunks() {
        for byte in chunk.valid().bytes() {
            match byte {
                b'"' | b'\\' => out.extend([b'\\', byte]),
                0x07..=0x0d => out.extend([b'\\', b"abtnvfr"[usize::from(byte - 0x07)]]),
                ..0x20 | 0x7f => write_hex(byte, out),
                _ => out.push(byte),
            }
        }
        chunk.invalid().iter().for_each(|&byte| write_hex(byte, out));
    }
}

fn write_hex(byte: u8, out: &mut Vec<u8>) {
    write!(out, "\\x{byte:02x}").expect("a Vec takes every write");
}

/// A label name or value as text, with any invalid UTF-8 shown as `\xNN`.
pub fn label_text(bytes: &[u8]) -> Cow<'_, str> {
    std::str::from_utf8(bytes).map(Cow::Borrowed).unwrap_or_else(|_| {
        bytes.utf8_chunks().map(|chunk| format!("{}{}", chunk.valid(), chunk.invalid().escape_ascii())).collect()
    })
}

impl fmt::Display for LabelsRef<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let mut text = Vec::new();
        self.write_text(&mut text);
        f.pad(&String::from_utf8_lossy(&text))
    }
}

impl fmt::Display for Labels {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_ref().fmt(f)
    }
}

impl<Key> fmt::Debug for Labels<Key>
where
    Self: fmt::Display,
{
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}

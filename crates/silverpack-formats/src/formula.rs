//! Keeps text in CSV from being run by a spreadsheet, with a `'` in front that can be taken off again exactly.

use crate::input::number;

pub(crate) const GUARD: u8 = b'\'';

/// Whether a spreadsheet would run `text`. Text that only looks guarded needs a guard too, or it would lose its `'`.
pub(crate) fn needs_guard(text: &[u8]) -> bool {
    match &text[text.iter().take_while(|&&byte| byte == GUARD).count()..] {
        [b'=' | b'@' | b'\t' | b'\r', ..] => true,
        signed @ [b'+' | b'-', _, ..] => number::float(signed).is_none(),
        _ => false,
    }
}

pub(crate) fn guarded(text: &str) -> std::borrow::Cow<'_, str> {
    if needs_guard(text.as_bytes()) { format!("{}{text}", char::from(GUARD)).into() } else { text.into() }
}

pub(crate) fn unguarded(text: &[u8]) -> &[u8] {
    text.strip_prefix(&[GUARD]).filter(|rest| needs_guard(rest)).unwrap_or(text)
}

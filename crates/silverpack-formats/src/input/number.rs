//! Numbers as programs and people write them.

use silverpack::series::{STALE_BITS, Value};

use super::DecimalMark;
use crate::output::PLAIN_NAN_BITS;

/// Integers of fewer digits than this always fit in a double.
pub(super) const EXACT_DIGITS: usize = 16;

/// A decimal number or a special value. One too large for a double is neither.
#[inline(always)]
pub(crate) fn float(text: &[u8]) -> Option<f64> {
    short_decimal(text).or_else(|| any_float(text))
}

/// Up to eight digits and point, as most readings are, with no branch for each digit.
/// The digits and the power of ten are both exact doubles, so their quotient is rounded rightly.
#[inline(always)]
fn short_decimal(text: &[u8]) -> Option<f64> {
    const ONES: u64 = 0x0101_0101_0101_0101;
    let is_negative = *text.first()? == b'-';
    let text = &text[usize::from(is_negative)..];
    let len = text.len();
    let bytes = match text.first_chunk().zip(text.last_chunk()) {
        _ if len > 8 => return None,
        Some((&head, &tail)) => {
            u64::from(u32::from_le_bytes(head)) | u64::from(u32::from_le_bytes(tail)) << (8 * (len - 4))
        }
        None => {
            u64::from(*text.first()?)
                | u64::from(text[len / 2]) << (8 * (len / 2))
                | u64::from(text[len - 1]) << (8 * (len - 1))
        }
    };
    // The last digit goes in the top byte, with zeros before the first.
    let digits = (bytes ^ (ONES * 0x30)) << (8 * (8 - len));
    let differences = digits ^ (ONES * u64::from(b'.' ^ 0x30));
    let points = differences.wrapping_sub(ONES) & !differences & (ONES * 0x80);
    let up_to_point = if points == 0 { 0 } else { points ^ (points - 1) };
    let digits = (digits << 8 & up_to_point) | (digits & !up_to_point);
    if (digits.wrapping_add(ONES * 0x76) | digits) & (ONES * 0x80) != 0 || len == 1 && points != 0 {
        return None;
    }
    let pairs = (digits.wrapping_mul(10 << 8 | 1) >> 8) & 0x00ff_00ff_00ff_00ff;
    let fours = (pairs.wrapping_mul(100 << 16 | 1) >> 16) & 0x0000_ffff_0000_ffff;
    let whole = (fours.wrapping_mul(10_000 << 32 | 1) >> 32) as u32;
    let scale = [1e7, 1e6, 1e5, 1e4, 1e3, 1e2, 1e1, 1.0, 1.0][points.trailing_zeros() as usize / 8];
    Some(f64::from_bits((f64::from(whole) / scale).to_bits() | u64::from(is_negative) << 63))
}

fn any_float(text: &[u8]) -> Option<f64> {
    match fast_float2::parse::<f64, _>(text) {
        Ok(value) if value.is_finite() => Some(value),
        _ => special(text),
    }
}

/// `NaN`, `+Inf`, `-Inf`, `stale` or `NaN(0x…)`.
pub(super) fn special(text: &[u8]) -> Option<f64> {
    let (is_negative, word) = split_sign(text);
    let is = |name: &[u8]| word.eq_ignore_ascii_case(name);
    if is(b"nan") {
        Some(f64::from_bits(PLAIN_NAN_BITS))
    } else if is(b"inf") || is(b"infinity") {
        Some(if is_negative { f64::NEG_INFINITY } else { f64::INFINITY })
    } else if text == b"stale" {
        Some(f64::from_bits(STALE_BITS))
    } else {
        let digits = std::str::from_utf8(text.strip_prefix(b"NaN(0x")?.strip_suffix(b")")?).ok()?;
        u64::from_str_radix(digits, 16).ok().map(f64::from_bits).filter(|value| value.is_nan())
    }
}

/// Whether there is a minus, and what follows any sign.
#[inline]
pub(super) fn split_sign(text: &[u8]) -> (bool, &[u8]) {
    match text {
        [sign @ (b'-' | b'+'), rest @ ..] => (*sign == b'-', rest),
        _ => (false, text),
    }
}

#[inline]
pub(crate) fn is_digits(text: &[u8]) -> bool {
    !text.is_empty() && text.iter().all(u8::is_ascii_digit)
}

/// The value of at most 19 digits.
#[inline]
pub(crate) fn digits(text: &[u8]) -> Option<u64> {
    let add = |sum: u64, byte: &u8| byte.is_ascii_digit().then(|| sum * 10 + u64::from(byte - b'0'));
    (1..=19).contains(&text.len()).then(|| text.iter().try_fold(0, add))?
}

/// An integer that fits in 64 bits, signed if it can be.
#[inline]
pub(super) fn integer(text: &[u8]) -> Option<Value<'static>> {
    let text = std::str::from_utf8(Some(text).filter(|text| is_digits(split_sign(text).1))?).ok()?;
    text.parse().map(Value::Int).or_else(|_| text.parse().map(Value::Uint)).ok()
}

/// A double, unless the text is an integer that a double would round.
#[inline]
pub(super) fn float_or_exact(text: &[u8]) -> Option<Value<'static>> {
    let value = float(text)?;
    if text.len() < EXACT_DIGITS || value.abs() < (1u64 << 53) as f64 {
        return Some(Value::Float(value));
    }
    Some(match integer(text) {
        Some(Value::Int(exact)) if value as i128 != i128::from(exact) => Value::Int(exact),
        Some(Value::Uint(exact)) if value as i128 != i128::from(exact) => Value::Uint(exact),
        _ => Value::Float(value),
    })
}

/// Whether `value` only approximates the integer in `text`.
pub(super) fn is_rounded(text: &[u8], value: f64) -> bool {
    let digits = split_sign(text).1;
    let (value, width) = (value.abs(), digits.len().min(400));
    // Some programs print a large double in full, and others its shortest digits with zeros behind them.
    is_digits(digits)
        && [format!("{value:0width$.0}"), format!("{value:0width$}")].iter().all(|it| it.as_bytes() != digits)
}

/// Rewrites a number with this decimal mark, and perhaps grouped thousands, as programs write it.
pub(super) fn normalize(text: &[u8], mark: DecimalMark, out: &mut Vec<u8>) -> Option<()> {
    let (decimal, grouping) = if mark == DecimalMark::Point { ('.', ',') } else { (',', '.') };
    let text = std::str::from_utf8(text).ok()?;
    let unsigned = text.strip_prefix(['-', '+', '−']).unwrap_or(text);
    let (whole, rest) = unsigned.split_at(unsigned.find([decimal, 'e', 'E']).unwrap_or(unsigned.len()));
    out.clear();
    out.extend(text.starts_with(['-', '−']).then_some(b'-'));
    let mut groups = whole.split([grouping, ' ', '\u{a0}', '\u{202f}', '\'', '’']);
    let first = groups.next().filter(|first| first.bytes().all(|byte| byte.is_ascii_digit()))?;
    out.extend(first.bytes());
    for group in groups {
        let is_thousands = group.len() == 3 && is_digits(group.as_bytes()) && (1..=3).contains(&first.len());
        out.extend((is_thousands && !first.starts_with('0')).then_some(group)?.bytes());
    }
    out.extend(rest.bytes().map(|byte| if byte == decimal as u8 { b'.' } else { byte }));
    (!rest.contains(grouping) && float(out).is_some()).then_some(())
}

/// The bare number in `$12.50`, `45%`, `(3.25)`, `3.25-` or `21.5 °C`.
pub(super) fn without_ornaments(text: &[u8]) -> Option<&[u8]> {
    let text = std::str::from_utf8(text).ok()?;
    let is_unit = |unit: &str| unit.chars().count() <= 4 && !unit.contains(|c: char| c.is_ascii_digit());
    let number =
        text.rsplit_once([' ', '°', '\u{a0}']).filter(|(_, unit)| is_unit(unit)).map_or(text, |(number, _)| number);
    let bare = number.trim_matches(['$', '€', '£', '¥', '%', '(', ')', '-', '<', '>', ' ', '\u{a0}']);
    (bare.len() < text.len()).then_some(bare.as_bytes())
}

/// `true` or `false`, in any case.
#[inline]
pub(super) fn boolean(text: &[u8]) -> Option<bool> {
    let is_true = text.eq_ignore_ascii_case(b"true");
    (is_true || text.eq_ignore_ascii_case(b"false")).then_some(is_true)
}

/// Other words for true and false, in turn. They are booleans only in a column that has nothing else.
pub(super) const FLAG_WORDS: [&str; 6] = ["t", "f", "T", "F", "yes", "no"];

/// The position of `text` in [`FLAG_WORDS`].
pub(super) fn flag_word(text: &[u8]) -> Option<usize> {
    FLAG_WORDS
        .iter()
        .position(|word| word.as_bytes() == text || word.len() > 1 && text.eq_ignore_ascii_case(word.as_bytes()))
}

/// How tables say that there is no value.
#[inline]
pub(super) fn is_missing(text: &[u8]) -> bool {
    matches!(text, b"" | b"NA" | b"N/A" | b"n/a" | b"#N/A" | b"<NA>" | b"null" | b"NULL" | b"None" | b"\\N")
}

#[cfg(test)]
mod tests {
    #[test]
    fn short_decimals_equal_the_standard_parser() {
        let alphabet = b"00123456789..-/:e\xff";
        let mut state = 1u64;
        let mut random = |below: usize| {
            state = state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            (state >> 33) as usize % below
        };
        for _ in 0..200_000 {
            let text: Vec<_> = (0..random(11)).map(|_| alphabet[random(alphabet.len())]).collect();
            let expected =
                str::from_utf8(&text).ok().and_then(|text| text.parse::<f64>().ok()).filter(|it| it.is_finite());
            assert_eq!(super::float(&text).map(f64::to_bits), expected.map(f64::to_bits), "{}", text.escape_ascii());
        }
    }
}

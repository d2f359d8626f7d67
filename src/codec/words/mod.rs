//! Sequences of 64-bit words, as a few transforms composed over [`ints`](super::ints).
//!
//! A sequence opens with a byte for its [`Form`]. The encoder tries the forms that could suit the
//! values and keeps the smallest; every form gives back the exact bits.

mod decimal;
mod dictionary;
pub(crate) mod difference;
mod encode;
mod runs;
mod xor;

pub(crate) use decimal::{read_literal, write_literal};
pub(crate) use encode::{Meaning, count_changes, encode, encode_counted};
use fearless_simd::Simd;

use super::ints;
use super::scratch::for_decoding;
use crate::bits::Cursor;
use crate::simd::{vectorized, with_features};
use crate::{Damage, Fault, SimdLevel, bulk};

/// How deeply forms may nest: runs of dictionary entries that are decimals.
const MAX_DEPTH: usize = 3;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
enum Form {
    /// One word, repeated.
    Constant,
    /// The words themselves, as integers.
    Integers,
    /// Floats as integers over a divisor.
    Decimal,
    /// The same, with each one's error in units of the last place.
    NearDecimal,
    /// The lengths of runs, and one word for each.
    Runs,
    /// The distinct words, and indexes into them.
    Dictionary,
    /// Gorilla's value code.
    Xor,
}

const FORMS: [(Form, &str); 7] = [
    (Form::Constant, "constant"),
    (Form::Integers, "integers"),
    (Form::Decimal, "decimal"),
    (Form::NearDecimal, "near-decimal"),
    (Form::Runs, "runs"),
    (Form::Dictionary, "dictionary"),
    (Form::Xor, "xor"),
];

/// The name of the outermost form of an encoded sequence.
pub(crate) fn form_name(encoded: &[u8]) -> &'static str {
    encoded.first().and_then(|&id| FORMS.get(usize::from(id))).map_or("unknown", |(_, name)| name)
}

/// Decodes as many words as `out` holds, at most [`MAX_VALUES`](super::MAX_VALUES).
pub(crate) fn decode(level: SimdLevel, cursor: &mut Cursor<'_>, out: &mut [u64]) -> Result<(), Damage> {
    for_decoding(|scratch| vectorized!(level, simd => decode_nested(simd, cursor, 1, out, scratch)))
}

fn decode_nested<S: Simd>(
    simd: S,
    cursor: &mut Cursor<'_>,
    depth: usize,
    out: &mut [u64],
    scratch: &mut [u64],
) -> Result<(), Damage> {
    with_features!(simd, simd => {
        if out.is_empty() {
            return Ok(());
        }
        let id = cursor.byte()?;
        let unknown = || Fault::Unknown { what: "value form", id: id.into() }.at(cursor.position());
        match FORMS.get(usize::from(id)).ok_or_else(unknown)?.0 {
            Form::Constant => read_literal(cursor).map(|word| bulk::fill_inline(out, word)),
            Form::Integers => ints::decode_with(simd, cursor, None, out, scratch),
            form @ (Form::Decimal | Form::NearDecimal) => decimal::decode(simd, cursor, form == Form::NearDecimal, out, scratch),
            Form::Runs | Form::Dictionary if depth == MAX_DEPTH => Err(cursor.invalid("nesting of value forms")),
            Form::Runs => runs::decode(simd, cursor, depth, out, scratch),
            Form::Dictionary => dictionary::decode(simd, cursor, depth, out, scratch),
            Form::Xor => xor::decode(cursor, out),
        }
    })
}

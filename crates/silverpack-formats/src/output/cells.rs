//! One Arrow column as text, cell by cell. Nested values are JSON in every style.

use std::ops::Range;

use arrow_array::cast::AsArray;
use arrow_array::types::{Float32Type, Float64Type, Int32Type, Int64Type, UInt64Type};
use arrow_array::{Array, GenericListArray, OffsetSizeTrait};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_cast::display::{ArrayFormatter, FormatOptions};
use arrow_schema::{ArrowError, DataType};
use silverpack::scan::{histogram_rows, histogram_type};
use silverpack::series::STALE_BITS;

use super::text::{Clock, push_csv, push_float, push_integer, push_json};

type Result<T> = std::result::Result<T, ArrowError>;

/// Where the text will stand.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Style {
    /// Before a person's eyes: no quotes, and one spelling for every NaN.
    Plain,
    Csv,
    Json,
}

impl Style {
    pub(super) fn push_text(self, text: &str, out: &mut Vec<u8>) {
        match self {
            Self::Plain => out.extend_from_slice(text.as_bytes()),
            Self::Csv => push_csv(text.as_bytes(), out),
            Self::Json => push_json(text, out),
        }
    }

    /// Opens or closes text that needs no escapes.
    #[inline]
    fn push_quote(self, out: &mut Vec<u8>) {
        if self == Self::Json {
            out.push(b'"');
        }
    }

    fn push_float(self, value: f64, out: &mut Vec<u8>) {
        if value.is_finite() {
            push_float(value, self != Self::Plain, out);
        } else if self == Self::Plain && value.is_nan() && value.to_bits() != STALE_BITS {
            out.extend_from_slice(b"NaN");
        } else {
            self.push_quote(out);
            push_float(value, false, out);
            self.push_quote(out);
        }
    }
}

pub(super) struct Cells<'a> {
    nulls: Option<NullBuffer>,
    style: Style,
    values: Values<'a>,
}

type Render<'a> = Box<dyn FnMut(usize, &mut Vec<u8>) -> Result<()> + 'a>;

/// The types of a default scan have their own arms, which inline into the loop over rows.
enum Values<'a> {
    /// Each entry is rendered once, when first used.
    Dictionary {
        keys: ScalarBuffer<i32>,
        entries: Box<Cells<'a>>,
        places: Vec<Range<usize>>,
        text: Vec<u8>,
    },
    Times {
        times: ScalarBuffer<i64>,
        clock: Clock,
        is_utc: bool,
    },
    Floats {
        values: &'a [f64],
        last: LastFloat,
    },
    Other(Render<'a>),
}

/// The text of the latest float, since most samples repeat the one before.
#[derive(Default)]
pub(super) struct LastFloat {
    bits: Option<u64>,
    text: [u8; 32],
    len: usize,
}

impl LastFloat {
    #[inline]
    pub(super) fn push(&mut self, value: f64, out: &mut Vec<u8>, render: impl FnOnce(f64, &mut Vec<u8>)) {
        let start = out.len();
        if self.bits == Some(value.to_bits()) && self.len > 0 {
            // A copy of fixed size is one instruction.
            out.extend_from_slice(&self.text);
            return out.truncate(start + self.len);
        }
        render(value, out);
        // The text is kept only once a value has come twice, which spares series that always change.
        self.len = if self.bits.replace(value.to_bits()) == Some(value.to_bits()) { out.len() - start } else { 0 };
        if self.len > 0 {
            self.text[..self.len].copy_from_slice(&out[start..]);
        }
    }
}

impl<'a> Cells<'a> {
    pub(super) fn new(array: &'a dyn Array, style: Style) -> Result<Self> {
        let values = match array.data_type() {
            DataType::Float64 => {
                Values::Floats { values: array.as_primitive::<Float64Type>().values(), last: LastFloat::default() }
            }
            DataType::Timestamp(unit, zone) if matches!(zone.as_deref(), None | Some("UTC" | "+00:00")) => {
                Values::Times { times: raw_times(array), clock: Clock::new(*unit), is_utc: zone.is_some() }
            }
            DataType::Dictionary(..) => {
                let dictionary = array.as_any_dictionary();
                let keys = arrow_cast::cast(dictionary.keys(), &DataType::Int32)?;
                Values::Dictionary {
                    keys: keys.as_primitive::<Int32Type>().values().clone(),
                    entries: Self::new(dictionary.values(), style)?.into(),
                    places: vec![0..0; dictionary.values().len()],
                    text: Vec::new(),
                }
            }
            _ => Values::Other(renderer(array, style)?),
        };
        Ok(Self { nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0), style, values })
    }

    #[inline(always)]
    pub(super) fn push(&mut self, row: usize, out: &mut Vec<u8>) -> Result<()> {
        let style = self.style;
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            if style == Style::Json {
                out.extend_from_slice(b"null");
            }
            return Ok(());
        }
        match &mut self.values {
            Values::Dictionary { keys, entries, places, text } => {
                let key = keys[row] as usize;
                if places[key].is_empty() {
                    places[key] = entries.push_entry(key, text)?;
                }
                out.extend_from_slice(&text[places[key].clone()]);
            }
            Values::Times { times, clock, is_utc } => {
                style.push_quote(out);
                clock.push(times[row], out);
                if *is_utc {
                    out.push(b'Z');
                }
                style.push_quote(out);
            }
            Values::Floats { values, last } => last.push(values[row], out, |value, out| style.push_float(value, out)),
            Values::Other(render) => render(row, out)?,
        }
        Ok(())
    }

    /// As [`push`](Self::push), out of line. Returns where the text is.
    #[inline(never)]
    pub(super) fn push_entry(&mut self, row: usize, out: &mut Vec<u8>) -> Result<Range<usize>> {
        let start = out.len();
        self.push(row, out)?;
        Ok(start..out.len())
    }
}

/// The counts in a timestamp array of any unit.
pub(super) fn raw_times(array: &dyn Array) -> ScalarBuffer<i64> {
    let data = array.to_data();
    ScalarBuffer::new(data.buffers()[0].clone(), data.offset(), data.len())
}

fn renderer(array: &dyn Array, style: Style) -> Result<Render<'_>> {
    fn simple<'a>(push: impl Fn(usize, &mut Vec<u8>) + 'a) -> Render<'a> {
        Box::new(move |row, out| {
            push(row, out);
            Ok(())
        })
    }
    Ok(match array.data_type() {
        DataType::Int64 => simple(|row, out| push_integer(array.as_primitive::<Int64Type>().value(row), out)),
        DataType::UInt64 => simple(|row, out| push_integer(array.as_primitive::<UInt64Type>().value(row), out)),
        DataType::Utf8 => simple(move |row, out| style.push_text(array.as_string::<i32>().value(row), out)),
        DataType::Utf8View => simple(move |row, out| style.push_text(array.as_string_view().value(row), out)),
        DataType::Float16 | DataType::Float32 => {
            let floats = arrow_cast::cast(array, &DataType::Float32)?;
            simple(move |row, out| match floats.as_primitive::<Float32Type>().value(row) {
                value if value.is_finite() => out.extend_from_slice(zmij::Buffer::new().format(value).as_bytes()),
                value => style.push_float(value.into(), out),
            })
        }
        DataType::Struct(_) | DataType::List(_) | DataType::LargeList(_) if style == Style::Csv => {
            let (mut render, mut json) = (renderer(array, Style::Json)?, Vec::new());
            Box::new(move |row, out| {
                json.clear();
                render(row, &mut json).map(|()| push_csv(&json, out))
            })
        }
        DataType::Struct(_) if *array.data_type() == histogram_type() => {
            let histograms = histogram_rows(array)?;
            simple(move |row, out| out.extend(histograms[row].iter().flat_map(|it| it.to_string().into_bytes())))
        }
        DataType::Struct(fields) => {
            let names = fields.iter().map(|field| field.name().as_str());
            let mut object = super::rows::Row::new(names, array.as_struct().columns(), Style::Json)?;
            Box::new(move |row, out| object.push(row, out))
        }
        DataType::List(_) => list(array.as_list::<i32>())?,
        DataType::LargeList(_) => list(array.as_list::<i64>())?,
        other => {
            let is_literal = other.is_numeric() || *other == DataType::Boolean;
            let style = if is_literal { Style::Plain } else { style };
            let formatter = ArrayFormatter::try_new(array, &FormatOptions::new().with_display_error(false))?;
            Box::new(move |row, out| formatter.value(row).try_to_string().map(|text| style.push_text(&text, out)))
        }
    })
}

fn list<O: OffsetSizeTrait>(array: &GenericListArray<O>) -> Result<Render<'_>> {
    let (mut items, offsets) = (Cells::new(array.values(), Style::Json)?, array.value_offsets());
    Ok(Box::new(move |row, out| {
        out.push(b'[');
        for (position, item) in (offsets[row].as_usize()..offsets[row + 1].as_usize()).enumerate() {
            out.extend((position > 0).then_some(b','));
            items.push(item, out)?;
        }
        out.push(b']');
        Ok(())
    }))
}

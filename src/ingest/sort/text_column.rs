//! Arrow's many layouts of text, read alike.

use arrow_array::cast::AsArray;
use arrow_array::types::Int32Type;
use arrow_array::{Array, LargeStringArray, StringArray, StringViewArray};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;

/// A column of strings of any layout, or a dictionary of them.
pub struct TextColumn<'a> {
    strings: Strings<'a>,
    keys: Option<ScalarBuffer<i32>>,
    nulls: Option<NullBuffer>,
}

enum Strings<'a> {
    Small(&'a StringArray),
    Large(&'a LargeStringArray),
    View(&'a StringViewArray),
    Absent,
}

impl<'a> TextColumn<'a> {
    /// Views `array`, if it holds text or only nulls.
    pub fn new(array: &'a dyn Array) -> Option<Self> {
        let dictionary = array.as_any_dictionary_opt();
        let values = dictionary.map_or(array, |dictionary| dictionary.values());
        let strings = match values.data_type() {
            DataType::Utf8 => Strings::Small(values.as_string()),
            DataType::LargeUtf8 => Strings::Large(values.as_string()),
            DataType::Utf8View => Strings::View(values.as_string_view()),
            DataType::Null => Strings::Absent,
            _ => return None,
        };
        let keys = dictionary.filter(|_| !values.is_empty()).map(|dictionary| {
            dictionary.keys().as_primitive_opt::<Int32Type>().map_or_else(
                || dictionary.normalized_keys().into_iter().map(|key| key as i32).collect(),
                |keys| keys.values().clone(),
            )
        });
        Some(Self { strings, keys, nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0) })
    }

    /// The text in `row`, unless it is null. Panics if there is no such row.
    #[inline]
    pub fn get(&self, row: usize) -> Option<&'a str> {
        if self.nulls.as_ref().is_some_and(|nulls| nulls.is_null(row)) {
            return None;
        }
        let index = self.keys.as_ref().map_or(row, |keys| keys[row] as usize);
        match self.strings {
            Strings::Small(strings) => Some(strings.value(index)),
            Strings::Large(strings) => Some(strings.value(index)),
            Strings::View(strings) => Some(strings.value(index)),
            Strings::Absent => None,
        }
    }

    /// The first row after `row`, up to `end`, whose text may differ from its own.
    #[inline]
    pub(crate) fn end_of_repeat(&self, row: usize, end: usize) -> usize {
        let Some(keys) = &self.keys else {
            let text = self.get(row);
            return (row + 1..end).find(|&next| self.get(next) != text).unwrap_or(end);
        };
        let (key, mut next) = (keys[row], row + 1);
        while keys[next..end].first_chunk::<16>().is_some_and(|keys| *keys == [key; 16]) {
            next += 16;
        }
        next += keys[next..end].iter().take_while(|&&other| other == key).count();
        match &self.nulls {
            Some(nulls) => (row + 1..next).find(|&other| nulls.is_null(other) != nulls.is_null(row)).unwrap_or(next),
            None => next,
        }
    }
}

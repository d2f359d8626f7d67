//! Guards the text columns of a batch that is to become CSV.

use std::sync::Arc;

use arrow_array::cast::AsArray;
use arrow_array::{ArrayRef, LargeStringArray};
use arrow_schema::{ArrowError, DataType};
use silverpack::ingest::sort::TextColumn;
use silverpack::series::{Omission, Tally};

use crate::formula::{guarded, needs_guard};

pub(super) const GUARDED: Omission =
    Omission("text cells got a leading ', so that no spreadsheet runs them (--raw-text leaves it out)");

fn count(array: &ArrayRef) -> usize {
    let count_in = |texts: TextColumn<'_>| {
        (0..array.len()).filter_map(|row| texts.get(row)).filter(|text| needs_guard(text.as_bytes())).count()
    };
    TextColumn::new(array).map_or(0, count_in)
}

/// The column with a guard on each text that needs one.
pub(super) fn column(array: &ArrayRef, tally: &Tally) -> Result<ArrayRef, ArrowError> {
    if let DataType::RunEndEncoded(_, values) = array.data_type() {
        return column(&arrow_cast::cast(array, values.data_type())?, tally);
    }
    // A dictionary has few texts, and nearly always none to guard.
    let dictionary = array.as_any_dictionary_opt();
    let values = dictionary.map_or(array, |dictionary| dictionary.values());
    let Some(texts) = TextColumn::new(values).filter(|_| count(values) > 0) else { return Ok(array.clone()) };
    tally.add(GUARDED, count(array) as u64);
    let values: ArrayRef =
        Arc::new((0..values.len()).map(|row| texts.get(row).map(guarded)).collect::<LargeStringArray>());
    Ok(dictionary.map_or(values.clone(), |dictionary| dictionary.with_values(values)))
}

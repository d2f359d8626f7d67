//! A typed table of plain numbers, read a column at a time. Rows are grouped once, for all of its metrics.

use arrow_array::cast::AsArray;
use arrow_array::types::{Float64Type, Int32Type, Int64Type};
use arrow_array::{Array, ArrayRef, DictionaryArray, RecordBatch};
use arrow_buffer::{NullBuffer, ScalarBuffer};
use arrow_schema::DataType;
use foldhash::{HashMap, HashSet};
use silverpack::ingest::sort::{Batch, TextColumn, whole_times};
use silverpack::series::{Kind, Run};

use super::values::Values;
use super::{Cell, Layout};

/// Adds the samples of `rows` as reading them row by row would.
///
/// Returns `None`, perhaps having added some, if they need that: for their types, or to find a bad one.
pub(in crate::input) fn add_columns(layout: &Layout, rows: &RecordBatch, batch: &mut Batch) -> Option<()> {
    let time = rows.columns().get(layout.time).filter(|_| rows.num_columns() == layout.header.names.len())?;
    let is_local = matches!(time.data_type(), DataType::Timestamp(_, None));
    if layout.scanned.is_some() || layout.time_of_day.is_some() || is_local && layout.clock.has_zone() {
        return None;
    }
    let (times, unit) = whole_times(time)?;
    let numbers = layout.metrics.iter().map(|metric| Numbers::new(rows.column(metric.column), &metric.values));
    let numbers = numbers.collect::<Option<Vec<_>>>()?;
    let labels = layout.labels.iter().map(|label| coded(rows.column(label.column))).collect::<Option<Vec<_>>>()?;
    let texts = labels.iter().map(|label| TextColumn::new(label)).collect::<Option<Vec<_>>>()?;

    let (mut cells, mut key, mut seen) = (vec![Cell::Null; rows.num_columns()], Vec::new(), HashSet::default());
    let (mut group_times, mut valid_times, mut words) = (Vec::new(), Vec::new(), Vec::new());
    let (order, ends) = group(&labels, rows.num_rows());
    let mut start = 0;
    for end in ends {
        let members = &order[std::mem::replace(&mut start, end)..end];
        for (label, texts) in layout.labels.iter().zip(&texts) {
            cells[label.column] = texts.get(*members.first()? as usize).map_or(Cell::Null, Cell::Text);
        }
        let key = layout.key(&cells, &mut key, batch).ok()?;
        gather(times.values(), members.iter(), &mut group_times);
        for (position, (metric, numbers)) in layout.metrics.iter().zip(&numbers).enumerate() {
            let series = batch.series_in_column(key, position, || layout.labels(&cells, metric)).ok()?;
            // The rows of one series have to keep their order.
            seen.insert(series).then_some(())?;
            let times = match &numbers.nulls {
                Some(nulls) => {
                    let valid = members.iter().filter(|&&row| nulls.is_valid(row as usize));
                    gather(&numbers.words, valid.clone(), &mut words);
                    gather(times.values(), valid, &mut valid_times);
                    &valid_times
                }
                None => {
                    gather(&numbers.words, members.iter(), &mut words);
                    &group_times
                }
            };
            batch.extend(series, unit, Run::of_words(numbers.kind, times, &words)).ok()?;
        }
    }
    Some(())
}

fn gather<'a, T: Copy>(column: &[T], rows: impl Iterator<Item = &'a u32>, out: &mut Vec<T>) {
    out.clear();
    out.extend(rows.map(|&row| column[row as usize]));
}

/// A metric's column.
struct Numbers {
    kind: Kind,
    words: ScalarBuffer<u64>,
    nulls: Option<NullBuffer>,
}

impl Numbers {
    fn new(array: &ArrayRef, values: &Values) -> Option<Self> {
        let (kind, words) = match (array.data_type(), values) {
            (floats, Values::Numbers(_)) if floats.is_floating() => {
                let doubles = arrow_cast::cast(array, &DataType::Float64).ok()?;
                (Kind::Float, doubles.as_primitive::<Float64Type>().values().inner().clone())
            }
            (integers, Values::Numbers(_)) if integers.is_integer() && *integers != DataType::UInt64 => {
                let integers = arrow_cast::cast(array, &DataType::Int64).ok()?;
                (Kind::Int, integers.as_primitive::<Int64Type>().values().inner().clone())
            }
            _ => return None,
        };
        Some(Self { kind, words: words.into(), nulls: array.logical_nulls().filter(|nulls| nulls.null_count() > 0) })
    }
}

/// A label's column of text or integers, as a dictionary of text.
fn coded(array: &ArrayRef) -> Option<DictionaryArray<Int32Type>> {
    let inner = if let DataType::Dictionary(_, values) = array.data_type() { values } else { array.data_type() };
    let of_own_type = DataType::Dictionary(DataType::Int32.into(), inner.clone().into());
    let coded = (inner.is_string() || inner.is_integer()).then(|| arrow_cast::cast(array, &of_own_type).ok())??;
    let coded = coded.as_dictionary::<Int32Type>();
    Some(match inner.is_integer() {
        true => coded.with_values(arrow_cast::cast(coded.values(), &DataType::Utf8).ok()?),
        false => coded.clone(),
    })
}

/// The rows with equal codes together and in order, and where each such group ends.
fn group(labels: &[DictionaryArray<Int32Type>], rows: usize) -> (Vec<u32>, Vec<usize>) {
    let (mut groups, mut count) = (vec![0u32; rows], 1);
    for label in labels {
        let mut refined = HashMap::default();
        for (group, code) in groups.iter_mut().zip(label.keys()) {
            let fresh = refined.len() as u32;
            *group = *refined.entry(u64::from(*group) << 32 | u64::from(code.unwrap_or(-1) as u32)).or_insert(fresh);
        }
        count = refined.len();
    }
    let mut places = vec![0; count];
    groups.iter().for_each(|&group| places[group as usize] += 1);
    places.iter_mut().fold(0, |start, place| start + std::mem::replace(place, start));
    let mut order = vec![0; rows];
    for (row, &group) in (0..).zip(&groups) {
        order[places[group as usize]] = row;
        places[group as usize] += 1;
    }
    (order, places)
}

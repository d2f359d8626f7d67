//! Text and histograms.

use super::bytes::Bytes;
use super::sequences::{integers, literal, words};
use super::{Histogram, Value, require};

/// Below the format's limits, to keep a fuzzer quick. A list that long also fits one sequence.
const MAX_LIST: usize = 1 << 12;
const MAX_CELLS: usize = 1 << 21;

pub fn texts(bytes: &mut Bytes<'_>, count: usize) -> Option<Vec<Value>> {
    let table: Vec<_> =
        (0..bytes.count(count)?).map(|_| std::str::from_utf8(bytes.str()?).ok()).collect::<Option<_>>()?;
    words(bytes, count)?.into_iter().map(|index| Some(Value::Text((*table.get(index as usize)?).to_owned()))).collect()
}

pub fn histograms(bytes: &mut Bytes<'_>, count: usize) -> Option<Vec<Value>> {
    let (table_count, places) = (bytes.count(count.min(256))?, words(bytes, count)?);
    let (mut tables, mut samples, mut cells) = (Vec::new(), Vec::<Value>::new(), 0);
    for place in 1..=table_count as u64 {
        let rows = places.iter().filter(|&&other| other == place).count();
        tables.push(table(bytes, rows, count, &mut cells)?.into_iter());
    }
    for place in places {
        samples.push(match place {
            0 => samples.last()?.clone(),
            _ => Value::Histogram(tables.get_mut(place as usize - 1)?.next()?.into()),
        });
    }
    Some(samples)
}

fn table(bytes: &mut Bytes<'_>, rows: usize, chunk_rows: usize, cells: &mut usize) -> Option<Vec<Histogram>> {
    let (flags, schema, threshold) = (bytes.fixed(1)?, bytes.signed()? as i64, literal(bytes)?);
    require(rows > 0 && flags <= 1 && matches!(schema, -53 | -9..=52))?;
    let bound_count = if schema == -53 { bytes.count(MAX_LIST)? } else { 0 };
    let bounds = words(bytes, bound_count)?;
    let mut side = || {
        let count = bytes.count(MAX_LIST)?;
        let indexes: Vec<_> = integers(bytes, count)?.into_iter().map(|index| index as i64).collect();
        (indexes.is_sorted_by(|a, b| a < b) && indexes.iter().all(|&index| i32::try_from(index).is_ok()))
            .then_some(indexes)
    };
    let sides = [side()?, side()?];
    let width = bounds.len() + sides[0].len() + sides[1].len();
    *cells += width * rows;
    require(*cells <= MAX_CELLS && width * chunk_rows <= MAX_CELLS)?;

    let mut table = vec![Histogram { is_float: flags == 1, schema, threshold, bounds, ..Histogram::default() }; rows];
    let mut column = |set: &dyn Fn(&mut Histogram, u64)| {
        table.iter_mut().zip(words(bytes, rows)?).for_each(|(row, word)| set(row, word));
        Some(())
    };
    column(&|row, word| row.hint = word)?;
    column(&|row, word| row.sum = word)?;
    column(&|row, word| row.zero_count = word)?;
    for (side, indexes) in sides.iter().enumerate() {
        for &index in indexes {
            column(&|row, word| row.buckets[side].extend((word != 0).then_some((index, word))))?;
        }
    }
    column(&|row, excess| {
        let counts = row.buckets.iter().flatten().map(|&(_, count)| count);
        let float = counts.clone().fold(f64::from_bits(row.zero_count), |total, count| total + f64::from_bits(count));
        row.count = excess.wrapping_add(match row.is_float {
            true if float.is_nan() => 0,
            true => float.to_bits(),
            false => counts.fold(row.zero_count, u64::wrapping_add),
        });
    })?;
    table.iter().all(|row| row.hint <= 3).then_some(table)
}

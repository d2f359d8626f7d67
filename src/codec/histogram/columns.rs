//! Histograms in an archive. Samples of one shape form a *group*, a table with a row for each sample
//! and a column for each bucket, so that every column is one slowly changing sequence of [`words`].
//!
//! ```text
//! varint groups   for each sample, its group plus one, or 0 if it repeats the sample before
//! each group:     flags  schema  threshold  [bounds]  positive indexes  negative indexes
//!                 hints  sums  zero counts  a column for each index  counts less the buckets' total
//! ```

use std::sync::Arc;

use foldhash::HashMap;

use super::Indexes;
use crate::bits::{Cursor, put_signed, put_varint};
use crate::codec::words::{self, Meaning, read_literal, write_literal};
use crate::codec::{MAX_VALUES, Scratch, ints};
use crate::series::{Bucket, Histogram};
use crate::{Damage, SimdLevel};

/// The most filled buckets and custom bounds in a chunk, not counting repeated samples. A writer's stripe holds fewer.
const MAX_BUCKETS: usize = 1 << 23;
/// A group ends before its table has more cells than this for each filled bucket, plus that for each row.
const CELLS_A_BUCKET: usize = 8;
const CELLS_A_ROW: usize = 64;
const MAX_CELLS: usize = CELLS_A_BUCKET * MAX_BUCKETS + CELLS_A_ROW * MAX_VALUES;

#[derive(Default)]
struct Group<'a> {
    rows: Vec<&'a Histogram>,
    indexes: Indexes,
    filled: usize,
}

impl<'a> Group<'a> {
    /// Adds a row, unless that could leave the table mostly empty.
    fn try_push(&mut self, histogram: &'a Histogram) -> bool {
        let (rows, buckets) = (self.rows.len() + 1, histogram.sides().map(Iterator::count).iter().sum::<usize>());
        let allowed = CELLS_A_BUCKET * (self.filled + buckets) + CELLS_A_ROW * rows;
        if (self.indexes.len() + buckets) * rows <= allowed {
            self.indexes.include(histogram);
        } else {
            let mut wider = self.indexes.clone();
            wider.include(histogram);
            if wider.len() * rows > allowed {
                return false;
            }
            self.indexes = wider;
        }
        self.filled += buckets;
        self.rows.push(histogram);
        true
    }

    fn encode(&self, level: SimdLevel, out: &mut Vec<u8>) {
        let (shape, rows) = (self.rows[0], &self.rows);
        out.push(shape.is_float.into());
        put_signed(out, shape.schema.into());
        write_literal(shape.zero_threshold.to_bits(), out);
        if shape.schema == Histogram::CUSTOM_SCHEMA {
            put_varint(out, shape.custom_bounds.len() as u64);
            shape.bound_bits().chunks(MAX_VALUES).for_each(|bounds| words::encode(level, Meaning::Floats, bounds, out));
        }
        for side in &self.indexes.0 {
            put_varint(out, side.len() as u64);
            for part in side.chunks(MAX_VALUES) {
                ints::encode(level, &Scratch::collect(part.len(), part.iter().map(|&index| index as u64)), out);
            }
        }
        let column = |word: fn(&Histogram) -> u64| Scratch::collect(rows.len(), rows.iter().copied().map(word));
        let counts = if shape.is_float { Meaning::Floats } else { Meaning::Integers };
        words::encode(level, Meaning::Integers, &column(|row| row.hint.into()), out);
        words::encode(level, Meaning::Floats, &column(|row| row.sum.to_bits()), out);
        words::encode(level, counts, &column(|row| row.zero_count), out);
        for side in 0..2 {
            let mut cells: Vec<_> =
                rows.iter().filter_map(|row| self.indexes.counts(row).into_iter().nth(side)).collect();
            for _ in &self.indexes.0[side] {
                let column = Scratch::collect(rows.len(), cells.iter_mut().filter_map(Iterator::next));
                words::encode(level, counts, &column, out);
            }
        }
        words::encode(level, Meaning::Integers, &column(|row| row.count.wrapping_sub(total(row))), out);
    }
}

/// What the count is predicted to be: the zero bucket, plus each positive bucket, plus each negative one.
fn total(histogram: &Histogram) -> u64 {
    let counts = histogram.sides().into_iter().flatten().map(|bucket| bucket.count);
    if !histogram.is_float {
        return counts.fold(histogram.zero_count, u64::wrapping_add);
    }
    let total = counts.fold(f64::from_bits(histogram.zero_count), |total, count| total + f64::from_bits(count));
    // The bits of a computed NaN depend on the CPU.
    if total.is_nan() { 0 } else { total.to_bits() }
}

/// Appends the entries of `histograms` that `indexes` name. Each must pass [`Histogram::check`].
pub(crate) fn encode(level: SimdLevel, histograms: &[Histogram], indexes: &[u64], out: &mut Vec<u8>) {
    let (mut groups, mut open_by_shape) = (Vec::<Group<'_>>::new(), HashMap::default());
    let mut last = None::<&Histogram>;
    let place = |&index: &u64| {
        let histogram = &histograms[index as usize];
        if last.replace(histogram).is_some_and(|last| last.hint == histogram.hint && last.cmp_bits(histogram).is_eq()) {
            return 0;
        }
        let Histogram { is_float, schema, zero_threshold, .. } = histogram;
        let shape = (is_float, schema, zero_threshold.to_bits(), histogram.bound_bits(), histogram.is_stale());
        let open = open_by_shape.entry(shape).or_insert(usize::MAX);
        while !groups.get_mut(*open).is_some_and(|group| group.try_push(histogram)) {
            *open = groups.len();
            groups.push(Group::default());
        }
        *open as u64 + 1
    };
    let places = Scratch::collect(indexes.len(), indexes.iter().map(place));
    put_varint(out, groups.len() as u64);
    words::encode(level, Meaning::Integers, &places, out);
    groups.iter().for_each(|group| group.encode(level, out));
}

/// Adds the samples to `histograms`, and fills `out` with indexes into it.
pub(crate) fn decode(
    level: SimdLevel,
    cursor: &mut Cursor<'_>,
    histograms: &mut Vec<Histogram>,
    out: &mut [u64],
) -> Result<(), Damage> {
    let mut sizes = vec![0; cursor.count("the count of histogram groups", out.len())?];
    words::decode(level, cursor, out)?;
    if out.first() == Some(&0) || out.iter().any(|&place| place > sizes.len() as u64) {
        return Err(cursor.invalid("histogram group"));
    }
    out.iter().filter(|&&place| place != 0).for_each(|&place| sizes[place as usize - 1] += 1);
    let mut budget = Budget { buckets: MAX_BUCKETS, cells: MAX_CELLS };
    let mut next_rows = Vec::with_capacity(sizes.len());
    for rows in sizes {
        next_rows.push(histograms.len() as u64);
        decode_group(level, cursor, rows, &mut budget, histograms)?;
    }
    let mut row = 0;
    for place in out {
        if let Some(group) = (*place as usize).checked_sub(1) {
            row = next_rows[group];
            next_rows[group] += 1;
        }
        *place = row;
    }
    Ok(())
}

/// What the rest of a chunk may still ask for, so that a few bytes cannot take much memory or time.
struct Budget {
    buckets: usize,
    cells: usize,
}

fn spend(left: &mut usize, amount: usize, cursor: &Cursor<'_>) -> Result<(), Damage> {
    *left = left.checked_sub(amount).ok_or_else(|| cursor.invalid("size of a histogram chunk"))?;
    Ok(())
}

/// A count, then that many words in sequences of [`MAX_VALUES`].
fn decode_list(
    cursor: &mut Cursor<'_>,
    limit: usize,
    decode: impl Fn(&mut Cursor<'_>, &mut [u64]) -> Result<(), Damage>,
) -> Result<Vec<u64>, Damage> {
    let mut list = vec![0; cursor.count("the count of buckets", limit)?];
    list.chunks_mut(MAX_VALUES).try_for_each(|part| decode(cursor, part)).map(|()| list)
}

fn decode_group(
    level: SimdLevel,
    cursor: &mut Cursor<'_>,
    len: usize,
    budget: &mut Budget,
    histograms: &mut Vec<Histogram>,
) -> Result<(), Damage> {
    let (flags, schema) = (cursor.byte()?, cursor.signed()?);
    if len == 0 || flags > 1 || !Histogram::is_known_schema(schema) {
        return Err(cursor.invalid("histogram shape"));
    }
    let zero_threshold = f64::from_bits(read_literal(cursor)?);
    let mut shape = Histogram { is_float: flags == 1, schema: schema as i32, zero_threshold, ..Histogram::default() };
    if shape.schema == Histogram::CUSTOM_SCHEMA {
        let bounds = decode_list(cursor, budget.buckets, |cursor, out| words::decode(level, cursor, out))?;
        budget.buckets -= bounds.len();
        shape.custom_bounds = bounds.into_iter().map(f64::from_bits).collect::<Arc<_>>();
    }
    let mut side = || {
        let list = decode_list(cursor, budget.buckets, |cursor, out| ints::decode(level, cursor, out))?;
        spend(&mut budget.cells, list.len() * len, cursor)?;
        let indexes: Option<Vec<_>> = list.into_iter().map(|index| i32::try_from(index as i64).ok()).collect();
        indexes.filter(|indexes| indexes.is_sorted_by(|a, b| a < b)).ok_or_else(|| cursor.invalid("bucket index"))
    };
    let indexes = [side()?, side()?];

    let first = histograms.len();
    histograms.resize(first + len, shape);
    let (rows, mut column) = (&mut histograms[first..], Scratch::new(len));
    words::decode(level, cursor, &mut column)?;
    if column.iter().any(|&hint| hint > Histogram::GAUGE.into()) {
        return Err(cursor.invalid("histogram hint"));
    }
    rows.iter_mut().zip(&*column).for_each(|(row, &hint)| row.hint = hint as u8);
    words::decode(level, cursor, &mut column)?;
    rows.iter_mut().zip(&*column).for_each(|(row, &sum)| row.sum = f64::from_bits(sum));
    words::decode(level, cursor, &mut column)?;
    rows.iter_mut().zip(&*column).for_each(|(row, &count)| row.zero_count = count);
    for (is_positive, indexes) in [true, false].into_iter().zip(indexes) {
        let likely = indexes.len().min(CELLS_A_ROW);
        for index in indexes {
            words::decode(level, cursor, &mut column)?;
            spend(&mut budget.buckets, column.iter().filter(|&&count| count != 0).count(), cursor)?;
            for (row, &count) in rows.iter_mut().zip(&*column).filter(|(_, count)| **count != 0) {
                let buckets = if is_positive { &mut row.positive } else { &mut row.negative };
                buckets.reserve_exact(if buckets.is_empty() { likely } else { 0 });
                buckets.push(Bucket { index, count });
            }
        }
    }
    words::decode(level, cursor, &mut column)?;
    rows.iter_mut().zip(&*column).for_each(|(row, &excess)| row.count = total(row).wrapping_add(excess));
    Ok(())
}

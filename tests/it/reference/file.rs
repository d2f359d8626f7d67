//! The footer, the label index and pages.

use std::collections::BTreeMap;

use super::bytes::{Bytes, Parts, crc, unpack};
use super::labels::{Dictionary, label_block};
use super::sequences::{integers, literal, words};
use super::{Labels, Sample, Value, gorilla, require, values};

const SIGNATURES: [&[u8]; 2] = [b"\x01\0\0\0SVPK", b"\x02\0\0\0SVPK"];
/// The sections that may lie outside the footer.
const TABLES: [u64; 8] = [1, 2, 4, 5, 9, 10, 11, 12];
const STALE: u64 = 0x7ff0_0000_0000_0002;
const MAX_SAMPLES: usize = 1 << 16;

/// Every series and its samples, unless the file is invalid or holds more than `budget` of them.
pub fn read(file: &[u8], mut budget: usize) -> Option<Vec<(Labels, Vec<Sample>)>> {
    let mut parts = Parts::new(file);
    let trailer_at = file.len().checked_sub(16)? as u64;
    let mut trailer = Bytes(parts.claim(trailer_at, 16)?);
    let (len, stored) = (trailer.fixed(4)?, trailer.fixed(4)?);
    require(SIGNATURES.contains(&trailer.0) && parts.claim(0, 8)? == trailer.0)?;
    let is_version_1 = trailer.0 == SIGNATURES[0];
    let footer = unpack(parts.checked(trailer_at.checked_sub(len)?, len, stored)?)?;
    let mut footer = Bytes(&footer);
    let (features, series_count, sample_count) = (footer.fixed(8)?, footer.fixed(8)?, footer.fixed(8)?);
    let (file_span, unit, types) = (footer.span()?, footer.fixed(1)?, footer.fixed(1)?);
    require(features == 0 && unit <= 2 && types & 64 == 0)?;
    let mut sections = sections(footer)?;
    sections.retain(|&id, _| id <= if is_version_1 { 8 } else { 13 });
    let outside =
        sections.get(&13).map(|record| unpack(parts.extent(&mut Bytes(record))?).filter(|_| record.len() == 16));
    if let Some(tables) = &outside {
        let (tables, is_table) = (self::sections(Bytes(tables.as_ref()?))?, |id: &u64| TABLES.contains(id));
        require(!sections.keys().any(is_table) && tables.keys().all(|id| is_table(id) || *id > 13))?;
        sections.extend(tables);
    }
    let section = |id| Bytes(sections.get(&id).copied().unwrap_or_default());

    let (names, value_blocks) = (section(3).all(Bytes::str)?, section(11).all(|record| unpack(parts.extent(record)?))?);
    let mut dictionary = Dictionary::new(&names, &value_blocks, section(12))?;
    let set_blocks = section(10).all(|record| {
        let first = dictionary.sets.len();
        dictionary.add_sets(&unpack(parts.extent(record)?)?)?;
        budget = budget.checked_sub((dictionary.sets.len() - first) / 2)?;
        (record.fixed(8)? == first as u64).then_some(first..dictionary.sets.len())
    })?;

    let mut timelines = Vec::new();
    section(4).all(|record| {
        let page = unpack(parts.extent(record)?)?;
        require(record.fixed(8)? == timelines.len() as u64 && !page.is_empty())?;
        let page = Bytes(&page).all(|page| {
            let count = page.count(MAX_SAMPLES)?;
            budget = budget.checked_sub(count / 2 + 1)?;
            integers(&mut Bytes(page.str()?), count)
        })?;
        (page.len() <= 1 << 16).then(|| timelines.extend(page))
    })?;

    let (mut metrics, mut counts) = (Vec::new(), section(9));
    let groups = section(1).all(|record| {
        let (labels, sets): (Vec<_>, Vec<_>) = match is_version_1 {
            true => (label_block(parts.extent(record)?)?, Vec::new()),
            false => dictionary.series(&unpack(parts.extent(record)?)?)?.into_iter().unzip(),
        };
        let mut series: Vec<_> = labels.into_iter().map(|labels| (labels, Vec::new())).collect();
        let (table, group_span) = (unpack(parts.extent(record)?)?, record.span()?);
        Bytes(&table).all(|record| {
            let end = Bytes(record.0).fixed(8)?.checked_add(Bytes(record.0.get(8..)?).fixed(4)?)?;
            let directory = unpack(parts.extent(record)?)?;
            let payload = unpack(parts.checked(end, record.fixed(4)?, record.fixed(4)?)?)?;
            let (page_span, (least, greatest)) = (record.span()?, record.span()?);
            let members = record.fixed(2)? as usize..=record.fixed(2)? as usize;
            for (position, samples) in page(&directory, &payload, &timelines, types, &mut budget)? {
                let covers = |(min, max): (i64, i64)| samples.iter().all(|sample| (min..=max).contains(&sample.time));
                require(members.contains(&position) && [file_span, group_span, page_span].into_iter().all(covers))?;
                require(samples.iter().filter_map(rank).all(|rank| (least..=greatest).contains(&rank)))?;
                series.get_mut(position)?.1.extend(samples);
            }
            Some(())
        })?;
        if !is_version_1 {
            check_counts(&mut counts, &series, &sets)?;
        }
        metrics.extend([series.first()?, series.last()?].map(|(labels, _)| order_key(labels).0));
        Some(series)
    })?;

    let mut used_names = groups.iter().flatten().flat_map(|(labels, _)| labels).map(|(name, _)| &name[..]);
    require(section(2).all(Bytes::str)? == metrics && counts.0.is_empty() && used_names.all(|it| names.contains(&it)))?;
    let places: Vec<Vec<_>> = match is_version_1 {
        true => groups.iter().map(|series| series.iter().map(|(labels, _)| labels).collect()).collect(),
        false => set_blocks.into_iter().map(|sets| dictionary.sets[sets].iter().collect()).collect(),
    };
    require(names.is_sorted() || !is_version_1)?;
    check_label_index(section(5).all(|record| unpack(parts.extent(record)?))?, &places)?;
    section(6).all(|record| parts.extent(record))?;
    section(7).all(|ulid| ulid.take(16))?;

    let series = groups.concat();
    let samples = || series.iter().flat_map(|(_, samples)| samples);
    require(section(8).all(|count| count.fixed(8))? == [samples().filter(|sample| is_stale(sample)).count() as u64])?;
    require(parts.is_covered() && (series_count, sample_count) == (series.len() as u64, samples().count() as u64))?;
    require(series.is_sorted_by(|a, b| order_key(&a.0) < order_key(&b.0)))?;
    series
        .iter()
        .all(|(_, samples)| !samples.is_empty() && samples.is_sorted_by_key(|sample| sample.time))
        .then_some(series)
}

fn sections(bytes: Bytes<'_>) -> Option<BTreeMap<u64, &[u8]>> {
    let sections = bytes.all(|bytes| Some((bytes.varint()?, bytes.str()?)))?;
    sections.is_sorted_by(|a, b| a.0 < b.0).then(|| sections.into_iter().collect())
}

/// Checks a group against its record of counts.
fn check_counts(record: &mut Bytes<'_>, series: &[(Labels, Vec<Sample>)], sets: &[(usize, bool)]) -> Option<()> {
    let escaped = |text: &Vec<u8>| text.len() + text.iter().filter(|&&byte| byte <= 1).count();
    let pairs = series.iter().flat_map(|(labels, _)| labels);
    let label_bytes: usize = pairs.map(|(name, value)| escaped(name) + escaped(value)).sum();
    let samples: usize = series.iter().map(|(_, samples)| samples.len()).sum();
    require(record.fixed(4)? == series.len() as u64 && (label_bytes as u64..=1 << 26).contains(&record.fixed(4)?))?;
    require(record.fixed(8)? == samples as u64)?;
    let allowed = record.fixed(4)? as usize..=record.fixed(4)? as usize;
    require(sets.iter().zip(series).all(|((set, is_all_stale), (_, samples))| {
        allowed.contains(set) && *is_all_stale == samples.iter().all(is_stale)
    }))
}

fn is_stale(sample: &Sample) -> bool {
    sample.value == Value::Number(0, STALE) || matches!(&sample.value, Value::Histogram(it) if it.sum == STALE)
}

fn rank_of_double(bits: u64) -> i64 {
    if bits >> 63 == 1 { bits as i64 ^ i64::MAX } else { bits as i64 }
}

/// The rank of a number that is no stale marker.
fn rank(sample: &Sample) -> Option<i64> {
    Some(rank_of_double(match sample.value {
        Value::Number(0, word) if word != STALE => word,
        Value::Number(1, word) => (word as i64 as f64).to_bits(),
        Value::Number(2 | 3, word) => (word as f64).to_bits(),
        _ => return None,
    }))
}

fn expansion(value: &Value) -> usize {
    match value {
        Value::Text(text) => text.len(),
        Value::Histogram(it) => 16 * (it.buckets[0].len() + it.buckets[1].len() + it.bounds.len()),
        Value::Number(..) => 0,
    }
}

/// Whether `le` is no number, its place among numbers, and its text.
type Bound = (bool, i64, Vec<u8>);

fn order_key(labels: &Labels) -> (Vec<u8>, Labels, Option<Bound>) {
    let mut rest: BTreeMap<_, _> = labels.iter().cloned().collect();
    let bound = rest.remove(&b"le"[..]).map(|text| {
        let number = String::from_utf8_lossy(&text).parse::<f64>().ok().filter(|number| !number.is_nan());
        (number.is_none(), number.map_or(0, |number| rank_of_double(number.to_bits())), text)
    });
    (rest.remove(&b"__name__"[..]).unwrap_or_default(), rest.into_iter().collect(), bound)
}

fn check_label_index(buckets: Vec<Vec<u8>>, places: &[Vec<&Labels>]) -> Option<()> {
    let keys = |bucket: &Vec<u8>| {
        let mut bucket = Bytes(bucket);
        let count = bucket.count(MAX_SAMPLES)?;
        integers(&mut bucket, count)
    };
    let buckets: Vec<_> = buckets.iter().map(keys).collect::<Option<_>>()?;
    for (place, sets) in places.iter().enumerate().filter(|_| !buckets.is_empty()) {
        for (name, value) in sets.iter().copied().flatten().filter(|(name, _)| name != b"__name__") {
            let hash = crc(&[name, &[0][..], value].concat()) as usize;
            buckets[(hash * buckets.len()) >> 32].binary_search(&((hash * places.len() + place) as u64)).ok()?;
        }
    }
    Some(())
}

/// Each chunk's series and samples.
fn page(
    directory: &[u8],
    payload: &[u8],
    timelines: &[Vec<u64>],
    types: u64,
    budget: &mut usize,
) -> Option<Vec<(usize, Vec<Sample>)>> {
    let columns: [Bytes<'_>; 7] = Bytes(directory).all(|directory| directory.str().map(Bytes))?.try_into().ok()?;
    let [bytes, mut steps, mut clock_codes, mut clock_column, mut constants, mut distances, mut sizes] = columns;
    let (mut payload, mut series, mut timeline) = (Bytes(payload), 0, 0u64);
    let (mut clocks, mut bases, mut chunks) = (Vec::new(), Vec::<Option<(usize, Vec<u64>)>>::new(), Vec::new());
    for &byte in bytes.0 {
        let (codec, kind, has_starts, has_stale) = (byte % 8, byte / 8 % 8, byte & 64 != 0, byte & 128 != 0);
        require(kind <= 5 && types >> kind & 1 == 1 && (!has_starts || types & 128 != 0))?;
        series += steps.count(usize::from(u16::MAX) - series)?;
        let code = clock_codes.count(clocks.len())?;
        if code == 0 {
            let mut times = Vec::new();
            for _ in 0..clock_column.count(MAX_SAMPLES)? {
                timeline = timeline.wrapping_add(clock_column.signed()?);
                let (offset, len) = (clock_column.count(MAX_SAMPLES)?, clock_column.count(MAX_SAMPLES - times.len())?);
                times.extend(
                    timelines
                        .get(timeline as usize)?
                        .get(offset..offset + len)
                        .filter(|_| len > 0)?
                        .iter()
                        .map(|&time| time as i64),
                );
            }
            clocks.push((if times.is_empty() { clock_column.count(MAX_SAMPLES)? } else { times.len() }, times));
        }
        let (count, mut times) = clocks[code.checked_sub(1).unwrap_or(clocks.len() - 1)].clone();
        require(count > 0 && (codec == 4) == times.is_empty())?;
        *budget = budget.checked_sub(count + 1)?;
        let base = if matches!(codec, 2 | 3) {
            bases.get(bases.len() - distances.count(bases.len())?)?.clone()?
        } else {
            (0, vec![0; count])
        };
        require(base.1.len() == count && base.0 <= 32)?;
        let mut own =
            Bytes(if has_starts || matches!(codec, 1 | 3 | 4) { payload.take(sizes.count(usize::MAX)?)? } else { &[] });
        let add = |(&base, difference): (&u64, u64)| {
            let sum = f64::from_bits(base) + f64::from_bits(difference);
            if sum.is_nan() { difference } else { sum.to_bits() }
        };
        let numbers = match (codec, kind) {
            (1, 4 | 5) => Vec::new(),
            (0, 0..4) => vec![literal(&mut constants)?; count],
            (1, _) => words(&mut own, count)?,
            (2, 0..4) => base.1,
            (3, 0..4) => base.1.iter().zip(words(&mut own, count)?).map(add).collect(),
            (4, 0) if !has_starts => gorilla::xor(own.0, false)?
                .into_iter()
                .inspect(|(time, _)| times.push(*time))
                .map(|(_, word)| word)
                .collect(),
            _ => return None,
        };
        let values = match kind {
            4 => values::texts(&mut own, count)?,
            5 => values::histograms(&mut own, count)?,
            _ => numbers
                .iter()
                .map(|&word| (kind != 3 || word <= 1).then_some(Value::Number(kind, word)))
                .collect::<Option<_>>()?,
        };
        require(kind < 4 || sizes.count(1 << 27)? == values.iter().map(expansion).sum::<usize>())?;
        let starts = if has_starts { words(&mut own, count)? } else { vec![0; count] };
        require(values.len() == count && (codec == 4 || own.0.is_empty()))?;
        let sample = |((time, value), start): ((i64, Value), u64)| Sample { time, value, start: start as i64 };
        let samples: Vec<_> = times.into_iter().zip(values).zip(starts).map(sample).collect();
        require(samples.iter().any(is_stale) == has_stale)?;
        bases.push((kind < 4 && codec != 4).then_some((base.0 + 1, numbers)));
        chunks.push((series, samples));
    }
    (payload.0.is_empty() && (1..=1 << 16).contains(&chunks.len())).then_some(chunks)
}

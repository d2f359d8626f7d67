//! Seeded series of every kind, shaped so that each codec gets its turn.

use fastrand::Rng;
use silverpack::series::{Bucket, Histogram, STALE_BITS, Samples, Value};
use silverpack::{Labels, WriteOptions, Writer};

use crate::bridge::{self, Contents};

pub type Series = Vec<(Labels, Samples)>;

const SPECIALS: [u64; 7] = [STALE_BITS, 0x7ff8_0000_0000_0001, 0xfff0_0000_0000_0000, 1 << 63, 0, 1, u64::MAX];

pub fn times(random: &mut Rng, len: usize) -> Vec<i64> {
    let style = random.u8(..6);
    let mut time = if style == 5 { i64::MIN } else { random.i64(-1 << 41..1 << 41) };
    let mut next = |_| {
        time = time.saturating_add(match style {
            0 => 15_000,
            1 => 1_000 + i64::from(random.u8(..) == 0) * random.i64(0..1 << 34),
            2 => random.i64(0..3) * 60,
            5 => random.i64(0..i64::MAX / len as i64).saturating_mul(2),
            _ => 15_000,
        });
        time.saturating_add(if matches!(style, 3 | 4) { random.i64(0..8) } else { 0 })
    };
    (0..len).map(&mut next).collect()
}

/// `previous` is the series before, which some styles follow.
pub fn floats(random: &mut Rng, len: usize, previous: &[f64]) -> Vec<f64> {
    let (style, repeats, specials) = (random.u8(..12), [0, 0, 150, 250][random.usize(..4)], random.u8(..4) == 0);
    let divisor = [1.0, 100.0, 1e9, 60.0][random.usize(..4)];
    let (mut level, mut slope, mut value, width) = (random.i64(-1000..1000), 0, 0f64, random.u32(1..44));
    let table: Vec<_> = (0..random.usize(1..20)).map(|_| random.f64() * 1e3).collect();
    let mut next = |index: usize| {
        let before = previous.get(index).copied().unwrap_or(0.0);
        slope += random.i64(-2..=2);
        level += if style == 3 { slope } else { random.i64(0..1 << width) >> random.u32(..width) };
        value = match style {
            _ if index > 0 && random.u8(..) < repeats && !matches!(style, 8 | 9) => value,
            0 => table[0],
            1..=3 => level as f64 / divisor,
            4 => value + random.u32(..1000) as f64 / 1e3,
            5 => table[random.usize(..table.len())],
            6 => f64::from_bits(random.u64(..)),
            7 => random.f32().into(),
            8 => before,
            9 => before + (index / 50) as f64,
            10 => {
                f64::from_bits(value.to_bits() ^ random.u64(1..8) << [20, 60][index / 64 % 2] ^ u64::from(index == 0))
            }
            _ => random.i64(0..1 << width) as f64 * 4096.0,
        };
        if specials && random.u8(..40) == 0 { f64::from_bits(SPECIALS[random.usize(..SPECIALS.len())]) } else { value }
    };
    (0..len).map(&mut next).collect()
}

fn histogram(random: &mut Rng, is_float: bool) -> Histogram {
    if random.u8(..20) == 0 {
        return Histogram::stale_marker(is_float);
    }
    let is_custom = random.u8(..4) == 0;
    let count = |random: &mut Rng| if is_float { (random.f64() + 1.0).to_bits() } else { random.u64(1..100) };
    let mut side = |len| {
        let filled = random.u8(..);
        (0..len).filter(|index| filled >> index & 1 == 1).map(|index| Bucket { index, count: count(random) }).collect()
    };
    let (positive, negative) = (side(3), side(if is_custom { 0 } else { 2 }));
    Histogram {
        is_float,
        hint: random.u8(..4),
        schema: if is_custom { Histogram::CUSTOM_SCHEMA } else { 3 },
        zero_threshold: if is_custom { 0.0 } else { 1e-9 },
        zero_count: if is_custom { 0 } else { count(random) },
        count: count(random),
        sum: random.f64(),
        positive,
        negative,
        custom_bounds: if is_custom { [0.5, 2.0].into() } else { [].into() },
    }
}

fn labels(random: &mut Rng) -> Labels {
    let values: [&[u8]; 12] =
        [b"a", b"ab", b"10", b"2", b"+Inf", b"-0", b"NaN", b"", b"\0\x01", b"\xff", b"\"\\\n", "\u{e9}".as_bytes()];
    let names: [&[u8]; 7] = [b"__name__", b"le", b"job", b"Job", b"zone", b"a.b", b"\x01"];
    Labels::new(names.map(|name| (name, if random.bool() { values[random.usize(..values.len())] } else { b"" })))
        .unwrap()
}

/// Up to `most_series` series of up to `most_samples`, sorted.
pub fn series(random: &mut Rng, most_series: usize, most_samples: usize) -> Series {
    let mut all: Vec<_> = (0..random.usize(1..=most_series)).map(|_| labels(random)).collect();
    all.sort();
    all.dedup();
    let (mut clock, mut values) = (Vec::new(), Vec::new());
    let mut samples = |_| {
        if clock.is_empty() || random.u8(..4) == 0 {
            let len = (random.usize(1..=most_samples) >> random.u32(..4)).max(1);
            clock = times(random, len);
        }
        // Some series start late and miss a stretch.
        let gap = if random.u8(..4) == 0 { random.usize(..clock.len())..random.usize(..clock.len()) } else { 0..0 };
        values = floats(random, clock.len(), &values);
        let (mut kind, has_starts, mut samples) = (random.u8(..16), random.u8(..8) == 0, Samples::default());
        for (index, (&time, &value)) in clock.iter().zip(&values).enumerate().filter(|(index, _)| !gap.contains(index))
        {
            kind = if random.usize(..2 * clock.len()) == 0 { random.u8(..8) } else { kind };
            let (text, histogram) = (
                format!("\u{e9}{}", value as u8).repeat(value as usize % 3),
                (kind == 4).then(|| histogram(random, index % 9 == 0)),
            );
            let value = match (kind, &histogram) {
                (_, Some(histogram)) => Value::Histogram(histogram),
                (0, _) => Value::Int(value as i64),
                (1, _) => Value::Uint(value.to_bits()),
                (2, _) => Value::Bool(value as i64 % 2 == 0),
                (3, _) => Value::Text(&text),
                _ => Value::Float(value),
            };
            samples.push(time, value, if has_starts { clock[index / 7] } else { 0 });
        }
        samples
    };
    all.into_iter().enumerate().map(|(index, labels)| (labels, samples(index))).collect()
}

pub fn write(series: &Series, options: WriteOptions) -> Vec<u8> {
    let mut writer = Writer::new(Vec::new(), options).unwrap();
    for (labels, samples) in series {
        samples.runs(0..samples.len()).for_each(|run| writer.write(labels.as_ref(), run).unwrap());
    }
    writer.finish().unwrap()
}

pub fn contents(series: &Series) -> Contents {
    let mut contents = Contents::new();
    for (labels, samples) in series {
        samples.runs(0..samples.len()).for_each(|run| bridge::extend(&mut contents, labels.as_ref(), run));
    }
    contents
}

//! Prometheus's histogram chunks: a three-byte header, the [`layout`], then for each sample
//!
//! ```text
//! time   count   zero count   sum   buckets   [start timestamp]
//! ```
//! Times and integers are differences of differences, floats are Gorilla value codes. An integer
//! bucket is stored as its difference from the bucket before. A stale marker has no buckets.

use super::{Indexes, layout};
use crate::bits::{BitReader, BitWriter};
use crate::codec::varbit::{read_signed, read_unsigned, write_signed, write_unsigned};
use crate::gorilla::{StartCode, Window, sample_count};
use crate::series::{Bucket, Histogram, Kind, RowsMut, Run, STALE_BITS};
use crate::{Damage, Fault};

const HEADER_BYTES: usize = 3;
/// Values of the header's two reset bits.
const RESET: u8 = 0b10;
const GAUGE: u8 = 0b11;

/// Which of the four encodings a chunk has.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) struct Format {
    pub(crate) is_float: bool,
    pub(crate) has_starts: bool,
}

impl Format {
    /// How many samples the chunk declares.
    pub(crate) fn sample_count(self, chunk: &[u8]) -> usize {
        sample_count(chunk) & if self.has_starts { 0x3fff } else { 0xffff }
    }

    /// The byte whose top two bits say how the chunk follows on from the one before.
    fn reset_byte(self) -> usize {
        if self.has_starts { 0 } else { 2 }
    }
}

/// How a field is coded.
#[derive(Clone, Copy)]
enum Code {
    Signed,
    Unsigned,
    Float,
}

/// One field's state, for reading or for writing.
#[derive(Clone, Copy, Default)]
struct Field {
    word: u64,
    delta: u64,
    window: Option<Window>,
}

impl Field {
    #[inline(always)]
    fn read(&mut self, reader: &mut BitReader<'_>, code: Code, is_first: bool) -> Result<u64, Damage> {
        self.word = match (code, is_first) {
            (Code::Signed, true) => read_signed(reader) as u64,
            (Code::Unsigned, true) => read_unsigned(reader),
            (Code::Float, true) => reader.read(64),
            (Code::Float, false) => self.word ^ self.window.get_or_insert_default().read(reader)?,
            (_, false) => {
                self.delta = self.delta.wrapping_add_signed(read_signed(reader));
                self.word.wrapping_add(self.delta)
            }
        };
        Ok(self.word)
    }

    #[inline]
    fn write(&mut self, writer: &mut BitWriter, code: Code, is_first: bool, word: u64) {
        match (code, is_first) {
            (Code::Signed, true) => write_signed(writer, word as i64),
            (Code::Unsigned, true) => write_unsigned(writer, word),
            (Code::Float, true) => writer.write(word, 64),
            (Code::Float, false) => Window::write(&mut self.window, writer, word ^ self.word),
            (_, false) => {
                let delta = word.wrapping_sub(self.word);
                write_signed(writer, delta.wrapping_sub(self.delta) as i64);
                self.delta = delta;
            }
        }
        self.word = word;
    }
}

/// The codes of the two counts, and of buckets.
fn codes(is_float: bool) -> (Code, Code) {
    if is_float { (Code::Float, Code::Float) } else { (Code::Unsigned, Code::Signed) }
}

/// Decodes the chunk into `rows` from row `at` on.
pub(crate) fn decode(format: Format, chunk: &[u8], rows: &mut RowsMut<'_>, at: usize) -> Result<(), Damage> {
    let header: &[u8; HEADER_BYTES] = chunk.first_chunk().ok_or_else(|| Fault::Truncated.at(chunk.len()))?;
    let samples = format.sample_count(chunk);
    if samples == 0 {
        return Ok(());
    }
    let reader = &mut BitReader::new(chunk, HEADER_BYTES * 8);
    let (mut shape, indexes) = layout::read(reader, format.is_float)?;
    // Whether a counter was reset cannot be told from one chunk, once sources merge or samples are deleted.
    shape.hint = if header[format.reset_byte()] >> 6 == GAUGE { Histogram::GAUGE } else { Histogram::UNKNOWN };
    let (count_code, bucket_code) = codes(format.is_float);
    let [mut time, mut count, mut zero_count, mut sum] = [Field::default(); 4];
    let mut fields = indexes.0.each_ref().map(|side| vec![Field::default(); side.len()]);
    let mut starts = StartCode::new(if format.has_starts { header[2] } else { 0 });
    let mut filled = Vec::new();
    for (index, row) in (at..at + samples).enumerate() {
        let is_first = index == 0;
        rows.times[row] = time.read(reader, Code::Signed, is_first)? as i64;
        let mut histogram = Histogram {
            count: count.read(reader, count_code, is_first)?,
            zero_count: zero_count.read(reader, count_code, is_first)?,
            sum: f64::from_bits(sum.read(reader, Code::Float, is_first)?),
            ..shape.clone()
        };
        if is_first || !histogram.is_stale() {
            for (side, buckets) in [&mut histogram.positive, &mut histogram.negative].into_iter().enumerate() {
                let mut count = 0u64;
                for (field, &index) in fields[side].iter_mut().zip(&indexes.0[side]) {
                    let word = field.read(reader, bucket_code, is_first)?;
                    count = if format.is_float { word } else { count.wrapping_add(word) };
                    filled.extend((count != 0).then_some(Bucket { index, count }));
                }
                buckets.reserve_exact(filled.len());
                buckets.append(&mut filled);
            }
        }
        if histogram.is_stale() {
            histogram = Histogram::stale_marker(format.is_float);
        }
        rows.extras.set_start(row, starts.read(reader, index, rows.times[row - usize::from(!is_first)])?);
        reader.check()?;
        rows.words[row] = rows.extras.histograms.len() as u64;
        rows.extras.histograms.push(histogram);
    }
    rows.extras.set_kind(at..at + samples, Kind::Histogram);
    Ok(())
}

/// Whether `next` may follow `last` in one chunk. Prometheus takes it that no counter is reset inside a chunk.
pub(crate) fn can_follow(last: &Histogram, next: &Histogram) -> bool {
    if next.is_stale() || last.is_stale() {
        return next.is_stale() && next.is_float == last.is_float;
    }
    let is_gauge = next.hint == Histogram::GAUGE;
    next.has_shape_of(last) && is_gauge == (last.hint == Histogram::GAUGE) && (is_gauge || !is_reset(last, next))
}

fn is_reset(last: &Histogram, next: &Histogram) -> bool {
    let falls = |from: u64, to: u64| if next.is_float { f64::from_bits(to) < f64::from_bits(from) } else { to < from };
    let side_falls = |(from, to): (&Vec<Bucket>, &Vec<Bucket>)| {
        let mut to = to.iter().peekable();
        from.iter().any(|from| {
            while to.next_if(|to| to.index < from.index).is_some() {}
            falls(from.count, to.next_if(|to| to.index == from.index).map_or(0, |to| to.count))
        })
    };
    next.hint == Histogram::RESET
        || falls(last.count, next.count)
        || falls(last.zero_count, next.zero_count)
        || [(&last.positive, &next.positive), (&last.negative, &next.negative)].into_iter().any(side_falls)
}

/// Encodes 1 to 16383 histograms, each of which [`can_follow`] the one before.
pub(crate) fn encode(run: Run<'_>) -> (Format, Vec<u8>) {
    let histograms = || run.words.iter().map(|&word| &run.tables.histograms[word as usize]);
    let first = &run.tables.histograms[run.words[0] as usize];
    let format = Format { is_float: first.is_float, has_starts: run.starts.iter().any(|&start| start != 0) };
    let marker = Histogram::stale_marker(format.is_float);
    let shape = if first.is_stale() { &marker } else { first };
    let mut indexes = Indexes::default();
    histograms().filter(|histogram| !histogram.is_stale()).for_each(|histogram| indexes.include(histogram));

    let mut writer = BitWriter::new(vec![0; HEADER_BYTES]);
    layout::write(&mut writer, shape, &indexes);
    let (count_code, bucket_code) = codes(format.is_float);
    let [mut time, mut count, mut zero_count, mut sum] = [Field::default(); 4];
    let mut fields = indexes.0.each_ref().map(|side| vec![Field::default(); side.len()]);
    let mut starts = StartCode::default();
    for (index, histogram) in histograms().enumerate() {
        let (is_first, is_stale) = (index == 0, histogram.is_stale());
        time.write(&mut writer, Code::Signed, is_first, run.times[index] as u64);
        for (field, word) in [(&mut count, histogram.count), (&mut zero_count, histogram.zero_count)] {
            // A stale marker's counts mean nothing, and an integer is cheapest where it keeps its trend.
            let filler = if format.is_float { 0 } else { field.word.wrapping_add(field.delta) };
            field.write(&mut writer, count_code, is_first, if is_stale { filler } else { word });
        }
        sum.write(&mut writer, Code::Float, is_first, histogram.sum.to_bits());
        if sum.word != STALE_BITS {
            for (fields, counts) in fields.iter_mut().zip(indexes.counts(histogram)) {
                let mut before = 0;
                for (field, count) in fields.iter_mut().zip(counts) {
                    field.write(&mut writer, bucket_code, is_first, count.wrapping_sub(before));
                    before = if format.is_float { 0 } else { count };
                }
            }
        }
        if format.has_starts {
            starts.write(&mut writer, index, run.times[index.saturating_sub(1)], run.start(index));
        }
    }
    let mut chunk = writer.finish();
    chunk[..2].copy_from_slice(&(run.len() as u16).to_be_bytes());
    chunk[2] = starts.header;
    chunk[format.reset_byte()] |= match shape.hint {
        Histogram::GAUGE => GAUGE << 6,
        Histogram::RESET => RESET << 6,
        _ => 0,
    };
    (format, chunk)
}

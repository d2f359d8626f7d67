//! The entries of a record: series, metadata, time units and samples.

use foldhash::HashMap;

use crate::bits::{Cursor, put_signed, put_str, put_varint};
use crate::codec::histogram;
use crate::file::limits::{check_description, check_limits};
use crate::series::{Extras, Kind, MetricMetadata, MetricType, Run, Value};
use crate::{Damage, Fault, Labels, LabelsRef, Result, SimdLevel, TimeUnit};

// A sample's tag is its kind, with this bit if it has a start timestamp.
const HAS_START: u8 = 8;
const SERIES: u8 = 16;
const UNIT: u8 = 17;
const METADATA: u8 = 18;

const UNITS: [TimeUnit; 3] = [TimeUnit::Millisecond, TimeUnit::Microsecond, TimeUnit::Nanosecond];

/// Builds the records of one log.
#[derive(Default)]
pub(crate) struct Encoder {
    numbers: HashMap<Box<[u8]>, u64>,
    record: Vec<u8>,
    unit: TimeUnit,
    time: i64,
}

impl Encoder {
    /// The entries since the last call of [`next_record`](Self::next_record).
    pub(crate) fn record(&self) -> &[u8] {
        &self.record
    }

    pub(crate) fn next_record(&mut self) {
        self.record.clear();
        (self.unit, self.time) = Default::default();
    }

    pub(crate) fn describe(&mut self, family: &str, metadata: &MetricMetadata) -> Result<()> {
        check_description(family, metadata)?;
        self.record.extend([METADATA, metadata.metric_type as u8]);
        [family, &metadata.unit, &metadata.help].iter().for_each(|text| put_str(&mut self.record, text.as_bytes()));
        Ok(())
    }

    /// Adds all of the run or none. What no archive could hold is refused here, or the log could never be sealed.
    pub(crate) fn write(&mut self, labels: LabelsRef<'_>, unit: TimeUnit, run: Run<'_>) -> Result<()> {
        check_limits(labels, &run)?;
        let series = self.number(labels);
        let out = &mut self.record;
        if std::mem::replace(&mut self.unit, unit) != unit {
            out.extend([UNIT, unit as u8]);
        }
        for (index, (&time, &word)) in run.times.iter().zip(run.words).enumerate() {
            let start = run.start(index);
            out.push(run.kind as u8 | if start == 0 { 0 } else { HAS_START });
            put_varint(out, series);
            put_signed(out, time.wrapping_sub(std::mem::replace(&mut self.time, time)));
            if start != 0 {
                put_signed(out, start.wrapping_sub(time));
            }
            match run.value(index) {
                Value::Text(text) => put_str(out, text.as_bytes()),
                Value::Histogram(_) => histogram::encode(SimdLevel::default(), &run.tables.histograms, &[word], out),
                Value::Bool(value) => out.push(value.into()),
                _ => out.extend(word.to_le_bytes()),
            }
        }
        Ok(())
    }

    fn number(&mut self, labels: LabelsRef<'_>) -> u64 {
        if let Some(&number) = self.numbers.get(labels.key()) {
            return number;
        }
        self.record.push(SERIES);
        put_varint(&mut self.record, labels.iter().count() as u64);
        labels.iter().flat_map(|(name, value)| [name, value]).for_each(|text| put_str(&mut self.record, &text));
        let number = self.numbers.len() as u64;
        self.numbers.insert(labels.key().into(), number);
        number
    }
}

#[derive(Clone, Copy)]
pub(super) struct Sample {
    pub(super) time: i64,
    pub(super) start: i64,
    pub(super) kind: Kind,
    pub(super) word: u64,
}

pub(super) enum Entry {
    /// It takes the next number.
    Series(Labels),
    Metadata(String, MetricMetadata),
    Sample {
        series: u64,
        unit: TimeUnit,
        sample: Sample,
    },
}

/// Reads the entries of one record.
pub(super) struct Decoder<'a> {
    pub(super) cursor: Cursor<'a>,
    unit: TimeUnit,
    time: i64,
}

impl<'a> Decoder<'a> {
    pub(super) fn new(cursor: Cursor<'a>) -> Self {
        Self { cursor, unit: TimeUnit::default(), time: 0 }
    }

    /// The next entry, if any. Texts and histograms go to `tables`.
    #[inline]
    pub(super) fn next(&mut self, tables: &mut Extras) -> Result<Option<Entry>, Damage> {
        while !self.cursor.is_empty() {
            let cursor = &mut self.cursor;
            match cursor.byte()? {
                UNIT => {
                    self.unit = *UNITS.get(usize::from(cursor.byte()?)).ok_or_else(|| cursor.invalid("time unit"))?
                }
                SERIES => {
                    let pairs = (0..cursor.varint()?).map(|_| Ok((cursor.str()?, cursor.str()?)));
                    let labels = Labels::new(pairs.collect::<Result<Vec<_>, Damage>>()?);
                    return labels.map(|labels| Some(Entry::Series(labels))).map_err(|_| cursor.invalid("label set"));
                }
                METADATA => {
                    let (metric_type, family) = (MetricType::from_id(cursor.byte()?), cursor.text()?.into());
                    let (unit, help) = (cursor.text()?.into(), cursor.text()?.into());
                    return Ok(Some(Entry::Metadata(family, MetricMetadata { metric_type, unit, help })));
                }
                tag => return self.sample(tag, tables).map(Some),
            }
        }
        Ok(None)
    }

    #[inline]
    fn sample(&mut self, tag: u8, tables: &mut Extras) -> Result<Entry, Damage> {
        let cursor = &mut self.cursor;
        let unknown = || Fault::Unknown { what: "log entry", id: tag.into() }.at(cursor.position() - 1);
        let kind = *Kind::ALL.get(usize::from(tag & !HAS_START)).ok_or_else(unknown)?;
        let series = cursor.varint()?;
        self.time = self.time.wrapping_add(cursor.signed()?);
        let start = if tag & HAS_START == 0 { 0 } else { self.time.wrapping_add(cursor.signed()?) };
        let word = match kind {
            Kind::Text => {
                let text = cursor.text()?;
                if tables.texts.last().is_none_or(|last| **last != *text) {
                    tables.texts.push(text.into());
                }
                tables.texts.len() as u64 - 1
            }
            Kind::Histogram => {
                let mut index = [0];
                histogram::decode(SimdLevel::default(), cursor, &mut tables.histograms, &mut index)?;
                index[0]
            }
            Kind::Bool => cursor.count("a boolean", 1)? as u64,
            _ => u64::from_le_bytes(cursor.array()?),
        };
        Ok(Entry::Sample { series, unit: self.unit, sample: Sample { time: self.time, start, kind, word } })
    }
}

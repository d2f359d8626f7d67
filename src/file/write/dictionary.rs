//! Numbers label values and sets of labels as they are first seen, and writes them out in blocks.
//!
//! It remembers a hash of each, not its text. Once those outgrow its memory it forgets them, so that the
//! file then has some twice.

use std::hash::{BuildHasher, RandomState};
use std::io::Write;

use foldhash::HashMap;
use twox_hash::XxHash3_128;

use super::sink::{Sink, Spool};
use crate::bits::put_varint;
use crate::file::footer::{Footer, Tables};
use crate::file::labels::series_table::{Flags, SeriesTable};
use crate::file::labels::sets::SetWriter;
use crate::file::labels::{ABSENT, index};
use crate::file::layout::{Extent, NumberedPart};
use crate::file::limits;
use crate::file::packed::{Effort, pack};
use crate::series::{BUCKET, Interner, LabelsRef, METRIC_NAME, unescape};
use crate::{Result, SimdLevel};

/// Large enough to compress well, and small enough to read for one series.
const VALUE_BLOCK_BYTES: usize = 128 << 10;
const BLOCK_SETS: usize = 4096;
const BLOCK_LABELS: usize = 1 << 18;
/// The most text that waits for its block to fill, however many labels there are.
const WAITING_BYTES: usize = 8 << 20;
/// What remembering a hash costs, counting the copy while its table grows.
const HASH_BYTES: usize = 64;
/// With fewer blocks of sets, reading their columns is as quick as reading an index of them.
const LEAST_INDEXED_BLOCKS: usize = 4;

/// The seed is secret, so no input can be built to collide.
type Hash = [u32; 4];

#[derive(Default)]
struct Label {
    /// How many values it has.
    values: u32,
    /// The value that it had last, and its number.
    latest: (Vec<u8>, u32),
    /// The number of the block of sets that had this value last, plus 1.
    latest_block: usize,
    /// Its newest values, which are in no block yet.
    waiting: Vec<u8>,
    waiting_count: u32,
}

pub(super) struct Dictionary {
    /// Escaped as in a key.
    names: Interner,
    labels: Vec<Label>,
    seed: u64,
    known_values: HashMap<Hash, u32>,
    known_sets: HashMap<Hash, u32>,
    most_known: usize,
    waiting_bytes: usize,
    set_count: usize,
    open_sets: SetWriter,
    set_blocks: Vec<NumberedPart>,
    value_blocks: Vec<Extent>,
    value_pieces: Vec<u8>,
    /// The hash of each label and value, with each block of sets that has it.
    postings: Vec<(u32, u32)>,
    /// Where those of the open block start.
    open_postings: usize,
    spool: Spool,
}

impl Dictionary {
    pub(super) fn new(memory: usize, spool: Spool) -> Self {
        let (names, labels, known_values, known_sets, open_sets) = Default::default();
        let (set_blocks, value_blocks, value_pieces, postings) = Default::default();
        Self {
            names,
            labels,
            seed: RandomState::new().hash_one(0),
            known_values,
            known_sets,
            most_known: memory / HASH_BYTES,
            waiting_bytes: 0,
            set_count: 0,
            open_sets,
            set_blocks,
            value_blocks,
            value_pieces,
            postings,
            open_postings: 0,
            spool,
        }
    }

    /// Adds a series to its group's table.
    pub(super) fn add(&mut self, labels: LabelsRef<'_>, flags: Flags, table: &mut SeriesTable) -> Result<()> {
        let (metric, set, bound) = labels.parts();
        for (name, value, column) in
            [(METRIC_NAME.as_bytes(), metric, &mut table.metrics), (BUCKET, bound, &mut table.bounds)]
        {
            column.push(match value {
                [] => ABSENT,
                _ => self.label(name).and_then(|label| self.value(label, value))? + 1,
            });
        }
        table.flags.push(flags);
        let hash = self.hash(u32::MAX, set);
        table.sets.push(match self.known_sets.get(&hash) {
            Some(&number) => number,
            None => self.add_set(labels, hash)?,
        });
        self.forget_if_full();
        Ok(())
    }

    fn hash(&self, label: u32, text: &[u8]) -> Hash {
        bytemuck::cast(XxHash3_128::oneshot_with_seed(self.seed.wrapping_add(label.into()), text))
    }

    fn label(&mut self, name: &[u8]) -> Result<u32> {
        let label = self.names.number(name);
        limits::LABEL_NAMES.check_archive(self.names.len())?;
        self.labels.resize_with(self.names.len(), Label::default);
        Ok(label)
    }

    fn value(&mut self, label: u32, text: &[u8]) -> Result<u32> {
        if let (latest, number) = &self.labels[label as usize].latest
            && latest == text
        {
            return Ok(*number);
        }
        let (hash, own) = (self.hash(label, text), &mut self.labels[label as usize]);
        let number = *self.known_values.entry(hash).or_insert(own.values);
        text.clone_into(&mut own.latest.0);
        (own.latest.1, own.latest_block) = (number, 0);
        if number == own.values {
            limits::LABEL_VALUES.check_archive(own.values as usize + 1)?;
            own.waiting.extend([text, &[0]].into_iter().flatten());
            (own.values, own.waiting_count) = (own.values + 1, own.waiting_count + 1);
            self.waiting_bytes += text.len() + 1;
            if own.waiting.len() >= VALUE_BLOCK_BYTES {
                self.write_values(&[label])?;
            } else if self.waiting_bytes >= WAITING_BYTES {
                self.write_all_values()?;
            }
        }
        Ok(number)
    }

    fn add_set(&mut self, labels: LabelsRef<'_>, hash: Hash) -> Result<u32> {
        let block = self.set_blocks.len();
        for (name, text) in labels.fields().filter(|&(name, _)| name != METRIC_NAME.as_bytes() && name != BUCKET) {
            let label = self.label(name)?;
            let (known, value) = (self.labels[label as usize].values, self.value(label, text)?);
            self.open_sets.push_label(label, known, value);
            if std::mem::replace(&mut self.labels[label as usize].latest_block, block + 1) != block + 1 {
                self.postings.push((index::hash(&unescape(name), &unescape(text)), block as u32));
            }
        }
        self.open_sets.end_set();
        let number = self.set_count as u32;
        self.set_count += 1;
        limits::SETS.check_archive(self.set_count)?;
        self.known_sets.insert(hash, number);
        if self.open_sets.sets == BLOCK_SETS || self.open_sets.labels >= BLOCK_LABELS {
            self.write_sets()?;
        }
        Ok(number)
    }

    /// Sets go first: another copy of one costs a few bytes, and of a value, all its text.
    fn forget_if_full(&mut self) {
        if self.known_sets.len() + self.known_values.len() > self.most_known {
            self.known_sets = HashMap::default();
            if self.known_values.len() > self.most_known * 3 / 4 {
                self.known_values = HashMap::default();
            }
        }
    }

    fn write_sets(&mut self) -> Result<()> {
        let sets = std::mem::take(&mut self.open_sets);
        let first = ((self.set_count - sets.sets) as u64).into();
        let effort = if self.set_blocks.is_empty() { Effort::Utmost } else { Effort::Thorough };
        self.set_blocks.push(NumberedPart { extent: self.spool.put(&pack(&sets.into_bytes(), effort)?)?, first });
        let mut postings = self.postings.split_off(self.open_postings);
        postings.sort_unstable();
        postings.dedup();
        self.postings.extend(postings);
        self.open_postings = self.postings.len();
        Ok(())
    }

    /// Writes the waiting values of the rising `labels` as one block.
    fn write_values(&mut self, labels: &[u32]) -> Result<()> {
        let mut text = Vec::new();
        put_varint(&mut self.value_pieces, labels.len() as u64);
        let mut last = 0;
        labels
            .iter()
            .for_each(|&it| put_varint(&mut self.value_pieces, (it - std::mem::replace(&mut last, it)).into()));
        for &label in labels {
            let own = &mut self.labels[label as usize];
            put_varint(&mut self.value_pieces, std::mem::take(&mut own.waiting_count).into());
            text.extend(std::mem::take(&mut own.waiting));
        }
        self.waiting_bytes -= text.len();
        let is_all = self.value_blocks.is_empty() && self.waiting_bytes == 0;
        self.value_blocks.push(self.spool.put(&pack(&text, if is_all { Effort::Utmost } else { Effort::Thorough })?)?);
        Ok(())
    }

    /// Labels with little text share a block, where they compress better.
    fn write_all_values(&mut self) -> Result<()> {
        let (mut together, mut bytes) = (Vec::new(), 0);
        for label in 0..self.labels.len() {
            let more = self.labels[label].waiting.len();
            if bytes > 0 && bytes + more > VALUE_BLOCK_BYTES {
                self.write_values(&std::mem::take(&mut together))?;
                bytes = 0;
            }
            together.extend((more > 0).then_some(label as u32));
            bytes += more;
        }
        if together.is_empty() { Ok(()) } else { self.write_values(&together) }
    }

    /// Writes what it has gathered, and fills in the footer's references to it.
    pub(super) fn finish(
        mut self,
        level: SimdLevel,
        sink: &mut Sink<impl Write>,
        footer: &mut Footer,
        tables: &mut Tables,
    ) -> Result<()> {
        if self.open_sets.sets > 0 {
            self.write_sets()?;
        }
        self.write_all_values()?;
        sink.append(
            self.spool,
            self.set_blocks.iter_mut().map(|block| &mut block.extent).chain(&mut self.value_blocks),
        )?;
        if self.set_blocks.len() >= LEAST_INDEXED_BLOCKS {
            let buckets = index::encode(level, self.postings, self.set_blocks.len());
            tables.label_index =
                buckets.map(|bucket| sink.put(&pack(&bucket, Effort::None)?)).collect::<Result<Vec<_>>>()?.into();
        }
        footer.label_names = self.names.iter().map(|name| unescape(name).into()).collect();
        (tables.set_blocks, tables.value_blocks) = (self.set_blocks.into(), self.value_blocks.into());
        tables.value_pieces = self.value_pieces.into();
        Ok(())
    }
}

//! Numbers series by their values of some labels. It works on the sources' codes, and reads a value's text once.

use foldhash::HashMap;

use super::SeriesBatch;
use crate::Result;
use crate::series::Interner;
use crate::source::{CodeSpace, LabelReader};

/// Sources have codes of their own for the same values, so those are forgotten once there are this many.
const MOST_CODES: usize = 1 << 18;
/// Marks a code whose value is still to be read. The other bits are its position among those.
const UNREAD: u32 = 1 << 31;

/// The distinct values of one label. Number 0 is for series without it.
#[derive(Clone)]
pub(super) struct LabelValues {
    label: Box<[u8]>,
    pub(super) texts: Interner,
    by_code: HashMap<(CodeSpace, u32), u32>,
}

impl LabelValues {
    pub(super) fn new(label: &[u8]) -> Self {
        let mut texts = Interner::default();
        texts.number(b"");
        Self { label: label.into(), texts, by_code: HashMap::default() }
    }

    /// The number of each series' value.
    pub(super) fn number(&mut self, series: &SeriesBatch) -> Result<Vec<u32>> {
        let mut numbers = Vec::with_capacity(series.len());
        let outcome = series.read(|reader, ids| self.push_numbers(reader, ids, &mut numbers));
        if outcome.is_err() || self.by_code.len() > MOST_CODES {
            self.by_code.clear();
        }
        outcome.map(|()| numbers)
    }

    fn push_numbers(&mut self, reader: &dyn LabelReader, ids: &[u32], numbers: &mut Vec<u32>) -> Result<()> {
        let first = numbers.len();
        let Some(space) = reader.codes(ids, &self.label, numbers)? else {
            return reader.values(ids, &self.label, &mut |value| numbers.push(self.texts.number(value)));
        };
        let (mut unread_ids, mut unread_codes, mut latest) = (Vec::new(), Vec::new(), None);
        for (slot, &id) in numbers[first..].iter_mut().zip(ids) {
            let code = *slot;
            latest.take_if(|(known, _)| *known != code);
            let unread = || {
                unread_ids.push(id);
                unread_codes.push(code);
                UNREAD | (unread_ids.len() as u32 - 1)
            };
            *slot = latest.get_or_insert_with(|| (code, *self.by_code.entry((space, code)).or_insert_with(unread))).1;
        }
        if unread_ids.is_empty() {
            return Ok(());
        }
        let mut found = Vec::with_capacity(unread_ids.len());
        reader.values(&unread_ids, &self.label, &mut |value| found.push(self.texts.number(value)))?;
        self.by_code.extend(unread_codes.into_iter().map(|code| (space, code)).zip(found.iter().copied()));
        for number in numbers[first..].iter_mut().filter(|number| **number >= UNREAD) {
            *number = found[(*number - UNREAD) as usize];
        }
        Ok(())
    }
}

/// Sorts series into groups that agree in some labels, and numbers those as they are first seen.
#[derive(Clone)]
pub struct Grouping {
    pub(super) labels: Vec<LabelValues>,
    /// For two labels or more, the numbers of each group's values. Otherwise a group's number is its value's.
    tuples: Interner,
}

impl Grouping {
    /// Without labels, all series are in group 0.
    pub fn by(labels: impl IntoIterator<Item = impl AsRef<[u8]>>) -> Self {
        Self {
            labels: labels.into_iter().map(|label| LabelValues::new(label.as_ref())).collect(),
            tuples: Interner::default(),
        }
    }

    /// The group of each series.
    pub fn groups_of(&mut self, series: &SeriesBatch) -> Result<Vec<u32>> {
        let mut columns = self.labels.iter_mut().map(|label| label.number(series)).collect::<Result<Vec<_>>>()?;
        if columns.len() <= 1 {
            return Ok(columns.pop().unwrap_or_else(|| vec![0; series.len()]));
        }
        let mut tuple = Vec::new();
        let group_of = |position: usize| {
            tuple.clear();
            tuple.extend(columns.iter().map(|column| column[position]));
            self.tuples.number(bytemuck::cast_slice(&tuple))
        };
        Ok((0..series.len()).map(group_of).collect())
    }

    /// Every group so far has a number below this.
    pub fn group_count(&self) -> usize {
        match &self.labels[..] {
            [] => 1,
            [only] => only.texts.len(),
            _ => self.tuples.len(),
        }
    }

    /// The size of all the values that it holds.
    pub fn text_bytes(&self) -> usize {
        self.labels.iter().map(|label| label.texts.text_bytes()).sum()
    }

    /// The number of a group's value of the label at position `label`.
    pub(super) fn value_number(&self, group: u32, label: usize) -> u32 {
        match self.labels.len() {
            1 => group,
            _ => bytemuck::pod_read_unaligned(&self.tuples.get(group)[4 * label..][..4]),
        }
    }

    /// A group's value of the label at position `label`, which is empty if it has none. Panics if either does not exist.
    pub fn value(&self, group: u32, label: usize) -> &[u8] {
        self.labels[label].texts.get(self.value_number(group, label))
    }
}

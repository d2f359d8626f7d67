//! Spells out the labels of a group's series, or gives their codes.

use super::Archive;
use super::dictionary::{FINDERS, LabelFields, SetFinder, ValueFinder};
use super::group::{Group, GroupLabels};
use super::printed::PrintedFinder;
use crate::file::labels::ABSENT;
use crate::file::labels::series_table::SeriesTable;
use crate::file::labels::sets::SetRows;
use crate::file::labels::version1::LabelBlock;
use crate::file::limits::{GROUP_LABEL_BYTES, SERIES_LABELS};
use crate::series::{BUCKET, Field, LabelSink, METRIC_NAME, PlainTexts, spell_pairs, unescape};
use crate::simd::vectorized;
use crate::source::{CodeSpace, LabelReader, SeriesKeys};
use crate::{Result, SimdLevel};

impl Group {
    /// A few bytes can spell a great many, so each series and all together must stay within what the group declares.
    #[inline(always)]
    fn check_size(&self, series_bytes: usize, left: &mut usize) -> Result<()> {
        SERIES_LABELS.check(series_bytes).map_err(|damage| self.record.labels.locate(&*self.archive.blob, damage))?;
        *left = left
            .checked_sub(series_bytes)
            .ok_or_else(|| self.archive.invalid(self.record.labels, "size of a group's labels"))?;
        Ok(())
    }

    #[inline(always)]
    fn spell(&self, ids: &[u32], sink: &mut impl LabelSink) -> Result<()> {
        match self.labels()? {
            GroupLabels::Version1(block, _) => self.spell_block(block, ids, sink),
            GroupLabels::Table(table) => self.spell_table(table, ids, sink),
        }
    }

    fn spell_block(&self, block: &LabelBlock, ids: &[u32], sink: &mut impl LabelSink) -> Result<()> {
        let (mut pairs, mut left) = (Vec::with_capacity(16), GROUP_LABEL_BYTES.most);
        for &id in ids {
            pairs.clear();
            pairs.extend(block.fields(id as usize));
            self.check_size(pairs.as_flattened().iter().map(|field| field.len()).sum(), &mut left)?;
            if let Some(bound) = pairs.pop_if(|[name, _]| name.bytes() == BUCKET) {
                pairs.insert(pairs.partition_point(|[name, _]| name.bytes() < BUCKET), bound);
            }
            spell_pairs(&pairs, block.is_from_prometheus(id as usize), sink);
        }
        Ok(())
    }

    #[inline(always)]
    fn spell_table(&self, table: &SeriesTable, ids: &[u32], sink: &mut impl LabelSink) -> Result<()> {
        let mut speller = Speller::new(self, table)?;
        ids.iter().try_for_each(
            #[inline(always)]
            |&id| speller.spell(id as usize, sink),
        )
    }

    /// Copies the text of sets that many series have, and spells out the others.
    #[inline(always)]
    fn print_table(&self, table: &SeriesTable, ids: &[u32], texts: &mut PlainTexts) -> Result<()> {
        let (mut speller, mut printed) = (Speller::new(self, table)?, PrintedFinder::new(&self.archive, texts.level()));
        for id in ids.iter().map(|&id| id as usize) {
            match printed.find(table.sets[id])? {
                Some((sets, set)) => {
                    let (metric, bound) = speller.own.find(&self.archive, table, id)?;
                    // At most two thirds of a set's text is separators.
                    self.check_size(sets.bytes_of(set) / 3 + metric.len() + bound.len(), &mut speller.left)?;
                    texts.push_printed(metric, (sets, set), bound);
                }
                None => speller.spell(id, texts)?,
            }
        }
        Ok(())
    }
}

/// Finds the two labels that are in no set.
struct OwnLabels {
    metric: (u32, ValueFinder),
    bound: (u32, ValueFinder),
}

impl OwnLabels {
    /// A series' metric name and its `le`.
    #[inline(always)]
    fn find(&mut self, archive: &Archive, table: &SeriesTable, id: usize) -> Result<(Field<'_>, Field<'_>)> {
        let Self { metric: (metric_label, metrics), bound: (bound_label, bounds) } = self;
        Ok((
            metrics.find(archive, *metric_label, table.metrics[id])?,
            bounds.find(archive, *bound_label, table.bounds[id])?,
        ))
    }
}

/// Spells out one series of a table after another.
struct Speller<'a> {
    group: &'a Group,
    table: &'a SeriesTable,
    names: &'a LabelFields,
    own: OwnLabels,
    sets: SetFinder<'a, SetRows>,
    values: [ValueFinder; FINDERS],
    /// How many more bytes the group's labels may take.
    left: usize,
}

impl<'a> Speller<'a> {
    fn new(group: &'a Group, table: &'a SeriesTable) -> Result<Self> {
        let archive = &*group.archive;
        let own = |name| (archive.label_number(name).unwrap_or(u32::MAX), ValueFinder::default());
        Ok(Self {
            group,
            table,
            names: archive.label_fields(),
            own: OwnLabels { metric: own(METRIC_NAME.as_bytes()), bound: own(BUCKET) },
            sets: SetFinder::new(archive),
            values: Default::default(),
            left: archive.tables()?.group_counts[group.number].label_bytes.get() as usize,
        })
    }

    #[inline(always)]
    fn spell(&mut self, id: usize, sink: &mut impl LabelSink) -> Result<()> {
        let archive = &*self.group.archive;
        let (metric, bound) = self.own.find(archive, self.table, id)?;
        let (mut bytes, mut bound) = (metric.len() + bound.len(), Some(bound).filter(|bound| bound.len() > 0));
        sink.begin(metric);
        let (rows, position) = self.sets.find(self.table.sets[id], |block| archive.set_rows(block))?;
        let (labels, values) = rows.get(position);
        for position in 0..labels.len() {
            let (label, finder) = (labels[position], &mut self.values[position % FINDERS]);
            let (name, value) = (self.names.get(label), finder.find(archive, label, values[position])?);
            if let Some(bound) = bound.take_if(|_| name.bytes() > BUCKET) {
                sink.label(Field::of(BUCKET), bound);
            }
            bytes += name.len() + value.len();
            if bytes > SERIES_LABELS.most {
                break;
            }
            sink.label(name, value);
        }
        if let Some(bound) = bound {
            sink.label(Field::of(BUCKET), bound);
        }
        sink.end(self.table.flags[id].from_prometheus);
        self.group.check_size(bytes, &mut self.left)
    }
}

impl LabelReader for Group {
    fn keys(&self, ids: &[u32], keys: &mut SeriesKeys) -> Result<()> {
        vectorized!(SimdLevel::default(), _ => self.spell(ids, keys))
    }

    fn texts(&self, ids: &[u32], texts: &mut PlainTexts) -> Result<bool> {
        let are_bare = self.archive.label_fields().are_bare;
        match self.labels()? {
            _ if !are_bare => return Ok(false),
            GroupLabels::Version1(block, _) => self.spell_block(block, ids, texts)?,
            GroupLabels::Table(table) => vectorized!(texts.level(), _ => self.print_table(table, ids, texts))?,
        }
        Ok(true)
    }

    fn codes(&self, ids: &[u32], label: &[u8], codes: &mut Vec<u32>) -> Result<Option<CodeSpace>> {
        let (archive, table) = match self.labels()? {
            GroupLabels::Version1(block, space) => {
                codes.extend(block.codes(ids, label));
                return Ok(Some(*space));
            }
            GroupLabels::Table(table) => (&*self.archive, table),
        };
        let ids = ids.iter().map(|&id| id as usize);
        match archive.label_number(label) {
            None => codes.extend(ids.map(|_| ABSENT)),
            Some(_) if label == METRIC_NAME.as_bytes() => codes.extend(ids.map(|id| table.metrics[id])),
            Some(_) if label == BUCKET => codes.extend(ids.map(|id| table.bounds[id])),
            Some(label) => {
                let mut sets = SetFinder::new(archive);
                for id in ids {
                    let (column, position) = sets.find(table.sets[id], |block| archive.set_column(block, label))?;
                    codes.push(column[position]);
                }
            }
        }
        Ok(Some(archive.code_space))
    }

    fn values(&self, ids: &[u32], label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        let (mut codes, mut finder) = (Vec::with_capacity(ids.len()), ValueFinder::default());
        self.codes(ids, label, &mut codes)?;
        let (labels, number) = (self.labels()?, self.archive.label_number(label).unwrap_or(u32::MAX));
        for code in codes {
            match labels {
                GroupLabels::Version1(block, _) => visit(&block.value(code)),
                GroupLabels::Table(_) => visit(&unescape(finder.find(&self.archive, number, code)?.bytes())),
            }
        }
        Ok(())
    }
}

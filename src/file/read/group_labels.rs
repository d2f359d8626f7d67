//! Spells out the labels of a group's series, or gives their codes.

use super::dictionary::{SetFinder, ValueFinder};
use super::group::{Group, GroupLabels};
use crate::Result;
use crate::file::labels::ABSENT;
use crate::file::labels::series_table::SeriesTable;
use crate::file::labels::version1::LabelBlock;
use crate::file::limits::{GROUP_LABEL_BYTES, SERIES_LABELS};
use crate::series::{BUCKET, Field, LabelSink, METRIC_NAME, PlainTexts, spell_pairs, unescape};
use crate::source::{CodeSpace, LabelReader, SeriesKeys};

/// A set's labels each keep their latest piece of values, up to this many.
const FINDERS: usize = 32;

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

    fn spell_table(&self, table: &SeriesTable, ids: &[u32], sink: &mut impl LabelSink) -> Result<()> {
        let (archive, names) = (&*self.archive, self.archive.label_fields());
        let [metric_label, bound_label] =
            [METRIC_NAME.as_bytes(), BUCKET].map(|name| archive.label_number(name).unwrap_or(u32::MAX));
        let mut left =
            GROUP_LABEL_BYTES.most.min(archive.tables()?.group_counts[self.number].label_bytes.get() as usize);
        let (mut sets, mut metrics, mut bounds) =
            (SetFinder::new(archive), ValueFinder::default(), ValueFinder::default());
        let mut finders: [ValueFinder; FINDERS] = Default::default();
        for id in ids.iter().map(|&id| id as usize) {
            let metric = metrics.find(archive, metric_label, table.metrics[id])?;
            let mut bound = Some(bounds.find(archive, bound_label, table.bounds[id])?).filter(|bound| bound.len() > 0);
            let mut bytes = metric.len() + bound.map_or(0, Field::len);
            sink.begin(metric);
            let (rows, position) = sets.find(table.sets[id], |block| archive.set_rows(block))?;
            let (labels, values) = rows.get(position);
            for (position, (&label, &value)) in labels.iter().zip(values).enumerate() {
                let (name, value) = (names.get(label), finders[position % FINDERS].find(archive, label, value)?);
                if let Some(bound) = bound.take_if(|_| name.bytes() > BUCKET) {
                    sink.label(Field::of(BUCKET), bound);
                }
                bytes += name.len() + value.len();
                if bytes > SERIES_LABELS.most {
                    break;
                }
                sink.label(name, value);
            }
            bound.into_iter().for_each(|bound| sink.label(Field::of(BUCKET), bound));
            sink.end(table.from_prometheus[id]);
            self.check_size(bytes, &mut left)?;
        }
        Ok(())
    }
}

impl LabelReader for Group {
    fn keys(&self, ids: &[u32], keys: &mut SeriesKeys) -> Result<()> {
        self.spell(ids, keys)
    }

    fn texts(&self, ids: &[u32], texts: &mut PlainTexts) -> Result<bool> {
        if self.archive.label_fields().are_bare { self.spell(ids, texts).map(|()| true) } else { Ok(false) }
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

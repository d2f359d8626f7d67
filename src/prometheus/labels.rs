//! The labels of a block's series. A value's code is the reference to its symbol.

use super::block::Block;
use crate::series::{Field, LabelSink, PlainTexts, escape, spell_pairs};
use crate::simd::vectorized;
use crate::source::{CodeSpace, LabelReader, SeriesKeys};
use crate::{Result, SimdLevel};

impl Block {
    #[inline(always)]
    fn spell(&self, ids: &[u32], sink: &mut impl LabelSink) -> Result<()> {
        let (index, mut pairs) = (self.index()?, Vec::with_capacity(16));
        let mut entries = index.entries(ids);
        for &id in ids {
            entries.labels(id, &mut pairs)?;
            if index.needs_escapes {
                let escaped: Vec<_> = pairs.iter().map(|pair| pair.map(|field| escape(field.bytes()))).collect();
                let fields: Vec<_> = escaped.iter().map(|pair| pair.each_ref().map(|field| Field::of(field))).collect();
                spell_pairs(&fields, true, sink);
            } else {
                spell_pairs(&pairs, true, sink);
            }
        }
        Ok(())
    }

    fn for_each_value(&self, ids: &[u32], label: &[u8], mut visit: impl FnMut(Option<(u64, &[u8])>)) -> Result<()> {
        let mut entries = self.index()?.entries(ids);
        ids.iter().try_for_each(|&id| entries.value(id, label).map(&mut visit))
    }
}

impl LabelReader for Block {
    fn keys(&self, ids: &[u32], keys: &mut SeriesKeys) -> Result<()> {
        vectorized!(SimdLevel::default(), _ => self.spell(ids, keys))
    }

    fn texts(&self, ids: &[u32], texts: &mut PlainTexts) -> Result<bool> {
        if self.index()?.has_bare_names {
            vectorized!(texts.level(), _ => self.spell(ids, texts)).map(|()| true)
        } else {
            Ok(false)
        }
    }

    fn codes(&self, ids: &[u32], label: &[u8], codes: &mut Vec<u32>) -> Result<Option<CodeSpace>> {
        // A symbol table is under 4 GiB, so references to it fit.
        self.for_each_value(ids, label, |value| codes.push(value.map_or(u32::MAX, |(reference, _)| reference as u32)))?;
        Ok(Some(self.code_space))
    }

    fn values(&self, ids: &[u32], label: &[u8], visit: &mut dyn FnMut(&[u8])) -> Result<()> {
        self.for_each_value(ids, label, |value| visit(value.map_or(&[], |(_, text)| text)))
    }
}

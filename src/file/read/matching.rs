//! Finds the series that match a selector. A matcher is tried once on each value, and a selector once on each set.

use std::sync::{Arc, OnceLock};

use super::Archive;
use super::dictionary::SetFinder;
use crate::Result;
use crate::file::labels::ABSENT;
use crate::file::labels::series_table::SeriesTable;
use crate::file::layout::NumberedPart;
use crate::file::limits::BLOCK_SETS;
use crate::series::{BUCKET, Matcher, Selector};

/// Looking up more values than this in the index takes longer than it saves.
const MOST_LOOKED_UP: usize = 256;

/// One selector, for one archive.
pub(super) struct Matching {
    /// Whether each place in the label index may hold a match, if the index tells.
    places: Option<Vec<bool>>,
    on_metric: Vec<ValueTest>,
    on_bound: Vec<ValueTest>,
    on_sets: Vec<ValueTest>,
    /// For each block of sets, whether each set passes.
    verdicts: Vec<OnceLock<Arc<Vec<bool>>>>,
}

impl Matching {
    /// `None` if it needs a label that the archive lacks. The index is used only if there is `much_to_skip`.
    pub(super) fn new(archive: &Archive, selector: &Selector, much_to_skip: bool) -> Result<Option<Self>> {
        let (tables, (places, on_metric, on_bound, on_sets, verdicts)) = (archive.tables()?, Default::default());
        let mut this = Self { places, on_metric, on_bound, on_sets, verdicts };
        for matcher in &selector.matchers {
            let Some(label) = archive.label_number(matcher.label()) else {
                if matcher.accepts(b"") {
                    continue;
                }
                return Ok(None);
            };
            let (tests, is_indexed) = match matcher.label() {
                _ if matcher.is_on_metric() => (&mut this.on_metric, false),
                BUCKET => (&mut this.on_bound, archive.footer.version == 1),
                _ => (&mut this.on_sets, true),
            };
            let pieces = tables.pieces.by_label.get(label as usize).map_or(0, Vec::len);
            tests.push(ValueTest { matcher: matcher.clone(), label, verdicts: vec![OnceLock::new(); pieces] });
            if let Some(values) =
                matcher.required_values().filter(|it| is_indexed && much_to_skip && it.len() <= MOST_LOOKED_UP)
                && let Some(mut places) = archive.places_with(matcher.label(), values)?
            {
                places.iter_mut().zip(this.places.iter().flatten()).for_each(|(holds, so_far)| *holds &= so_far);
                this.places = Some(places);
            }
        }
        this.verdicts = vec![OnceLock::new(); if this.on_sets.is_empty() { 0 } else { tables.set_blocks.len() }];
        Ok(Some(this))
    }

    /// Whether the label index leaves a match possible in a group.
    pub(super) fn allows_group(&self, archive: &Archive, group: usize) -> Result<bool> {
        let (tables, Some(places)) = (archive.tables()?, &self.places) else { return Ok(true) };
        let Some(counts) = tables.group_counts.get(group) else { return Ok(places[group]) };
        let [first, last] = [counts.least_set, counts.greatest_set]
            .map(|set| NumberedPart::find(&tables.set_blocks, set.get().into()).unwrap_or(0));
        Ok(places.get(first..=last).is_none_or(|places| places.contains(&true)))
    }

    /// Marks the series of `table` that match.
    pub(super) fn select(&self, archive: &Archive, table: &SeriesTable, is_selected: &mut [bool]) -> Result<()> {
        let mut passes = vec![true; table.len()];
        self.on_metric.iter().try_for_each(|test| test.narrow(archive, &table.metrics, &mut passes))?;
        self.on_bound.iter().try_for_each(|test| test.narrow(archive, &table.bounds, &mut passes))?;
        if !self.on_sets.is_empty() {
            let mut sets = SetFinder::new(archive);
            for (passes, &set) in passes.iter_mut().zip(&table.sets).filter(|(passes, _)| **passes) {
                let (verdicts, position) = sets.find(set, |block| self.verdicts(archive, block))?;
                *passes = verdicts[position];
            }
        }
        is_selected.iter_mut().zip(passes).for_each(|(is_selected, passes)| *is_selected |= passes);
        Ok(())
    }

    fn verdicts(&self, archive: &Archive, block: usize) -> Result<Arc<Vec<bool>>> {
        if let Some(verdicts) = self.verdicts[block].get() {
            return Ok(verdicts.clone());
        }
        let mut passes = Vec::new();
        if self.places.as_ref().is_some_and(|places| !places[block]) {
            let blocks = &archive.tables()?.set_blocks;
            let end = blocks.get(block + 1).map_or(u64::MAX, |next| next.first.get());
            passes.resize(end.saturating_sub(blocks[block].first.get()).min(BLOCK_SETS.most as u64) as usize, false);
        } else {
            for test in &self.on_sets {
                let column = archive.set_column(block, test.label)?;
                passes.resize(column.len(), true);
                test.narrow(archive, &column, &mut passes)?;
            }
        }
        Ok(self.verdicts[block].get_or_init(|| passes.into()).clone())
    }
}

struct ValueTest {
    matcher: Matcher,
    label: u32,
    /// For each piece of the label's values, whether each passes.
    verdicts: Vec<OnceLock<Vec<bool>>>,
}

impl ValueTest {
    /// Clears `passes` where the value fails. Only the values of those that have passed so far are read.
    fn narrow(&self, archive: &Archive, values: &[u32], passes: &mut [bool]) -> Result<()> {
        let absent = [self.matcher.accepts(b"")];
        let (mut first, mut verdicts) = (ABSENT, &absent[..]);
        for (passes, &value) in passes.iter_mut().zip(values).filter(|(passes, _)| **passes) {
            if value.wrapping_sub(first) as usize >= verdicts.len() {
                (first, verdicts) =
                    if value == ABSENT { (ABSENT, &absent[..]) } else { self.piece_of(archive, value)? };
            }
            *passes = verdicts[(value - first) as usize];
        }
        Ok(())
    }

    /// The first value of the piece that holds `value`, and the piece's verdicts.
    fn piece_of(&self, archive: &Archive, value: u32) -> Result<(u32, &[bool])> {
        let pieces = &archive.tables()?.pieces;
        let position = pieces.find(self.label, value).ok_or_else(|| archive.missing_label())?;
        let piece = &pieces.by_label[self.label as usize][position];
        if let Some(verdicts) = self.verdicts[position].get() {
            return Ok((piece.first, verdicts));
        }
        let mut verdicts = Vec::with_capacity(piece.count as usize);
        archive.for_each_value(piece, |value| verdicts.push(self.matcher.accepts(value)))?;
        Ok((piece.first, self.verdicts[position].get_or_init(|| verdicts)))
    }
}

//! The text of sets that are printed again and again. In a cluster, dozens of metrics share each container's.

use std::ops::Range;
use std::sync::Arc;
use std::sync::atomic::{AtomicU8, Ordering};

use super::Archive;
use super::cache::Part;
use super::dictionary::{FINDERS, ValueFinder};
use crate::file::layout::NumberedPart;
use crate::series::PrintedSets;
use crate::{Result, SimdLevel};

/// Sets are printed this many at a time, once somewhat more series than that have had one of them.
const BATCH_SETS: u64 = 128;
const WORTHWHILE: u8 = 136;
/// Larger sets would crowd the cache, and are long enough to copy quickly as they are.
const BATCH_BYTES: usize = 256 << 10;
const MOST_HELD: usize = 8;

/// How often each batch of sets has been wanted. Batches that share a counter are merely printed sooner.
pub(super) struct Demand([AtomicU8; 1 << 14]);

impl Default for Demand {
    fn default() -> Self {
        Self([const { AtomicU8::new(0) }; _])
    }
}

/// Holds on to the latest batches. Those that cannot be printed plainly have no text.
pub(super) struct PrintedFinder<'a> {
    archive: &'a Archive,
    level: SimdLevel,
    demand: &'a Demand,
    /// The latest first.
    batches: Vec<(Range<u64>, Arc<Option<PrintedSets>>)>,
}

impl<'a> PrintedFinder<'a> {
    pub(super) fn new(archive: &'a Archive, level: SimdLevel) -> Self {
        Self { archive, level, demand: archive.demand.get_or_init(Box::default), batches: Vec::new() }
    }

    /// The batch that has a set's text and its position there, unless it is better to spell the set out.
    #[inline(always)]
    pub(super) fn find(&mut self, set: u32) -> Result<Option<(&PrintedSets, usize)>> {
        let set = u64::from(set);
        if !self.batches.first().is_some_and(|(sets, _)| sets.contains(&set)) {
            // Threads may lose each other's counts, which only delays the printing.
            let demand = &self.demand.0[(set / BATCH_SETS) as usize % self.demand.0.len()];
            if let count @ ..WORTHWHILE = demand.load(Ordering::Relaxed) {
                demand.store(count + 1, Ordering::Relaxed);
                return Ok(None);
            }
            self.turn_to(set)?;
        }
        let (sets, printed) = &self.batches[0];
        let position = (set - sets.start) as usize;
        Ok(printed.as_ref().as_ref().filter(|printed| position < printed.len()).map(|printed| (printed, position)))
    }

    #[inline(never)]
    fn turn_to(&mut self, set: u64) -> Result<()> {
        if let Some(position) = self.batches.iter().position(|(sets, _)| sets.contains(&set)) {
            self.batches.swap(0, position);
            return Ok(());
        }
        let (archive, blocks) = (self.archive, &self.archive.tables()?.set_blocks);
        let block = NumberedPart::find(blocks, set).ok_or_else(|| archive.missing_label())?;
        let skipped = set.checked_sub(blocks[block].first.get()).ok_or_else(|| archive.missing_label())? / BATCH_SETS
            * BATCH_SETS;
        let first = blocks[block].first.get() + skipped;
        let batch = archive.caches.get_or_load((archive.serial, Part::PrintedSets { first }), || {
            let printed = self.print(block, skipped as usize)?;
            let size = printed.as_ref().map_or(0, PrintedSets::size);
            Ok((printed, size))
        })?;
        let end = blocks.get(block + 1).map_or(u64::MAX, |next| next.first.get()).clamp(set + 1, first + BATCH_SETS);
        self.batches.truncate(MOST_HELD - 1);
        self.batches.insert(0, (first..end, batch));
        Ok(())
    }

    fn print(&self, block: usize, skipped: usize) -> Result<Option<PrintedSets>> {
        let (archive, names, rows) = (self.archive, self.archive.label_fields(), self.archive.set_rows(block)?);
        let mut finders: [ValueFinder; FINDERS] = Default::default();
        let count = rows.len().saturating_sub(skipped).min(BATCH_SETS as usize);
        // An error of `None` gives up on sets that are too large.
        let printed = PrintedSets::new(self.level, count, |set, printer| {
            let (labels, values) = rows.get(skipped + set);
            for (position, (&label, &value)) in labels.iter().zip(values).enumerate() {
                let value = finders[position % FINDERS].find(archive, label, value).map_err(Some)?;
                if printer.label(names.get(label), value) > BATCH_BYTES {
                    return Err(None);
                }
            }
            Ok(())
        });
        printed.or_else(|error: Option<crate::Error>| error.map_or(Ok(None), Err))
    }
}

//! Sorts inputs one after another, each into a source of its own.

use std::collections::BTreeMap;
use std::path::Path;

use silverpack::ingest::sort::{Sorted, Sorter};
use silverpack::series::Omission;
use silverpack::source::Source;
use silverpack::{Dataset, OpenOptions};

use super::applied::Applied;
use super::job::{Job, Parsed, Shared};
use super::rejects::Rejects;
use super::table::{self, Role, Summary};
use super::{Error, Input, Options, Problem, Result};

const NO_SAMPLES: Omission = Omission("inputs held no samples");

/// The inputs read so far.
pub(super) struct Intake<'a> {
    shared: Shared<'a>,
    opening: &'a OpenOptions,
    sorter: Sorter,
    sorted: Vec<Sorted>,
    /// The tables in the files of the current origin, and their columns' roles.
    tables: Vec<Summary>,
    table_roles: BTreeMap<String, Role>,
    applied: Applied,
    layouts: Vec<String>,
    roles: Vec<(String, Role)>,
}

impl<'a> Intake<'a> {
    pub(super) fn new(options: &'a Options, opening: &'a OpenOptions) -> Result<Self> {
        let rejects = Rejects::new(options, options.is_appending)?;
        let shared = Shared { options, tally: &opening.tally, field_names: Default::default(), rejects };
        let (sorted, tables, table_roles, applied, layouts, roles) = Default::default();
        let sorter = Sorter::new(options.sort.clone());
        Ok(Self { shared, opening, sorter, sorted, tables, table_roles, applied, layouts, roles })
    }

    /// Adds a file, called `path` in messages, to the current origin. `name` is the metric for a column called `value`.
    pub(super) fn read(
        &mut self,
        path: &Path,
        local: Option<&Path>,
        name: &str,
        progress: &mut dyn FnMut(u64),
        read: impl FnOnce(&mut Job<'_>) -> Result<()>,
    ) -> Result<()> {
        let mut deliver = |parsed: &mut Parsed, _, _: Option<&Summary>| {
            progress(parsed.batch.len() as u64);
            Ok(self.sorter.add(&mut parsed.batch)?)
        };
        let mut job = Job::new(path, name, &mut self.shared, &mut deliver);
        job.local = local;
        read(&mut job)?;
        let Job { metadata, format, table, .. } = job;
        metadata.into_iter().for_each(|(family, about)| self.sorter.describe(family, about));
        self.applied.add(format, table.as_ref());
        table.map_or(Ok(()), |table| self.add_table(table).map_err(|error| error.in_file(path)))
    }

    fn add_table(&mut self, table: Summary) -> Result<()> {
        for (name, here) in &table.roles {
            match self.table_roles.insert(name.clone(), *here) {
                Some(elsewhere) if elsewhere != *here => {
                    return Err(Box::new(Problem::RoleDiffers { here: *here, elsewhere }).in_column(name).into());
                }
                _ => {}
            }
        }
        if !self.tables.contains(&table) {
            self.roles.extend(table.roles.iter().cloned());
            self.layouts.extend(table.in_words.clone().filter(|layout| !self.layouts.contains(layout)));
            self.tables.push(table);
        }
        Ok(())
    }

    /// Makes a source of the files read since the last call.
    pub(super) fn end_origin(&mut self, origin: &Path) -> Result<()> {
        let sorted = self.sorter.seal(origin).map_err(Error::from);
        let sorted = sorted.and_then(|sorted| self.check_repeats(&sorted).map(|()| sorted));
        let sorted = sorted.map_err(|error| error.in_file(origin))?;
        self.opening.tally.add(NO_SAMPLES, u64::from(sorted.source().info().samples == 0));
        self.sorted.push(sorted);
        self.tables.clear();
        self.table_roles.clear();
        Ok(())
    }

    /// Repeated timestamps are kept, but they are also what series look like that have run together.
    fn check_repeats(&self, sorted: &Sorted) -> Result<()> {
        if sorted.repeats() == 0 || !self.tables.is_empty() && self.tables.iter().all(|table| table.has_series) {
            return Ok(());
        }
        if self.tables.iter().any(|table| table.is_scan) && !self.opening.merge {
            return Err(Problem::Collisions(sorted.repeats()).into());
        }
        self.tables.iter().try_for_each(|table| table::check_repeats(sorted, &table.possible_ids))?;
        self.opening.tally.add(Omission::REPEATED, sorted.repeats());
        Ok(())
    }

    pub(super) fn finish(mut self, mut sources: Vec<Source>) -> Result<Input> {
        let options = self.shared.options;
        // Files without samples may not have shown their format or columns.
        if self.sorted.is_empty() || self.sorted.iter().any(|sorted| sorted.source().info().samples > 0) {
            self.applied.check(options)?;
        }
        sources.extend(self.sorted.iter().map(Sorted::source));
        self.opening.check_against(&sources)?;

        let dataset = Dataset::from_sources(sources, self.opening)?;
        let is_as_read = dataset.sources().len() == 1 && !dataset.sources().any(Source::is_relabeled);
        self.shared.rejects.commit()?;
        let mut seen = std::collections::BTreeSet::new();
        self.roles.retain(|role| seen.insert(role.clone()));
        let (only, sort, output) =
            (self.sorted.pop().filter(|_| is_as_read), options.sort.clone(), options.output.clone());
        Ok(Input { dataset, only, sort, output, layouts: self.layouts, roles: self.roles, skipped: Vec::new() })
    }
}

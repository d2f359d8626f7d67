//! The rules for tables, whatever their format: survey the first rows, settle a layout, then read every row by it.

mod cell;
mod layout;
mod repeats;
mod rows;
mod summary;
mod survey;
mod values;
mod wide;

use silverpack::series::Tally;

pub(super) use self::cell::Cell;
use self::layout::Inputs;
pub(super) use self::layout::{Header, Layout, is_time_name};
pub(super) use self::repeats::check_repeats;
use self::rows::RowReader;
pub use self::summary::Role;
pub(super) use self::summary::Summary;
use self::survey::Evidence;
pub(super) use self::wide::add_columns;
use super::error::Outcome;
use super::job::{Bad, Job, Parsed};
use super::time::Clock;
use super::{Options, Problem, Result};

/// Where rows come from.
pub(super) trait Rows {
    /// Roughly the memory it holds.
    fn size(&self) -> usize;

    /// Calls `visit` with each row's cells, one for each of `header`'s columns, and `fail` with each bad row.
    fn for_each(
        &self,
        header: &Header,
        visit: impl FnMut(&[Cell<'_>]) -> Outcome,
        fail: impl FnMut(Bad) -> Result<()>,
    ) -> Result<()>;
}

/// Settles the layout from the first chunk, and reads further only while the order of day and month is open.
/// Returns the chunks that it took.
pub(super) fn settle<Chunk: Rows>(
    job: &mut Job<'_>,
    header: Header,
    chunks: &mut impl Iterator<Item = Result<Chunk>>,
) -> Result<(Layout, Vec<Chunk>)> {
    let mut names: Vec<_> = header.names.iter().collect();
    names.sort_unstable();
    if let Some(twice) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        return Err(Problem::RepeatedColumn(twice[0].clone()).into());
    }
    let mut taken: Vec<_> = chunks.next().transpose()?.into_iter().collect();
    let evidence = survey(&header, taken.first(), job.options)?;
    let inputs = Inputs { evidence: &evidence, options: job.options, stem: job.name };
    let mut layout = Layout::new(header, Clock::new(job.options)?, inputs)?;
    let mut held = 0;
    while let Some(chunk) = taken.last() {
        let learn = |cells: &[Cell<'_>]| {
            layout.clock.learn(cells[layout.time]);
            Ok(())
        };
        chunk.for_each(&layout.header, learn, |_| Ok(()))?;
        held += chunk.size();
        if !layout.clock.is_undecided() || job.is_live || held > job.options.sort.write.memory / 3 {
            break;
        }
        let Some(next) = chunks.next() else { break };
        taken.push(next?);
    }
    job.table = Some(layout.summary());
    Ok((layout, taken))
}

/// Checks the options against all of a table's columns, and that it has any values.
pub(super) fn check_columns(layout: &Layout, options: &Options) -> Result<()> {
    // One command may read files with different columns, so an ignored one need only be in one of them.
    for name in options.labels.iter().chain(&options.values).flatten() {
        layout.header.require(name)?;
    }
    Ok(layout.require_metrics()?)
}

/// Adds columns that first appear in `chunk`.
pub(super) fn widen(
    layout: &mut Layout,
    names: Vec<String>,
    chunk: &impl Rows,
    options: &Options,
    stem: &str,
) -> Result<()> {
    let first = layout.header.names.len();
    layout.header.names.extend(names);
    let evidence = survey(&layout.header, Some(chunk), options)?;
    Ok(layout.add_columns(first, Inputs { evidence: &evidence, options, stem })?)
}

fn survey(header: &Header, chunk: Option<&impl Rows>, options: &Options) -> Result<Vec<Evidence>> {
    let mut evidence = vec![Evidence::default(); header.names.len()];
    header.text_columns.iter().for_each(|&column| evidence[column].is_typed_text = true);
    let is_scan = header.is_scan(options);
    let matters =
        |column: usize| !is_scan || header.names[column].eq_ignore_ascii_case("value") || header.is_unnamed(column);
    let matters: Vec<_> = (0..header.names.len()).map(matters).collect();
    let add = |cells: &[Cell<'_>]| {
        evidence
            .iter_mut()
            .zip(cells)
            .zip(&matters)
            .filter(|(_, matters)| **matters)
            .for_each(|((evidence, &cell), _)| evidence.add(cell));
        Ok(())
    };
    chunk.map_or(Ok(()), |chunk| chunk.for_each(header, add, |_| Ok(())))?;
    Ok(evidence)
}

/// Adds the samples of a chunk.
pub(super) fn parse(layout: &Layout, chunk: &impl Rows, parsed: &mut Parsed, tally: &Tally) -> Result<()> {
    let mut reader = RowReader::new(layout);
    chunk.for_each(&layout.header, |cells| reader.read(cells, &mut parsed.batch), |bad| parsed.set_aside.add(bad))?;
    reader.report(tally);
    Ok(())
}

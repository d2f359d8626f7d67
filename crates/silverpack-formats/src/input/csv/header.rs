//! Finds the delimiter, and the header below whatever title or export details come first.

use std::cmp::Reverse;

use silverpack::series::METRIC_NAME;

use super::split::Records;
use crate::input::error::{MAX_FIELDS, Outcome, check_room};
use crate::input::table::{Cell, Header, is_time_name};
use crate::input::time::is_date;
use crate::input::{Options, Problem, number};

/// By preference: a file with semicolons may well have a comma in every row, but hardly the reverse.
const DELIMITERS: [u8; 4] = [b'\t', b';', b'|', b','];
const ROWS_LOOKED_AT: usize = 200;

pub(super) struct Found {
    pub(super) header: Header,
    pub(super) delimiter: u8,
    /// The header's first row as it was written, to know it if it comes again.
    pub(super) text: Vec<u8>,
    /// Where the data starts.
    pub(super) end: usize,
    /// Rows with any text above the header.
    pub(super) skipped: usize,
    /// Whether a row follows it.
    pub(super) has_data: bool,
}

struct Row<'a> {
    cells: Vec<Cell<'a>>,
    range: std::ops::Range<usize>,
}

impl Row<'_> {
    fn texts(&self) -> impl Iterator<Item = &[u8]> {
        self.cells.iter().map(|cell| match cell {
            Cell::Bare(text) | Cell::Quoted(text) => text.trim_ascii(),
            _ => &[],
        })
    }

    fn filled(&self) -> usize {
        self.texts().filter(|text| !text.is_empty()).count()
    }

    fn has_date(&self) -> bool {
        self.texts().any(is_date)
    }

    fn is_data(&self) -> bool {
        self.has_date() || self.texts().any(|text| number::float(text).is_some())
    }

    fn time_column(&self, options: &Options) -> Option<usize> {
        self.texts().position(|text| std::str::from_utf8(text).is_ok_and(|name| is_time_name(name, options)))
    }
}

/// The first rows that are not blank.
fn rows(text: &[u8], delimiter: u8) -> Vec<Row<'_>> {
    let mut records = Records::new(text, delimiter);
    let next = || {
        let mut cells = Vec::new();
        records.next(&mut cells).map(|(range, _)| Row { cells, range })
    };
    let mut cells = 0;
    let has_room = |row: &Row<'_>| {
        cells += row.cells.len();
        cells <= 8 * MAX_FIELDS
    };
    std::iter::from_fn(next).filter(|row| row.filled() > 0).take(ROWS_LOOKED_AT).take_while(has_room).collect()
}

/// The number of fields that most rows have, of those with several.
fn usual_width(rows: &[Row<'_>]) -> usize {
    let mut widths: Vec<_> = rows.iter().map(|row| row.cells.len()).filter(|&width| width > 1).collect();
    widths.sort_unstable();
    widths.chunk_by(|a, b| a == b).max_by_key(|same| same.len()).map_or(0, |same| same[0])
}

/// The header's position, and whether it names a time column.
fn header_row(rows: &[Row<'_>], options: &Options) -> Option<(usize, bool)> {
    let is_text = |row: &Row<'_>| row.filled() >= 2 && !row.has_date();
    let names_time = |row: &Row<'_>| is_text(row) && row.time_column(options).is_some();
    if options.skip_lines.is_some() || options.header_rows.is_some_and(|rows| rows > 1) {
        let at = if options.skip_lines.is_some() { 0 } else { rows.iter().position(|row| row.filled() > 1)? };
        return rows.get(at).filter(|row| row.cells.len() > 1).map(|row| (at, names_time(row)));
    }
    let width = usual_width(rows);
    let is_full_data = |row: &Row<'_>| row.cells.len() == width && row.is_data();
    // Export details may also say `Date` or `Time`, but the header is the widest such row before the data.
    let first_named = rows.iter().position(names_time);
    if let Some(first) = first_named {
        let end = rows[first + 1..]
            .iter()
            .position(|row| is_full_data(row) && row.filled() > 2)
            .map_or(rows.len(), |at| first + 1 + at);
        return (first..end)
            .filter(|&at| names_time(&rows[at]))
            .min_by_key(|&at| Reverse(rows[at].filled()))
            .map(|at| (at, true));
    }
    let most = rows.iter().filter(|row| row.cells.len() == width).map(Row::filled).max()?;
    let is_full = |row: &Row<'_>| {
        row.cells.len() == width && row.filled() + 1 >= most && (row.filled() > 1 || row.texts().next() == Some(b""))
    };
    let first = rows.iter().position(|row| is_full(row) && !row.has_date())?;
    rows[first].texts().any(|text| !text.is_empty() && number::float(text).is_none()).then_some((first, false))
}

pub(super) fn find(head: &[u8], usual: Option<u8>, options: &Options) -> Outcome<Found> {
    let lines = || head.split_inclusive(|&byte| byte == b'\n');
    let mut start: usize = lines().take(options.skip_lines.unwrap_or(0)).map(<[u8]>::len).sum();
    let mut given = options.delimiter;
    // Excel takes its delimiter from a first line such as `sep=;`.
    if let Some(line) = lines().next().filter(|_| start == 0)
        && let [b's', b'e', b'p', b'=', delimiter, ref rest @ ..] = *line
        && rest.trim_ascii().is_empty()
    {
        (start, given) = (line.len(), given.or(Some(delimiter)));
    }
    let text = &head[start..];
    let candidates = given.map_or_else(|| usual.into_iter().chain(DELIMITERS).collect(), |given| vec![given]);
    let attempt = |delimiter| {
        let rows = rows(text, delimiter);
        let (at, names_time) = header_row(&rows, options)?;
        let agreeing = rows[at..].iter().filter(|row| row.cells.len() == rows[at].cells.len()).count();
        Some((Reverse((names_time, agreeing)), delimiter, rows, at))
    };
    let (_, delimiter, rows, at) =
        candidates.into_iter().filter_map(attempt).min_by_key(|found| found.0).ok_or(Problem::NoHeader)?;
    check_room(rows[at].cells.len())?;
    let header_rows =
        rows.get(at..at.saturating_add(options.header_rows.unwrap_or(1).max(1))).ok_or(Problem::NoHeader)?;
    Ok(Found {
        header: Header { may_group_by_points: delimiter == b';', ..read_names(header_rows)? },
        delimiter,
        text: text[rows[at].range.clone()].trim_ascii().into(),
        end: head.len().min(start + header_rows[header_rows.len() - 1].range.end + 1),
        skipped: at,
        has_data: rows.len() > at + header_rows.len(),
    })
}

fn read_names(rows: &[Row<'_>]) -> Outcome<Header> {
    let texts =
        |row: &Row<'_>| row.cells.iter().map(|cell| Ok(cell.text()?.trim().to_owned())).collect::<Outcome<Vec<_>>>();
    let mut levels = rows.iter().map(texts).collect::<Outcome<Vec<_>>>()?;
    let width = levels.iter().map(Vec::len).max().unwrap_or(0);
    levels.iter_mut().for_each(|level| level.resize(width, String::new()));
    // pandas names each level of its columns in the first cell, and the index on a row of its own.
    let index = levels.pop_if(|last| rows.len() > 1 && last[1..].iter().all(String::is_empty));
    let name = |column: usize| {
        let parts: Vec<_> = levels.iter().map(|level| &*level[column]).filter(|part| !part.is_empty()).collect();
        if parts.is_empty() { format!("column_{}", column + 1) } else { parts.join(" ") }
    };
    let starts_unnamed = levels.iter().all(|level| level.first().is_some_and(String::is_empty));
    let mut header = Header { names: (0..width).map(name).collect(), starts_unnamed, ..Header::default() };
    if let Some(mut index) = index {
        let label = |(position, level): (usize, &Vec<String>)| match &*level[0] {
            "" => format!("level_{position}"),
            "metric" => METRIC_NAME.into(),
            name => name.into(),
        };
        let labels: Vec<_> = levels.iter().enumerate().map(label).collect();
        let of_column =
            |column: usize| labels.iter().cloned().zip(levels.iter().map(|level| level[column].clone())).collect();
        header.labels = (0..width).map(of_column).collect();
        header.names[0] = index.swap_remove(0);
    }
    Ok(header)
}

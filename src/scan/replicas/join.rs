//! Turns the decoded rows of a series' replicas into the rows of one series.

use std::ops::Range;

use super::Windows;
use super::choice::{self, Point};
use crate::Result;
use crate::scan::Task;
use crate::scan::overlap::{self, Overlap};
use crate::scan::task::Placed;
use crate::series::{Histogram, Kind, Omission, RowsMut, Span, Value};

const REDUNDANT: Omission = Omission("samples of other replicas left out");
/// How names of counters end, by convention.
const COUNTER_SUFFIXES: [&str; 4] = ["_total", "_count", "_sum", "_bucket"];

/// Where a replica's first chunk came from, and its rows, in time order.
type Replica = (Placed, Range<usize>);

/// Writes the rows chosen for `span` from row `to` on, which is at or before the first of them. Returns their count.
pub(in crate::scan) fn join(
    task: &Task,
    series: usize,
    span: Span,
    overlap: Overlap,
    rows: &mut RowsMut<'_>,
    to: usize,
) -> Result<usize> {
    // The sources of one replica combine as they would without the others, conflicts included.
    let (mut replicas, mut end) = (Vec::new(), to);
    for (place, own) in overlap.by_replica() {
        let len = overlap::merge(task, series, span, own, rows, end)?;
        replicas.push((place, end..end + len));
        end += len;
    }
    let (windows, metric) = (Windows::new(task.pass.plan.dataset.unit()), task.series.labels()?.get(series).metric());
    let is_named_counter = COUNTER_SUFFIXES.iter().any(|suffix| metric.ends_with(suffix.as_bytes()));
    let (mut chosen, mut rest) = (Vec::new(), span);
    while let Some(first) = within(&replicas, rest, rows).map(|(_, range)| rows.times[range.start]).min() {
        let window = windows.at(first);
        check_relatedness(task, series, &within(&replicas, window, rows).collect::<Vec<_>>(), rows)?;
        let context: Vec<_> = within(&replicas, windows.context(window), rows).collect();
        let points = choose(&context, is_named_counter, windows, rows);
        chosen.extend(points.iter().filter(|point| window.intersect(span).contains(point.time)).map(|point| point.row));
        let Some(next) = window.max.checked_add(1) else { break };
        rest.min = next;
    }
    let is_news = |&row: &usize| task.counted.lacks(REDUNDANT, series, rows.times[row]);
    let all = within(&replicas, span, rows).flat_map(|(_, range)| range).filter(is_news).count();
    task.pass.plan.dataset.tally().add(REDUNDANT, (all - chosen.iter().copied().filter(is_news).count()) as u64);
    keep_only(&chosen, rows, to);
    Ok(chosen.len())
}

/// The replicas that have rows in `span`, with those rows.
fn within<'a>(replicas: &'a [Replica], span: Span, rows: &'a RowsMut<'_>) -> impl Iterator<Item = Replica> + 'a {
    replicas.iter().filter_map(move |(place, range)| {
        let inside = span.positions_in(&rows.times[range.clone()]);
        (!inside.is_empty()).then_some((*place, range.start + inside.start..range.start + inside.end))
    })
}

/// Fails where series meet that are not known to be replicas of each other, and disagree: those of two tenants, or
/// one without a replica label beside the replicas of another origin. An earlier choice among them agrees.
fn check_relatedness(task: &Task, series: usize, replicas: &[Replica], rows: &RowsMut<'_>) -> Result<()> {
    let member = |place: &Placed| &task.pass.plan.dataset.members()[place.member as usize];
    let labelled = || replicas.iter().map(|(place, _)| place).filter(|place| place.replica > 0);
    let family_of = |place: &Placed| {
        let own = labelled()
            .find(|other| place.replica == 0 && member(other).origin == member(place).origin)
            .unwrap_or(place);
        let tenant = |place| &member(place).source.info().tenant;
        labelled().find(|other| own.replica > 0 && tenant(other) == tenant(own)).unwrap_or(own).member as usize
    };
    if replicas.iter().all(|(place, _)| family_of(place) == family_of(&replicas[0].0)) {
        return Ok(());
    }
    overlap::check_agreement(task, series, replicas, family_of, rows)
}

/// The samples to keep of all those in one window's context.
fn choose(replicas: &[Replica], mut is_counter: bool, windows: Windows, rows: &RowsMut<'_>) -> Vec<Point> {
    let (mut live, mut stale) = (Vec::new(), Vec::new());
    for (place, range) in replicas {
        let mut points = Vec::with_capacity(range.len());
        for row in range.clone() {
            let (kind, word) = (rows.extras.kind(row), rows.words[row]);
            let level = kind.to_f64(word).unwrap_or_else(|| match rows.extras.value(kind, word) {
                Value::Histogram(histogram) if histogram.hint != Histogram::GAUGE => histogram.to_f64(histogram.count),
                _ => f64::NAN,
            });
            let point = Point { time: rows.times[row], level, row, replica: place.replica };
            if rows.extras.is_stale(kind, word) {
                stale.push(point);
            } else {
                is_counter |= kind == Kind::Histogram && !level.is_nan();
                points.push(point);
            }
        }
        live.push(points);
    }
    choice::choose(live, &stale, is_counter, windows.second)
}

/// Moves the rows `chosen`, in that order, to row `to` and those after it.
fn keep_only(chosen: &[usize], rows: &mut RowsMut<'_>, to: usize) {
    let copies: Vec<_> = chosen
        .iter()
        .map(|&row| (rows.times[row], rows.words[row], rows.extras.kind(row), rows.extras.start(row)))
        .collect();
    for (row, (time, word, kind, start)) in (to..).zip(copies) {
        (rows.times[row], rows.words[row]) = (time, word);
        rows.extras.set_kind(row..row + 1, kind);
        rows.extras.set_start(row, start);
    }
}

//! A table's time column.

mod calendar;
pub(crate) mod epoch;
mod zone;

use jiff::Timestamp;
use jiff::fmt::strtime;
use jiff::fmt::temporal::DateTimeParser;
use jiff::tz::{Disambiguation, Offset, TimeZone};
use silverpack::Time;

use self::calendar::{Order, Reading};
use self::epoch::{Decimal, Epoch};
use super::error::{Outcome, shown};
use super::table::Cell;
use super::{ClockChange, Error, Options, Problem, Result};

/// Whether the text is a date in any order, and no mere number.
pub(super) fn is_date(text: &[u8]) -> bool {
    text.len() >= 6 && Order::ALL.into_iter().any(|order| calendar::parse(text, order).is_some())
}

/// Whether the text is a date and time that says how far it is from UTC.
pub(super) fn has_offset(text: &[u8]) -> bool {
    Order::ALL
        .into_iter()
        .find_map(|order| calendar::parse(text, order))
        .is_some_and(|reading| reading.offset.is_some())
}

pub(super) fn is_time_of_day(text: &[u8]) -> bool {
    calendar::is_time_of_day(text)
}

/// Turns cells into instants. It first [`learn`](Self::learn)s what the options leave open.
#[derive(Debug, Clone)]
pub(super) struct Clock {
    epoch: Option<Epoch>,
    pattern: Option<String>,
    /// The orders that every date so far allows.
    orders: Vec<Order>,
    /// Whether any date has depended on the order.
    needs_order: bool,
    zone: Option<TimeZone>,
    clock_change: Disambiguation,
}

impl Clock {
    pub(super) fn new(options: &Options) -> Result<Self> {
        let format = options.time_format.as_deref();
        let order =
            format.and_then(|format| ["dmy", "mdy", "ymd"].iter().position(|name| name.eq_ignore_ascii_case(format)));
        if let (Some(text), None) = (format.filter(|format| !format.contains('%')), order) {
            return Err(Error::Choice {
                text: text.into(),
                choices: "dmy, mdy, ymd, or a pattern such as %d/%m/%Y".into(),
            });
        }
        let zone = |name: &String| DateTimeParser::new().parse_time_zone(name).map_err(|_| Error::Zone(name.clone()));
        Ok(Self {
            epoch: options.time_unit.map(|unit| Epoch { unit, is_guess: false }),
            pattern: format.filter(|_| order.is_none()).map(String::from),
            orders: order.map_or(Order::ALL.into(), |order| vec![Order::ALL[order]]),
            needs_order: false,
            zone: options.timezone.as_ref().map(zone).transpose()?,
            clock_change: match options.clock_change {
                Some(ClockChange::Earlier) => Disambiguation::Earlier,
                Some(ClockChange::Later) => Disambiguation::Later,
                None => Disambiguation::Reject,
            },
        })
    }

    /// Narrows the unit of numbers, and the order of day and month, by one more time.
    pub(super) fn learn(&mut self, cell: Cell<'_>) {
        if matches!(cell, Cell::Instant(_) | Cell::Local(_)) || self.pattern.is_some() {
            return;
        }
        let Ok(text) = cell.bytes() else { return };
        if let Some(number) = Decimal::parse(&text) {
            self.epoch = self.epoch.or_else(|| number.plausible_unit().map(|unit| Epoch { unit, is_guess: true }));
        } else if self.orders.len() > 1 && !starts_with_year(&text) {
            let readings: Vec<_> =
                self.orders.iter().filter_map(|&order| Some((order, calendar::parse(&text, order)?))).collect();
            self.needs_order |= readings.iter().any(|(_, reading)| *reading != readings[0].1);
            if !readings.is_empty() {
                self.orders = readings.into_iter().map(|(order, _)| order).collect();
            }
        }
    }

    /// Takes the zone that the name of a time column states, unless it has one. Returns how that is spelled.
    pub(super) fn take_zone_from(&mut self, name: &str) -> Outcome<Option<String>> {
        if self.zone.is_some() {
            return Ok(None);
        }
        let (zone, spelled) = zone::stated_in(name).map_err(|problem| problem.in_column(name))?.unzip();
        self.zone = zone;
        Ok(spelled)
    }

    /// Whether times that name no zone are in another than UTC.
    pub(super) fn has_zone(&self) -> bool {
        self.zone.is_some()
    }

    /// Whether some date could still be read in two ways.
    pub(super) fn is_undecided(&self) -> bool {
        self.needs_order && self.orders.len() > 1
    }

    #[inline]
    pub(super) fn read(&self, cell: Cell<'_>) -> Outcome<Time> {
        match (cell, self.epoch) {
            (Cell::Instant(time), _) => Ok(time),
            (Cell::Local(time), _) => self.place(Reading { nanos: time.as_nanos(), offset: None }),
            (Cell::Int(count), Some(epoch)) if self.pattern.is_none() => {
                epoch.read(i128::from(count).into(), || count.to_string())
            }
            (Cell::Bare(text), _) => self.read_text(text),
            _ => self.read_text(&cell.bytes()?),
        }
    }

    #[inline]
    pub(super) fn read_text(&self, text: &[u8]) -> Outcome<Time> {
        if let Some(pattern) = &self.pattern {
            return self.place(by_pattern(pattern, text).ok_or_else(|| Problem::TimeFormat(shown(text)))?);
        }
        if let Some(epoch) = self.epoch
            && let Some(number) = Decimal::parse(text)
        {
            return epoch.read(number, || text);
        }
        if self.orders.len() == 1 || starts_with_year(text) {
            return self.place(calendar::parse(text, self.orders[0]).ok_or_else(|| not_a_time(text))?);
        }
        let mut readings = self.orders.iter().map(|&order| calendar::parse(text, order));
        let first = readings.next().flatten();
        if readings.any(|other| other != first) {
            return Err(Problem::AmbiguousDate(shown(text)).into());
        }
        self.place(first.ok_or_else(|| not_a_time(text))?)
    }

    #[inline]
    fn place(&self, reading: Reading) -> Outcome<Time> {
        match (reading.offset, &self.zone) {
            (None, Some(zone)) => self.place_in(zone, reading.nanos),
            (offset, _) => Ok(Time::nanos(reading.nanos - i128::from(offset.unwrap_or(0) * 1_000_000_000))),
        }
    }

    fn place_in(&self, zone: &TimeZone, nanos: i128) -> Outcome<Time> {
        let in_utc = Timestamp::from_nanosecond(nanos).map_err(|_| Problem::TimeRange(nanos.to_string()))?;
        let local = Offset::UTC.to_datetime(in_utc);
        let instant = zone.to_ambiguous_timestamp(local).disambiguate(self.clock_change);
        Ok(Time::nanos(instant.map_err(|_| Problem::ClockChange(local.to_string()))?.as_nanosecond()))
    }
}

#[inline]
fn starts_with_year(text: &[u8]) -> bool {
    text.first_chunk::<4>().is_some_and(|start| start.iter().all(u8::is_ascii_digit))
}

#[cold]
fn not_a_time(text: &[u8]) -> Box<Problem> {
    Box::new(if Decimal::parse(text).is_some() {
        Problem::EpochUnit(shown(text))
    } else {
        Problem::NotATime(shown(text))
    })
}

fn by_pattern(pattern: &str, text: &[u8]) -> Option<Reading> {
    let parts = strtime::parse(pattern, text).ok()?;
    let exact = parts.to_timestamp().or_else(|_| parts.to_zoned_datetime().map(|zoned| zoned.timestamp()));
    let (instant, offset) = match exact {
        Ok(instant) => (instant, Some(0)),
        Err(_) => (Offset::UTC.to_timestamp(parts.to_datetime().ok()?).ok()?, None),
    };
    Some(Reading { nanos: instant.as_nanosecond(), offset })
}

//! Thanos's downsampled blocks. A chunk has five slots, each `varint length, encoding, data` or a lone 0.
//!
//! Some versions of Thanos left raw chunks in such blocks. Each sample of those counts as a window of its own.

use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::sync::Arc;

use super::Error;
use super::chunk::{Encoded, Loose, XOR, decode_chunk};
use crate::bits::Cursor;
use crate::gorilla::{Appender, Dialect};
use crate::series::{Kind, Kinds, STALE_BITS, Samples, Span};
use crate::source::{Contents, Listing, Selection};
use crate::{Damage, Fault, Result};

const ENCODING: u8 = 0xFF;
const MINUTE: u64 = 60_000;
const HOUR: u64 = 60 * MINUTE;

/// How far apart a block's samples are: `raw`, or for a downsampled block `5m` or `1h`.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, serde::Deserialize)]
pub struct Resolution(u64);

impl Resolution {
    /// Samples as they were scraped.
    pub const RAW: Self = Self(0);
}

impl FromStr for Resolution {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let in_unit = |(unit, millis)| text.strip_suffix(unit)?.parse::<u64>().ok()?.checked_mul(millis);
        let millis =
            if text == "raw" { Some(0) } else { [("ms", 1), ("m", MINUTE), ("h", HOUR)].into_iter().find_map(in_unit) };
        millis.map(Self).ok_or_else(|| Error::UnknownResolution(text.into()))
    }
}

impl fmt::Display for Resolution {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.0 {
            0 => f.write_str("raw"),
            millis if millis.is_multiple_of(HOUR) => write!(f, "{}h", millis / HOUR),
            millis if millis.is_multiple_of(MINUTE) => write!(f, "{}m", millis / MINUTE),
            millis => write!(f, "{millis}ms"),
        }
    }
}

/// What a slot says about the raw samples of each window.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Aggregate {
    Count,
    Sum,
    Min,
    Max,
    Counter,
}

impl Aggregate {
    pub(super) const ALL: [(Self, &str); 5] = [
        (Self::Count, "count"),
        (Self::Sum, "sum"),
        (Self::Min, "min"),
        (Self::Max, "max"),
        (Self::Counter, "counter"),
    ];

    /// How many milliseconds before its first window's end a chunk may have a sample.
    pub(super) fn lead(self) -> i64 {
        if self == Self::Counter { HOUR as i64 } else { 0 }
    }

    /// This aggregate's chunk inside a downsampled one, or a raw chunk as it is.
    pub(super) fn slot(self, outer: Encoded<'_>) -> Result<Encoded<'_>, Damage> {
        if outer.encoding != ENCODING {
            return Ok(outer);
        }
        let mut cursor = Cursor::new(outer.data);
        let mut next = || match cursor.varint()? {
            0 => Ok(Encoded { encoding: XOR, data: &[0; 2] }),
            len => Ok(Encoded { encoding: cursor.byte()?, data: cursor.take(len as usize)? }),
        };
        (0..self as usize).try_for_each(|_| next().map(drop))?;
        next()
    }

    /// This aggregate of a chunk, as a plain one, and its span.
    pub(super) fn chunk(self, outer: Loose, mut span: Span) -> Result<(Loose, Span)> {
        let damaged = |damage: Damage| damage.in_file(&outer.path, outer.offset);
        let slot = self.slot(Encoded { encoding: outer.encoding, data: &outer.data }).map_err(damaged)?;
        let (mut encoding, mut data) = (slot.encoding, slot.data.to_vec());
        let decode = || decode_chunk(encoding, &data).map_err(damaged);
        let is_float = slot.header_kinds().map_err(damaged)?.0 == Kind::Float;
        let remade = match self {
            Self::Counter if outer.encoding == ENCODING && is_float => {
                let stored = decode()?;
                let allowed = Span { min: span.min.saturating_sub(self.lead()), ..span };
                let points = stored.times.into_iter().zip(stored.words.into_iter().map(f64::from_bits));
                let counter = plain_counter(points.filter(|&(time, _)| allowed.contains(time)).collect());
                span.min = counter.first().map_or(span.min, |&(time, _)| span.min.min(time));
                Some(counter)
            }
            _ if outer.encoding == ENCODING => None,
            Self::Count => Some(ones(&decode()?)),
            Self::Min | Self::Max if !is_float => Some(Vec::new()),
            _ => None,
        };
        if let Some(points) = remade {
            let mut appender = Appender::new(Dialect::Prometheus);
            let too_long = |_| damaged(Fault::Invalid("length of a downsampled chunk").at(0));
            points.into_iter().try_for_each(|(time, value)| appender.append(time, value)).map_err(too_long)?;
            (encoding, data) = (XOR, appender.finish());
        }
        Ok((Loose { encoding, data: data.into(), ..outer }, span))
    }
}

/// A count of 1 for each sample. Stale markers stay.
fn ones(raw: &Samples) -> Vec<(i64, f64)> {
    let is_stale = |row| raw.extras.is_stale(raw.extras.kind(row), raw.words[row]);
    (0..raw.len()).map(|row| (raw.times[row], if is_stale(row) { f64::from_bits(STALE_BITS) } else { 1.0 })).collect()
}

/// Thanos stores a chunk's first raw value, then each window's last with the chunk's resets taken out, and then the
/// last raw value at the same time as that. This makes a counter of them that rises by just as much, and ends on the
/// raw value, so that the next chunk follows on. To do so it resets once, from the sum of all that was taken out.
fn plain_counter(mut points: Vec<(i64, f64)>) -> Vec<(i64, f64)> {
    if let [.., (time, adjusted), (raw_time, raw)] = points[..]
        && time == raw_time
    {
        points.pop();
        let peak = adjusted - raw;
        // Summing steps also leaves differences in the last places, and those are no reset.
        if peak > adjusted * 1e-9 {
            let after = points.partition_point(|&(_, value)| value <= peak).min(points.len() - 1);
            points[after..].iter_mut().for_each(|(_, value)| *value = (*value - peak).max(0.0).min(raw));
            if let Some(&(before_time, before)) = points[..after].last() {
                // The rise to the peak, and the fall from it, would otherwise be hidden inside one window.
                let (time, value) = points[after];
                let turns =
                    [(before < peak, time.saturating_sub(2), peak), (value >= peak, time.saturating_sub(1), 0.0)];
                let needed = turns.into_iter().filter(|&(is_needed, time, _)| is_needed && time > before_time);
                points.splice(after..after, needed.map(|(_, time, value)| (time, value)));
            }
        } else {
            points.iter_mut().for_each(|(_, value)| *value = raw.min(*value));
        }
    }
    points.dedup_by_key(|(time, _)| *time);
    points
}

/// Stands for time that only a downsampled block covers, so that a scan fails if it asks for that time.
pub(super) struct Uncovered {
    pub(super) path: PathBuf,
    pub(super) span: Span,
    pub(super) resolution: Resolution,
}

impl Contents for Uncovered {
    fn select(self: Arc<Self>, _: &Selection) -> Result<Arc<dyn Listing>> {
        Err(Error::OnlyDownsampled { path: self.path.clone(), span: self.span, resolution: self.resolution }.into())
    }

    fn kinds(self: Arc<Self>, _: &Selection) -> Result<Kinds> {
        Ok(Kind::Float.into())
    }
}

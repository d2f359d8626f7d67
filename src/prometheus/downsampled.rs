//! Thanos's downsampled blocks. A chunk has five slots, each `varint length, encoding, data` or a lone 0.

use std::fmt;
use std::str::FromStr;
use std::sync::Arc;

use super::chunk::{Encoded, Loose, XOR, decode_chunk};
use super::{ChunkEncoder, Error};
use crate::bits::Cursor;
use crate::series::{Chunk, Kind, Kinds, Samples, Selection, SeriesCursor, Source, SourceInfo, Span};
use crate::{Damage, Result};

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

    /// This aggregate's chunk inside a downsampled one.
    pub(super) fn slot(self, outer: Encoded<'_>) -> Result<Encoded<'_>, Damage> {
        if outer.encoding != ENCODING {
            return Err(Cursor::new(outer.data).invalid("chunk in a downsampled block"));
        }
        let mut cursor = Cursor::new(outer.data);
        let mut next = || match cursor.varint()? {
            0 => Ok(Encoded { encoding: XOR, data: &[0; 2] }),
            len => Ok(Encoded { encoding: cursor.byte()?, data: cursor.take(len as usize)? }),
        };
        (0..self as usize).try_for_each(|_| next().map(drop))?;
        next()
    }

    pub(super) fn chunk(self, outer: Loose, span: Span) -> Result<Chunk> {
        let damaged = |damage: Damage| damage.in_file(&outer.path, outer.offset);
        let slot = self.slot(Encoded { encoding: outer.encoding, data: &outer.data }).map_err(damaged)?;
        let (mut encoding, mut data) = (slot.encoding, slot.data.to_vec());
        if self == Self::Counter {
            let counter = plain_counter(decode_chunk(encoding, &data).map_err(damaged)?, span);
            let (mut encoder, mut chunks) = (ChunkEncoder::holding(usize::MAX), Vec::new());
            counter.runs(0..counter.len()).for_each(|run| encoder.push_run(run, &mut chunks));
            encoder.flush(&mut chunks);
            // Only histograms can need several chunks, and the scan takes those as they are.
            if chunks.len() <= 1 {
                (encoding, data) = chunks.pop().map_or((XOR, vec![0; 2]), |chunk| (chunk.encoding, chunk.data));
            }
        }
        Loose { encoding, data: data.into(), ..outer }.into_chunk(span)
    }
}

/// Thanos stores a counter without the chunk's resets, between its first and last raw values, which may repeat
/// a timestamp. This gives one value a window, and puts the reset back so that the next chunk follows on.
fn plain_counter(mut stored: Samples, span: Span) -> Samples {
    if let ([.., before_time, last_time], []) = (&stored.times[..], &stored.extras.kinds[..])
        && before_time == last_time
        && let [values @ .., raw] = bytemuck::cast_slice_mut::<u64, f64>(&mut stored.words)
    {
        let adjusted = values[values.len() - 1];
        let removed = adjusted - *raw;
        // Summing steps also leaves differences in the last places, and those are no reset.
        let was_reset = removed > adjusted * 1e-9;
        for value in values.iter_mut().filter(|value| !was_reset || **value > removed) {
            *value = raw.min(*value - if was_reset { removed } else { 0.0 });
        }
    }
    let mut plain = Samples::default();
    for (row, &time) in stored.times.iter().enumerate() {
        if span.contains(time) && stored.times.get(row + 1) != Some(&time) {
            plain.push(time, stored.extras.value(stored.extras.kind(row), stored.words[row]), 0);
        }
    }
    plain
}

/// Stands for time that only a downsampled block covers, so that a scan fails if it asks for that time.
pub(super) struct Uncovered {
    pub(super) info: SourceInfo,
    pub(super) resolution: Resolution,
}

impl Source for Uncovered {
    fn info(&self) -> &SourceInfo {
        &self.info
    }

    fn kinds(&self) -> Result<Kinds> {
        Ok(Kind::Float.into())
    }

    fn label_names(&self) -> Result<Vec<Box<[u8]>>> {
        Ok(Vec::new())
    }

    fn parts(&self) -> Result<Vec<(&'static str, u64)>> {
        Ok(Vec::new())
    }

    fn verify(self: Arc<Self>) -> Result<()> {
        Ok(())
    }

    fn cursor(self: Arc<Self>, _: &Selection) -> Result<Box<dyn SeriesCursor>> {
        let (path, span) = (self.info.path.clone(), self.info.span);
        Err(Error::OnlyDownsampled { path, span, resolution: self.resolution }.into())
    }
}

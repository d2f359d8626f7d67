//! The six encodings of a chunk, whatever file it is in.

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use crate::codec::histogram::chunk::{self as histogram, Format};
use crate::gorilla::{self, BatchDecoder, Dialect};
use crate::series::{Kind, Kinds, Samples, Span};
use crate::source::{Chunk, Decoding, Store};
use crate::{Damage, Error, Fault, Result};

pub(super) const XOR: u8 = 1;
pub(super) const XOR2: u8 = 4;
/// A decoded histogram takes about as much memory as this many floats.
const HISTOGRAM_ROWS: u32 = 16;

/// The histogram encodings: each one's byte, format and name.
const HISTOGRAMS: [(u8, Format, &str); 4] = [
    (2, Format { is_float: false, has_starts: false }, "prometheus-histogram"),
    (3, Format { is_float: true, has_starts: false }, "prometheus-float-histogram"),
    (5, Format { is_float: false, has_starts: true }, "prometheus-histogram-st"),
    (6, Format { is_float: true, has_starts: true }, "prometheus-float-histogram-st"),
];

pub(super) fn histogram_encoding(format: Format) -> u8 {
    HISTOGRAMS[usize::from(format.is_float) + 2 * usize::from(format.has_starts)].0
}

/// A chunk's data, and the byte that says how it is encoded.
#[derive(Debug, Clone, Copy)]
pub(super) struct Encoded<'a> {
    pub(super) encoding: u8,
    pub(super) data: &'a [u8],
}

impl<'a> Encoded<'a> {
    pub(super) fn unknown(self) -> Damage {
        Fault::Unknown { what: "chunk encoding", id: self.encoding.into() }.at(0)
    }

    fn format(self) -> Result<Format, Damage> {
        HISTOGRAMS.iter().find(|known| known.0 == self.encoding).map(|known| known.1).ok_or_else(|| self.unknown())
    }

    #[inline(always)]
    pub(super) fn sample_count(self) -> Result<usize, Damage> {
        match self.encoding {
            XOR | XOR2 => Ok(gorilla::sample_count(self.data)),
            _ => Ok(self.format()?.sample_count(self.data)),
        }
    }

    /// The chunk, for a store that finds it at `address`.
    #[inline(always)]
    pub(super) fn listed(self, address: u32, span: Span) -> Result<Chunk, Damage> {
        let samples = self.sample_count()? as u32;
        let weight = samples * if matches!(self.encoding, XOR | XOR2) { 1 } else { HISTOGRAM_ROWS };
        Ok(Chunk { span, address, samples, weight, may_be_stale: true, ..Chunk::default() })
    }

    /// Whether it starts with a float that is no stale marker.
    pub(super) fn starts_live(self) -> bool {
        let dialect = if self.encoding == XOR { Dialect::Prometheus } else { Dialect::Xor2 };
        matches!(self.encoding, XOR | XOR2) && gorilla::starts_live(dialect, self.data)
    }

    pub(super) fn codec(self) -> &'static str {
        match self.encoding {
            XOR => "gorilla",
            XOR2 => "xor2",
            other => HISTOGRAMS.iter().find(|known| known.0 == other).map_or("unknown", |known| known.2),
        }
    }

    /// The kind of its samples, and whether any has a start timestamp, if the header tells.
    #[inline]
    pub(super) fn header_kinds(self) -> Result<(Kind, Option<bool>), Damage> {
        let (kind, has_code) = match self.encoding {
            XOR | XOR2 => (Kind::Float, self.encoding == XOR2),
            _ => (Kind::Histogram, self.format()?.has_starts),
        };
        Ok((kind, self.data.get(2).filter(|_| has_code).map_or(Some(false), |&byte| gorilla::has_starts(byte))))
    }

    /// Decodes it, as the next `chunk`.
    #[inline(always)]
    pub(super) fn read(self, chunk: &Chunk, decoding: &mut Decoding<'a, '_>) -> Result<(), Damage> {
        let rows = decoding.take_rows(chunk);
        match self.encoding {
            XOR => decoding.defer(Dialect::Prometheus, self.data, rows),
            XOR2 => decoding.defer(Dialect::Xor2, self.data, rows),
            _ => histogram::decode(self.format()?, self.data, &mut decoding.rows, rows.start)?,
        }
        Ok(())
    }
}

/// Whether any of these chunks has a start timestamp. Damage counts as one, and shows when it is read.
pub(super) fn any_has_starts(chunks: &[Encoded<'_>]) -> bool {
    let (floats, histograms): (Vec<&Encoded<'_>>, _) = chunks.iter().partition(|chunk| chunk.encoding == XOR2);
    let floats: Vec<_> = floats.iter().map(|chunk| chunk.data).collect();
    let (mut decoder, mut times, mut values) = (BatchDecoder::new(Dialect::Xor2), Vec::new(), Vec::new());
    let in_floats = |batch: &[&[u8]]| {
        decoder.decode(batch, &mut times, &mut values).is_err() || (0..times.len()).any(|row| decoder.start(row) != 0)
    };
    let in_histograms = |chunk: &&Encoded<'_>| {
        decode_chunk(chunk.encoding, chunk.data).map_or(true, |samples| !samples.extras.starts.is_empty())
    };
    floats.chunks(128).any(in_floats) || histograms.iter().any(in_histograms)
}

/// Decodes one chunk of any of Prometheus's six encodings. For many float chunks, [`BatchDecoder`] is faster.
pub fn decode_chunk(encoding: u8, data: &[u8]) -> Result<Samples, Damage> {
    let loose = Loose { encoding, data: Bytes::copy_from_slice(data), path: Path::new("").into(), offset: 0 };
    let chunk = loose.encoded().listed(0, Span::ALL)?;
    (&loose as &dyn Store).decode(chunk).map_err(|error| match error {
        Error::Corrupt(corrupt) => corrupt.fault.at(corrupt.offset as usize),
        _ => Fault::Invalid("chunk").at(0),
    })
}

/// A chunk that holds its own, checked bytes: one fetched from afar, or made while reading.
pub(super) struct Loose {
    pub(super) encoding: u8,
    pub(super) data: Bytes,
    /// Where errors say that the data is.
    pub(super) path: Arc<Path>,
    pub(super) offset: u64,
}

impl Loose {
    fn encoded(&self) -> Encoded<'_> {
        Encoded { encoding: self.encoding, data: &self.data }
    }

    fn damaged(&self, damage: Damage) -> Error {
        damage.in_file(&self.path, self.offset)
    }

    /// Exact for chunks made here, which have a code for start timestamps only if they need it.
    pub(super) fn kinds(&self) -> Kinds {
        self.encoded().header_kinds().map_or(Kinds::default(), |(kind, has_starts)| {
            Kinds::from(kind) | if has_starts == Some(false) { Kinds::default() } else { Kinds::STARTS }
        })
    }

    pub(super) fn chunk(&self, span: Span) -> Result<Chunk> {
        self.encoded().listed(0, span).map_err(|damage| self.damaged(damage))
    }
}

impl Store for Loose {
    fn read<'a>(&'a self, chunks: &[Chunk], decoding: &mut Decoding<'a, '_>) -> Result<()> {
        chunks.iter().try_for_each(|chunk| self.encoded().read(chunk, decoding)).map_err(|damage| self.damaged(damage))
    }

    fn starts_live(&self, _: &Chunk) -> bool {
        self.encoded().starts_live()
    }

    fn size(&self, _: &Chunk) -> u32 {
        self.data.len() as u32
    }

    fn locate(&self, _: &Chunk, damage: Damage) -> Error {
        self.damaged(damage)
    }

    fn codec(&self, _: &Chunk) -> &'static str {
        self.encoded().codec()
    }
}

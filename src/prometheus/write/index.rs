//! Builds a block's `index`, in version 2 and without the two obsolete sections.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::io::{self, Write};
use std::sync::Arc;

use foldhash::HashMap;

use crate::Labels;
use crate::bits::{Cursor, crc, put_signed, put_str, put_varint};
use crate::series::Span;

const HEADER: [u8; 5] = [0xBA, 0xAA, 0xD7, 0x00, 2];
const SERIES_ALIGNMENT: u64 = 16;
const POSTINGS_ALIGNMENT: u64 = 4;

/// A series, and its chunks, which have no references yet.
pub(super) struct SeriesEntry {
    pub(super) labels: Arc<Labels>,
    /// Where its records start among those of all series.
    pub(super) offset: u64,
    chunks: u64,
    /// For each chunk: the time since the one before, the time that it covers, and the length of its record.
    list: Vec<u8>,
    /// The last chunk's last timestamp.
    pub(super) end: i64,
}

impl SeriesEntry {
    pub(super) fn new(labels: Arc<Labels>, offset: u64) -> Self {
        Self { labels, offset, chunks: 0, list: Vec::new(), end: 0 }
    }

    pub(super) fn push(&mut self, span: Span, record_len: u64) {
        let numbers = [span.min.wrapping_sub(self.end) as u64, span.max.wrapping_sub(span.min) as u64, record_len];
        numbers.into_iter().for_each(|number| put_varint(&mut self.list, number));
        (self.chunks, self.end) = (self.chunks + 1, span.max);
    }

    /// Lists the chunks as an index does. `place` gets the length of each record, and gives its reference.
    fn put_chunks(&self, out: &mut Vec<u8>, mut place: impl FnMut(u64) -> io::Result<u64>) -> io::Result<()> {
        put_varint(out, self.chunks);
        let (mut list, mut previous) = (Cursor::new(&self.list), None);
        while let (Ok(gap), Ok(duration), Ok(record_len)) = (list.varint(), list.varint(), list.varint()) {
            let reference = place(record_len)?;
            match previous.replace(reference) {
                None => {
                    put_signed(out, gap as i64);
                    put_varint(out, duration);
                    put_varint(out, reference);
                }
                Some(previous) => {
                    put_varint(out, gap);
                    put_varint(out, duration);
                    put_signed(out, (reference - previous) as i64);
                }
            }
        }
        Ok(())
    }
}

struct Output<W> {
    out: W,
    position: u64,
}

fn field(count: u64) -> io::Result<u32> {
    count.try_into().map_err(|_| io::Error::other("a block's index cannot hold this many series; export fewer at once"))
}

impl<W: Write> Output<W> {
    fn put(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.position += bytes.len() as u64;
        self.out.write_all(bytes)
    }

    fn align(&mut self, alignment: u64) -> io::Result<u64> {
        self.put(&[0; 16][..(self.position.next_multiple_of(alignment) - self.position) as usize])?;
        Ok(self.position)
    }

    fn put_checked(&mut self, body: &[u8]) -> io::Result<()> {
        self.put(body)?;
        self.put(&crc(body).to_be_bytes())
    }

    /// Writes a section of `count` items, and returns its offset.
    fn section(&mut self, count: usize, items: &[u8]) -> io::Result<u64> {
        let offset = self.position;
        self.put(&field(4 + items.len() as u64)?.to_be_bytes())?;
        self.put_checked(&[&field(count as u64)?.to_be_bytes(), items].concat())?;
        Ok(offset)
    }
}

/// `place` is called for each chunk in the index's order, with the offset and length of its record, for its reference.
pub(super) fn write(
    series: &[SeriesEntry],
    out: impl Write,
    mut place: impl FnMut(u64, u64) -> io::Result<u64>,
) -> io::Result<()> {
    let pairs = |entry| Labels::as_ref(entry).iter();
    let mut ranks = HashMap::<Cow<'_, [u8]>, u32>::from_iter([(Cow::default(), 0)]);
    series
        .iter()
        .flat_map(|entry| pairs(&entry.labels))
        .for_each(|(name, value)| ranks.extend([(name, 0), (value, 0)]));
    let mut symbols: Vec<_> = ranks.keys().cloned().collect();
    symbols.sort_unstable();
    ranks.extend(symbols.iter().cloned().zip(0..));
    // Symbols are sorted, so their ranks sort as Prometheus sorts labels: bytewise.
    let ranked = |entry| {
        let mut labels: Vec<_> = pairs(entry).map(|(name, value)| (ranks[&name], ranks[&value])).collect();
        labels.sort_unstable();
        labels
    };
    let mut series: Vec<_> = series.iter().map(|entry| (ranked(&entry.labels), entry)).collect();
    series.sort_unstable_by(|(a, _), (b, _)| a.cmp(b));

    let (mut out, mut body, mut length) = (Output { out, position: 0 }, Vec::new(), Vec::new());
    out.put(&HEADER)?;
    symbols.iter().for_each(|symbol| put_str(&mut body, symbol));
    let symbols_at = out.section(symbols.len(), &body)?;

    let series_at = out.position;
    // The empty name and value list every series.
    let mut postings = BTreeMap::<(u32, u32), Vec<u8>>::from([((0, 0), Vec::new())]);
    for (labels, entry) in series {
        let id = field(out.align(SERIES_ALIGNMENT)? / SERIES_ALIGNMENT)?;
        labels.iter().chain(&[(0, 0)]).for_each(|&pair| postings.entry(pair).or_default().extend(id.to_be_bytes()));
        body.clear();
        put_varint(&mut body, labels.len() as u64);
        labels.iter().flat_map(|&(name, value)| [name, value]).for_each(|rank| put_varint(&mut body, rank.into()));
        let mut offset = entry.offset;
        entry.put_chunks(&mut body, |len| place(offset, len).inspect(|_| offset += len))?;
        length.clear();
        put_varint(&mut length, body.len() as u64);
        out.put(&length)?;
        out.put_checked(&body)?;
    }

    let postings_at = out.position;
    body.clear();
    for (&(name, value), ids) in &postings {
        out.align(POSTINGS_ALIGNMENT)?;
        put_varint(&mut body, 2);
        put_str(&mut body, &symbols[name as usize]);
        put_str(&mut body, &symbols[value as usize]);
        put_varint(&mut body, out.section(ids.len() / 4, ids)?);
    }
    let table_at = out.section(postings.len(), &body)?;
    let contents = [symbols_at, series_at, postings_at, table_at, postings_at, table_at];
    out.put_checked(contents.map(u64::to_be_bytes).as_flattened())?;
    out.out.flush()
}

//! A log segment: pages of 32 KiB, which hold each record as one or more fragments.
//!
//! ```text
//! flags   length:16   checksum:32   payload
//! ```

use std::borrow::Cow;
use std::io::Read;

use zstd::zstd_safe;

use crate::bits::{Cursor, check_crc};
use crate::{Damage, Fault};

const PAGE_BYTES: usize = 32 << 10;
/// Far above any scrape's record, and a bound on what a few compressed bytes can ask for.
const MAX_RECORD_BYTES: usize = 1 << 28;

const PLACE: u8 = 0x07;
const PADDING: u8 = 0;
const WHOLE: u8 = 1;
const FIRST: u8 = 2;
const MIDDLE: u8 = 3;
const LAST: u8 = 4;
const SNAPPY: u8 = 0x08;
const ZSTD: u8 = 0x10;

/// A record as it is stored.
pub(super) struct Frame<'a> {
    /// Where in its segment it starts.
    pub(super) offset: usize,
    compression: u8,
    bytes: Cow<'a, [u8]>,
}

/// The rest of the page that `at` is in.
fn page(segment: &[u8], at: usize) -> &[u8] {
    &segment[at..segment.len().min((at + 1).next_multiple_of(PAGE_BYTES))]
}

/// The flags and payload of the fragment at `at`, and where it ends.
fn fragment(segment: &[u8], at: usize) -> Result<(u8, &[u8], usize), Fault> {
    let mut cursor = Cursor::new(page(segment, at));
    let mut read = || {
        let [flags, len @ ..] = cursor.array::<3>()?;
        Ok((flags, cursor.be_u32()?, cursor.take(u16::from_be_bytes(len).into())?))
    };
    let (flags, stored, payload) = read().map_err(|damage: Damage| damage.fault)?;
    if !matches!(flags & PLACE, WHOLE..=LAST) || flags & !PLACE > ZSTD {
        return Err(Fault::Invalid("log fragment"));
    }
    check_crc("log record", payload, stored)?;
    Ok((flags, payload, at + cursor.position()))
}

/// Whether a sound record starts anywhere after `at`, so that what is wrong there is no interrupted write.
fn has_record_after(segment: &[u8], at: usize) -> bool {
    let starts_record = |at: usize| {
        matches!(segment[at] & PLACE, WHOLE | FIRST)
            && fragment(segment, at).is_ok_and(|(_, payload, _)| !payload.is_empty())
    };
    (at + 1..segment.len()).any(starts_record)
}

/// Calls `visit` with each record. Returns whether the last one was torn, which only the newest segment's may be.
pub(super) fn for_each<'a>(
    segment: &'a [u8],
    is_newest: bool,
    mut visit: impl FnMut(Frame<'a>) -> Result<(), Damage>,
) -> Result<bool, Damage> {
    let torn =
        |fault: Fault, at| if is_newest && !has_record_after(segment, at) { Ok(true) } else { Err(fault.at(at)) };
    let (mut at, mut open) = (0, None::<Frame<'_>>);
    while at < segment.len() {
        if segment[at] == PADDING {
            if page(segment, at).iter().any(|&byte| byte != 0) {
                return torn(Fault::Invalid("padding of a log page"), at);
            }
            at += page(segment, at).len();
            continue;
        }
        let (flags, payload, end) = match fragment(segment, at) {
            Ok(fragment) => fragment,
            Err(fault) => return torn(fault, at),
        };
        let (place, compression) = (flags & PLACE, flags & !PLACE);
        if open.is_some() != matches!(place, MIDDLE | LAST) {
            return torn(Fault::Invalid("order of log fragments"), open.map_or(at, |frame| frame.offset));
        }
        let frame = match open.take() {
            Some(mut frame) => {
                frame.bytes.to_mut().extend_from_slice(payload);
                Frame { compression, ..frame }
            }
            None => Frame { offset: at, compression, bytes: payload.into() },
        };
        match place {
            WHOLE | LAST => visit(frame)?,
            _ => open = Some(frame),
        }
        at = end;
    }
    open.map_or(Ok(false), |frame| torn(Fault::Truncated, frame.offset))
}

impl Frame<'_> {
    /// The most bytes that it can decompress to.
    pub(super) fn most_bytes(&self) -> usize {
        let (stored, declared) = (&*self.bytes, |len: Option<usize>| len.unwrap_or(usize::MAX));
        let most = match self.compression {
            // Snappy's longest copy gives 64 bytes for 3.
            SNAPPY => declared(snap::raw::decompress_len(stored).ok()).min(stored.len() * 22),
            // A frame need not declare its size, and zstd's longest run gives 128 KiB for 4 bytes.
            ZSTD => {
                let is_one_frame = zstd_safe::find_frame_compressed_size(stored) == Ok(stored.len());
                let len = zstd_safe::get_frame_content_size(stored).ok().flatten().filter(|_| is_one_frame);
                declared(len.map(|len| len as usize)).min(stored.len() << 15)
            }
            _ => stored.len(),
        };
        most.min(MAX_RECORD_BYTES)
    }
}

/// Decompresses one record after another.
#[derive(Default)]
pub(super) struct Decompressor {
    plain: Vec<u8>,
    zstd: Option<zstd_safe::DCtx<'static>>,
}

impl Decompressor {
    pub(super) fn record<'a>(&'a mut self, frame: &'a Frame<'_>) -> Result<&'a [u8], Fault> {
        let (stored, plain, most) = (&*frame.bytes, &mut self.plain, frame.most_bytes());
        let decompressed = match frame.compression {
            _ if stored.is_empty() => return Ok(stored),
            SNAPPY => {
                plain.resize(most, 0);
                snap::raw::Decoder::new().decompress(stored, plain).ok()
            }
            ZSTD => {
                plain.clear();
                let decoder = zstd::Decoder::with_context(stored, self.zstd.get_or_insert_default());
                decoder.take(most as u64 + 1).read_to_end(plain).ok().filter(|&len| len <= most)
            }
            _ => return Ok(stored),
        };
        decompressed.map(|len| &plain[..len]).ok_or(Fault::Invalid("compressed log record"))
    }
}

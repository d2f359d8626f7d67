//! A log segment: pages of 32 KiB, which hold each record as one or more fragments.
//!
//! ```text
//! flags   length:16   checksum:32   payload
//! ```

use std::io::Read;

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

/// Reads the records of one segment after another.
#[derive(Default)]
pub(super) struct Records {
    joined: Vec<u8>,
    plain: Vec<u8>,
    zstd: Option<zstd::zstd_safe::DCtx<'static>>,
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

impl Records {
    /// Calls `visit` with each record. Returns whether the last one was torn, which only the newest segment's may be.
    pub(super) fn for_each(
        &mut self,
        segment: &[u8],
        is_newest: bool,
        mut visit: impl FnMut(&[u8]) -> Result<(), Damage>,
    ) -> Result<bool, Damage> {
        let torn =
            |fault: Fault, at| if is_newest && !has_record_after(segment, at) { Ok(true) } else { Err(fault.at(at)) };
        let (mut at, mut open) = (0, None);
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
            let place = flags & PLACE;
            if open.is_some() != matches!(place, MIDDLE | LAST) {
                return torn(Fault::Invalid("order of log fragments"), open.unwrap_or(at));
            }
            if open.is_none() {
                self.joined.clear();
            }
            self.joined.extend_from_slice(payload);
            let start = *open.get_or_insert(at);
            if matches!(place, WHOLE | LAST) {
                // Positions inside a record mean nothing in the file.
                visit(self.decompress(flags).map_err(|fault| fault.at(start))?)
                    .map_err(|damage| damage.fault.at(start))?;
                open = None;
            }
            at = end;
        }
        open.map_or(Ok(false), |start| torn(Fault::Truncated, start))
    }

    fn decompress(&mut self, flags: u8) -> Result<&[u8], Fault> {
        let (stored, plain) = (&self.joined[..], &mut self.plain);
        let decompressed = match flags & !PLACE {
            _ if stored.is_empty() => return Ok(stored),
            SNAPPY => snap::raw::decompress_len(stored)
                .ok()
                // Snappy's longest copy gives 64 bytes for 3.
                .filter(|&len| len <= MAX_RECORD_BYTES.min(stored.len() * 22))
                .and_then(|len| {
                    plain.resize(len, 0);
                    snap::raw::Decoder::new().decompress(stored, plain).ok()
                }),
            ZSTD => {
                plain.clear();
                let decoder = zstd::Decoder::with_context(stored, self.zstd.get_or_insert_default());
                decoder.take(MAX_RECORD_BYTES as u64).read_to_end(plain).ok().filter(|&len| len < MAX_RECORD_BYTES)
            }
            _ => return Ok(stored),
        };
        decompressed.map(|len| &plain[..len]).ok_or(Fault::Invalid("compressed log record"))
    }
}

//! Timestamps by timeline id. A page of timelines is a list of `varint samples, varint length, integers`.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;

use super::Archive;
use crate::bits::Cursor;
use crate::codec::{MAX_VALUES, ints};
use crate::file::directory::Slice;
use crate::file::layout::TimelinePageRecord;
use crate::file::limits::PAGE_CHUNKS;
use crate::{Damage, Fault, Result, SimdLevel, bulk};

const RECENT_SLOTS: usize = 128;

type Recent = Option<((u64, u64), Arc<[i64]>)>;

thread_local! {
    /// Stands in front of the shared cache, whose atomic operations would wait for all the stores before them.
    static RECENT: RefCell<[Recent; RECENT_SLOTS]> = const { RefCell::new([const { None }; RECENT_SLOTS]) };
}

pub(super) struct TimelinePage {
    bytes: Bytes,
    timelines: Vec<Timeline>,
}

struct Timeline {
    samples: usize,
    /// Where its integers start in the page.
    start: usize,
    was_read: AtomicBool,
}

impl TimelinePage {
    fn parse(bytes: Bytes) -> Result<Self, Damage> {
        let (mut cursor, mut timelines) = (Cursor::new(&bytes), Vec::new());
        while !cursor.is_empty() {
            PAGE_CHUNKS.check(timelines.len() + 1)?;
            let (samples, len) = (cursor.count("the length of a timeline", MAX_VALUES)?, cursor.str()?.len());
            timelines.push(Timeline { samples, start: cursor.position() - len, was_read: AtomicBool::new(false) });
        }
        Ok(Self { bytes, timelines })
    }
}

impl Archive {
    /// The record of the page that holds a timeline.
    pub(super) fn timeline_record(&self, timeline: u64) -> Option<&TimelinePageRecord> {
        let pages = &*self.footer.timeline_pages;
        pages[..pages.partition_point(|page| page.first_timeline.get() <= timeline)].last()
    }

    fn timeline_page(&self, record: &TimelinePageRecord) -> Result<Arc<TimelinePage>> {
        self.caches.timeline_pages.get_or_load((self.serial, record.extent.offset.get()), || {
            let page = record.extent.parse(&*self.blob, "timeline page", TimelinePage::parse)?;
            let size = page.bytes.len() + size_of_val(&*page.timelines);
            Ok((Arc::new(page), size))
        })
    }

    /// Fills `out` with a slice of a timeline. `referrer` is the offset to blame if there is no such slice.
    pub(super) fn read_times(&self, level: SimdLevel, slice: Slice, referrer: u64, out: &mut [i64]) -> Result<()> {
        let missing = || Fault::Invalid("reference to a timeline").in_file(self.blob.path(), referrer);
        let (key, start, len) = ((self.serial, slice.timeline), slice.start as usize, out.len());
        let copy = |times: &[i64], out: &mut [i64]| {
            let times = times.get(start..start + len).ok_or_else(missing)?;
            bulk::copy(level, bytemuck::cast_slice(times), bytemuck::cast_slice_mut(out));
            Ok(())
        };
        let slot = slice.timeline.wrapping_add(self.serial.wrapping_mul(31)) as usize % RECENT_SLOTS;
        let recent =
            RECENT.with_borrow(|recent| recent[slot].as_ref().filter(|it| it.0 == key).map(|it| copy(&it.1, out)));
        if let Some(outcome) = recent {
            return outcome;
        }
        let times = match self.caches.timelines.get(key) {
            Some(times) => times,
            None => {
                let record = self.timeline_record(slice.timeline).ok_or_else(missing)?;
                let page = self.timeline_page(record)?;
                let position = slice.timeline.wrapping_sub(record.first_timeline.get());
                let timeline = page.timelines.get(position as usize).ok_or_else(missing)?;
                let decode = |times: &mut [i64]| {
                    let mut cursor = Cursor::new(&page.bytes[timeline.start..]);
                    let outcome = ints::decode(level, &mut cursor, bytemuck::cast_slice_mut(times));
                    outcome.map_err(|damage| record.extent.locate(&*self.blob, damage))
                };
                // Many timelines serve one series only, so a timeline is cached from its second use.
                if !timeline.was_read.swap(true, Ordering::Relaxed) && (slice.start, out.len()) == (0, timeline.samples)
                {
                    return decode(out);
                }
                self.caches.timelines.get_or_load(key, || {
                    let mut times: Arc<[i64]> = std::iter::repeat_n(0, timeline.samples).collect();
                    decode(Arc::make_mut(&mut times))?;
                    Ok((times, timeline.samples * size_of::<i64>()))
                })?
            }
        };
        copy(&times, out)?;
        RECENT.with_borrow_mut(|recent| recent[slot] = Some((key, times)));
        Ok(())
    }
}

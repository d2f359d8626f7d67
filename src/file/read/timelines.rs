//! Timestamps by timeline id. A page of timelines is a list of `varint samples, varint length, integers`.

use std::cell::RefCell;
use std::ops::Range;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};

use bytes::Bytes;

use super::Archive;
use super::cache::Part;
use crate::bits::Cursor;
use crate::codec::{MAX_VALUES, ints};
use crate::file::directory::Slice;
use crate::file::layout::{Extent, NumberedPart};
use crate::file::limits::PAGE_CHUNKS;
use crate::series::Span;
use crate::{Damage, Error, Result, SimdLevel, bulk};

/// Short timelines are decoded and cached in bundles, whose ids differ only in this many low bits.
const BUNDLE_BITS: u32 = 5;
/// Where a bundle would have more timestamps than this, each timeline is one of its own.
const BUNDLE_SAMPLES: usize = 1 << 14;
const RECENT_SLOTS: usize = 128;

type Recent = [Option<Arc<Bundle>>; RECENT_SLOTS];

thread_local! {
    /// Stands in front of the shared cache, whose atomic operations would wait for all the stores before them.
    static RECENT: RefCell<Recent> = const { RefCell::new([const { None }; RECENT_SLOTS]) };
}

struct TimelinePage {
    extent: Extent,
    first: u64,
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
    fn parse(NumberedPart { extent, first }: NumberedPart, bytes: Bytes) -> Result<Self, Damage> {
        let (mut cursor, mut timelines) = (Cursor::new(&bytes), Vec::new());
        while !cursor.is_empty() {
            PAGE_CHUNKS.check(timelines.len() + 1)?;
            let (samples, len) = (cursor.count("the length of a timeline", MAX_VALUES)?, cursor.str()?.len());
            timelines.push(Timeline { samples, start: cursor.position() - len, was_read: AtomicBool::new(false) });
        }
        Ok(Self { extent, first: first.get(), bytes, timelines })
    }

    /// The positions of the timelines in the same bundle as the one at `position`.
    fn bundle_of(&self, position: usize) -> Range<usize> {
        let before = (self.first.wrapping_add(position as u64) % (1 << BUNDLE_BITS)) as usize;
        let all = position.saturating_sub(before)..self.timelines.len().min(position + (1 << BUNDLE_BITS) - before);
        let samples: usize = self.timelines[all.clone()].iter().map(|timeline| timeline.samples).sum();
        if samples <= BUNDLE_SAMPLES { all } else { position..position + 1 }
    }
}

/// Consecutive timelines, decoded.
struct Bundle {
    serial: u64,
    first: u64,
    /// Where each starts, and where the last ends.
    starts: Vec<u32>,
    times: Vec<i64>,
    /// The first span that was looked for in it, and where that lies in each timeline. Many series ask the same.
    found: OnceLock<(Span, Vec<Range<u32>>)>,
}

impl Bundle {
    #[inline(always)]
    fn get(&self, serial: u64, slice: Slice) -> Option<&[i64]> {
        let position = slice.timeline.wrapping_sub(self.first) as usize;
        let [start, end] = *self.starts.get(position..)?.first_chunk().filter(|_| self.serial == serial)?;
        self.times[start as usize..end as usize].get(slice.start as usize..(slice.start + slice.len) as usize)
    }

    /// The positions, in a slice that it has, of the times inside `span`.
    #[inline(always)]
    fn positions_in(&self, slice: Slice, span: Span) -> Range<u32> {
        let search = |&[start, end]: &[u32; 2]| {
            let positions = span.positions_in(&self.times[start as usize..end as usize]);
            positions.start as u32..positions.end as u32
        };
        let position = slice.timeline.wrapping_sub(self.first) as usize;
        let inside = match self.found.get_or_init(|| (span, self.starts.array_windows().map(search).collect())) {
            (known, found) if *known == span => found[position].clone(),
            _ => search(&[self.starts[position], self.starts[position + 1]]),
        };
        let within = |position: u32| position.saturating_sub(slice.start).min(slice.len);
        within(inside.start)..within(inside.end)
    }
}

/// Reads an archive's timelines on one thread.
pub(super) struct Timelines<'a> {
    archive: &'a Archive,
    /// The part to blame if there is no such slice.
    referrer: Extent,
    level: SimdLevel,
    recent: &'a mut Recent,
}

impl Timelines<'_> {
    #[inline(always)]
    pub(super) fn with<T>(
        archive: &Archive,
        referrer: Extent,
        level: SimdLevel,
        read: impl FnOnce(&mut Timelines<'_>) -> Result<T>,
    ) -> Result<T> {
        RECENT.with_borrow_mut(|recent| read(&mut Timelines { archive, referrer, level, recent }))
    }

    /// Where a timeline is kept: with its neighbours, and alone.
    #[inline(always)]
    fn slots(&self, timeline: u64) -> [usize; 2] {
        [timeline >> BUNDLE_BITS, timeline]
            .map(|key| key.wrapping_add(self.archive.serial.wrapping_mul(31)) as usize % RECENT_SLOTS)
    }

    /// The slice, if this thread has read its timeline lately.
    #[inline(always)]
    pub(super) fn recent(&self, slice: Slice) -> Option<&[i64]> {
        self.recent_bundle(slice).map(|(_, times)| times)
    }

    #[inline(always)]
    fn recent_bundle(&self, slice: Slice) -> Option<(&Bundle, &[i64])> {
        for slot in self.slots(slice.timeline) {
            if let Some(bundle) = &self.recent[slot]
                && let Some(times) = bundle.get(self.archive.serial, slice)
            {
                return Some((bundle, times));
            }
        }
        None
    }

    /// The positions in the slice of the times inside `span`.
    #[inline(always)]
    pub(super) fn positions_in(&mut self, slice: Slice, span: Span) -> Result<Range<u32>> {
        if let Some((bundle, _)) = self.recent_bundle(slice) {
            return Ok(bundle.positions_in(slice, span));
        }
        if !self.take_cached(slice) {
            let (page, position) = self.page_of(slice.timeline)?;
            self.load(&page, position)?;
        }
        Ok(self.recent_bundle(slice).ok_or_else(|| self.missing())?.0.positions_in(slice, span))
    }

    /// Fills `out` with the slice.
    #[inline(never)]
    pub(super) fn read(&mut self, slice: Slice, out: &mut [i64]) -> Result<()> {
        if !self.take_cached(slice) {
            let (page, position) = self.page_of(slice.timeline)?;
            let timeline = &page.timelines[position];
            // Many long timelines serve one series only, so those are cached from their second use.
            if page.bundle_of(position).len() == 1
                && !timeline.was_read.swap(true, Ordering::Relaxed)
                && (slice.start, out.len()) == (0, timeline.samples)
            {
                return self.decode(&page, timeline, out);
            }
            self.load(&page, position)?;
        }
        let times = self.recent(slice).ok_or_else(|| self.missing())?;
        bulk::copy(self.level, bytemuck::cast_slice(times), bytemuck::cast_slice_mut(out));
        Ok(())
    }

    fn missing(&self) -> Error {
        self.archive.invalid(self.referrer, "reference to a timeline")
    }

    /// Looks for the slice in the shared cache, under the ids that nearly all bundles start at.
    fn take_cached(&mut self, slice: Slice) -> bool {
        let cached = |first| self.archive.caches.get::<Bundle>((self.archive.serial, Part::Timelines { first }));
        let has_it = |bundle: &Arc<Bundle>| bundle.get(self.archive.serial, slice).is_some();
        let firsts = [slice.timeline >> BUNDLE_BITS << BUNDLE_BITS, slice.timeline];
        firsts.into_iter().filter_map(cached).find(has_it).map(|bundle| self.keep(bundle)).is_some()
    }

    fn keep(&mut self, bundle: Arc<Bundle>) {
        let slot = self.slots(bundle.first)[usize::from(bundle.starts.len() == 2)];
        self.recent[slot] = Some(bundle);
    }

    /// The page that holds a timeline, and its position there.
    fn page_of(&self, timeline: u64) -> Result<(Arc<TimelinePage>, usize)> {
        let (archive, parts) = (self.archive, &self.archive.tables()?.timeline_pages);
        let number = NumberedPart::find(parts, timeline).ok_or_else(|| self.missing())?;
        let page = archive.caches.get_or_load((archive.serial, Part::TimelinePage { page: number }), || {
            let part = parts[number];
            let page = part.extent.parse(&*archive.blob, "timeline page", |bytes| TimelinePage::parse(part, bytes))?;
            let size = page.bytes.len() + size_of_val(&*page.timelines);
            Ok((page, size))
        })?;
        let position = Some(timeline.wrapping_sub(page.first) as usize).filter(|&it| it < page.timelines.len());
        Ok((page, position.ok_or_else(|| self.missing())?))
    }

    fn load(&mut self, page: &TimelinePage, position: usize) -> Result<()> {
        let (members, serial) = (page.bundle_of(position), self.archive.serial);
        let (first, timelines) = (page.first.wrapping_add(members.start as u64), &page.timelines[members]);
        let bundle = self.archive.caches.get_or_load((serial, Part::Timelines { first }), || {
            let (mut starts, mut times) = (vec![0], vec![0; timelines.iter().map(|it| it.samples).sum()]);
            for timeline in timelines {
                let start = starts[starts.len() - 1] as usize;
                self.decode(page, timeline, &mut times[start..start + timeline.samples])?;
                starts.push((start + timeline.samples) as u32);
            }
            let size = size_of_val(&*times) + size_of_val(&*starts);
            Ok((Bundle { serial, first, starts, times, found: OnceLock::new() }, size))
        })?;
        self.keep(bundle);
        Ok(())
    }

    fn decode(&self, page: &TimelinePage, timeline: &Timeline, times: &mut [i64]) -> Result<()> {
        let outcome =
            ints::decode(self.level, &mut Cursor::new(&page.bytes[timeline.start..]), bytemuck::cast_slice_mut(times));
        outcome.map_err(|damage| page.extent.locate(&*self.archive.blob, damage))
    }
}

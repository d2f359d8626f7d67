//! Memory for batches. Writing to fresh 4 KiB pages is many times slower than decoding, so buffers come
//! back to a pool when their last array is dropped, and large ones sit on huge pages for callers that keep them.

use std::sync::{Mutex, PoisonError};
use std::thread::{self, ThreadId};

use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use bytes::Bytes;
use memmap2::MmapMut;

use crate::{Error, Result};

const HUGE_PAGE: usize = 2 << 20;
/// The allocator recycles smaller buffers well enough.
const LEAST_POOLED: usize = 64 << 10;
const POOL_BYTES_A_THREAD: usize = 32 << 20;

static POOL: Mutex<Vec<Mapping>> = Mutex::new(Vec::new());

struct Mapping {
    map: MmapMut,
    start: usize,
    len: usize,
    /// The thread that last filled it.
    writer: ThreadId,
}

impl Mapping {
    fn new(len: usize) -> Result<Self> {
        let alignment = if len >= HUGE_PAGE { HUGE_PAGE } else { 1 };
        let map = MmapMut::map_anon(len + alignment - 1).map_err(Error::Memory)?;
        let start = map.as_ptr().align_offset(alignment);
        #[cfg(target_os = "linux")]
        if alignment > 1 {
            // Only a hint: without huge pages the buffer still works.
            let _ = map.advise_range(memmap2::Advice::HugePage, start, len);
        }
        Ok(Self { map, start, len, writer: thread::current().id() })
    }
}

/// Bytes with arbitrary contents, aligned for any column.
struct Slab {
    mapping: Option<Mapping>,
    small: Vec<u64>,
}

impl Slab {
    fn new(len: usize) -> Result<Self> {
        if len < LEAST_POOLED {
            return Ok(Self { mapping: None, small: vec![0; len.div_ceil(8)] });
        }
        let len = len.next_power_of_two();
        let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
        // This thread's latest is the likeliest to be in its core's cache. Writing over one that is in
        // another core's cache is several times slower, so that is only for when many lie unused.
        let writer = thread::current().id();
        let own = pool.iter().rposition(|mapping| mapping.len == len && mapping.writer == writer);
        let is_crowded = pool.len() > 8 * rayon::current_num_threads();
        let position = own.or_else(|| pool.iter().position(|mapping| mapping.len == len).filter(|_| is_crowded));
        let pooled = position.map(|position| Mapping { writer, ..pool.remove(position) });
        drop(pool);
        Ok(Self { mapping: Some(pooled.map_or_else(|| Mapping::new(len), Ok)?), small: Vec::new() })
    }

    fn as_mut(&mut self) -> &mut [u8] {
        match &mut self.mapping {
            Some(Mapping { map, start, len, .. }) => &mut map[*start..][..*len],
            None => cast_slice_mut(&mut self.small),
        }
    }

    fn into_buffer(self) -> Buffer {
        Bytes::from_owner(self).into()
    }
}

impl AsRef<[u8]> for Slab {
    fn as_ref(&self) -> &[u8] {
        match &self.mapping {
            Some(Mapping { map, start, len, .. }) => &map[*start..][..*len],
            None => cast_slice(&self.small),
        }
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        if let Some(mapping) = self.mapping.take() {
            let limit = POOL_BYTES_A_THREAD * rayon::current_num_threads();
            let mut pool = POOL.lock().unwrap_or_else(PoisonError::into_inner);
            pool.push(mapping);
            while pool.iter().map(|mapping| mapping.len).sum::<usize>() > limit {
                pool.remove(0);
            }
        }
    }
}

/// A column of `len` values, all of which `fill` must write.
pub(super) fn column<T: Pod + ArrowNativeType>(len: usize, fill: impl FnOnce(&mut [T])) -> Result<ScalarBuffer<T>> {
    let mut slab = Slab::new(len * size_of::<T>())?;
    fill(&mut cast_slice_mut(slab.as_mut())[..len]);
    Ok(ScalarBuffer::new(slab.into_buffer(), 0, len))
}

/// The three columns that nearly every batch has, in one buffer: times, words and series keys.
pub(super) struct RowBuffer {
    slab: Slab,
    capacity: usize,
}

impl RowBuffer {
    pub(super) fn new(rows: usize) -> Result<Self> {
        let capacity = rows.next_multiple_of(16);
        Ok(Self { slab: Slab::new(capacity * 20)?, capacity })
    }

    /// A buffer that no array will keep, so it may as well be large enough to come from the pool.
    pub(super) fn for_steps(rows: usize) -> Result<Self> {
        Self::new(rows.max(LEAST_POOLED / 16))
    }

    pub(super) fn columns(&self) -> (&[i64], &[u64]) {
        let (times, words) = self.slab.as_ref()[..self.capacity * 16].split_at(self.capacity * 8);
        (cast_slice(times), cast_slice(words))
    }

    pub(super) fn columns_mut(&mut self) -> (&mut [i64], &mut [u64], &mut [i32]) {
        let (times, rest) = self.slab.as_mut()[..self.capacity * 20].split_at_mut(self.capacity * 8);
        let (words, keys) = rest.split_at_mut(self.capacity * 8);
        (cast_slice_mut(times), cast_slice_mut(words), cast_slice_mut(keys))
    }

    /// Moves the first `len` times and words to a smaller buffer if they would keep a mostly empty one alive.
    pub(super) fn fit(&mut self, len: usize) -> Result<()> {
        if len < self.capacity / 4 {
            let mut smaller = Self::new(len)?;
            let ((times, words), (new_times, new_words, _)) = (self.columns(), smaller.columns_mut());
            new_times[..len].copy_from_slice(&times[..len]);
            new_words[..len].copy_from_slice(&words[..len]);
            *self = smaller;
        }
        Ok(())
    }

    /// The first `len` rows, as times, values and keys.
    pub(super) fn freeze(self, len: usize) -> (ScalarBuffer<i64>, ScalarBuffer<f64>, ScalarBuffer<i32>) {
        let (buffer, capacity) = (self.slab.into_buffer(), self.capacity);
        (
            ScalarBuffer::new(buffer.clone(), 0, len),
            ScalarBuffer::new(buffer.clone(), capacity, len),
            ScalarBuffer::new(buffer, capacity * 4, len),
        )
    }
}

//! Memory for batches, which goes back to the [pool](super::pool) when its last array is dropped.

use std::sync::LazyLock;

use arrow_buffer::{ArrowNativeType, Buffer, ScalarBuffer};
use bytemuck::{Pod, cast_slice, cast_slice_mut};
use bytes::Bytes;

use super::pool::Mapping;
use super::task::TASK_ROWS;
use crate::Result;

/// The allocator recycles smaller buffers well enough.
const LEAST_POOLED: usize = 64 << 10;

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
        Ok(Self { mapping: Some(Mapping::take(len)?), small: Vec::new() })
    }

    fn as_mut(&mut self) -> &mut [u8] {
        self.mapping.as_mut().map_or(cast_slice_mut(&mut self.small), Mapping::bytes_mut)
    }

    fn into_buffer(self) -> Buffer {
        Bytes::from_owner(self).into()
    }
}

impl AsRef<[u8]> for Slab {
    fn as_ref(&self) -> &[u8] {
        self.mapping.as_ref().map_or(cast_slice(&self.small), Mapping::bytes)
    }
}

impl Drop for Slab {
    fn drop(&mut self) {
        self.mapping.take().into_iter().for_each(Mapping::give_back);
    }
}

/// A column with arbitrary contents, all of which must be written.
pub(super) struct Blank<T> {
    slab: Slab,
    len: usize,
    values: std::marker::PhantomData<T>,
}

impl<T: Pod + ArrowNativeType> Blank<T> {
    pub(super) fn new(len: usize) -> Result<Self> {
        Ok(Self { slab: Slab::new(len * size_of::<T>())?, len, values: std::marker::PhantomData })
    }

    pub(super) fn values(&mut self) -> &mut [T] {
        &mut cast_slice_mut(self.slab.as_mut())[..self.len]
    }

    pub(super) fn finish(self) -> ScalarBuffer<T> {
        ScalarBuffer::new(self.slab.into_buffer(), 0, self.len)
    }
}

/// A column of `len` values, all of which `fill` must write.
pub(super) fn column<T: Pod + ArrowNativeType>(len: usize, fill: impl FnOnce(&mut [T])) -> Result<ScalarBuffer<T>> {
    let mut column = Blank::new(len)?;
    fill(column.values());
    Ok(column.finish())
}

/// A column of zeros, which all batches share.
pub(super) fn zeros<T: Pod + ArrowNativeType>(len: usize) -> Result<ScalarBuffer<T>> {
    static ZEROS: LazyLock<Buffer> = LazyLock::new(|| vec![0u64; TASK_ROWS].into());
    if len <= TASK_ROWS { Ok(ScalarBuffer::new(ZEROS.clone(), 0, len)) } else { column(len, bytemuck::fill_zeroes) }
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

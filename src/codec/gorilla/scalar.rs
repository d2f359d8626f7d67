//! Decodes one chunk, a sample or a run of unchanged samples at a time. The lanes start, finish and
//! repair their chunks through this code, so it alone knows the headers, the rare codes and the errors.

use std::ops::Range;

use super::dialect::{Dialect, ESCAPE, PAPER_FIRST_DELTA_BITS};
use super::starts::StartCode;
use super::window::Window;
use crate::bits::BitReader;
use crate::codec::varbit::from_skewed;
use crate::series::{RowsMut, STALE_BITS};
use crate::{Damage, Fault};

/// What one sample passes on to the next.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct State {
    /// In bits from the start of the chunk.
    pub(super) position: usize,
    pub(super) time: i64,
    pub(super) delta: i64,
    /// The last value; in XOR2, the last that was not a stale marker.
    pub(super) value: u64,
    pub(super) window: Window,
}

/// A chunk part-way through decoding. `XOR2` is set exactly for that dialect.
#[derive(Debug, Clone, Copy)]
pub(super) struct Stream<'a, const XOR2: bool> {
    dialect: Dialect,
    pub(super) bytes: &'a [u8],
    pub(super) state: State,
    /// The output rows of the first sample, of the next one, and after the last.
    first: usize,
    pub(super) next: usize,
    end: usize,
    starts: StartCode,
}

impl<'a, const XOR2: bool> Stream<'a, XOR2> {
    pub(super) fn empty(dialect: Dialect) -> Self {
        Self { dialect, bytes: &[], state: State::default(), first: 0, next: 0, end: 0, starts: StartCode::default() }
    }

    /// Decodes the samples that have codes of their own: the first, and in Prometheus's dialects the second.
    #[inline(always)]
    pub(super) fn open(
        dialect: Dialect,
        bytes: &'a [u8],
        rows: Range<usize>,
        out: &mut RowsMut<'_>,
    ) -> Result<Self, Damage> {
        let Range { start: first, end } = rows;
        let mut reader = BitReader::new(bytes, 0);
        if reader.read(16) as usize != end - first {
            return Err(Fault::Invalid("sample count").at(0));
        }
        let mut starts = StartCode::new(if XOR2 { reader.read(8) as u8 } else { 0 });
        let (mut state, mut next) = (State::default(), first);
        if next < end {
            if dialect == Dialect::Paper {
                let block_start = reader.read(64) as i64;
                state.delta = reader.read(PAPER_FIRST_DELTA_BITS) as i64;
                state.time = block_start.wrapping_add(state.delta);
            } else {
                state.time = reader.signed_varint()?;
            }
            let value = reader.read(64);
            state.value = if XOR2 && value == STALE_BITS { 0 } else { value };
            (out.times[next], out.words[next]) = (state.time, value);
            if XOR2 {
                out.extras.set_start(next, starts.read(&mut reader, 0, state.time)?);
            }
            next += 1;
        }
        if next < end && dialect != Dialect::Paper {
            let previous = state.time;
            state.delta = reader.varint()? as i64;
            state.time = previous.wrapping_add(state.delta);
            let code = reader.peek();
            (out.times[next], out.words[next]) = (state.time, read_value::<XOR2>(&mut state, &mut reader, code)?);
            if XOR2 {
                out.extras.set_start(next, starts.read(&mut reader, 1, previous)?);
            }
            next += 1;
        }
        state.position = reader.position();
        Ok(Self { dialect, bytes, state, first, next, end, starts })
    }

    /// How many of the coming samples have no start-timestamp field.
    #[inline(always)]
    pub(super) fn plain_left(&self) -> usize {
        let end = if XOR2 { self.end.min(self.first.saturating_add(self.starts.fields_from())) } else { self.end };
        end.saturating_sub(self.next)
    }

    /// Whether most of the rest is runs of unchanged samples, which are faster to skip than to decode in lanes.
    #[inline(always)]
    pub(super) fn is_sparse(&self) -> bool {
        let bits_a_sample = if XOR2 { 3 } else { 4 };
        self.bytes.len() * 8 < self.state.position + (self.end - self.next) * bits_a_sample
    }

    /// Decodes `count` samples that have no start-timestamp field.
    #[inline(always)]
    pub(super) fn advance(&mut self, count: usize, out: &mut RowsMut<'_>) -> Result<(), Damage> {
        let rows = self.next..self.next + count;
        let (times, values) = (&mut out.times[rows.clone()], &mut out.words[rows]);
        let bits_a_repeat = if XOR2 { 1 } else { 2 };
        let mut state = self.state;
        let mut reader = BitReader::new(self.bytes, state.position);
        let mut row = 0;
        while row < count {
            let code = reader.peek();
            if code.leading_zeros() >= RUN_BLOCK as u32 * bits_a_repeat && count - row >= RUN_BLOCK {
                let mut run = 0;
                loop {
                    let zeros = reader.peek().leading_zeros().min(56);
                    let repeats = ((zeros / bits_a_repeat) as usize).min(count - row - run);
                    reader.skip(repeats as u32 * bits_a_repeat);
                    run += repeats;
                    if zeros < 56 || row + run == count {
                        break;
                    }
                }
                fill_run(&mut state, run, &mut times[row..], &mut values[row..]);
                row += run;
            } else {
                values[row] = read_sample::<XOR2>(self.dialect, &mut state, &mut reader, code)?;
                times[row] = state.time;
                row += 1;
            }
        }
        state.position = reader.position();
        self.state = state;
        self.next += count;
        Ok(())
    }

    /// Decodes the rest, and checks that the chunk held all of it.
    #[inline(always)]
    pub(super) fn finish(&mut self, out: &mut RowsMut<'_>) -> Result<(), Damage> {
        self.advance(self.plain_left(), out)?;
        let mut reader = BitReader::new(self.bytes, self.state.position);
        if XOR2 {
            if self.starts.current() != 0 {
                out.extras.starts_mut((self.first + 2).min(self.next)..self.next).fill(self.starts.current());
            }
            for row in self.next..self.end {
                let (previous, code) = (self.state.time, reader.peek());
                out.words[row] = read_sample::<XOR2>(self.dialect, &mut self.state, &mut reader, code)?;
                out.times[row] = self.state.time;
                out.extras.set_start(row, self.starts.read(&mut reader, row - self.first, previous)?);
            }
        }
        reader.check()
    }
}

const RUN_BLOCK: usize = 8;

/// Writes `run` repeats, at least [`RUN_BLOCK`] of them, as whole blocks of which the last two overlap.
#[inline(always)]
fn fill_run(state: &mut State, run: usize, times: &mut [i64], values: &mut [u64]) {
    let offsets: [i64; RUN_BLOCK] = std::array::from_fn(|index| state.delta.wrapping_mul(index as i64 + 1));
    let mut row = 0;
    while row < run {
        let at = row.min(run - RUN_BLOCK);
        let base = state.time.wrapping_add(state.delta.wrapping_mul(at as i64));
        times[at..at + RUN_BLOCK].copy_from_slice(&offsets.map(|offset| base.wrapping_add(offset)));
        values[at..at + RUN_BLOCK].copy_from_slice(&[state.value; RUN_BLOCK]);
        row += RUN_BLOCK;
    }
    state.time = state.time.wrapping_add(state.delta.wrapping_mul(run as i64));
}

/// Reads one sample, given the reader's `peek`. Moves `state.time` on and returns the value.
#[inline(always)]
fn read_sample<const XOR2: bool>(
    dialect: Dialect,
    state: &mut State,
    reader: &mut BitReader<'_>,
    mut code: u64,
) -> Result<u64, Damage> {
    let table = dialect.time_code();
    let nibble = (code >> 60) as usize;
    if XOR2 && (nibble < 0b1100 || code >> 59 == 0b11111) {
        state.time = state.time.wrapping_add(state.delta);
        return read_steady_xor2(state, reader, code);
    }
    let change = if table.lengths[nibble] == ESCAPE {
        reader.skip(4 + u32::from(XOR2));
        let change = from_skewed(reader.read(table.fields[4]), table.fields[4]);
        code = reader.peek();
        change
    } else {
        let length = u32::from(table.lengths[nibble]) + u32::from(!XOR2);
        let (field, width) = (code.wrapping_shr(64 - length), u32::from(table.widths[nibble] & 63));
        reader.skip(length);
        code = code.wrapping_shl(length);
        if XOR2 { (field as i64).wrapping_shl(64 - width).wrapping_shr(64 - width) } else { from_skewed(field, width) }
    };
    state.delta = state.delta.wrapping_add(change);
    state.time = state.time.wrapping_add(state.delta);
    read_value::<XOR2>(state, reader, code)
}

/// Reads the value code that follows a timestamp code. XOR2 has one more prefix here, `111` for a stale marker.
#[inline(always)]
fn read_value<const XOR2: bool>(state: &mut State, reader: &mut BitReader<'_>, code: u64) -> Result<u64, Damage> {
    if XOR2 && code >> 62 == 0b11 {
        reader.skip(3);
        if code >> 61 == 0b111 {
            return Ok(STALE_BITS);
        }
        state.value ^= state.window.read_changed(reader, true, code << 3)?;
    } else {
        state.value ^= state.window.read_peeked(reader, code)?;
    }
    Ok(state.value)
}

/// Reads an XOR2 sample whose delta is unchanged: `0`, `10` and a window bit, or `11111` for a stale marker.
#[inline(always)]
fn read_steady_xor2(state: &mut State, reader: &mut BitReader<'_>, code: u64) -> Result<u64, Damage> {
    match code >> 62 {
        0b11 => {
            reader.skip(5);
            return Ok(STALE_BITS);
        }
        0b10 => {
            reader.skip(3);
            state.value ^= state.window.read_changed(reader, code >> 61 == 0b101, code << 3)?;
        }
        _ => reader.skip(1),
    }
    Ok(state.value)
}

//! The streaming encoder. Its Prometheus dialects give the same bytes as Prometheus 3.

use super::dialect::{Dialect, PAPER_FIRST_DELTA_BITS};
use super::starts::StartCode;
use super::window::Window;
use crate::SimdLevel;
use crate::bits::BitWriter;
use crate::codec::varbit::fits_skewed;
use crate::series::STALE_BITS;
use crate::simd::vectorized;

/// Why a sample was not appended. The chunk is as it was before the call.
#[derive(Debug, Clone, Copy, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
#[allow(missing_docs, reason = "each variant's message documents it")]
pub enum AppendError {
    #[error("a chunk holds at most 65535 samples; start a new one")]
    Full,
    #[error("time {0} is too far from the one before for the paper's dialect; start a new chunk")]
    TimeOutOfRange(i64),
    #[error("only the XOR2 dialect holds start timestamps")]
    NoStarts,
}

/// Builds one chunk, a sample at a time.
#[derive(Debug, Clone)]
pub struct Appender {
    dialect: Dialect,
    writer: BitWriter,
    count: u16,
    block_start: Option<i64>,
    time: i64,
    delta: i64,
    /// The last value; in XOR2, the last that was not a stale marker.
    value: u64,
    window: Option<Window>,
    starts: StartCode,
}

impl Appender {
    /// Starts an empty chunk. In the paper's dialect the block starts at the first sample.
    pub fn new(dialect: Dialect) -> Self {
        let mut header = Vec::with_capacity(384);
        header.resize(dialect.header_bytes(), 0);
        Self {
            dialect,
            writer: BitWriter::new(header),
            count: 0,
            block_start: None,
            time: 0,
            delta: 0,
            value: 0,
            window: None,
            starts: StartCode::default(),
        }
    }

    /// Starts an empty chunk in the paper's dialect, whose first sample comes within 16383 s of `block_start`.
    pub fn paper(block_start: i64) -> Self {
        Self { block_start: Some(block_start), ..Self::new(Dialect::Paper) }
    }

    /// Samples so far.
    pub fn len(&self) -> usize {
        self.count.into()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.count == 0
    }

    /// Bits so far, header included.
    pub fn bits(&self) -> usize {
        self.writer.position()
    }

    /// Adds a sample.
    #[inline]
    pub fn append(&mut self, time: i64, value: f64) -> Result<(), AppendError> {
        self.append_with_start(time, value, 0)
    }

    /// Adds a sample with a start timestamp, where 0 means none.
    #[inline(always)]
    pub fn append_with_start(&mut self, time: i64, value: f64, start: i64) -> Result<(), AppendError> {
        let value = value.to_bits();
        let delta = time.wrapping_sub(self.time);
        let change = delta.wrapping_sub(self.delta);
        match (self.dialect, self.count) {
            (_, u16::MAX) => return Err(AppendError::Full),
            (Dialect::Paper | Dialect::Prometheus, _) if start != 0 => return Err(AppendError::NoStarts),
            (_, 0) => return self.first(time, value, start),
            (Dialect::Paper, _) if time.checked_sub(self.time).is_none() || !fits_skewed(change, 32) => {
                return Err(AppendError::TimeOutOfRange(time));
            }
            (Dialect::Xor2, _) => self.joint_code(delta, change, value, start),
            (Dialect::Prometheus, 1) => {
                self.writer.varint(delta as u64);
                self.value_code(value);
            }
            (dialect, _) => self.plain_codes(dialect, change, value),
        }
        (self.time, self.delta) = (time, delta);
        self.count += 1;
        Ok(())
    }

    /// Adds samples until one does not fit.
    pub fn extend(&mut self, times: &[i64], values: &[f64]) -> Result<(), AppendError> {
        let mut samples = times.iter().zip(values);
        let is_plain = self.dialect == Dialect::Prometheus && self.len() + samples.len() <= usize::from(u16::MAX);
        let careful = if is_plain { 2usize.saturating_sub(self.len()) } else { usize::MAX };
        samples.by_ref().take(careful).try_for_each(|(&time, &value)| self.append(time, value))?;
        // Nothing can fail now. A local copy of the state stays in registers.
        let local =
            Self { writer: std::mem::take(&mut self.writer), count: self.count + samples.len() as u16, ..*self };
        vectorized!(SimdLevel::default(), _ => {
            let mut state = local;
            for (&time, value) in samples {
                let delta = time.wrapping_sub(state.time);
                state.plain_codes(Dialect::Prometheus, delta.wrapping_sub(state.delta), value.to_bits());
                (state.time, state.delta) = (time, delta);
            }
            *self = state;
        });
        Ok(())
    }

    /// Seals the chunk. Clone the appender first to read a chunk that is still open.
    pub fn finish(self) -> Vec<u8> {
        let mut chunk = self.writer.finish();
        chunk[..2].copy_from_slice(&self.count.to_be_bytes());
        chunk[2..self.dialect.header_bytes()].fill(self.starts.header);
        chunk
    }

    #[inline(never)]
    fn first(&mut self, time: i64, value: u64, start: i64) -> Result<(), AppendError> {
        if self.dialect == Dialect::Paper {
            let block_start = self.block_start.unwrap_or(time);
            let offset = time.checked_sub(block_start).filter(|offset| offset >> PAPER_FIRST_DELTA_BITS == 0);
            self.delta = offset.ok_or(AppendError::TimeOutOfRange(time))?;
            self.writer.write(block_start as u64, 64);
            self.writer.write(self.delta as u64, PAPER_FIRST_DELTA_BITS);
        } else {
            self.writer.signed_varint(time);
        }
        self.writer.write(value, 64);
        self.starts.write(&mut self.writer, 0, time, start);
        self.value = if self.dialect == Dialect::Xor2 && value == STALE_BITS { 0 } else { value };
        (self.time, self.count) = (time, 1);
        Ok(())
    }

    /// Writes a timestamp code and a value code.
    #[inline(always)]
    fn plain_codes(&mut self, dialect: Dialect, change: i64, value: u64) {
        let fields = &dialect.time_code().fields;
        if fits_skewed(change, fields[1]) {
            // Jitter makes a branch on whether the change is 0 unpredictable.
            let (code, bits) = (0b10 << fields[1] | change as u64 & ((1 << fields[1]) - 1), 2 + fields[1]);
            let (code, bits) = std::hint::select_unpredictable(change == 0, (0, 1), (code, bits));
            if value == self.value {
                return self.writer.write_short(code << 1, bits + 1);
            }
            self.writer.write_short(code, bits);
        } else {
            let ones = (2..4).find(|&ones| fits_skewed(change, fields[ones])).unwrap_or(4);
            if ones < 4 {
                self.writer.write(!1, ones as u32 + 1)
            } else {
                self.writer.write(!0, 4)
            }
            self.writer.write(change as u64, fields[ones]);
        }
        self.value_code(value);
    }

    #[inline(always)]
    fn value_code(&mut self, value: u64) {
        Window::write(&mut self.window, &mut self.writer, value ^ self.value);
        self.value = value;
    }

    fn joint_code(&mut self, delta: i64, change: i64, value: u64, start: i64) {
        let writer = &mut self.writer;
        let is_steady = self.count > 1 && change == 0;
        if self.count == 1 {
            writer.varint(delta as u64);
        } else if !is_steady {
            // Unlike the other dialects' fields, these are plain two's complement.
            let fields = &self.dialect.time_code().fields;
            let ones = (2..4).find(|&ones| matches!(change >> (fields[ones] - 1), 0 | -1)).unwrap_or(4);
            writer.write(!1, ones as u32 + 1);
            writer.write(change as u64, fields[ones]);
        }
        if value == STALE_BITS {
            writer.write(!0, if is_steady { 5 } else { 3 });
        } else if value == self.value {
            writer.write(0, 1);
        } else {
            let (reused, new) = if is_steady { ((0b100, 3), (0b101, 3)) } else { ((0b10, 2), (0b110, 3)) };
            Window::write_changed(&mut self.window, writer, value ^ self.value, reused, new);
            self.value = value;
        }
        self.starts.write(writer, self.count.into(), self.time, start);
    }
}

//! A column of numbers that are first used in rising order, as a varint each. Most repeat or follow the one before.

use crate::Damage;
use crate::bits::{Cursor, put_varint};

/// The first number not used yet, the number before, and the one after that. Any other is `3 + number`.
const NEW: u64 = 0;
const SAME: u64 = 1;
const NEXT: u64 = 2;
const NUMBERED: u64 = 3;

#[derive(Default)]
pub(in crate::file) struct ColumnWriter {
    unused: u32,
    last: u32,
    pub(in crate::file) bytes: Vec<u8>,
}

impl ColumnWriter {
    /// The numbers below `unused` were first used elsewhere.
    pub(in crate::file) fn new(unused: u32) -> Self {
        Self { unused, ..Self::default() }
    }

    pub(in crate::file) fn push(&mut self, number: u32) {
        let code = match number.wrapping_sub(self.last) {
            _ if number == self.unused => NEW,
            0 => SAME,
            1 => NEXT,
            _ => NUMBERED + u64::from(number),
        };
        put_varint(&mut self.bytes, code);
        self.unused += u32::from(code == NEW);
        self.last = number;
    }
}

#[derive(Clone)]
pub(super) struct ColumnReader<'a> {
    codes: Cursor<'a>,
    unused: u64,
    last: u64,
    /// Every number must be below this.
    limit: u32,
}

impl<'a> ColumnReader<'a> {
    pub(super) fn new(codes: &'a [u8], unused: u32, limit: u32) -> Self {
        Self { codes: Cursor::new(codes), unused: unused.into(), last: 0, limit }
    }

    #[inline(always)]
    pub(super) fn next(&mut self) -> Result<u32, Damage> {
        let code = self.codes.varint()?;
        let near = if code == NEW { self.unused } else { self.last + u64::from(code == NEXT) };
        self.last = if code >= NUMBERED { code - NUMBERED } else { near };
        self.unused += u64::from(code == NEW);
        if self.last < self.limit.into() { Ok(self.last as u32) } else { Err(self.codes.invalid("label code")) }
    }
}

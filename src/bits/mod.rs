//! Bit and byte streams. Bits fill each byte from its most significant end, as in Gorilla.

mod checksum;
mod cursor;
mod reader;
mod writer;

pub(crate) use checksum::{check_crc, crc};
pub(crate) use cursor::{Cursor, put_signed, put_str, put_varint, unzigzag, zigzag};
pub use reader::BitReader;
pub use writer::BitWriter;

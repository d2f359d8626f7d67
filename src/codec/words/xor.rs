//! Gorilla's value code without the timestamps, padded to a byte. The first word is XORed with 0.

use super::Form;
use crate::Damage;
use crate::bits::{BitReader, BitWriter, Cursor};
use crate::codec::gorilla::Window;

/// The likely size in bytes, going by the first words.
pub(super) fn estimate(words: &[u64]) -> usize {
    let trial = &words[..words.len().min(128)];
    let mut out = Vec::with_capacity(trial.len() * 10);
    encode(trial, &mut out);
    out.len() * words.len() / trial.len()
}

pub(super) fn encode(words: &[u64], out: &mut Vec<u8>) {
    out.push(Form::Xor as u8);
    let (mut writer, mut window, mut before) = (BitWriter::new(std::mem::take(out)), None, 0);
    for &word in words {
        Window::write(&mut window, &mut writer, word ^ before);
        before = word;
    }
    *out = writer.finish();
}

pub(super) fn decode(cursor: &mut Cursor<'_>, out: &mut [u64]) -> Result<(), Damage> {
    let (mut reader, mut window, mut word) = (BitReader::new(cursor.rest(), 0), Window::default(), 0);
    for slot in out {
        word ^= window.read(&mut reader).map_err(|damage| damage.fault.at(cursor.position() + damage.offset))?;
        *slot = word;
    }
    cursor.take(reader.position().div_ceil(8)).map(drop)
}
